"""What every kind of annotation table may state, in columns or above its header: recordings, raters and lengths."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from ssm_hf.formats.annotations.segment import Playlist, Segment, Unit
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

Span = tuple[int, float, float]  # The row that a bout is written in, its start and its end.


def recordings_of(table: Table) -> pd.Series:
    """Each row's recording. A table with no such column is about the one that its sheet or file is named after."""
    if (column := table.column("video")) is not None:
        return table.texts(column)
    return pd.Series(table.sheet or table.path.name, index=table.cells.index, dtype="str")


def raters_of(table: Table, recordings: pd.Series) -> pd.Series:
    """Each row's rater, which may be empty only for a recording in which no row has one."""
    raters = table.optional(column := table.column("rater"))
    if column is not None:
        table.select(recordings.isin(recordings[raters != ""])).texts(column)
    spellings = {name.casefold(): name for name in raters.unique()[::-1]}
    return raters.map({name: spellings[name.casefold()] for name in raters.unique()})


def as_segments(table: Table, spans: Iterable[Span], recordings: pd.Series, label: int, unit: Unit) -> list[Segment]:
    """Each span with the recording, label and subject of its row."""
    columns = recordings, table.texts(label), table.optional(table.column("subject"))
    of, labels, subjects = (dict(zip(each.index.tolist(), each.tolist(), strict=True)) for each in columns)
    source = table.source
    return [Segment(of[row], start, end, labels[row], source, row, subjects[row], unit) for row, start, end in spans]


def stated_playlist(table: Table, recording: str, row: int) -> Playlist:
    """With the recording's length, rate and number of frames, as far as this row has columns for them."""

    def positive(column: int | None) -> tuple[float] | None:
        if column is None:
            return None
        value = float(read_times(replace(table, cells=table.cells.loc[[row]]), [column], missing=True)[0, 0])
        return (value,) if value > 0 else None

    seconds, fps, frames = (positive(table.find(*names)) for names in (_LENGTH_COLUMNS, RATE_COLUMNS, _COUNT_COLUMNS))
    return Playlist((recording,), seconds, fps=fps, frames=frames)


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
