"""Bouts: unbroken runs of rows in which a class is active."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

# More than any recording's rows, so that the classes can lie one after another on a single axis.
_CLASS_STRIDE = 1 << 40


@dataclass(frozen=True)
class Bouts:
    """Parallel arrays, ordered by class and then by time. `stop` is the first row after a bout."""

    class_id: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    mean_score: np.ndarray

    @classmethod
    def of(cls, active: np.ndarray) -> "Bouts":
        """The bouts of bool [rows, classes]."""
        finder = BoutFinder(active.shape[1])
        finder.add(active)
        return finder.bouts()

    @classmethod
    def of_ids(cls, class_ids: np.ndarray, background_class: int | None = None) -> Self:
        """The bouts of class ids [rows]. Background and negative ids make none."""
        edges = np.r_[0, np.flatnonzero(class_ids[1:] != class_ids[:-1]) + 1, len(class_ids)]
        spans = np.column_stack([edges[:-1], edges[1:], class_ids[edges[:-1]]])
        return cls.from_spans(spans[(spans[:, 2] >= 0) & (spans[:, 2] != background_class)])

    @classmethod
    def from_spans(cls, spans: np.ndarray | Sequence[tuple[int, int, int]]) -> Self:
        """From (first row, row after the last, class id), in any order. Spans of one class must not overlap."""
        start, stop, class_id = np.array(spans, np.int64).reshape(-1, 3).T
        order = np.lexsort((start, class_id))
        return cls(class_id[order], start[order], stop[order], np.zeros(len(order)))

    @property
    def rows(self) -> np.ndarray:
        return self.stop - self.start

    def of_class(self, class_id: int) -> "Bouts":
        own = slice(*np.searchsorted(self.class_id, [class_id, class_id + 1]))
        return Bouts(*(values[own] for values in vars(self).values()))

    def active_at(self, rows: np.ndarray, class_ids: np.ndarray | Sequence[int]) -> np.ndarray:
        """Whether a bout of each class holds each row. The two are broadcast against each other."""
        offsets, places = self.class_id * _CLASS_STRIDE, rows + np.array(class_ids, np.int64) * _CLASS_STRIDE
        begun, ended = (np.searchsorted(offsets + edge, places, side="right") for edge in (self.start, self.stop))
        return begun > ended

    def overlaps(self, other: "Bouts") -> tuple[np.ndarray, np.ndarray, "Bouts"]:
        """Every pair of the same class that shares rows: its index here, its index in `other`, and what is shared."""
        here, there = (bouts.class_id.astype(np.int64) * _CLASS_STRIDE for bouts in (self, other))
        first = np.searchsorted(there + other.stop, here + self.start, side="right")
        counts = np.searchsorted(there + other.start, here + self.stop) - first
        mine = np.repeat(np.arange(len(counts)), counts)
        theirs = np.arange(len(mine)) + (first + counts - np.cumsum(counts))[mine]
        start, stop = np.maximum(self.start[mine], other.start[theirs]), np.minimum(self.stop[mine], other.stop[theirs])
        return mine, theirs, Bouts(self.class_id[mine], start, stop, self.mean_score[mine])

    def within(self, other: "Bouts") -> "Bouts":
        """The parts of these bouts that lie in one of `other` of the same class."""
        return self.overlaps(other)[2]


class BoutFinder:
    """Finds the bouts of one recording from consecutive chunks of its rows, keeping only their edges."""

    def __init__(self, classes: int) -> None:
        self._rows = 0
        self._active = np.zeros(classes, bool)
        self._score_sums = np.zeros(classes)
        # An edge is a class, a row, and the sum of that class's scores before that row.
        self._edges: list[np.ndarray] = []

    def add(self, active: np.ndarray, scores: np.ndarray | None = None) -> None:
        """Take the next rows: `active` is bool [rows, classes]. Without `scores`, every bout's score is 0."""
        if not len(active):
            return
        rows, classes = np.nonzero(active != np.vstack([self._active, active[:-1]]))
        sums_before = np.zeros(len(rows))
        if scores is not None:
            sums = np.cumsum(np.vstack([self._score_sums, scores]), axis=0)
            sums_before, self._score_sums = sums[rows, classes], sums[-1].copy()
        self._edges.append(np.stack([classes, self._rows + rows, sums_before]))
        self._active = active[-1].copy()
        self._rows += len(active)

    def bouts(self) -> Bouts:
        """The bouts so far. One that is still going ends with the last row."""
        going = np.flatnonzero(self._active)
        edges = np.hstack([*self._edges, np.stack([going, np.full(len(going), self._rows), self._score_sums[going]])])
        classes, rows, sums = edges[:, np.lexsort((edges[1], edges[0]))]
        start, stop = rows[::2].astype(np.int64), rows[1::2].astype(np.int64)
        return Bouts(classes[::2].astype(np.int64), start, stop, (sums[1::2] - sums[::2]) / (stop - start))


def edges_of(*bouts: Bouts) -> np.ndarray:
    """The rows, in order, at which any of these bouts starts or stops. Between two of them nothing changes."""
    return np.unique(np.concatenate([edge for each in bouts for edge in (each.start, each.stop)]))


def cut_at_edges(spans: Bouts, *others: Bouts) -> Bouts:
    """`spans` in pieces, within which no bout of the same class in `others` starts or stops."""
    keys = [each.class_id * _CLASS_STRIDE + edge for each in (spans, *others) for edge in (each.start, each.stop)]
    class_id, rows = np.divmod(np.unique(np.concatenate(keys)), _CLASS_STRIDE)
    firsts = np.flatnonzero(spans.active_at(rows, class_id))
    return Bouts(class_id[firsts], rows[firsts], rows[firsts + 1], np.zeros(len(firsts)))


def runs_of(mask: np.ndarray) -> np.ndarray:
    """[runs, 2]: the first row of each run of True, and the row after its last."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
