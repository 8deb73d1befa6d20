"""Bouts: unbroken runs of rows in which a class is active."""

from dataclasses import dataclass

import numpy as np

from ssm_hf.shards.store import Shards, Video


@dataclass(frozen=True)
class Bouts:
    """Parallel arrays, ordered by class and then by time. `stop` is the first row after a bout."""

    class_id: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    mean_score: np.ndarray


class BoutFinder:
    """Finds the bouts of one video from consecutive chunks of its rows, keeping only their edges."""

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


def true_bouts(shards: Shards, video: Video) -> Bouts:
    """The bouts of a video's labels."""
    class_id, start, stop = shards.labels(video).spans().T[[2, 0, 1]]
    return Bouts(class_id, start, stop, np.zeros(len(start)))
