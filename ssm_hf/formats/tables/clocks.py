"""Which columns of a table of samples tell the time or count the rows, by their names and by what they hold."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError
from ssm_hf.formats.tables.body import FIRST_ROWS
from ssm_hf.formats.tables.columns import FRAME_COLUMNS
from ssm_hf.formats.tables.dates import DATE, DAY_SECONDS, holds_moments, past_midnight, read_moments
from ssm_hf.formats.tables.numbers import LIKE_A_NUMBER
from ssm_hf.formats.tables.table import Table
from ssm_hf.formats.tables.times import name_words, read_times, stated_units, time_columns

Role = Literal["time", "frame", "packet", "index"]

_NUMBER = "(?: ?(?:number|num|no|nr|n|index|idx|id|count|counter|cnt))?"
_NAMED: dict[Role, str] = {
    "time": r".*\b(?:time ?stamps?|date ?time|unix ?time)\b.*",
    "frame": f"{'|'.join(FRAME_COLUMNS)}|frame{_NUMBER}",
    "packet": f"(?:packet|package|pkt|seq|sequence){_NUMBER}",
    "index": f"(?:index|row|sample){_NUMBER}|unnamed 0|",
}
_HINTS: dict[Role, str] = {
    "time": r"t|ts|.*(?:time|clock|\b(?:elapsed|ticks?|epoch|utc|unix|millis|micros|nanos|secs?|seconds)\b).*",
    "packet": "counter|cnt",
}
_PART = re.compile(
    r"(?:utc |gps |rtc )?(date|year|month|day|weekday|hour|min|sec|ms|milli|micro|nano)(?:ute|ond|sec|second|ec)?s?"
)
_FRACTIONS = {"ms": 1e-3, "milli": 1e-3, "micro": 1e-6, "nano": 1e-9}
_FEWEST_ROWS = 20  # Fewer rise steadily by chance.
_STEADY_ROWS = 200  # A column that rises like a clock for so long is one, whatever it does later.


@dataclass(frozen=True)
class Clock:
    """A column whose `ticks` never fall. `unit_seconds` is None where the table does not show it."""

    column: int
    role: Role
    ticks: np.ndarray
    unit_seconds: float | None = None


@dataclass(frozen=True)
class Clocks:
    """The `best` clock of a table, its `frames` if it numbers them, and all `columns` that tell time in any way."""

    best: Clock | None
    frames: Clock | None
    columns: frozenset[int]


def find_clocks(table: Table, columns: Sequence[int], chosen: Mapping[Role, int]) -> Clocks:
    """Look among `columns`. `chosen` are the columns that the user gave a role."""
    tops = {column: table.first_filled(column) for column in columns}
    words = {column: name_words(table.header[column]) for column in columns}
    parts = {found[1]: c for c in reversed(columns) if (found := _PART.fullmatch(words[c]))}
    if "max" in words.values() and "hour" not in parts:
        parts.pop("min", None)
    if len(parts) < 2 or not parts.keys() & {"date", "day", "hour", "sec"}:
        parts = {name: column for name, column in parts.items() if name in ("date", *_FRACTIONS)}
    dates = [c for c in columns if len(tops[c]) and all(map(DATE.fullmatch, tops[c].iloc[:20]))]
    named = _named_roles(table, words, tops)
    if "sec" in parts and "min" not in parts:
        named[parts["sec"]] = "time"
    named |= {column: role for role, column in chosen.items()}

    clocks, doubts = _from_parts(table, parts), {}
    for column in (c for c in columns if len(tops[c]) and c not in dates):
        try:
            if column in named:
                clocks += _named_clock(table, column, named[column], next(iter(dates), None), parts)
            else:
                clocks += _unnamed_clock(table, column, words[column], tops[column])
        except InputError as error:
            doubts[column] = error

    def rank(column: int, role: Role) -> tuple[bool, int]:
        return column not in chosen.values(), list(_NAMED).index(role)

    best = min(clocks, key=lambda c: (rank(c.column, c.role), _drawbacks(c, words, named)), default=None)
    # A counter must not stand in for times that are out of order, nor any clock for the one that holds the zero.
    for column, doubt in doubts.items():
        role = named.get(column, "index")
        is_better = best is None or rank(column, role) < rank(best.column, best.role)
        if role != "index" and (is_better or counts_from_start(words[column])):
            raise doubt
    frames = next((clock for clock in clocks if clock.role == "frame"), None)
    return Clocks(best, frames, frozenset([*named, *dates, *parts.values(), *(clock.column for clock in clocks)]))


def refuse_damaged_clock(table: Table, columns: Iterable[int]) -> None:
    """Raise if one of these unused columns is a clock but for a bad cell or a reset. Lost time would go unnoticed."""
    for column in (c for c in columns if not _PART.fullmatch(name_words(table.header[c]))):
        cells = table.first_filled(column)
        cells = cells[cells.str.fullmatch(LIKE_A_NUMBER)].iloc[:_STEADY_ROWS]
        try:
            clocks = _unnamed_clock(replace(table, cells=cells.to_frame()), column, "", cells)
        except InputError:
            continue
        for clock in clocks:
            ticks = _unwrapped(_numbers(table, column), "packet")
            if clock.role == "time":
                cause = "falls, but the column rose like a clock until then. Give each recording its own file"
                table.refuse(_falls(ticks), column, f"{cause}, or delete the column if it is no clock")


def counts_from_start(name: str) -> bool:
    """Whether a time column's name says that its zero is the recording's start."""
    return bool(re.search(r"elapsed|^trial time|\b(?:since|from) start|\brel(?:ative)?\b", name_words(name)))


def _drawbacks(clock: Clock, words: Mapping[int, str], named: Mapping[int, Role]) -> tuple[bool, ...]:
    coarse = bool((np.diff(clock.ticks[:FIRST_ROWS]) == 0).mean() > 0.25)
    return clock.unit_seconds is None, coarse, not counts_from_start(words[clock.column]), clock.column not in named


def _named_roles(table: Table, words: Mapping[int, str], tops: Mapping[int, pd.Series]) -> dict[int, Role]:
    """The columns that are no measurement whatever their numbers do. T may be a temperature, and is not among them."""
    roles = {c: role for role, names in _NAMED.items() for c in words if re.fullmatch(names, words[c])}
    times = [c for c in time_columns(table) if c in words and words[c].split()[0] != "t"]
    times += [c for c, cells in tops.items() if len(cells) and holds_moments(cells.iloc[:50])]
    # It may be filled in other files.
    times += [c for c, cells in tops.items() if cells.empty and re.fullmatch(_HINTS["time"], words[c])]
    return roles | dict.fromkeys(times, "time")


def _named_clock(table: Table, column: int, role: Role, date: int | None, parts: Mapping[str, int]) -> list[Clock]:
    units, top = stated_units(table.header[column]), table.first_filled(column)
    unit: float | None = None
    if role == "time" and holds_moments(top.iloc[:50]):
        ticks, unit = read_moments(table, column, date), 1.0
    elif role == "time" and (len(units) > 1 or top.str.endswith("s").any()):
        ticks, unit = read_times(table, [column])[:, 0], 1.0
    else:
        ticks = _unwrapped(_numbers(table, column), role)
        unit = (units[0] if units else _unit_by_size(ticks)) if role == "time" else None
    if unit == 1 and not (ticks[:FIRST_ROWS] % 1).any():
        ticks = ticks + _fraction(table, parts)
    wrong = np.append(False, ticks[1:] <= ticks[:-1]) if role == "frame" else _falls(ticks)
    cause = "is not later than the row before. Sort the rows by time, and give each recording its own file"
    if ticks[wrong.argmax()] == ticks[wrong.argmax() - 1]:
        cause = "repeats a frame. Give each frame one row, with columns for each animal"
    table.refuse(wrong, column, cause)
    return [Clock(column, role, ticks, unit)] if ticks[-1] > ticks[0] else []


def _unnamed_clock(table: Table, column: int, words: str, top: pd.Series) -> list[Clock]:
    """A column of any name is a clock if it rises as steadily as one."""
    hint = next((role for role, names in _HINTS.items() if re.fullmatch(names, words)), None)
    has_numbers = any(cell[-1].isdigit() for cell in top.iloc[:_STEADY_ROWS].tolist())
    if len(top) < (2 if hint else _FEWEST_ROWS) or not has_numbers:
        return []
    for part in (replace(table, cells=top.to_frame()), table):
        ticks = _unwrapped(_numbers(part, column), "packet")
        steps = np.diff(ticks)
        if (steps < 0).any() or not (steps > 0).any():
            return []
        if not (_unit_by_size(ticks) or ((steps > 0).mean() > 0.75 and (hint or _is_steady(steps[: 10 * FIRST_ROWS])))):
            return []
    name = table.header[column]
    # Of "speed (m/s)" and "height (mm)", neither is a unit of time.
    units = [] if re.search(r"(?i)/|\bmm\b|\bh\b|^s$", name) else stated_units(name)
    unit = units[0] if len(units) == 1 else _unit_by_size(ticks)
    counts = unit is None and hint != "time" and _median_step(steps) == 1
    return [Clock(column, "packet" if counts else "time", ticks, unit)]


def _from_parts(table: Table, parts: Mapping[str, int]) -> list[Clock]:
    """A clock with a column each for hours, minutes and seconds."""
    if not {"min", "sec"} <= parts.keys():
        return []
    units = {"hour": 3600, "min": 60, "sec": 1}
    seconds = _fraction(table, parts) + sum(
        _numbers(table, parts[name]) * units[name] for name in units if name in parts
    )
    ticks = past_midnight(seconds, DAY_SECONDS if "hour" in parts else 3600)
    return [Clock(parts["sec"], "time", ticks, 1.0)] if (np.diff(ticks) >= 0).all() and np.ptp(ticks) else []


def _fraction(table: Table, parts: Mapping[str, int]) -> np.ndarray:
    """The part of a second, where that has a column of its own."""
    for name in _FRACTIONS.keys() & parts.keys():
        seconds = _numbers(table, parts[name]) * _FRACTIONS[name]
        if seconds.max() < 1:
            return seconds
    return np.zeros(1)


def _numbers(table: Table, column: int) -> np.ndarray:
    """Some devices stamp only the first sample of a packet."""
    values = table.numbers([column], missing=True)[:, 0]
    return pd.Series(values).ffill().bfill().to_numpy() if np.isnan(values).any() else values


def _falls(ticks: np.ndarray) -> np.ndarray:
    return np.append(False, ticks[1:] < ticks[:-1])


def _median_step(steps: np.ndarray) -> float:
    rising = steps[steps > 0][: 10 * FIRST_ROWS]
    return float(np.median(rising)) if len(rising) else 0.0


def _is_steady(steps: np.ndarray) -> bool:
    """Samples may be lost from a clock, and it may jitter, but it does not wander as a distance covered does."""
    multiples = steps / _median_step(steps)
    if (np.abs(multiples - multiples.round()) < 0.1).mean() > 0.9 and (multiples.round() == 1).mean() > 0.5:
        return True
    spans = np.convolve(multiples, np.ones(16), "valid")
    return bool((np.abs(spans / np.median(spans) - 1) < 0.05).mean() > 0.8)


def _unit_by_size(ticks: np.ndarray) -> float | None:
    """The unit in which the ticks are dates of our time: from 1970, or in a spreadsheet's or MATLAB's days."""
    step = _median_step(np.diff(ticks[:FIRST_ROWS]))
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        if 9e8 < ticks[0] * unit < 4.2e9 and 2e-5 < step * unit <= 60:
            return unit
    return DAY_SECONDS if 3e4 < ticks[0] < 8e5 and 0 < step < 2e-5 else None


def _unwrapped(ticks: np.ndarray, role: Role) -> np.ndarray:
    """Undo the overflows of a counter. A fall that is none, as when a device was restarted, stays."""
    falls = _falls(ticks)
    if not falls.any() or falls.mean() > 0.07 or (ticks % 1).any():
        return ticks
    steps = np.diff(ticks, prepend=ticks[0])
    step, lowest, highest = _median_step(steps), ticks.min(), ticks.max()
    size = highest - min(lowest, 0) + 1
    periods = [2 ** math.ceil(math.log2(size))]
    if role in ("packet", "index"):
        cycle = [highest - lowest + 1] if falls.sum() > 1 and step == 1 else []
        periods = [*cycle, 10 ** math.ceil(math.log10(size)), *periods]
    for period in periods:
        # Most overflows lose no packet, and a small fall is two rows in the wrong order.
        lost = np.quantile(steps[falls] + period, 0.5, method="higher")
        if period >= 16 and lost <= min(max(4 * step, period / 50), period / 4) and (steps[falls] < -4 * step).all():
            return ticks + period * np.cumsum(falls)
    return ticks
