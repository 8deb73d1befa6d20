"""From a tracker's columns to points, frame numbers and times."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.pose.tracks import LIKELIHOOD, MAX_POINTS, FrameClock, Z, require_points
from ssm_hf.formats.tables.clocks import find_clocks
from ssm_hf.formats.tables.table import Table, name_key
from ssm_hf.formats.tables.times import time_columns
from ssm_hf.formats.tables.timing import Timing, time_samples

_LIKELIHOODS = ("likelihood", "p", "prob", "probability", "confidence", "conf", "visibility")
CONFIDENCES = (*_LIKELIHOODS, "score")
AXES = {"x": 0, "y": 1, **dict.fromkeys(_LIKELIHOODS, LIKELIHOOD), "z": Z, "score": Z + 1}

Name = TypeVar("Name", bound=Hashable)


def point_columns(path: Path, header: Iterable[tuple[Name, str]]) -> dict[Name, dict[int, int]]:
    """From each column's point and coordinate, to each point's column for every one of the `AXES` that it has."""
    columns: dict[Name, dict[int, int]] = {}
    for column, (name, written) in enumerate(header):
        axis = name_key(written)
        if axis in AXES and columns.setdefault(name, {}).setdefault(AXES[axis], column) != column:
            raise InputError(f"{path}: has two {axis} columns for {quote(str(name))}. Delete one.")
    if not columns:
        raise InputError(f"{path}: has no x and y columns. Export the tracks again.")
    needed = "xyz" if any(Z in found for found in columns.values()) else "xy"
    for name, found in columns.items():
        if not all(AXES[axis] in found for axis in needed):
            raise InputError(f"{path}: {quote(str(name))} lacks its {' or '.join(needed)} column. Export it again.")
    return columns


def read_points(table: Table, columns: Sequence[Mapping[int, int]]) -> np.ndarray:
    """[rows, points, values]. Scores are left out: they are no probabilities, and SLEAP drops the points it doubts."""
    require_points(table.path, len(table.cells) * len(columns))
    nothing, count = len(table.header), 3 + any(Z in own for own in columns)
    table = table.with_column(nothing, pd.array(pa.nulls(len(table.cells), pa.float64()), "float64[pyarrow]"))
    values = table.numbers([own.get(axis, nothing) for own in columns for axis in range(count)], missing=True)
    return values.reshape(len(values), -1, count)


def time_column(table: Table) -> int | None:
    """The column that says when each frame was taken. DeepLabCut-Live skips frames, and numbers only the others."""
    return next(iter(time_columns(table)), table.find("frame time", "frame timestamp"))


def read_clock(table: Table, column: int | None, frames: np.ndarray) -> FrameClock | None:
    """`frames` has the number of each row. The first row of a frame gives its time."""
    if column is None:
        return None
    frames, firsts = np.unique(frames, return_index=True)
    table = replace(table, cells=table.cells[[column]].iloc[firsts])
    clocks = find_clocks(table, [column], {"time": column})

    def timing(fps: float | None) -> Timing | None:
        found = time_samples(table, clocks, fps)
        return found and replace(found, frames=frames)

    return timing if clocks.best else None


def frame_numbers(table: Table, column: int | None, *, one_row_each: bool) -> np.ndarray:
    """With no column of them, the rows are counted."""
    if table.cells.empty:
        raise InputError(f"{table.source}: has a header but no frames. Export the tracks again.")
    if column is None:
        return np.arange(len(table.cells), dtype=np.int32)
    frames = table.numbers([column])[:, 0]
    table.refuse((frames < 0) | (frames % 1 > 0), column, "is not a frame number")
    table.refuse(frames > MAX_POINTS, column, f"is too late a frame: the limit is {MAX_POINTS:,}")
    if one_row_each:
        table.refuse(pd.Index(frames).duplicated(), column, "repeats a frame number. Keep one of its rows")
    return frames.astype(np.int32)
