"""Bouts of the shipped rat model's classes, which serve for every kind of recording."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

CLASSES = ("aggression", "nonsocial", "social")
BOUT_SECONDS = 4


def bouts(seconds: float, seed: int = 0) -> pd.DataFrame:
    """One in every four seconds, or in each third of a short recording, with background after it."""
    count = max(len(CLASSES), int(seconds // BOUT_SECONDS))
    rng, starts = np.random.default_rng(seed), np.arange(count) * seconds / count
    ends = starts + rng.uniform(0.4, 0.9, count) * seconds / count
    return pd.DataFrame({"start": starts, "end": ends, "label": rng.permutation(np.resize(CLASSES, count))}).round(2)


def write_segments(folder: Path, seconds: Mapping[str, float]) -> None:
    """labels.csv, for recordings of these lengths."""
    tables = [bouts(length, seed).assign(video=name) for seed, (name, length) in enumerate(seconds.items())]
    pd.concat(tables).to_csv(folder / "labels.csv", index=False)


def write_frames(path: Path, seconds: float, fps: float) -> None:
    """The first recording's bouts, as a line for each frame and a column for each class."""
    table = pd.DataFrame(0, index=pd.RangeIndex(round(seconds * fps), name="frame"), columns=CLASSES)
    for start, end, label in bouts(seconds).itertuples(index=False):
        table.loc[round(start * fps) : round(end * fps) - 1, label] = 1
    table.to_csv(path)
