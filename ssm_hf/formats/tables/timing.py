"""When each sample was taken: from a table's clock, the rate that it states, or the user's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ssm_hf.errors import OptionError, quote
from ssm_hf.formats.tables.clocks import Clock, Clocks, counts_from_start
from ssm_hf.formats.tables.numbers import LIKE_A_NUMBER
from ssm_hf.formats.tables.table import Table
from ssm_hf.formats.tables.times import name_words

# Devices miss the rate that they were set to by several percent.
RATE_TOLERANCE = 1.1
_RATE_NAME = r"(?:(?:sampl[a-z]*|update|frame|data|output|measurement|acquisition)[ _]*(?:rate|freq[a-z]*)|fs|fps|odr)"

_MAX_LEAD_SECONDS = 3600
_UNTIMED_LEAD_SECONDS = 0.5
_FEW_EMPTY_ROWS = 3
_FEW_RATE_CHANGES = 10
_FIGURE = r"(\d+(?:[.,]\d+)?)"
_INTERVAL = rf"(?:sampl[a-z]*[ _]*(?:interval|period)|^\W*interval)\D{{0,12}}{_FIGURE}\s*(ms|s)\b"
_EPOCH = r"epoch (?:period|length)\D*(\d+):(\d\d):(\d\d)"
_RATES = (rf"\b{_RATE_NAME}\b\D{{0,12}}{_FIGURE}\s*(k?)", rf"(?:^\W*|\bat |@ ?){_FIGURE}\s*(k?)hz")


@dataclass(frozen=True)
class Timing:
    """The times of a table's samples.

    Attributes:
        seconds: [samples], from the first.
        start_seconds: What the clock read at the first.
        keeps_zero: Whether the clock's zero is the recording's start, so that the time before the first is a gap.
        origin: For the user, what in the file gave the rate; empty if nothing did.
        frames: [samples] Their frame numbers, if the table has them.
    """

    seconds: np.ndarray
    start_seconds: float = 0.0
    keeps_zero: bool = False
    origin: str = ""
    frames: np.ndarray | None = None


def stated_rate(table: Table) -> float | None:
    """The samples a second that the lines above the header give."""
    lines = [" ".join(row).casefold()[:500] for row in table.above]
    for line in lines:  # Counts that were summed over epochs still name the rate of the raw samples.
        if (epoch := re.search(_EPOCH, line)) and (seconds := np.dot(list(map(int, epoch.groups())), [3600, 60, 1])):
            return 1 / float(seconds)
    for pattern in (_RATES[0], _INTERVAL, _RATES[1]):
        found = [m for line in lines for m in re.finditer(pattern, line) if not _is_about_other(line[: m.start()])]
        figures = {(_figure(m[1], table.decimal_comma), m[2]) for m in found}
        rates = {{"": x, "k": 1e3 * x, "s": 1 / x, "ms": 1e3 / x}[unit] for x, unit in figures if x}
        if rates:
            return rates.pop() if len(rates) == 1 else None
    return None


def rate_columns(table: Table) -> list[int]:
    return [column for column, key in enumerate(table.keys) if re.fullmatch(f"{_RATE_NAME}(?: hz)?", key)]


def rate_in_column(table: Table, columns: Sequence[int], has_times: bool) -> float | None:
    """A rate that was set holds still. One that keeps changing was measured, and states nothing."""
    for column in (c for c in columns if table.first_filled(c).str.fullmatch(LIKE_A_NUMBER).any()):
        rates = table.numbers([column], missing=True)[:, 0]
        rows = np.flatnonzero(rates >= 1)
        changes = rows[1:][np.diff(rates[rows]) != 0]
        if len(rows) and not len(changes):
            return float(rates[rows[0]])
        if 0 < len(changes) <= _FEW_RATE_CHANGES and not has_times:
            cause = "changes the rate, and no column tells the time. Give each recording its own file"
            raise table.cell_error(table.cells.index[changes[0]], column, cause)
    return None


def usual_step(ticks: np.ndarray) -> float:
    """The time from one sample to the next. Neither pauses nor a few lost samples raise it."""
    steps = _first_steps(ticks)
    steady = np.abs(steps / np.median(steps) - 1) < 0.25
    unpaused = steps <= 2.5 * np.quantile(steps, 0.95, method="lower")
    return float(steps[steady if steady.mean() > 0.85 else unpaused].mean())


def require_same_rate(source: object, seconds: np.ndarray, origin: str, fps: float, claim: str) -> None:
    """Raise if a clock contradicts a rate. Lost samples lower its mean rate, but not that of most steps."""
    own, commonest = 1 / usual_step(seconds), 1 / np.median(_first_steps(seconds))
    if not min(own, commonest) / RATE_TOLERANCE <= fps <= max(own, commonest) * RATE_TOLERANCE:
        raise OptionError(
            f"{source}: has {own:.4g} samples a second by {origin}, but {claim} {fps:g}. One of them is wrong.",
            "--fps",
            "Correct it, or leave out --fps. If that column is no clock, say what is with --column time=NAME and "
            "--channels A,B.",
        )


def time_samples(table: Table, clocks: Clocks, fps: float | None) -> Timing | None:
    """`fps` times a counter, and tells the unit of a clock that names none. None if there is no way to tell."""
    clock = clocks.best
    if clock is None:
        numbers = _row_numbers(table)
        if fps is None or numbers is None:
            return None
        return Timing((numbers - numbers[0]) / fps, numbers[0] / fps, keeps_zero=True)
    ticks, name = _spread(clock.ticks), table.header[clock.column]
    unit, is_own = _unit(clock, usual_step(ticks), fps, name_words(name))
    if unit is None and clock.role == "time":
        raise OptionError(
            f"{table.source}: the column {quote(name)} could hold seconds, milliseconds or frames.",
            "--fps",
            "Call it 'time (s)' or 'time (ms)', or pass --fps.",
        )
    if unit is None:
        return None
    if clock.ticks[0] >= 0 and ticks[0] * unit < -_UNTIMED_LEAD_SECONDS:
        cause = "starts samples that have no times of their own and come before time 0. Time them, or delete them"
        raise table.cell_error(table.cells.index[0], clock.column, cause)
    # Rounded, because a clock that counts from 1970 keeps only a few decimals.
    seconds = ticks - ticks[0]
    seconds *= unit
    seconds.round(6 if unit < 3600 else 4, out=seconds)
    timing = Timing(seconds, float(ticks[0] * unit), origin=f"the column {quote(name)}" if is_own else "")
    keeps_zero = counts_from_start(name) and timing.start_seconds <= seconds[-1]
    if clocks.frames is not None:
        frames = clocks.frames.ticks - (clocks.frames.ticks[0] == 1)
        frame_seconds = seconds[-1] / (frames[-1] - frames[0])
        start = float(frames[0] * frame_seconds)
        timing = replace(timing, frames=frames)
        if clock is clocks.frames or abs(timing.start_seconds - start) <= 1.5 * frame_seconds + 0.01 * start:
            timing, keeps_zero = replace(timing, start_seconds=start), True
    return replace(timing, keeps_zero=keeps_zero and 0 <= timing.start_seconds <= _MAX_LEAD_SECONDS)


def _is_about_other(text: str) -> bool:
    return bool(re.search(r"filter|pass|cut.?off|notch|stim|pulse|video|camera", text[-40:]))


def _figure(text: str, decimal_comma: bool) -> float:
    return float(text.replace(",", "" if re.fullmatch(r"\d+,000", text) and not decimal_comma else "."))


def _first_steps(ticks: np.ndarray) -> np.ndarray:
    steps = np.diff(ticks[:200_000])
    return steps[steps > 0]


def _unit(clock: Clock, step: float, fps: float | None, words: str) -> tuple[float | None, bool]:
    """The seconds in a tick, and whether the clock thus has a rate of its own."""
    if clock.unit_seconds:
        return clock.unit_seconds, True
    if clock.role != "time":
        numbers_samples = clock.role == "frame" or (words.startswith("sample") and step >= 1)
        count = 1 if numbers_samples else min(step, float(np.median(_first_steps(clock.ticks))))
        return fps and 1 / (fps * count), False
    if fps is None:
        return (1.0 if step < 1 else None), True
    counts = np.median(_first_steps(clock.ticks)) == 1 and step > 0.9
    # Units are a thousand apart, so a rate that is several times off still tells them apart.
    margin = RATE_TOLERANCE if counts else 5
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        if 1 / margin < step * unit * fps < margin:
            return unit, True
    # What is left counts frames, or the ticks of a crystal.
    return (1.0, True) if step < 1 and not counts else (1 / (fps * (1 if counts else step)), False)


def _spread(ticks: np.ndarray) -> np.ndarray:
    """Samples that share a stamp, as those of one packet or one second do, are spread over its time.

    Many more than usual have lost their own stamps. They go on at the usual pace, or lead up to the first stamp.
    """
    is_new = np.append(True, ticks[1:] > ticks[:-1])
    if is_new.all():
        return ticks
    firsts = np.flatnonzero(is_new)
    counts, steps = np.diff(firsts, append=len(ticks)), np.diff(ticks[firsts])
    tick, usual = np.median(steps), np.median(counts[1:-1]) if len(counts) > 2 else counts.max()
    needed = tick * np.where(counts > 1.5 * usual, counts / usual, 1)
    lead = max(0, needed[0] - steps[0]) if needed[0] > tick else 0
    lengths = np.append(np.where(steps <= 1.5 * tick, steps, np.minimum(steps, needed[:-1])), needed[-1])
    lengths[0] += lead
    # The samples after a pause, and the very first, fill the end of their stamp's time.
    resumed, paused = np.append(True, steps > 1.5 * tick), np.append(steps > 1.5 * tick, True)
    slots = np.where(resumed | paused, np.maximum(counts, usual), counts)
    places = np.arange(len(ticks)) - np.repeat(firsts - resumed * (slots - counts), counts)
    spread = ticks + places * np.repeat(lengths / slots, counts)
    spread[: counts[0]] -= lead
    return spread


def _row_numbers(table: Table) -> np.ndarray | None:
    """With no clock, a stretch of empty rows is lost samples. None if the rows simply follow each other."""
    rows = table.cells.index.to_numpy()
    empty = np.diff(rows, prepend=table.header_row or rows[0] - 1) - 1
    if empty[1:].min() == empty[1:].max():  # Some programs leave a line between every two.
        empty[1:] = 0
    stray = (empty > 0) & (empty <= _FEW_EMPTY_ROWS)
    if stray.sum() > _FEW_EMPTY_ROWS:
        cause = (
            "is empty, as are others, and no column tells the time. Delete them, or write NaN where samples were lost."
        )
        raise table.error(rows[stray.argmax()] - 1, cause)
    lost = np.cumsum(np.where(stray, 0, empty))
    return np.arange(len(rows)) + lost if lost[-1] else None
