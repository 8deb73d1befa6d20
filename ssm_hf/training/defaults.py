"""How a model trains. Whatever depends on the data follows from the training rows, by the rules here."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ssm_hf.modeling.configuration_ssm import SSMConfig, hidden_size_for
from ssm_hf.shards.store import Shards, StoredRecording
from ssm_hf.training.few_labels import are_sparse, can_be_guessed
from ssm_hf.training.statistics import Statistics

BATCH_ROWS = 2048
PASSES, STEP_RANGE = 12, (1200, 4000)
# Each for narrow features, for wide ones, and for wide ones that separate the classes well.
WINDOW_ROWS = (1024, 128, 512)
AIDS = {
    "weight_decay": (0.05, 0.5, 0.5),
    "input_noise": (0.1, 0.3, 0.6),
    "input_offset": (0.1, 0.3, 0.6),
    "input_mix": (0.0, 0.4, 0.7),
    "time_stretch": (0.0, 0.0, 0.3),
}
# The change since the row before helps with signals this smooth, such as positions. In noisier ones it is only noise,
# and features this wide come from a network, which has taken motion in already.
CHANGE_SMOOTHNESS, CHANGE_WIDTH = 0.25, 384
# With sparse labels: the fewest steps, and the minutes of labels at which half of the windows are guessed.
FEW_LABEL_STEPS, EVEN_MINUTES = 600, 10


def following_settings(statistics: Statistics) -> dict[str, Any]:
    """For boxes on a video's subjects. From few rows, a model would learn each animal's own look by heart."""
    if (share := np.interp(math.log2(statistics.rows / len(statistics.mean)), [4, 6], [1, 0])) == 0:
        return {}
    return dict.fromkeys(("input_noise", "input_offset"), round(0.3 + 0.5 * float(share), 3))


def preset_settings(preset: str, statistics: Statistics, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Settings with the keys of `--set`. Some follow from others, which may be `given` already."""
    # A few raw channels hide the class in fine detail, which noise would bury. Many features let a model learn each
    # recording by heart. Those that tell the classes apart row by row come from a network that has often seen these
    # very videos, and will be much less sure on new ones.
    wideness = np.interp(math.log2(len(statistics.mean)), [5, 7], [0, 1])
    strength = wideness * np.interp(statistics.separability, [0.25, 0.45], [1, 2])
    window_rows = 2 ** round(float(np.interp(strength, [0, 1, 2], np.log2(WINDOW_ROWS))))
    steps = PASSES * statistics.rows / BATCH_ROWS
    given = given or {}
    hidden_size = given.get("hidden_size") or hidden_size_for(len(statistics.mean), preset)
    aids = {key: round(float(np.interp(strength, [0, 1, 2], levels)), 3) for key, levels in AIDS.items()}
    is_smooth = statistics.smoothness > CHANGE_SMOOTHNESS and len(statistics.mean) < CHANGE_WIDTH
    change_input = given.get("change_input", is_smooth)
    return {
        # Adam moves a wider layer's output further at the same rate.
        "learning_rate": round(6e-3 * min(1, 96 / hidden_size), 5),
        "lr_scheduler_type": "cosine",
        "warmup_steps": 0.04,
        "per_device_train_batch_size": BATCH_ROWS // window_rows,
        "window_rows": window_rows,
        "warm_memory": window_rows < SSMConfig.memory_rows,
        # The contrast's average starts afresh in each window, and takes much of a short one to settle.
        "contrast_rows": SSMConfig.contrast_rows if window_rows > min(WINDOW_ROWS) else 1,
        "max_steps": int(np.clip(round(steps, -2), *STEP_RANGE)),
        "average_decay": 0.999,
        "class_balance": 0.5,
        "change_input": change_input,
        # Noise would bury the changes.
        **aids | ({"input_noise": 0.0} if change_input else {}),
    }


def few_label_settings(shards: Shards, recordings: Sequence[StoredRecording]) -> dict[str, Any]:
    """What differs where labels are sparse. The more there are, the less the model has to learn from trees."""
    if not are_sparse(shards, recordings):
        return {}
    rows = sum(int(shards.labels(recording).scored().sum()) for recording in recordings)
    share = EVEN_MINUTES / (EVEN_MINUTES + rows / shards.description.fps / 60)
    return {
        "max_steps": int(np.clip(round(PASSES * rows / BATCH_ROWS, -2), FEW_LABEL_STEPS, STEP_RANGE[1])),
        "guess_share": max(0.01, round(share, 2)) if can_be_guessed(shards) else 0.0,
    }
