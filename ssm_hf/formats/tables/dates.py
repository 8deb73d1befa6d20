"""Columns of dates and times of day, however they are spelled."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.formats.spool import unload
from ssm_hf.formats.tables.numbers import plain_numbers
from ssm_hf.formats.tables.table import Table
from ssm_hf.formats.tables.times import counts_hours

DAY_SECONDS = 86_400
DATE = re.compile(r"\d{1,4}[-./ ]+(?:\d\d?|[^\W\d_]{3,9}\.?)[-./ ]+\d{1,4}\.?|[^\W\d_]{3,9}\.? \d\d?,? \d{4}")

_ROWS_AT_ONCE = 100_000
_MOMENT = r"^(?P<minute>[^:]*\d(?::\d\d?){0,2}):(?P<second>\d\d?(?:[.,]\d+|:\d{3})?)(?P<after>[^\d:].*)?$"
_NO_COLONS = (
    r"^(20\d\d\D?[01]\d\D?[0-3]\d|\d\d?\D\d\d?\D\d{4})[ T_-]?([0-2]?\d)[-._]?([0-5]\d)[-._]?([0-5]\d)[.,_-]?(\d*)Z?$"
)
_MINUTE = re.compile(r"(?P<date>.*?)[ T_,:]*(?:(?P<hours>\d+):)?(?P<minutes>\d+)")
_AFTER = re.compile(r"(?i)\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<part>\d\d)?)?")


def holds_moments(texts: pd.Series) -> bool:
    """Whether some filled cells are clock readings."""
    return bool(texts.str.match(r"(?:.*\d\W*T?)?\d+:\d").mean() > 0.5 or _lacks_colons(texts))


def read_moments(table: Table, column: int, date_column: int | None = None) -> np.ndarray:
    """Seconds, from 1970 if there are dates. An empty cell repeats the one before, and midnight starts a new day."""
    # All but the seconds change once a minute, so few texts are left to read one by one.
    moments, codes, minutes = np.empty(len(table.cells)), np.empty(len(table.cells), np.int32), list[str]()
    for rows, texts in _with_dates_and_colons(table, column, date_column):
        parts = pc.extract_regex(pa.array(texts.array), _MOMENT)
        cause = "is not a time. Write seconds, hh:mm:ss.f or 2024-05-31 14:30:00.5"
        table.select(rows).refuse(np.asarray(parts.is_null()), column, cause)
        minute, second, after = (pd.Series(pd.array(part, dtype="str")) for part in parts.flatten())
        own_codes, own_minutes = pd.factorize(minute + ":|" + after)
        moments[rows] = plain_numbers(pa.array(second.str.replace(",", ".").str.replace(":", ".").array))
        codes[rows] = own_codes + len(minutes)
        minutes += list(own_minutes)
    hours_first = counts_hours(table.header[column])
    dates, starts, units = zip(*(_minute(text, hours_first) for text in minutes), strict=True)
    if (days := _days(dates)) is None:
        raise table.cell_error(table.cells.index[0], column, "has a date that cannot be read. Write it as 2024-05-31")
    moments *= np.array(units)[codes]
    moments += (days + starts)[codes]
    # A spreadsheet shows times with fractions as mm:ss.f, which starts again each hour.
    return moments if any(dates) else past_midnight(moments, DAY_SECONDS if moments.max() >= 3600 else 3600)


def past_midnight(seconds: np.ndarray, period_seconds: int = DAY_SECONDS) -> np.ndarray:
    return seconds + period_seconds * np.cumsum(np.diff(seconds, prepend=seconds[0]) < -0.95 * period_seconds)


def _with_dates_and_colons(table: Table, column: int, date_column: int | None) -> Iterator[tuple[slice, pd.Series]]:
    """The cells as `_MOMENT` takes them, some rows at a time."""
    texts = _repeated_into_empty(table.text(column))
    lacks_colons = _lacks_colons(texts.iloc[:50])
    dates = None if date_column is None else _repeated_into_empty(table.text(date_column))
    for rows in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(texts), _ROWS_AT_ONCE)):
        own = texts.iloc[rows]
        if lacks_colons:
            own = own.str.replace(_NO_COLONS, r"\1 \2:\3:\4.\5", regex=True) + "0"
        elif dates is not None and re.match(r"\d+:", texts.iloc[0]):
            own = dates.iloc[rows] + " " + own
        elif (is_midnight := own.str.len() == len("2024-05-31")).any():  # R leaves out a time of 00:00:00.
            own = own.mask(is_midnight & own.str.fullmatch(r"\d{4}-\d\d-\d\d"), own + " 00:00")
        yield rows, own
        unload(table.stored)


def _repeated_into_empty(texts: pd.Series) -> pd.Series:
    empty = texts == ""
    return texts.mask(empty).ffill().bfill() if empty.any() else texts


def _lacks_colons(texts: pd.Series) -> bool:
    """As in 20240531T143000.5 or 2024-05-31_14-30-00."""
    return bool(texts.str.match(_NO_COLONS).all())


def _minute(text: str, hours_first: bool) -> tuple[str, float, float]:
    """The date, the seconds from its start, and the unit of the number that followed."""
    before, _, rest = text.rpartition(":|")
    clock, after = _MINUTE.fullmatch(before), _AFTER.match(rest)
    assert clock and after
    date = f"{clock['date']} {rest[after.end() :]}".strip()
    no_seconds = not clock["hours"] and bool(date or after["half"] or hours_first)
    hours, minutes = (int(clock["minutes"]), 0) if no_seconds else (int(clock["hours"] or 0), int(clock["minutes"]))
    if after["half"]:
        hours = hours % 12 + 12 * (after["half"].lower() == "p")
    if after["zone"]:
        hours, minutes = hours - int(after["zone"]), minutes - int(after["zone"][0] + (after["part"] or "0"))
    return date, 3600.0 * hours + 60 * minutes, 60.0 if no_seconds else 1.0


def _days(dates: tuple[str, ...]) -> np.ndarray | None:
    """When each date starts. A recording is unbroken, so of day, month and year the order that spans least is right."""
    codes, distinct = pd.factorize(pd.Series(dates))
    readings = []
    for day_first, year_first in ((False, False), (True, False), (False, True)):
        days = pd.to_datetime(
            distinct, format="mixed", dayfirst=day_first, yearfirst=year_first, errors="coerce", utc=True
        )
        if not days.hasnans:
            readings.append((days - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy())
    if readings:
        return min(readings, key=np.ptp)[codes]
    return np.zeros(len(dates)) if len(distinct) == 1 else None
