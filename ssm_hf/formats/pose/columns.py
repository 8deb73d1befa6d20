"""From a tracker's columns to points, frame numbers and times."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.pose.tracks import MAX_POINTS, FrameClock, require_points
from ssm_hf.formats.spool import spooled
from ssm_hf.formats.tables.clocks import find_clocks
from ssm_hf.formats.tables.long_table import LongTable
from ssm_hf.formats.tables.table import Table, name_key
from ssm_hf.formats.tables.times import time_columns
from ssm_hf.formats.tables.timing import Timing, time_samples

_LIKELIHOODS = ("likelihood", "p", "prob", "probability", "confidence", "conf")
AXES = {"x": 0, "y": 1, **dict.fromkeys(_LIKELIHOODS, 2), "score": 3}

Name = TypeVar("Name", bound=Hashable)
Numbers = Callable[[list[int]], Iterable[np.ndarray]]  # From some columns to blocks of their values [rows, columns].


def point_columns(path: Path, header: Iterable[tuple[Name, str]]) -> dict[Name, dict[int, int]]:
    """From each column's point and coordinate, to each point's column for every one of the `AXES` that it has."""
    columns: dict[Name, dict[int, int]] = {}
    for column, (name, written) in enumerate(header):
        axis = name_key(written)
        if axis == "z":
            raise InputError(f"{path}: holds 3D points, and pose features are 2D. Use one camera's tracks.")
        if axis in AXES and columns.setdefault(name, {}).setdefault(AXES[axis], column) != column:
            raise InputError(f"{path}: has two {axis} columns for {quote(str(name))}. Delete one.")
    if not columns:
        raise InputError(f"{path}: has no x and y columns. Export the tracks again.")
    for name, found in columns.items():
        if not {0, 1} <= found.keys():
            raise InputError(f"{path}: {quote(str(name))} lacks its x or y column. Export the tracks again.")
    return columns


def read_points(path: Path, columns: Sequence[Mapping[int, int]], rows: int, numbers: Numbers) -> np.ndarray:
    """[rows, points, 3]. SLEAP's scores are left out: they are no probabilities, and it drops the points it doubts."""
    require_points(path, rows * len(columns))
    places = [(point, axis, own[axis]) for point, own in enumerate(columns) for axis in range(3) if axis in own]
    point, axis, column = (list(values) for values in zip(*places, strict=True))

    def as_points(values: np.ndarray) -> np.ndarray:
        if len(column) == 3 * len(columns):
            return values.reshape(len(values), -1, 3)
        points = np.full((len(values), len(columns), 3), np.nan)
        points[:, point, axis] = values
        return points

    return spooled(map(as_points, numbers(column)))


def coordinate_columns(columns: Iterable[Mapping[int, int]]) -> list[int]:
    """Those that `read_points` asks for."""
    return [column for own in columns for axis, column in own.items() if axis < 3]


def time_column(head: Table) -> int | None:
    """The column that says when each frame was taken. DeepLabCut-Live skips frames, and numbers only the others."""
    return next(iter(time_columns(head)), head.find("frame time", "frame timestamp"))


def read_clock(table: LongTable, column: int | None, frames: np.ndarray) -> FrameClock | None:
    """`frames` has the number of each row. The first row of a frame gives its time."""
    if column is None:
        return None
    firsts = ~pd.Index(frames).duplicated()
    table, frames = LongTable.of(table.text(column).select(firsts)), frames[firsts]
    if not (frames[1:] > frames[:-1]).all():
        order = np.argsort(frames)
        table, frames = LongTable.of(replace(table.top, cells=table.kept.iloc[order])), frames[order]
    clocks = find_clocks(table, [column], {"time": column})

    def timing(fps: float | None) -> Timing | None:
        found = time_samples(table, clocks, fps)
        return found and replace(found, frames=frames)

    return timing if clocks.best else None


def frame_numbers(table: LongTable, column: int | None, *, one_row_each: bool) -> np.ndarray:
    """With no column of them, the rows are counted."""
    if table.rows.empty:
        raise InputError(f"{table.source}: has a header but no frames. Export the tracks again.")
    if column is None:
        return np.arange(len(table.rows), dtype=np.int32)
    frames = table.numbers([column])[:, 0]
    may_repeat = one_row_each and not (frames[1:] > frames[:-1]).all()
    for wrong, cause in (
        ((frames < 0) | (frames != np.floor(frames)), "is not a frame number"),
        (frames > MAX_POINTS, f"is too late a frame: the limit is {MAX_POINTS:,}"),
        (pd.Index(frames if may_repeat else []).duplicated(), "repeats a frame number. Keep one of its rows"),
    ):
        if wrong.any():
            raise table.cell_error(wrong.argmax(), column, cause)
    return frames.astype(np.int32)
