"""The labels of a recording's rows, kept sparse: EPIC-Kitchens' would take gigabytes as a dense array."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

EVERY_CLASS = -1
_CHUNK_VALUES = 1 << 22


def _no_pairs() -> np.ndarray:
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True, eq=False)
class RowLabels:
    """Which classes are active, and which are unscored, in each of `rows` rows.

    Both are sorted arrays of (row, class id) pairs. A row that is not scored at all has the id `EVERY_CLASS`.
    """

    rows: int
    active: np.ndarray = field(default_factory=_no_pairs)
    unscored: np.ndarray = field(default_factory=_no_pairs)

    @classmethod
    def from_targets(cls, targets: np.ndarray) -> Self:
        """From [rows, classes] holding 1 (active), 0 (not active) or -1 (unscored)."""
        active, unscored = [_no_pairs()], [_no_pairs()]
        step = max(1, _CHUNK_VALUES // max(1, targets.shape[1]))
        for start in range(0, len(targets), step):
            chunk = targets[start : start + step]
            unknown = chunk < 0
            whole = unknown.all(axis=1, keepdims=True)
            active.append(np.argwhere(chunk > 0) + np.array([start, 0]))
            unscored.append(np.argwhere(np.hstack([whole, unknown & ~whole])) + np.array([start, EVERY_CLASS]))
        return cls(len(targets), np.concatenate(active), np.concatenate(unscored))

    @classmethod
    def from_spans(cls, rows: int, spans: Iterable[tuple[int, int, int]]) -> Self:
        """From (first row, row after the last, class id); what lies outside the recording is left out."""
        parts, reached = [], dict[int, int]()
        for start, stop, label in sorted(spans):
            first = max(start, reached.get(label, 0))  # No row comes twice, so repeated spans cost no memory.
            reached[label] = max(first, min(stop, rows))
            parts.append((first, reached[label] - first, label))
        firsts, counts, ids = np.array(parts, np.int64).reshape(-1, 3).T
        numbers = np.arange(counts.sum()) + np.repeat(firsts - (counts.cumsum() - counts), counts)
        return cls(rows, _sorted(np.column_stack([numbers, ids.repeat(counts)])))

    @classmethod
    def unlabelled(cls, rows: int) -> Self:
        return cls(rows, unscored=_pairs(np.arange(rows), EVERY_CLASS))

    def with_background(self, background_class: int | None) -> "RowLabels":
        """Mark the rows without a label as background. Where some class is unscored, so is the background."""
        if background_class is None:
            return self
        empty = np.ones(self.rows, bool)
        empty[self.active[:, 0]] = False
        empty[self.unscored[np.isin(self.unscored[:, 1], (EVERY_CLASS, background_class)), 0]] = False
        doubtful = np.zeros(self.rows, bool)
        doubtful[self.unscored[:, 0]] = True
        return RowLabels(
            self.rows,
            _sorted(self.active, _pairs(np.flatnonzero(empty & ~doubtful), background_class)),
            _sorted(self.unscored, _pairs(np.flatnonzero(empty & doubtful), background_class)),
        )

    def without(self, rows: np.ndarray) -> "RowLabels":
        """With the rows of a mask left unscored."""
        active, unscored = (pairs[~rows[pairs[:, 0]]] for pairs in (self.active, self.unscored))
        return RowLabels(self.rows, active, _sorted(unscored, _pairs(np.flatnonzero(rows), EVERY_CLASS)))

    def renumbered(self, new_ids: Sequence[int | None]) -> "RowLabels":
        """Give class i the id `new_ids[i]`, or drop it where that is None. `EVERY_CLASS` leaves its rows unscored."""
        dropped = EVERY_CLASS - 1
        lookup = np.array([dropped if new is None else new for new in new_ids] + [EVERY_CLASS])
        both = [np.column_stack([pairs[:, 0], lookup[pairs[:, 1]]]) for pairs in (self.active, self.unscored)]
        active, unscored = (pairs[pairs[:, 1] != dropped] for pairs in both)
        hidden = active[:, 1] == EVERY_CLASS
        return RowLabels(self.rows, _sorted(active[~hidden]), _sorted(unscored, active[hidden]))

    def take(self, rows: np.ndarray) -> "RowLabels":
        """The labels of these rows, which are in rising order."""
        both = [pairs[np.isin(pairs[:, 0], rows)] for pairs in (self.active, self.unscored)]
        return RowLabels(len(rows), *(np.column_stack([np.searchsorted(rows, p[:, 0]), p[:, 1]]) for p in both))

    def exclusive(self, background: int | None, ignored: int | None) -> tuple["RowLabels", list[tuple[int, int]]]:
        """With one class a row, beside the ignored one; and the first row and class of each bout that is left no row.

        A row goes to the bout that starts last, or else to the shorter, and never to the background.
        """
        rivals = self.active[:, 1] != ignored
        if np.diff(self.active[rivals, 0]).all():
            return self, []
        spans = [span for span in self.spans().tolist() if span[2] != ignored]
        owners = np.full(self.rows, EVERY_CLASS)
        for start, stop, label in sorted(spans, key=lambda span: (span[2] != background, span[0], -span[1])):
            owners[start:stop] = label
        active = self.active[~rivals | (owners[self.active[:, 0]] == self.active[:, 1])]
        lost = [
            (start, label) for start, stop, label in spans if label != background and label not in owners[start:stop]
        ]
        return RowLabels(self.rows, active, self.unscored), lost

    def targets(self, classes: int, rows: range) -> np.ndarray:
        """Some consecutive rows, as `from_targets` takes them."""
        targets, part = np.zeros((len(rows), classes), np.int8), self.within(rows)
        targets[tuple(part.unscored.T)] = -1
        targets[part.unscored[part.unscored[:, 1] == EVERY_CLASS, 0]] = -1
        targets[tuple(part.active.T)] = 1
        return targets

    def within(self, rows: range) -> "RowLabels":
        """As `take`, for consecutive rows, in a time that does not depend on the others."""
        parts = (p[slice(*p[:, 0].searchsorted((rows.start, rows.stop)))] for p in (self.active, self.unscored))
        return RowLabels(len(rows), *(part - (rows.start, 0) for part in parts))

    def scored(self, for_every_class: bool = False) -> np.ndarray:
        """bool [rows]: whether each is scored for some class, or for all."""
        rows, ids = self.unscored.T
        scored = np.ones(self.rows, bool)
        scored[rows if for_every_class else rows[ids == EVERY_CLASS]] = False
        return scored

    def class_rows(self, classes: int) -> np.ndarray:
        """The number of active rows of each class."""
        return np.bincount(self.active[:, 1], minlength=classes)

    def spans(self) -> np.ndarray:
        """[bouts, 3]: each unbroken run of a class, as `from_spans` takes it."""
        rows, ids = self.active[np.lexsort(self.active.T)].T
        first = (np.diff(rows, prepend=-2) != 1) | (np.diff(ids, prepend=-2) != 0)
        return np.column_stack([rows[first], rows[np.roll(first, -1)] + 1, ids[first]])


def _pairs(rows: np.ndarray, label: int) -> np.ndarray:
    return np.column_stack([rows, np.full_like(rows, label)])


def _sorted(*pairs: np.ndarray) -> np.ndarray:
    joined = np.concatenate([_no_pairs(), *pairs])
    joined = joined[np.lexsort(joined.T[::-1])]
    return joined[np.diff(joined, axis=0, prepend=-2).any(axis=1)]
