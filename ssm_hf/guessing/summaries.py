"""What the trees read: the features' means and spreads around some of the rows, which are called points here."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ssm_hf.formats.spool import spooled
from ssm_hf.shards.store import Shards, StoredRecording

# Over these spans are taken the means, the spreads, and the changes from the span before to the span after.
MEAN_SECONDS, SPREAD_SECONDS, CHANGE_SECONDS = (0.3, 1, 4, 16), (1, 4), (1, 4)
# More points than this are thinned, down to one a second, so that new guesses come quickly.
MOST_POINTS, MOST_POINTS_A_SECOND = 60_000, 10
# Wider features are reduced to this many principal components.
MOST_FEATURES, COMPONENTS = 192, 96
_SAMPLE_VALUES, _BLOCK_VALUES, _LIMIT_SPREADS = 2**22, 2**20, 10


class Summaries:
    """Of some recordings. They do not depend on the labels, and many are kept in a temporary file.

    Attributes:
        step_rows: How far apart the points are.
        values: [points, width], standardised, of one recording after another.
        places: Where each recording's points lie in `values`, by its name.
    """

    def __init__(
        self, shards: Shards, recordings: Sequence[StoredRecording], scores: Mapping[str, np.ndarray] | None = None
    ) -> None:
        """`scores` are an earlier model's probabilities [rows, classes], which are taken as further features."""
        self.recordings, self.row_rate = tuple(recordings), shards.description.fps
        wanted = max(sum(each.rows for each in recordings) / MOST_POINTS, self.row_rate / MOST_POINTS_A_SECOND)
        self.step_rows = max(1, min(math.ceil(wanted), round(self.row_rate)))
        stops = np.cumsum([len(self.rows_of(each)) for each in recordings]).tolist()
        self.places = {
            each.name: slice(start, stop) for each, start, stop in zip(recordings, [0, *stops], stops, strict=False)
        }
        self._block_rows = self.step_rows * math.ceil(_BLOCK_VALUES / shards.description.feature_size / self.step_rows)
        self._fit_scaling(shards)
        self.values = spooled(
            self._summarise(shards, each, start, start + self._block_rows, scores[each.name] if scores else None)
            for each in recordings
            for start in range(0, each.rows, self._block_rows)
        )

    def rows_of(self, recording: StoredRecording) -> np.ndarray:
        """The rows that are its points."""
        return np.arange(0, recording.rows, self.step_rows)

    def by_row(self, recording: StoredRecording, values: np.ndarray) -> np.ndarray:
        """From its [points, n] to [rows, n]."""
        before, share = np.divmod(np.arange(recording.rows), self.step_rows)
        share = (share[:, None] / self.step_rows).astype(np.float32)
        return values[before] * (1 - share) + values[np.minimum(before + 1, len(values) - 1)] * share

    def _fit_scaling(self, shards: Shards) -> None:
        width = shards.description.feature_size
        stride, parts = 1 + sum(each.rows for each in self.recordings) * width // _SAMPLE_VALUES, []
        for each in self.recordings:
            for start in range(0, each.rows, self._block_rows):
                block = shards.features(each, start, start + self._block_rows)
                parts.append(block[-start % stride :: stride].astype(np.float32))
        sample = np.concatenate(parts)
        self._centre, spread = np.median(sample, axis=0), sample.std(axis=0, dtype=np.float64).astype(np.float32)
        self._spread, self._components = np.where(spread > 0, spread, 1), None
        if width > MOST_FEATURES:
            sample = self._standardised(sample)
            self._components = randomized_svd(sample - sample.mean(axis=0), COMPONENTS, random_state=0)[2].T

    def _standardised(self, features: np.ndarray) -> np.ndarray:
        values = ((features.astype(np.float32) - self._centre) / self._spread).clip(-_LIMIT_SPREADS, _LIMIT_SPREADS)
        return values if self._components is None else values @ self._components

    def _summarise(
        self, shards: Shards, recording: StoredRecording, start: int, stop: int, scores: np.ndarray | None
    ) -> np.ndarray:
        spans = {seconds: odd_rows(seconds * self.row_rate) for seconds in MEAN_SECONDS}
        reach = max(spans.values())
        first = max(0, start - reach)
        values = self._standardised(shards.features(recording, first, stop + reach))
        if scores is not None:
            values = np.hstack([values, scores[first : stop + reach]], dtype=np.float32)
        points = np.arange(start, min(stop, recording.rows), self.step_rows) - first
        sums, squares = (np.cumsum(np.pad(each, ((1, 0), (0, 0))), axis=0, dtype=float) for each in (values, values**2))

        def mean(totals: np.ndarray, seconds: float, side: int = 0) -> np.ndarray:
            half = spans[seconds] // 2
            middles = (points + side * max(1, half)).clip(0, len(values) - 1)
            low, high = (middles - half).clip(0), (middles + half + 1).clip(max=len(values))
            return (totals[high] - totals[low]) / (high - low)[:, None]

        means = {seconds: mean(sums, seconds) for seconds in MEAN_SECONDS}
        spreads = (np.sqrt(np.maximum(mean(squares, each) - means[each] ** 2, 0)) for each in SPREAD_SECONDS)
        changes = (mean(sums, each, 1) - mean(sums, each, -1) for each in CHANGE_SECONDS)
        return np.hstack([*means.values(), *spreads, *changes], dtype=np.float32)


def odd_rows(rows: float) -> int:
    """A window of this length has a middle."""
    return 2 * math.floor(rows / 2) + 1
