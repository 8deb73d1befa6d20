"""Times in a table: seconds, clock readings, or numbers in the unit that a column's name gives."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.errors import quote
from ssm_hf.formats.tables.columns import name_key
from ssm_hf.formats.tables.numbers import plain_numbers
from ssm_hf.formats.tables.sheets import HOURS_OR_MINUTES
from ssm_hf.formats.tables.table import Table

_UNIT_SECONDS = {
    "ns|nanoseconds?": 1e-9,
    "us|μs|micros|microseconds?": 1e-6,
    "ms|msecs?|millis|milliseconds?": 0.001,
    "s|ss|secs?|seconds?": 1.0,
    "mm|mins?|minutes?": 60.0,
    "h|hh|hrs?|hours?": 3600.0,
    "days": 86_400.0,
}
UNIT_WORDS = "|".join(_UNIT_SECONDS)
_TIME_COLUMN = re.compile(
    rf"(?:t|(?:date ?|elapsed )?time|time ?stamps?|elapsed|seconds|milliseconds)(?: (?:in|elapsed|ss f+|{UNIT_WORDS}))*"
)
_READING = r"^(?:(?P<hours>\d+):(?P<minutes>[0-5]?\d)|(?P<only_minutes>\d+)):(?P<seconds>[0-5]?\d(?:[.,]\d*)?)$"


def name_words(name: str) -> str:
    """As `name_key`, with "TimeMs" as two words."""
    return name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))


def stated_units(name: str) -> list[float]:
    """Seconds in each unit that a column's name mentions: one for "Start (ms)", two for "Start (mm:ss)"."""
    # In "ss.msec" and "mm:ss.ms", what follows the point is the seconds' fraction.
    words = name_words(re.sub(r"(?i)(?<=ss)[.,](?:ms|msec)\b", "", name)).split()
    return [seconds for unit, seconds in _UNIT_SECONDS.items() if any(re.fullmatch(unit, word) for word in words)]


def counts_hours(name: str) -> bool:
    """Whether 1:30 in a column of this name is an hour and a half."""
    return stated_units(name) in ([3600.0], [60.0, 3600.0])


def states_unit(table: Table, column: int) -> bool:
    """Whether the column's name or cells show that it holds times, and not numbers that could as well be frames."""
    return bool(stated_units(table.header[column]) or table.text(column).str.contains("[:s]").any())


def is_time_name(name: str) -> bool:
    return bool(_TIME_COLUMN.fullmatch(name_words(name)))


def time_columns(table: Table) -> list[int]:
    """The columns that say when each row was taken. Those that name their unit come first."""
    found = [column for column, name in enumerate(table.header) if is_time_name(name)]
    # Beside a column called "time", T is something else, such as a temperature.
    spelled_out = [column for column in found if name_words(table.header[column]).split()[0] != "t"]
    return sorted(spelled_out or found, key=lambda column: not stated_units(table.header[column]))


def read_times(table: Table, columns: Sequence[int], *, missing: bool = False) -> np.ndarray:
    """Seconds [rows, columns]. With `missing`, empty cells give NaN."""
    plain, scales = table, np.ones((len(table.cells), len(columns)))
    readings = np.zeros_like(scales)
    for at, column in enumerate(columns):
        texts, units = table.text(column), stated_units(table.header[column])
        scales[:, at] = units[0] if len(units) == 1 else 1.0
        if len(units) <= 1 and not texts.str.contains("[:s]").any():
            continue
        is_reading = texts.str.contains(":", regex=False).to_numpy()
        in_seconds = texts.str.contains(r"^[^a-z]*\d\s*(?:s|secs?|seconds?)$").to_numpy()
        if len(units) > 1:
            doubtful = ~is_reading & ~in_seconds & texts.str.contains("[1-9]")
            table.refuse(doubtful, column, "has no colon, so its unit is in doubt. Write 1:30.5")
        readings[is_reading, at], scales[in_seconds, at] = _read_readings(table, texts[is_reading], column), 1.0
        numbers = texts.mask(is_reading, "0").mask(in_seconds, texts.str.replace(r"\s*[a-z]+$", "", regex=True))
        plain = plain.with_column(column, numbers)
    return plain.numbers(columns, missing=missing) * scales + readings


def read_frames(table: Table, columns: Sequence[int], *, missing: bool = False) -> np.ndarray:
    frames = table.numbers(columns, missing=missing)
    for column, own in zip(columns, frames.T, strict=True):
        table.refuse(own % 1 > 0, column, "is not a whole number of frames")
    return frames


def require_ordered(table: Table, times: np.ndarray, start: int, end: int) -> None:
    for row in table.cells.index[times[:, 1] < times[:, 0]][:1]:
        raise table.cell_error(row, end, f"puts the end before the start, {quote(table.cells.loc[row, start])}")


def _read_readings(table: Table, texts: pd.Series, column: int) -> np.ndarray:
    """The seconds in cells such as 1:02.5."""
    parts = pc.extract_regex(pa.array(texts.array), _READING)
    for row in texts.index[np.asarray(parts.is_null())][:1]:
        if texts[row].endswith(HOURS_OR_MINUTES):
            cause = "could be hours and minutes, as the spreadsheet took it, or minutes and seconds. Type 0:01:30"
        else:
            cause = "is not a time from the recording's start. Write seconds, mm:ss.f or hh:mm:ss.f"
        raise table.cell_error(row, column, cause)
    numbers = (plain_numbers(pc.replace_substring(part, ",", ".")) for part in parts.flatten())
    hours, minutes, only_minutes, seconds = numbers
    seconds = np.nan_to_num(np.column_stack([hours, np.fmax(minutes, only_minutes), seconds])) @ [3600.0, 60.0, 1.0]
    return np.where(np.isnan(hours) & counts_hours(table.header[column]), seconds * 60, seconds)
