"""The commands' Python and pipeline forms. The clock starts once the names are imported and the model is loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ssm_hf
from scripts.speed.simulate import video
from scripts.speed.timed.clock import each, once, summary


def prepare(folder: str) -> dict[str, float]:
    function = ssm_hf.prepare
    return once(lambda: function(Path(folder, "recordings"), "out", labels=Path(folder, "labels.csv")))


def detector(model: str, path: str) -> dict[str, float]:
    detect = ssm_hf.Detector.from_pretrained(model)
    return _bouts(detect, lambda result: result.bouts, Path(path))


def pipeline(model: str, path: str) -> dict[str, float]:
    import transformers

    make: Callable[..., Any] = transformers.pipeline
    return _bouts(make("online-action-detection", model=model), lambda result: result["bouts"], Path(path))


def live_video(model: str, rows: int, frames_a_row: int) -> dict[str, float]:
    """A row's time is that of all its frames. The first row, which may load the encoder, is left out."""
    live = ssm_hf.LiveDetector(model, fps=video.FPS)
    seconds = each(live.step, video.pictures((1 + rows) * frames_a_row))
    return summary(np.reshape(seconds, (-1, frames_a_row)).sum(1)[1:])


def untrained(folder: str, rate: float, follow: bool = False) -> None:
    """Save a model for recordings such as the folder's. It costs what a trained one does."""
    from transformers import set_seed

    data = ssm_hf.prepare(
        Path(folder, "recordings"), "data", labels=Path(folder, "labels.csv"), rate=rate, follow=follow
    )
    config = ssm_hf.SSMConfig(**ssm_hf.Shards.open(data).description.config_fields())
    set_seed(0)
    ssm_hf.SSMModel(config).save_pretrained("out")


def _bouts(detect: Callable[[Any], Any], bouts_of: Callable[[Any], object], path: Path) -> dict[str, float]:
    """Of a file, or of those in a folder."""
    paths = sorted(map(str, path.iterdir())) if path.is_dir() else [str(path)]
    return once(lambda: [bouts_of(result) for result in detect(paths)])
