"""What the training rows are like. Input scaling and the default settings follow from this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.modeling import SSMPreTrainedModel
from ssm_hf.shards.store import Shards, StoredRecording

BLOCK_ROWS = 1024
SAMPLE_VALUES = 2**22
# A value counts as lying at most this many times the range of the middle 98% outside that range.
OUTLIER_RANGES = 10


@dataclass(frozen=True)
class Statistics:
    """
    Attributes:
        rows: How many rows there are.
        mean: [width].
        spread: [width], the standard deviation, with saturated samples cut off so that they do not drown the signal.
        class_rows: [classes], in how many rows each class is active.
        separability: The share of a feature's variance that lies between the classes' means, averaged over features.
        usual_change: [width], the mean absolute change from one row to the next, in spreads.
        smoothness: The correlation of one change with the next, as a median over the features. It is above 0 for
            what has inertia, and -0.5 for noise.
    """

    rows: int
    mean: np.ndarray
    spread: np.ndarray
    class_rows: np.ndarray
    separability: float
    usual_change: np.ndarray
    smoothness: float

    @classmethod
    def of(cls, shards: Shards, recordings: Sequence[StoredRecording]) -> Self:
        class_rows = np.sum([shards.class_rows(recording) for recording in recordings], axis=0)
        if not recordings or not class_rows[shards.description.action_classes].any():
            raise InputError(f"{shards.name}: no training row has an action. 'ssm-hf check' shows what it holds.")
        width, classes = shards.description.feature_size, len(class_rows)
        sample = _sample(shards, recordings)
        low, centre, high = np.quantile(sample[:, 0], [0.01, 0.5, 0.99], axis=0, method="nearest")
        margin = np.where(high > low, OUTLIER_RANGES * (high - low), np.inf)

        def centred(features: np.ndarray) -> np.ndarray:
            """Sums of squares about the median keep a small signal that rides on a large offset."""
            return features.astype(np.float64).clip(low - margin, high + margin) - centre

        # The last slot takes the rows with no label.
        sums, counts, squares = np.zeros((classes + 1, width)), np.zeros(classes + 1), np.zeros(width)
        for features, active in _measured_blocks(shards, recordings):
            features, labels = centred(features), np.where(active.any(1), active.argmax(1), classes)
            squares += np.einsum("ij,ij->j", features, features)
            for label in np.unique(labels):
                sums[label] += features[labels == label].sum(0)
            counts += np.bincount(labels, minlength=classes + 1)

        mean = sums.sum(0) / counts.sum()
        variance = np.maximum(squares / counts.sum() - mean**2, 0)
        varies, spread = variance > 0, np.sqrt(variance)
        between = np.einsum("ij,ij,i->j", sums, sums, 1 / np.maximum(counts, 1)) / counts.sum() - mean**2
        separability = float((between[varies] / variance[varies]).sum() / max(1, varies.sum()))
        changes = np.diff(centred(sample), axis=1) / np.where(varies, spread, 1)
        rows = sum(recording.rows for recording in recordings)
        return cls(rows, centre + mean, spread, class_rows, separability, *_usual_change_and_smoothness(changes))

    def apply_to(self, model: SSMPreTrainedModel) -> None:
        model.set_scaling(self.mean, self.spread, self.usual_change)


def _measured_blocks(shards: Shards, recordings: Sequence[StoredRecording]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Features [rows, width] and which classes are active in them [rows, classes]."""
    for recording in recordings:
        measured = shards.measured(recording)
        for start in range(0, recording.rows, BLOCK_ROWS):
            stop, kept = start + BLOCK_ROWS, measured[start : start + BLOCK_ROWS]
            yield shards.features(recording, start, stop)[kept], shards.targets(recording, start, stop)[kept] == 1


def _sample(shards: Shards, recordings: Sequence[StoredRecording]) -> np.ndarray:
    """[samples, 3, width]: evenly spread rows that were measured, each with the two after it."""
    stride = 1 + sum(recording.rows for recording in recordings) * 3 * shards.description.feature_size // SAMPLE_VALUES
    parts = []
    for recording in recordings:
        rows = np.flatnonzero(shards.measured(recording))[::stride, None] + np.arange(3)
        parts.append(shards.features(recording)[rows.clip(max=recording.rows - 1)])
    return np.concatenate(parts).astype(np.float64)


def _usual_change_and_smoothness(changes: np.ndarray) -> tuple[np.ndarray, float]:
    """From pairs of consecutive changes [samples, 2, width]."""
    squares = np.square(changes).mean((0, 1))
    correlations = changes.prod(1).mean(0)[squares > 0] / squares[squares > 0]
    return np.abs(changes).mean((0, 1)), float(np.median(correlations)) if len(correlations) else 0.0
