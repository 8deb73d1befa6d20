"""Tables with columns such as `nose_x`, `nose_y` and `nose_p`: SimBA's, and SLEAP's CSV. No other column is a point."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ssm_hf.formats.pose.columns import AXES, coordinate_columns, frame_numbers, point_columns, read_points
from ssm_hf.formats.pose.tracks import UNTRACKED, Skeleton, Tracks
from ssm_hf.formats.recording_format import RecordingFormat
from ssm_hf.formats.spool import taken
from ssm_hf.formats.tables.columns import FRAME_COLUMNS, VIDEO_COLUMNS
from ssm_hf.formats.tables.long_table import LongTable
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import Table, first_rows, name_key, open_table, read_table

_INDEX_COLUMNS = ("", "unnamed 0", "index", "coords", "scorer")  # What pandas, and SimBA through it, call the index.
_SUMMARY = r"(?:grand )?(?:totals?|sum|mean|average|median|min|max):?"  # A spreadsheet's last rows, and no tracks.


def _points(keys: Sequence[str]) -> set[str]:
    """What has an x, a y and a likelihood or score. A sensor's axes have neither."""
    present = set(keys)
    names = {key[:-2] for key in keys if key.endswith(" x")}
    return {
        name
        for name in names
        if f"{name} y" in present
        and f"{name} z" not in present
        and any(f"{name} {axis}" in present for axis, place in AXES.items() if place > 1)
    }


def _is_header(keys: Sequence[str]) -> bool:
    return bool(_points(keys)) and not set(keys).isdisjoint((*_INDEX_COLUMNS, *FRAME_COLUMNS))


def read_point_table(path: Path) -> Tracks:
    with open_table(path, _is_header) as opened:
        head = opened.head
        columns = _point_columns(head)
        frame_column, track_column = head.find(*FRAME_COLUMNS), head.find("track")
        unnamed = [column for column, name in enumerate(head.header) if name_key(name) in _INDEX_COLUMNS]
        numbers = coordinate_columns(columns.values()) + (unnamed if frame_column is None else [frame_column])
        table = LongTable.read(opened, numbers, texts=[] if track_column is None else [track_column])
    if frame_column is None:
        frame_column = next((column for column in unnamed if len(table.filled_cells(column))), unnamed[0])
    if track_column is None:
        tracks = np.zeros(len(table.rows), np.int32)
    else:
        table = table.select(~table.kept[track_column].str.fullmatch(_SUMMARY, case=False).to_numpy())
        tracks = _track_numbers(table.kept[track_column])
    frames = frame_numbers(table, frame_column, one_row_each=track_column is None)
    points = read_points(path, list(columns.values()), len(frames), partial(table.number_blocks, missing=True))
    # Of two rows for one track and frame, such as a prediction and its correction, the first counts.
    repeated = pd.Index(frames * np.int64(tracks.max() + 2) + tracks).duplicated() & (tracks != UNTRACKED)
    order = np.argsort(frames, kind="stable")
    order = order[~repeated[order]]
    return Tracks(
        path,
        Skeleton(tuple(columns), int(tracks.max()) + 1),
        int(frames.max()) + 1,
        frames[order],
        tracks[order],
        taken(points, order),
        reaches_end=track_column is None,
        fps=_rate_in_project(path),
    )


def _point_columns(head: Table) -> dict[str, dict[int, int]]:
    names = _points([name_key(name) for name in head.header])
    split = (re.fullmatch(r"(.+?)[\W_]+([^\W_]+)[\W_]*", name) for name in head.header)
    return point_columns(head.path, ((m[1], m[2]) if m and name_key(m[1]) in names else ("", "") for m in split))


def _track_numbers(names: pd.Series) -> np.ndarray:
    """In order of name, so that an animal has the same number in every file."""
    codes, found = pd.factorize(names)
    ordered = sorted(set(found) - {""}, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(12), name))
    return pd.Index(ordered, dtype="str").get_indexer(found).astype(np.int32)[codes]


def _rate_in_project(path: Path) -> float | None:
    """A SimBA project keeps its tables in csv/<step>/, and lists each video's rate in logs/video_info.csv."""
    listing = path.resolve().parent.parent.parent / "logs" / "video_info.csv"
    if not listing.is_file():
        return None
    table = read_table(listing)
    own = table.select(table.cells[table.require(*VIDEO_COLUMNS)] == path.stem)
    return next((float(fps) for fps in own.numbers([table.require("fps")])[:, 0]), None)


FORMAT = RecordingFormat(
    "pose",
    TABLE_SUFFIXES,
    lambda path, _: read_point_table(path),
    recognises=lambda path: any(_is_header([name_key(cell) for cell in row]) for row in first_rows(path)),
)
