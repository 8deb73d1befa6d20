"""A simulated task that only a long memory can solve: name the cue that was shown 100 to 300 rows ago."""

from pathlib import Path

import numpy as np

from ssm_hf.description import Description
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording, write_shards

CUES, WIDTH, EPISODES, RUN_ROWS = 4, 32, 12, 12
DISTRACTORS, PROMPT = (CUES, CUES + 1), CUES + 2


def write_recall_shards(folder: Path) -> Path:
    """40 training and 8 test videos. Each row is one of ten fixed vectors plus unit noise."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(10, WIDTH))
    recordings = []
    for index in range(48):
        symbols, labels = np.concatenate([_episode(rng) for _ in range(EPISODES)], axis=1)
        features = (vectors[symbols] + rng.normal(size=(len(symbols), WIDTH))).astype(np.float32)
        targets = RowLabels.from_targets(np.eye(1 + CUES, dtype=np.int8)[labels])
        recordings.append(
            LabelledRecording(f"video{index:02d}", features.copy, targets, "train" if index < 40 else "test")
        )
    classes = ("background", *(f"cue {number}" for number in range(1, CUES + 1)))
    description = Description(classes, 4.0, {"simulated": WIDTH}, background_class=0, credit="Simulated.")
    return write_shards(folder, description, recordings)


def _episode(rng: np.random.Generator) -> np.ndarray:
    """[2, rows]: the vector that each row shows, and its label. The prompt is labelled with the cue."""
    cue, gap_rows = rng.integers(CUES), rng.integers(100, 301)
    gap = rng.choice(DISTRACTORS, gap_rows // RUN_ROWS + 1).repeat(RUN_ROWS)[:gap_rows]
    symbols = np.concatenate([np.full(RUN_ROWS, cue), gap, np.full(24, PROMPT), np.full(60, DISTRACTORS[0])])
    return np.stack([symbols, np.where(symbols == PROMPT, 1 + cue, 0)])
