"""Bouts as tables in seconds."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts, runs_of
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL
from ssm_hf.metrics.agreement import ratio

MAX_BIN_LINES = 1_000_000


def bout_table(video: str, bouts: Bouts, description: Description) -> pd.DataFrame:
    """The columns video, start, end, label, duration and score, in order of time."""
    return _span_table(video, bouts, description.classes, description.fps)


def annotation_table(video: str, bouts: Bouts, in_gaps: np.ndarray, description: Description) -> pd.DataFrame:
    """A `bout_table` with the lines that `prepare` needs to invent nothing.

    It would take a gap for background, and a recording without any line for unlabelled.
    """
    marks = {UNSCORED_LABEL: in_gaps}
    if not len(bouts.start) and description.background_class is not None:
        marks[BACKGROUND_LABEL] = ~in_gaps
    marked = Bouts.of(np.column_stack(list(marks.values())))
    spans = Bouts(
        np.concatenate([bouts.class_id, len(description.classes) + marked.class_id]),
        np.concatenate([bouts.start, marked.start]),
        np.concatenate([bouts.stop, marked.stop]),
        np.concatenate([bouts.mean_score, np.full(len(marked.start), np.nan)]),
    )
    return _span_table(video, spans, (*description.classes, *marks), description.fps)


def total_table(video: str, bouts: Bouts, in_gaps: np.ndarray, description: Description) -> pd.DataFrame:
    """For each class, even one that never occurs: its bouts, their time, and when the first began."""
    fps, classes, count = description.fps, description.action_classes, len(description.classes)
    counts, rows = (np.bincount(bouts.class_id, weights, count)[classes] for weights in (None, bouts.rows))
    first_rows = np.full(count, np.nan)
    np.fmin.at(first_rows, bouts.class_id, bouts.start)
    columns = {
        "bouts": counts,
        "total_seconds": rows / fps,
        "share": ratio(rows, np.full(len(classes), (~in_gaps).sum())),
        "mean_seconds": ratio(rows / fps, counts),
        "first_start": row_seconds(first_rows[classes], fps),
        "measured_seconds": (~in_gaps).sum() / fps,
        "unmeasured_seconds": in_gaps.sum() / fps,
    }
    return pd.DataFrame({"video": video, "label": description.action_names, **_rounded(columns)})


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
    rows = np.ravel([_rows_between(edges, each.start, each.stop) for each in own], "F")
    measured, lost = (_rows_between(edges, *runs_of(mask).T).repeat(len(classes)) for mask in (~in_gaps, in_gaps))
    times = {"bin_start": edges[:-1].repeat(len(classes)) / fps, "bin_end": edges[1:].repeat(len(classes)) / fps}
    columns = {
        "bouts": np.ravel([np.diff(np.searchsorted(each.start, edges)) for each in own], "F"),
        "total_seconds": rows / fps,
        "share": ratio(rows, measured),
        "measured_seconds": measured / fps,
        "unmeasured_seconds": lost / fps,
    }
    labels = np.tile(description.action_names, bins)
    return pd.DataFrame({"video": video, **_rounded(times), "label": labels, **_rounded(columns)})


def require_bin(bin_seconds: float, fps: float) -> None:
    if not 1 - 1e-6 <= bin_seconds * fps < math.inf:
        raise InputError(f"--bin {bin_seconds:g}: must be a number of seconds, and at least one row ({1 / fps:g} s).")


def _rows_between(edges: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """How much of some spans, which are in order and apart, lies between each edge and the next."""
    after = np.cumsum(stop - start)
    places, before = np.r_[-1, np.c_[start, stop].ravel()], np.r_[0, np.c_[after - (stop - start), after].ravel()]
    return np.diff(np.interp(edges, places, before))


def _rounded(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.round(values, 4) for name, values in columns.items()}


def _span_table(video: str, spans: Bouts, labels: Sequence[str], fps: float) -> pd.DataFrame:
    order = np.argsort(spans.start, kind="stable")
    columns = {
        "video": pd.array([video] * len(order), "str"),
        "start": row_seconds(spans.start[order], fps),
        "end": row_seconds(spans.stop[order], fps),
        "label": pd.array([labels[i] for i in spans.class_id[order]], "str"),
        "duration": np.round(spans.rows[order] / fps, 6),
        "score": np.round(spans.mean_score[order], 4),
    }
    return pd.DataFrame(columns, copy=False)


def row_seconds(rows: np.ndarray, fps: float) -> np.ndarray:
    """Rounded down to a microsecond, so that a time never passes the frame that it names."""
    return np.floor(rows / fps * 1e6 + 1e-3) / 1e6
