"""DeepLabCut's table, as CSV or in HDF5."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.columns import Numbers, frame_numbers, point_columns, read_clock, read_points, time_column
from ssm_hf.formats.pose.pandas_hdf5 import read_data_frame
from ssm_hf.formats.pose.tracks import Skeleton, Tracks, at_frames, require_points
from ssm_hf.formats.recording_format import RecordingFormat
from ssm_hf.formats.sensors import read_samples
from ssm_hf.formats.spool import blocks, spooled, taken
from ssm_hf.formats.tables.long_table import LongTable
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import Table, first_rows, name_key, open_table

_UNIQUE = "single"  # The individual under which DeepLabCut lists points that belong to no animal.
_ONLY_ANIMAL = "animal"
_LEVELS = ("scorer", "individuals", "bodyparts")


def _is_deeplabcut_table(path: Path) -> bool:
    rows = ([name_key(cell) for cell in row] for row in first_rows(path))
    return any("bodyparts" in keys or "coords" in keys or keys.count("likelihood") > 1 for keys in rows)


def _holds_bones(path: Path) -> bool:
    """DeepLabCut's `_skeleton.csv` has the lengths and angles of bones, and no points."""
    return any({"length", "orientation", "likelihood"} <= set(map(name_key, row)) for row in first_rows(path))


def is_filtered(path: Path) -> bool:
    return "_filtered." in path.name


def read_deeplabcut_table(path: Path) -> Tracks:
    with open_table(path, lambda keys: "coords" in keys and "x" in keys) as opened:
        table = LongTable.read(opened, numbers=range(len(opened.head.header)))
    frame_column, width = table.top.find("coords"), len(table.header)
    if frame_column is None:
        raise InputError(f"{table.source}: has no 'coords' row or column. Keep the header and frames as they were.")
    above = {name_key(row[frame_column]): row + ("",) * width for row in table.top.above if len(row) > frame_column}
    if "bodyparts" not in above:
        raise InputError(f"{table.source}: has no 'bodyparts' row. Keep the header rows that DeepLabCut wrote.")
    header = zip(above.get("individuals", (_ONLY_ANIMAL,) * width), above["bodyparts"], table.header, strict=False)
    frames = frame_numbers(table, frame_column, one_row_each=True)
    tracks = _tracks(path, list(header), frames, lambda columns: table.number_blocks(columns, missing=True))
    # pandas puts the name of a column that was added later in the first of the header's rows.
    table = replace(table, top=replace(table.top, header=next(above[key] for key in _LEVELS if key in above)[:width]))
    names = [name if table.header.count(name) == 1 else "" for name in table.header]
    return replace(tracks, clock=read_clock(table, time_column(replace(table.top, header=tuple(names))), frames))


def read_deeplabcut_hdf5(path: Path, group: Any) -> Tracks:
    names, frames, values = read_data_frame(path, group)
    if frames.min(initial=0) < 0 or not pd.Index(frames).is_unique:
        raise ValueError("its frame numbers repeat or are negative")
    # The levels are the scorer, perhaps the individual, the body part and the coordinate.
    header = [(name[-3] if len(name) > 3 else _ONLY_ANIMAL, name[-2], name[-1]) for name in names]
    tracks = _tracks(path, header, frames, lambda columns: (block.take(columns, axis=1) for block in blocks(values)))
    added = Table(path, tuple("" if name[-1] else name[0] for name in names), pd.DataFrame())
    if (column := time_column(added)) is None:
        return tracks
    times = pd.Series(spooled(block[:, column].copy() for block in blocks(values)))
    cells = times.astype("str").fillna("").to_frame(column)
    return replace(tracks, clock=read_clock(LongTable.of(replace(added, cells=cells)), column, frames))


def _tracks(path: Path, header: Sequence[tuple[str, str, str]], frames: np.ndarray, numbers: Numbers) -> Tracks:
    """`header` has each column's individual, body part and coordinate."""
    columns = point_columns(path, (((animal, part), axis) for animal, part, axis in header))
    animals = [name for name in dict.fromkeys(animal for animal, _ in columns) if name != _UNIQUE] or [_UNIQUE]
    keypoints = tuple(dict.fromkeys(part for animal, part in columns if animal in animals))
    skeleton = Skeleton(keypoints, len(animals), tuple(part for animal, part in columns if animal not in animals))
    names = [(animal, part) for animal in animals for part in keypoints] + [(_UNIQUE, n) for n in skeleton.landmarks]
    frame_count = int(frames.max(initial=-1)) + 1
    require_points(path, frame_count * skeleton.points)
    points = read_points(path, [columns.get(name, {}) for name in names], len(frames), numbers)
    if not (frames[1:] > frames[:-1]).all():
        frames, points = np.sort(frames), taken(points, np.argsort(frames))
    tracked = len(animals) * len(keypoints)
    bodies, landmarks = points, None
    if skeleton.landmarks:
        bodies, landmarks = spooled(block[:, :tracked] for block in blocks(points)), points[:, tracked:]
    return Tracks(
        path,
        skeleton,
        frame_count,
        frames=frames.astype(np.int32, copy=False).repeat(len(animals)),
        tracks=np.tile(np.arange(len(animals), dtype=np.int16), len(frames)),
        points=bodies.reshape(-1, len(keypoints), 3),
        landmarks=None if landmarks is None else at_frames(landmarks, frames, range(frame_count)),
        are_named=True,
        reaches_end=True,
        names=tuple(animals),
    )


BONES_FORMAT = RecordingFormat("table", (".csv",), read_samples, recognises=_holds_bones)
FORMAT = RecordingFormat(
    "pose",
    TABLE_SUFFIXES,
    lambda path, _: read_deeplabcut_table(path),
    recognises=_is_deeplabcut_table,
    added_to_name=r"(?<=.)((DLC|DeepCut)_[A-Za-z].*shuffle\d|DLC_(?i:.*net|snapshot)|_superanimal_[a-z]+_).*",
    looks_ahead=is_filtered,
)
