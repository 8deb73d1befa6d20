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


def bout_table(name: str, bouts: Bouts, description: Description) -> pd.DataFrame:
    """The columns video, start, end, label, duration and score, in order of time."""
    return _span_table(name, bouts, description.classes, description.fps)


def annotation_table(name: str, bouts: Bouts, in_gaps: np.ndarray, description: Description) -> pd.DataFrame:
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
    return _span_table(name, spans, (*description.classes, *marks), description.fps)


def total_table(name: str, bouts: Bouts, in_gaps: np.ndarray, description: Description) -> pd.DataFrame:
    """For each class, even one that never occurs: its bouts, their time, and when the first began."""
    row_rate, classes, count = description.fps, description.action_classes, len(description.classes)
    counts, rows = (np.bincount(bouts.class_id, weights, count)[classes] for weights in (None, bouts.rows))
    first_rows = np.full(count, np.nan)
    np.fmin.at(first_rows, bouts.class_id, bouts.start)
    columns = {
        "bouts": counts,
        "total_seconds": rows / row_rate,
        "share": ratio(rows, np.full(len(classes), (~in_gaps).sum())),
        "mean_seconds": ratio(rows / row_rate, counts),
        "first_start": row_seconds(first_rows[classes], row_rate),
        "measured_seconds": (~in_gaps).sum() / row_rate,
        "unmeasured_seconds": in_gaps.sum() / row_rate,
    }
    return pd.DataFrame({"video": name, "label": description.action_names, **_rounded(columns)})


def bin_table(
    name: str, bouts: Bouts, in_gaps: np.ndarray, description: Description, bin_seconds: float
) -> pd.DataFrame:
    """For each time bin and class: the bouts that start in it, and the time of all that reach into it."""
    row_rate, classes = description.fps, description.action_classes
    require_bin(bin_seconds, row_rate)
    # Rounding keeps an edge such as 3 × 0.1 s on the row that it stands for.
    bins = max(1, math.ceil(round(len(in_gaps) / (bin_seconds * row_rate), 6)))
    edges = np.append(np.round(np.arange(bins) * bin_seconds * row_rate, 6), len(in_gaps))
    if bins * len(classes) > MAX_BIN_LINES:
        raise InputError(
            f"--bin {bin_seconds:g}: gives {bins * len(classes):,} lines for {name}, and the limit is "
            f"{MAX_BIN_LINES:,}. Choose longer bins."
        )
    own = [bouts.of_class(class_id) for class_id in classes]
    rows = np.ravel([_rows_between(edges, each.start, each.stop) for each in own], "F")
    measured, lost = (_rows_between(edges, *runs_of(mask).T).repeat(len(classes)) for mask in (~in_gaps, in_gaps))
    seconds = edges.repeat(len(classes)) / row_rate
    times = {"bin_start": seconds[: -len(classes)], "bin_end": seconds[len(classes) :]}
    columns = {
        "bouts": np.ravel([np.diff(np.searchsorted(each.start, edges)) for each in own], "F"),
        "total_seconds": rows / row_rate,
        "share": ratio(rows, measured),
        "measured_seconds": measured / row_rate,
        "unmeasured_seconds": lost / row_rate,
    }
    labels = np.tile(description.action_names, bins)
    return pd.DataFrame({"video": name, **_rounded(times), "label": labels, **_rounded(columns)})


def require_bin(bin_seconds: float, row_rate: float) -> None:
    if not 1 - 1e-6 <= bin_seconds * row_rate < math.inf:
        raise InputError(
            f"--bin {bin_seconds:g}: must be a number of seconds, and at least one row ({1 / row_rate:g} s)."
        )


def _rows_between(edges: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """How much of some spans, which are in order and apart, lies between each edge and the next."""
    after = np.cumsum(stop - start)
    places, before = np.r_[-1, np.c_[start, stop].ravel()], np.r_[0, np.c_[after - (stop - start), after].ravel()]
    return np.diff(np.interp(edges, places, before))


def _rounded(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.round(values, 4) for name, values in columns.items()}


def _span_table(name: str, spans: Bouts, labels: Sequence[str], row_rate: float) -> pd.DataFrame:
    order = np.argsort(spans.start, kind="stable")
    columns = {
        "video": pd.array([name] * len(order), "str"),
        "start": row_seconds(spans.start[order], row_rate),
        "end": row_seconds(spans.stop[order], row_rate),
        "label": pd.array([labels[i] for i in spans.class_id[order]], "str"),
        "duration": np.round(spans.rows[order] / row_rate, 6),
        "score": np.round(spans.mean_score[order], 4),
    }
    return pd.DataFrame(columns, copy=False)


def row_seconds(rows: np.ndarray, row_rate: float) -> np.ndarray:
    """Rounded down to a microsecond, so that a time never passes the frame that it names."""
    return np.floor(rows / row_rate * 1e6 + 1e-3) / 1e6
