"""DeepLabCut's table, as CSV or in HDF5."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.columns import frame_numbers, point_columns, read_clock, read_points, time_column
from ssm_hf.formats.pose.pandas_hdf5 import read_data_frame
from ssm_hf.formats.pose.tracks import Skeleton, Tracks, at_frames, require_points
from ssm_hf.formats.recording_format import ReadOptions, RecordingFormat
from ssm_hf.formats.sensors import read_samples
from ssm_hf.formats.spool import taken
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import Table, first_rows, name_key, read_table

_UNIQUE = "single"  # The individual under which DeepLabCut lists points that belong to no animal.
_ONLY_ANIMAL = "animal"
_LEVELS = ("scorer", "individuals", "bodyparts")

_Names = tuple[str, ...]  # One for each column.


def _is_deeplabcut_table(path: Path) -> bool:
    rows = ([name_key(cell) for cell in row] for row in first_rows(path))
    return any("bodyparts" in keys or "coords" in keys or keys.count("likelihood") > 1 for keys in rows)


def _holds_bones(path: Path) -> bool:
    """DeepLabCut's `_skeleton.csv` has the lengths and angles of bones, and no points."""
    return any({"length", "orientation", "likelihood"} <= set(map(name_key, row)) for row in first_rows(path))


def is_filtered(path: Path) -> bool:
    return "_filtered." in path.name


def read_deeplabcut_table(path: Path, _: ReadOptions) -> Tracks:
    table = read_table(path, lambda keys: "coords" in keys and "x" in keys, compact=True)
    frame_column, width = table.find("coords"), len(table.header)
    if frame_column is None:
        raise InputError(f"{table.source}: has no 'coords' row or column. Keep the header and frames as they were.")
    rows = ((row + ("",) * width)[:width] for row in table.above)
    levels = {name_key(row[frame_column]): row for row in rows}
    if "bodyparts" not in levels:
        raise InputError(f"{table.source}: has no 'bodyparts' row. Keep the header rows that DeepLabCut wrote.")
    individuals = levels.get("individuals", (_ONLY_ANIMAL,) * width)
    first_level = next(levels[key] for key in _LEVELS if key in levels)
    return _tracks(table, frame_column, first_level, individuals, levels["bodyparts"])


def read_deeplabcut_hdf5(path: Path, group: Any) -> Tracks:
    """The levels are the scorer, perhaps the individual, the body part and the coordinate."""
    table = read_data_frame(path, group)
    individuals = table.above[-2] if len(table.above) > 2 else (_ONLY_ANIMAL,) * len(table.header)
    return _tracks(table, 0, table.above[0], individuals, table.above[-1])


def _tracks(table: Table, frame_column: int, first_level: _Names, individuals: _Names, parts: _Names) -> Tracks:
    frames = frame_numbers(table, frame_column, one_row_each=True)
    columns = point_columns(table.path, zip(zip(individuals, parts, strict=True), table.header, strict=True))
    animals = [name for name in dict.fromkeys(animal for animal, _ in columns) if name != _UNIQUE] or [_UNIQUE]
    keypoints = tuple(dict.fromkeys(part for animal, part in columns if animal in animals))
    skeleton = Skeleton(keypoints, len(animals), tuple(part for animal, part in columns if animal not in animals))
    frame_count, order = int(frames.max()) + 1, np.argsort(frames)
    require_points(table.path, frame_count * skeleton.points)

    def points(names: list[tuple[str, str]]) -> np.ndarray:
        return taken(read_points(table, [columns.get(name, {}) for name in names]), order)

    bodies = points([(animal, part) for animal in animals for part in keypoints])
    landmarks = [(_UNIQUE, name) for name in skeleton.landmarks]
    # pandas puts the name of a column that was added later in the first of the header's rows.
    added = replace(table, header=tuple(name if first_level.count(name) == 1 else "" for name in first_level))
    return Tracks(
        table.path,
        skeleton,
        frame_count,
        frames=frames[order].repeat(len(animals)),
        tracks=np.tile(np.arange(len(animals), dtype=np.int16), len(frames)),
        points=bodies.reshape(-1, len(keypoints), bodies.shape[-1]),
        landmarks=at_frames(points(landmarks), frames[order], range(frame_count)) if landmarks else None,
        are_named=True,
        reaches_end=True,
        clock=read_clock(added, time_column(added), frames),
        names=tuple(animals),
    )


BONES_FORMAT = RecordingFormat("table", (".csv",), read_samples, recognises=_holds_bones)
FORMAT = RecordingFormat(
    "pose",
    TABLE_SUFFIXES,
    read_deeplabcut_table,
    recognises=_is_deeplabcut_table,
    added_to_name=r"(?<=.)((DLC|DeepCut)_[A-Za-z].*shuffle\d|DLC_(?i:.*net|snapshot)|_superanimal_[a-z]+_).*",
    looks_ahead=is_filtered,
)
