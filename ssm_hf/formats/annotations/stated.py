"""What a table states of the recording that was scored, in columns or above its header."""

from dataclasses import replace

import pandas as pd

from ssm_hf.formats.annotations.segment import Playlist
from ssm_hf.formats.tables.columns import RATE_COLUMNS
from ssm_hf.formats.tables.table import Table, name_key
from ssm_hf.formats.tables.times import read_times

TIME_OFFSET = "Time offset (s)"

_LENGTH_COLUMNS = tuple(
    f"{thing} {length}{unit}"
    for thing in ("video", "media", "recording")
    for length in ("duration", "length")
    for unit in (" s", " sec", " seconds", " ms")
)
# Not "n frames" or "frame count", which are as often a bout's own length.
_COUNT_COLUMNS = ("framescount", "frames count", "total frames", "totalframes", "video frames", "video frame count")
_FACT_COLUMNS = (_LENGTH_COLUMNS, RATE_COLUMNS, _COUNT_COLUMNS)


def stated_playlist(table: Table, video: str, row: int) -> Playlist:
    """With the video's length, rate and number of frames, as far as this row has columns for them."""

    def positive(column: int | None) -> tuple[float] | None:
        if column is None:
            return None
        value = float(read_times(replace(table, cells=table.cells.loc[[row]]), [column], missing=True)[0, 0])
        return (value,) if value > 0 else None

    seconds, fps, frames = (positive(table.find(*names)) for names in _FACT_COLUMNS)
    return Playlist((video,), seconds, fps=fps, frames=frames)


def preamble(table: Table, *keys: str) -> list[str]:
    """What the rows above the header give for these keys."""
    return [(*row, "")[1] for row in table.above if name_key(row[0]) in keys]


def first_cell(table: Table, *names: str) -> str:
    column = table.find(*names)
    return "" if column is None else str(table.cells.iat[0, column])


def stated_time(table: Table, name: str, text: str) -> float:
    cell = replace(table, header=(name,), cells=pd.DataFrame({0: [text]}, index=table.cells.index[:1], dtype="str"))
    return float(read_times(cell, [0])[0, 0])


def time_offset(table: Table) -> float | None:
    """What BORIS has added to every time of an observation, if the table says."""
    in_column = table.find(TIME_OFFSET) is not None
    texts = [first_cell(table, TIME_OFFSET)] if in_column else preamble(table, name_key(TIME_OFFSET))
    return stated_time(table, TIME_OFFSET, texts[0]) if texts else None
