"""Columns of dates and times of day, however they are spelled."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.formats.spool import block_slices
from ssm_hf.formats.tables.table import Table

DAY_SECONDS = 86_400
DATE = r"\d{1,4}[-./ ]+(?:\d\d?|\p{L}{3,9}\.?)[-./ ]+\d{1,4}\.?|\p{L}{3,9}\.? \d\d?,? \d{4}"

_ROWS_AT_ONCE = 100_000
_MOMENT = r"^(?P<minute>.*?\d(?::\d\d?)?):(?P<second>\d\d?(?:[.,]\d+|:\d{3})?)(?P<after>[^\d:].*)?$"
_NO_COLONS = (
    r"^(20\d\d\D?[01]\d\D?[0-3]\d|\d\d?\D\d\d?\D\d{4})[ T_-]?([0-2]?\d)[-._]?([0-5]\d)[-._]?([0-5]\d)[.,_-]?(\d*)Z?$"
)
_MINUTE = re.compile(r"(?P<date>.*?)[ T_,:]*(?:(?P<hours>\d+):)?(?P<minutes>\d+)")
_AFTER = re.compile(r"(?i)\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?(?:(?P<zone>[+-]\d\d):?(?P<part>\d\d)?)?")

# Each cell's seconds, and which it is of the texts that are left with "|" in their place.
_Split = tuple[np.ndarray, np.ndarray, pd.Index]


def holds_moments(texts: pd.Series) -> bool:
    """Whether some filled cells are clock readings."""
    return bool(texts.str.match(r"(?:.*\d\W*T?)?\d+:\d").mean() > 0.5 or _lacks_colons(texts))


def read_moments(table: Table, column: int, date_column: int | None = None, hours_first: bool = False) -> np.ndarray:
    """Seconds, from 1970 if there are dates. An empty cell repeats the one before, and midnight starts a new day."""
    texts = _repeated_into_empty(table.cells[column])
    lacks_colons = _lacks_colons(texts.iloc[:50])
    day_texts = None
    if date_column is not None and not lacks_colons and re.match(r"\d+:", texts.iloc[0]):
        day_texts = _repeated_into_empty(table.cells[date_column])

    def pieces() -> Iterator[tuple[slice, pd.Series]]:
        for rows in block_slices(moments, _ROWS_AT_ONCE):
            own = texts.iloc[rows]
            if lacks_colons:
                own = own.str.replace(_NO_COLONS, r"\1 \2:\3:\4.\5", regex=True) + "0"
            yield rows, own if day_texts is None else day_texts.iloc[rows] + " " + own

    moments = np.empty(len(texts))
    for zone in (None, "UTC"):  # Arrow reads ISO 8601 many times faster than a pattern does.
        with suppress(pa.ArrowInvalid):
            for rows, own in pieces():
                pc.cast(pa.array(own.iloc[:1]), pa.timestamp("ns", zone))
                moments[rows] = np.asarray(pc.cast(pc.cast(pa.array(own), pa.timestamp("ns", zone)), pa.int64())) / 1e9
            return moments

    # All but the seconds change once a minute, so few texts are left to read one by one.
    codes, minutes = np.empty(len(texts), np.int32), list[str]()
    for rows, own in pieces():
        moments[rows], own_codes, own_minutes = _split_by_place(own) or _split_by_pattern(table, column, own)
        codes[rows] = own_codes + len(minutes)
        minutes += list(own_minutes)
    dates, starts, units = zip(*(_minute(text, hours_first) for text in minutes), strict=True)
    days = _days(dates)
    if days is None:
        raise table.cell_error(texts.index[0], column, "has a date that cannot be read. Write it as 2024-05-31")
    moments *= np.array(units)[codes]
    moments += (days + starts)[codes]
    if any(dates):
        return moments
    # A spreadsheet shows times with fractions as mm:ss.f, which starts again each hour.
    return past_midnight(moments, DAY_SECONDS if moments.max() >= 3600 else 3600)


def past_midnight(seconds: np.ndarray, period_seconds: int = DAY_SECONDS) -> np.ndarray:
    return seconds + period_seconds * np.cumsum(np.diff(seconds, prepend=seconds[0]) < -0.95 * period_seconds)


def _repeated_into_empty(texts: pd.Series) -> pd.Series:
    empty = texts == ""
    return texts.mask(empty).ffill().bfill() if empty.any() else texts


def _split_by_place(texts: pd.Series) -> _Split | None:
    """The quick way, if every cell has its seconds in the same place."""
    first, cells = re.match(_MOMENT.encode(), texts.iloc[0].encode()), pc.cast(pa.array(texts), pa.large_binary())
    if first is None or np.ptp(np.asarray(pc.binary_length(cells))):
        return None
    with suppress(pa.ArrowInvalid):
        second, around = (
            pd.Series(pd.array(pc.cast(part, pa.large_string()), dtype="str"))
            for part in (pc.binary_slice(cells, *first.span(2)), pc.binary_replace_slice(cells, *first.span(2), "|"))
        )
        codes, minutes = pd.factorize(around)
        if all(":|" in text and re.match(_MOMENT, text.replace("|", "00")) for text in minutes):
            return _seconds(second, re.sub(r"\d", "", first["second"].decode())), codes, minutes
    return None


def _split_by_pattern(table: Table, column: int, texts: pd.Series) -> _Split:
    parts = pc.extract_regex(pa.array(texts), _MOMENT)
    if parts.null_count:
        cause = "is not a time. Write seconds, hh:mm:ss.f or 2024-05-31 14:30:00.5"
        raise table.cell_error(texts.index[np.asarray(parts.is_null()).argmax()], column, cause)
    minute, second, after = (pd.Series(pd.array(part, dtype="str")) for part in parts.flatten())
    codes, minutes = pd.factorize(minute + ":|" + after)
    return _seconds(second, ",:"), codes, minutes


def _seconds(texts: pd.Series, decimal_marks: str) -> np.ndarray:
    for mark in decimal_marks.strip("."):
        texts = texts.str.replace(mark, ".")
    return np.asarray(pc.cast(pa.array(texts), pa.float64()))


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
