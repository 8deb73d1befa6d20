"""DeepLabCut's CSV files."""

from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.pose.tracks import Pose, Skeleton, require_limits
from ssm_hf.formats.recording_format import RecordingFormat
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import Table, first_rows, name_key, read_table

_UNIQUE = "single"  # The individual under which DeepLabCut lists points that belong to no animal.


def _is_deeplabcut_table(path: Path) -> bool:
    return any({"bodyparts", "coords"} & set(map(name_key, row)) for row in first_rows(path))


def _is_coords_row(keys: list[str]) -> bool:
    return "coords" in keys and "x" in keys


def read_deeplabcut(path: Path) -> Pose:
    table = read_table(path, _is_coords_row)
    frame_column = table.require("coords")
    columns = _point_columns(table, frame_column)
    animals = [name for name in dict.fromkeys(animal for animal, _ in columns) if name != _UNIQUE] or [_UNIQUE]
    keypoints = tuple(dict.fromkeys(part for animal, part in columns if animal in animals))
    landmarks = tuple(part for animal, part in columns if animal not in animals)
    skeleton = Skeleton(keypoints, len(animals), landmarks)
    names = [(animal, part) for animal in animals for part in keypoints] + [(_UNIQUE, part) for part in landmarks]

    frames = _frame_numbers(table, frame_column)
    require_limits(path, skeleton, int(frames[-1]) + 1)
    # A frame that the table skips is missing, and the frames after it keep their times.
    points = np.full((int(frames[-1]) + 1, skeleton.points, 3), np.nan)
    places = [
        (point, axis, column) for point, name in enumerate(names) for axis, column in columns.get(name, {}).items()
    ]
    point, axis, column = (list(values) for values in zip(*places, strict=True))
    points[frames.astype(np.int64)[:, None], point, axis] = table.numbers(column, missing=True)
    return Pose(path, skeleton, points)


def _point_columns(table: Table, frame_column: int) -> dict[tuple[str, str], dict[int, int]]:
    """For each (animal, body part), the columns of its x (0), y (1) and likelihood (2)."""
    width = len(table.header)
    above = {name_key(row[frame_column]): row + ("",) * width for row in table.above if len(row) > frame_column}
    if "bodyparts" not in above:
        raise InputError(f"{table.source}: has no 'bodyparts' row. Keep the header rows that DeepLabCut wrote.")
    animals = above.get("individuals", ("animal",) * width)
    axes = ("x", "y", "likelihood")
    columns: dict[tuple[str, str], dict[int, int]] = {}
    for column, coordinate in enumerate(map(name_key, table.header)):
        if coordinate == "z":
            raise InputError(f"{table.source}: holds 3D points, and pose features are 2D. Use one camera's tracks.")
        if coordinate in axes:
            part = above["bodyparts"][column]
            if columns.setdefault((animals[column], part), {}).setdefault(axes.index(coordinate), column) != column:
                raise InputError(f"{table.source}: has two {coordinate} columns for {quote(part)}. Delete one.")
    for (_, part), found in columns.items():
        if not {0, 1} <= found.keys():
            raise InputError(f"{table.source}: {quote(part)} lacks its x or y column. Export the tracks again.")
    return columns


def _frame_numbers(table: Table, column: int) -> np.ndarray:
    if table.cells.empty:
        raise InputError(f"{table.source}: has a header but no frames. Export the tracks again.")
    frames = table.numbers([column])[:, 0]
    wrong = (np.diff(frames, prepend=-1) <= 0) | (frames % 1 != 0)
    if wrong.any():
        row = table.cells.index[wrong.argmax()]
        raise table.cell_error(row, column, "is not a frame number above the one before. Sort the rows by frame")
    return frames


FORMAT = RecordingFormat(
    "pose",
    TABLE_SUFFIXES,
    lambda path, _: read_deeplabcut(path),
    recognises=_is_deeplabcut_table,
    added_to_name=r"(?<=.)(DLC|DeepCut)_[A-Za-z].*shuffle\d.*|(?<=.)DLC_(?i:.*net).*",
    looks_ahead=lambda path: "_filtered." in path.name,
)
