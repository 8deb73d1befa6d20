"""Bouts as tables in seconds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ssm_hf.description import Description
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL
from ssm_hf.metrics.bouts import Bouts


def bout_table(video: str, bouts: Bouts, description: Description) -> pd.DataFrame:
    """The columns video, start, end, label, duration and score, in order of time. `prepare` reads this as labels."""
    table = pd.DataFrame(
        {
            "video": video,
            "start": _seconds(bouts.start, description.fps),
            "end": _seconds(bouts.stop, description.fps),
            "label": pd.Series([description.classes[i] for i in bouts.class_id], dtype=str),
            "duration": np.round((bouts.stop - bouts.start) / description.fps, 6),
            "score": np.round(bouts.mean_score, 4),
        }
    )
    return table.sort_values("start", kind="stable", ignore_index=True)


def with_quiet_videos(bouts: pd.DataFrame, durations: Mapping[str, float], description: Description) -> pd.DataFrame:
    """Add a line of background for each video without a bout, which `prepare` would otherwise take for unlabelled."""
    busy = set(bouts["video"])
    quiet = pd.DataFrame([item for item in durations.items() if item[0] not in busy], columns=["video", "end"]).round(6)
    if quiet.empty or description.background_class is None:
        return bouts
    return pd.concat([bouts, quiet.assign(start=0.0, label=BACKGROUND_LABEL, duration=quiet["end"])], ignore_index=True)


def total_table(bouts: pd.DataFrame, durations: Mapping[str, float], classes: Sequence[str]) -> pd.DataFrame:
    """For each video and class, even one that never occurs: its bouts, their time, and when the first began."""
    every_pair = pd.MultiIndex.from_product([list(durations), classes], names=["video", "label"])
    totals = bouts.groupby(["video", "label"]).agg(
        bouts=("duration", "size"),
        total_seconds=("duration", "sum"),
        mean_seconds=("duration", "mean"),
        first_start=("start", "min"),
    )
    totals = totals.reindex(every_pair).fillna({"bouts": 0, "total_seconds": 0}).astype({"bouts": int}).reset_index()
    totals.insert(4, "share", totals["total_seconds"] / totals["video"].map(durations))
    return totals.round(4)


def _seconds(rows: np.ndarray, fps: float) -> np.ndarray:
    """Rounded down to a microsecond, so that a time never passes the frame that it names."""
    return np.floor(rows / fps * 1e6 + 1e-3) / 1e6
