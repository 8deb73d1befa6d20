"""Alarms against true bouts: which were found and how late, which were foreseen, and which alarms were false.

An alarm is the row at which a class is switched on. Judging onsets, not overlap, means that a detector which is
always on earns nothing, and that the scores say what a trigger would have done.
"""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Matches:
    """How the alarms of one class fared.

    Attributes:
        bouts: How many true bouts there were to find.
        delay_rows: For each one found, its alarm's row less its first row. Negative is early.
        false_alarms: Alarms near no bout.
        repeats: Further alarms near a bout, as when one bout is reported in pieces.
    """

    bouts: int = 0
    delay_rows: tuple[int, ...] = ()
    false_alarms: int = 0
    repeats: int = 0

    @property
    def found(self) -> int:
        return len(self.delay_rows)

    @property
    def unwanted(self) -> int:
        """Every alarm but the one for each bout. A trigger acts on a repeat as wrongly as on a false alarm."""
        return self.false_alarms + self.repeats

    @classmethod
    def total(cls, parts: list["Matches"]) -> "Matches":
        return cls(
            bouts=sum(part.bouts for part in parts),
            delay_rows=tuple(delay for part in parts for delay in part.delay_rows),
            false_alarms=sum(part.false_alarms for part in parts),
            repeats=sum(part.repeats for part in parts),
        )


def match_alarms(alarms: np.ndarray, start: np.ndarray, stop: np.ndarray, early_rows: int, late_rows: int) -> Matches:
    """Give each bout the first free alarm from `early_rows` before it until `late_rows` after it.

    All three arrays are row numbers in rising order, for one class.
    """
    first, after = np.searchsorted(alarms, start - early_rows), np.searchsorted(alarms, stop + late_rows)
    delays = _first_free(alarms, start, first, after)
    false_alarms = _count_outside(len(alarms), first, after)
    return Matches(len(start), delays, false_alarms, repeats=len(alarms) - false_alarms - len(delays))


def match_warnings(
    alarms: np.ndarray, start: np.ndarray, stop: np.ndarray, early_rows: int, late_rows: int, under_way: int = 0
) -> Matches:
    """As `match_alarms`, but only an alarm before a bout's first row finds it. A later one is not false, only late.

    The bouts that are `under_way` as a recording starts have no onset to foresee, and are not counted.
    """
    delays = _first_free(alarms, start, np.searchsorted(alarms, start - early_rows), np.searchsorted(alarms, start))
    matches = match_alarms(alarms, start, stop, early_rows, late_rows)
    return replace(matches, bouts=len(start) - under_way, delay_rows=delays)


def _first_free(alarms: np.ndarray, start: np.ndarray, first: np.ndarray, after: np.ndarray) -> tuple[int, ...]:
    """The delay of each bout that can be given one of ``alarms[first:after]`` that no earlier bout took."""
    delays, free = [], 0
    for onset, low, high in zip(start.tolist(), first.tolist(), after.tolist(), strict=True):
        if (taken := max(low, free)) < high:
            delays.append(int(alarms[taken]) - onset)
            free = taken + 1
    return tuple(delays)


def _count_outside(count: int, first: np.ndarray, after: np.ndarray) -> int:
    """How many of `count` alarms lie in none of the ranges, whose starts and ends both rise."""
    return int(np.maximum(np.append(first, count) - np.append(0, after), 0).sum())
