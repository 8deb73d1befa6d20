"""What people call the columns that several kinds of table share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssm_hf.errors import quote
from ssm_hf.formats.tables.table import Table

VIDEO_COLUMNS = tuple(
    f"{thing}{ending}"
    for thing in ("video", "file", "media file", "recording", "movie", "clip", "session", "trial")
    for ending in ("", " name", "name", " id", "id", " file", "file", " file name", " filename", " path")
)
LABEL_COLUMNS = tuple(
    f"{thing}{ending}"
    for thing in ("label", "behavior", "behaviour", "action", "activity", "class", "annotation", "event", "category")
    for ending in ("", " name", "name", "s", " label", " type")
)
SUBJECT_COLUMNS = tuple(
    f"{thing}{ending}"
    for thing in ("subject", "animal", "individual", "mouse", "rat", "person", "participant")
    for ending in ("", " id", "id", " name")
)
FRAME_COLUMNS = ("frame", "frames", "frame number", "frame no", "frame index", "frame idx", "frame id")


def video_names(table: Table) -> pd.Series:
    """Each row's video. A table with no such column is about the video that its sheet or file is named after."""
    column = table.find(*VIDEO_COLUMNS)
    if column is not None:
        return table.texts(column)
    return pd.Series(table.sheet or table.path.name, index=table.cells.index, dtype="str")


def optional_texts(table: Table, *names: str) -> pd.Series:
    column = table.find(*names)
    return pd.Series("", index=table.cells.index, dtype="str") if column is None else table.cells[column]


def read_frames(table: Table, columns: Sequence[int], *, missing: bool = False) -> np.ndarray:
    frames = table.numbers(columns, missing=missing)
    for row, column in np.argwhere(frames % 1 > 0)[:1]:
        raise table.cell_error(table.cells.index[row], columns[column], "is not a whole number of frames")
    return frames


def require_ordered(table: Table, times: np.ndarray, start: int, end: int) -> None:
    for row in table.cells.index[times[:, 1] < times[:, 0]][:1]:
        raise table.cell_error(row, end, f"puts the end before the start, {quote(table.cells.loc[row, start])}")
