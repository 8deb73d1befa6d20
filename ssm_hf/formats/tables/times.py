"""Times in a table: seconds, clock readings, or numbers in the unit that a column's name gives."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.formats.tables.numbers import PlainNumbers
from ssm_hf.formats.tables.sheets import HOURS_OR_MINUTES
from ssm_hf.formats.tables.table import Table, name_key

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
_CLOCK = r"^(?:(?P<hours>\d+):(?P<minutes>[0-5]?\d)|(?P<only_minutes>\d+)):(?P<seconds>[0-5]?\d(?:[.,]\d*)?)$"


def stated_units(name: str) -> list[float]:
    """Seconds in each unit that a column's name mentions: one for "Start (ms)", two for "Start (mm:ss)"."""
    # In "ss.msec" and "mm:ss.ms", what follows the point is the seconds' fraction.
    words = name_words(re.sub(r"(?i)(?<=ss)[.,](?:ms|msec)\b", "", name)).split()
    return [seconds for unit, seconds in _UNIT_SECONDS.items() if any(re.fullmatch(unit, word) for word in words)]


def states_unit(table: Table, column: int) -> bool:
    """Whether the column's name or cells show that it holds times, and not numbers that could as well be frames."""
    return bool(stated_units(table.header[column]) or table.cells[column].str.contains("[:s]").any())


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
    plain, scales, clocks = {}, [], []
    for column in columns:
        plain[column], scale, clock = _as_plain_numbers(table, column)
        scales.append(scale)
        clocks.append(clock)
    if any(texts is not None for texts in plain.values()):
        changed = {column: table.cells[column] if texts is None else texts for column, texts in plain.items()}
        table = replace(table, cells=pd.DataFrame(changed))
    seconds = table.numbers(columns, missing=missing)
    for at, (scale, clock) in enumerate(zip(scales, clocks, strict=True)):
        seconds[:, at] = seconds[:, at] * scale + clock
    return seconds


def _as_plain_numbers(table: Table, column: int) -> tuple[pd.Series | None, np.ndarray | float, np.ndarray | float]:
    """The cells without units or clock readings, if they have any; each one's unit; and the readings' seconds."""
    texts, units = table.cells[column], stated_units(table.header[column])
    scale = units[0] if len(units) == 1 else 1.0
    if len(units) <= 1 and not pc.any(pc.match_substring_regex(pa.array(texts.array), "[:s]")).as_py():
        return None, scale, 0.0
    is_clock = texts.str.contains(":", regex=False).to_numpy()
    in_seconds = texts.str.contains(r"^[^a-z]*\d\s*(?:s|secs?|seconds?)$").to_numpy()
    if len(units) > 1 and (doubtful := ~is_clock & ~in_seconds & texts.str.contains("[1-9]")).any():
        raise table.cell_error(doubtful.idxmax(), column, "has no colon, so its unit is in doubt. Write 1:30.5")
    clocks = np.zeros(len(texts))
    if is_clock.any():
        clocks[is_clock] = _read_clocks(table, texts[is_clock], column, units in ([3600.0], [60.0, 3600.0]))
    if in_seconds.any():
        texts = texts.mask(in_seconds, texts.str.replace(r"\s*[a-z]+$", "", regex=True))
    return texts.mask(is_clock, "0"), np.where(in_seconds, 1.0, scale), clocks


def name_words(name: str) -> str:
    """As `name_key`, with "TimeMs" as two words."""
    return name_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))


def _read_clocks(table: Table, texts: pd.Series, column: int, hours_first: bool) -> np.ndarray:
    parts = pc.extract_regex(pa.array(texts.array), _CLOCK)
    if parts.null_count:
        row = texts.index[np.asarray(parts.is_null()).argmax()]
        if table.cells.loc[row, column].endswith(HOURS_OR_MINUTES):
            cause = "could be hours and minutes, as the spreadsheet took it, or minutes and seconds. Type 0:01:30"
        else:
            cause = "is not a time from the recording's start. Write seconds, mm:ss.f or hh:mm:ss.f"
        raise table.cell_error(row, column, cause)
    hours, minutes, only_minutes, seconds = (np.asarray(PlainNumbers().read(part)) for part in parts.flatten())
    seconds = np.nan_to_num(np.column_stack([hours, np.fmax(minutes, only_minutes), seconds])) @ [3600.0, 60.0, 1.0]
    return np.where(np.isnan(hours) & hours_first, seconds * 60, seconds)
