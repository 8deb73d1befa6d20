"""From a tracker's columns to points and frame numbers."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.pose.tracks import MAX_POINTS, require_points
from ssm_hf.formats.tables.table import Table, name_key

AXES = {"x": 0, "y": 1, "likelihood": 2, "p": 2, "confidence": 2, "score": 3}

Name = TypeVar("Name", bound=Hashable)
Numbers = Callable[[list[int]], np.ndarray]  # From some columns to their values [rows, columns].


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
    places = [(point, axis, column) for point, own in enumerate(columns) for axis, column in own.items() if axis < 3]
    point, axis, column = (list(values) for values in zip(*places, strict=True))
    points = np.full((rows, len(columns), 3), np.nan)
    points[:, point, axis] = numbers(column)
    return points


def frame_numbers(table: Table, column: int, *, one_row_each: bool) -> np.ndarray:
    if table.cells.empty:
        raise InputError(f"{table.source}: has a header but no frames. Export the tracks again.")
    frames = table.numbers([column])[:, 0]
    for wrong, cause in (
        ((frames < 0) | (frames % 1 != 0), "is not a frame number"),
        (frames > MAX_POINTS, f"is too late a frame: the limit is {MAX_POINTS:,}"),
        (one_row_each & table.cells[column].duplicated().to_numpy(), "repeats a frame number. Keep one of its rows"),
    ):
        if wrong.any():
            raise table.cell_error(table.cells.index[wrong.argmax()], column, cause)
    return frames.astype(np.int64)
