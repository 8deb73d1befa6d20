"""What the training rows are like. Input scaling and the default settings follow from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from ssm_hf.errors import InputError
from ssm_hf.modeling.embedding import Standardiser
from ssm_hf.shards.store import Shards, Video

BLOCK_ROWS = 1024


@dataclass(frozen=True)
class Statistics:
    """
    Attributes:
        rows: How many rows there are.
        mean: [width].
        spread: [width], the standard deviation.
        class_rows: [classes], in how many rows each class is active.
        separability: The share of a feature's variance that lies between the classes' means, averaged over features.
    """

    rows: int
    mean: np.ndarray
    spread: np.ndarray
    class_rows: np.ndarray
    separability: float

    @classmethod
    def of(cls, shards: Shards, videos: Sequence[Video]) -> Self:
        class_rows = np.sum([shards.class_rows(video) for video in videos], axis=0)
        if not videos or not class_rows[shards.description.action_classes].any():
            raise InputError(f"{shards.name}: no training row has an action. 'ssm-hf check' shows what it holds.")
        width, classes = shards.description.feature_size, len(class_rows)
        # The last slot takes the rows with no label.
        sums, counts, squares = np.zeros((classes + 1, width)), np.zeros(classes + 1), np.zeros(width)
        for video in videos:
            for start in range(0, video.rows, BLOCK_ROWS):
                features = shards.features(video, start, start + BLOCK_ROWS).astype(np.float64)
                active = shards.targets(video, start, start + BLOCK_ROWS) == 1
                labels = np.where(active.any(1), active.argmax(1), classes)
                squares += np.einsum("ij,ij->j", features, features)
                for label in np.unique(labels):
                    sums[label] += features[labels == label].sum(0)
                counts += np.bincount(labels, minlength=classes + 1)

        rows = int(counts.sum())
        mean = sums.sum(0) / rows
        variance = squares / rows - mean**2
        varies = variance > 1e-12 * mean**2
        between = np.einsum("ij,ij,i->j", sums, sums, 1 / np.maximum(counts, 1)) / rows - mean**2
        separability = float((between[varies] / variance[varies]).sum() / max(1, varies.sum()))
        return cls(rows, mean, np.sqrt(np.where(varies, variance, 0)), class_rows, separability)

    def apply_to(self, standardiser: Standardiser) -> None:
        """A feature that never changed in training is left at its own scale."""
        standardiser.mean.copy_(torch.from_numpy(self.mean))
        standardiser.spread.copy_(torch.from_numpy(np.where(self.spread > 0, self.spread, 1)))
