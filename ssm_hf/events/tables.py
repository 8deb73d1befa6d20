"""Bouts as tables in seconds."""

import math

import numpy as np
import pandas as pd

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL
from ssm_hf.metrics.bouts import Bouts, runs_of

MAX_BIN_LINES = 1_000_000


def bout_table(video: str, bouts: Bouts, description: Description) -> pd.DataFrame:
    """The columns video, start, end, label, duration and score, in order of time."""
    labels = [description.classes[i] for i in bouts.class_id]
    table = _span_table(video, bouts.start, bouts.stop, labels, description.fps)
    table["score"] = np.round(bouts.mean_score, 4)
    return table.sort_values("start", kind="stable", ignore_index=True)


def annotation_table(video: str, bouts: pd.DataFrame, in_gaps: np.ndarray, description: Description) -> pd.DataFrame:
    """A `bout_table` with the lines that `prepare` needs to invent nothing.

    It would take a gap for background, and a recording without any line for unlabelled.
    """
    marks = {UNSCORED_LABEL: in_gaps}
    if bouts.empty and description.background_class is not None:
        marks[BACKGROUND_LABEL] = ~in_gaps
    runs = {label: runs_of(rows) for label, rows in marks.items()}
    lines = [_span_table(video, each[:, 0], each[:, 1], label, description.fps) for label, each in runs.items()]
    return pd.concat([bouts, *lines]).sort_values("start", kind="stable", ignore_index=True)


def total_table(video: str, bouts: pd.DataFrame, in_gaps: np.ndarray, description: Description) -> pd.DataFrame:
    """For each class of a `bout_table`, even one that never occurs: its bouts, their time, and when the first began."""
    totals = bouts.groupby("label").agg(
        bouts=("duration", "size"),
        total_seconds=("duration", "sum"),
        mean_seconds=("duration", "mean"),
        first_start=("start", "min"),
    )
    totals = totals.reindex(description.action_names).fillna({"bouts": 0, "total_seconds": 0}).astype({"bouts": int})
    totals = totals.reset_index()
    totals.insert(0, "video", video)
    return _with_shares(totals, (~in_gaps).sum() / description.fps, in_gaps.sum() / description.fps)


def bin_table(
    video: str, bouts: Bouts, in_gaps: np.ndarray, description: Description, bin_seconds: float
) -> pd.DataFrame:
    """For each time bin and class: the bouts that start in it, and the time of all that reach into it."""
    fps, classes = description.fps, description.action_classes
    require_bin(bin_seconds, fps)
    # Rounding keeps an edge such as 3 × 0.1 s on the row that it stands for.
    bins = max(1, math.ceil(round(len(in_gaps) / (bin_seconds * fps), 6)))
    edges = np.append(np.round(np.arange(bins) * bin_seconds * fps, 6), len(in_gaps))
    if bins * len(classes) > MAX_BIN_LINES:
        raise InputError(
            f"--bin {bin_seconds:g}: gives {bins * len(classes):,} lines for {video}, and the limit is "
            f"{MAX_BIN_LINES:,}. Choose longer bins."
        )
    own = [bouts.of_class(class_id) for class_id in classes]
    table = pd.DataFrame(
        {
            "video": video,
            "label": np.tile(description.action_names, bins),
            "bouts": np.ravel([np.diff(np.searchsorted(each.start, edges)) for each in own], "F"),
            "total_seconds": np.ravel([_rows_between(edges, each.start, each.stop) / fps for each in own], "F"),
        }
    )
    measured, lost = (_rows_between(edges, *runs_of(rows).T).repeat(len(classes)) / fps for rows in (~in_gaps, in_gaps))
    table = _with_shares(table, measured, lost)
    table.insert(1, "bin_start", np.round(edges[:-1] / fps, 4).repeat(len(classes)))
    table.insert(2, "bin_end", np.round(edges[1:] / fps, 4).repeat(len(classes)))
    return table


def require_bin(bin_seconds: float, fps: float) -> None:
    if not 1 - 1e-6 <= bin_seconds * fps < math.inf:
        raise InputError(f"--bin {bin_seconds:g}: must be a number of seconds, and at least one row ({1 / fps:g} s).")


def _rows_between(edges: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """How much of some spans, which are in order and apart, lies between each edge and the next."""
    after = np.cumsum(stop - start)
    places, before = np.r_[-1, np.c_[start, stop].ravel()], np.r_[0, np.c_[after - (stop - start), after].ravel()]
    return np.diff(np.interp(edges, places, before))


def _with_shares(totals: pd.DataFrame, measured: np.ndarray | float, unmeasured: np.ndarray | float) -> pd.DataFrame:
    """Given in seconds. Where nothing was measured there is no share."""
    totals = totals.assign(measured_seconds=measured, unmeasured_seconds=unmeasured)
    totals.insert(4, "share", totals["total_seconds"] / totals["measured_seconds"])
    return totals.round(4)


def _span_table(video: str, start: np.ndarray, stop: np.ndarray, label: object, fps: float) -> pd.DataFrame:
    times = {"start": row_seconds(start, fps), "end": row_seconds(stop, fps)}
    table = pd.DataFrame({"video": video, **times, "label": label, "duration": np.round((stop - start) / fps, 6)})
    return table.astype({"video": str, "label": str})


def row_seconds(rows: np.ndarray, fps: float) -> np.ndarray:
    """Rounded down to a microsecond, so that a time never passes the frame that it names."""
    return np.floor(rows / fps * 1e6 + 1e-3) / 1e6
