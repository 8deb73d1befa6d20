"""The bouts of many recordings, and the time in which they could be seen."""

from dataclasses import dataclass

import numpy as np

from ssm_hf.bouts import Bouts


@dataclass(frozen=True)
class Ethograms:
    """Times are counted in rows, of which there are `rate` a second.

    Attributes:
        lengths: [videos] In rows.
        bouts, scored: Their `class_id` is the video's index times the number of labels, plus the label's index. Every
            bout lies within the time that was scored.
    """

    videos: list[str]
    labels: list[str]
    rate: float
    lengths: np.ndarray
    bouts: Bouts
    scored: Bouts

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.videos), len(self.labels)

    def total(self, spans: Bouts, weights: np.ndarray) -> np.ndarray:
        """[videos, labels] The sum of the spans' weights."""
        return np.bincount(spans.class_id, weights, len(self.videos) * len(self.labels)).reshape(self.shape)

    def seconds_between(self, edges_seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[videos, labels, bins] twice: the time of the bouts, and the time that was scored."""
        edges, count = np.round(edges_seconds * self.rate).astype(np.int64), len(self.videos) * len(self.labels)
        ids = np.arange(count).repeat(len(edges) - 1)
        bins = as_bouts(np.tile(edges[:-1], count), np.tile(edges[1:], count), ids)
        time, scored = (rows_in(bins, each).reshape(*self.shape, -1) / self.rate for each in (self.bouts, self.scored))
        return time, scored

    def fully_scored(self) -> Bouts:
        """The stretches in which every label was scored. Their `class_id` is the video's index."""
        gaps = outside(self.scored, self.lengths.repeat(len(self.labels)))
        return outside(joined(gaps.start, gaps.stop, gaps.class_id // len(self.labels)), self.lengths)


def as_bouts(start: np.ndarray, stop: np.ndarray, class_id: np.ndarray) -> Bouts:
    return Bouts.from_spans(np.column_stack([start, stop, class_id]))


def joined(start: np.ndarray, stop: np.ndarray, class_id: np.ndarray) -> Bouts:
    """Spans in any order, of which those of one class that touch or overlap become one."""
    spans = as_bouts(start, stop, class_id)
    offsets = spans.class_id * (spans.stop.max(initial=0) + 1)
    reach = np.maximum.accumulate(offsets + spans.stop)
    is_first = offsets + spans.start > np.r_[-1, reach][:-1]
    return as_bouts(spans.start[is_first], (reach - offsets)[np.roll(is_first, -1)], spans.class_id[is_first])


def outside(spans: Bouts, lengths: np.ndarray) -> Bouts:
    """For each class, the rows up to its one of `lengths` that are in none of its spans."""
    ids = np.r_[np.arange(len(lengths)), spans.class_id]
    start, stop = np.r_[np.zeros_like(lengths), spans.stop], np.r_[lengths, spans.start]
    start, stop = (np.minimum(edge, lengths[ids])[np.lexsort((edge, ids))] for edge in (start, stop))
    return as_bouts(start[start < stop], stop[start < stop], np.sort(ids)[start < stop])


def for_each_label(spans: Bouts, labels: int) -> Bouts:
    """From spans whose `class_id` is a video's index, to those of an `Ethograms` with so many labels."""
    ids = spans.class_id[:, None] * labels + np.arange(labels)
    return as_bouts(spans.start.repeat(labels), spans.stop.repeat(labels), ids.ravel())


def rows_in(windows: Bouts, spans: Bouts) -> np.ndarray:
    """[windows] How much of each is covered by spans of its class."""
    window, _, shared = windows.overlaps(spans)
    return np.bincount(window, shared.rows, len(windows.start))
