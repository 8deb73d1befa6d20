"""What a predictor says about consecutive rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Scores:
    """Probabilities for consecutive rows: `detection` [rows, classes], `anticipation` [rows, horizons, classes]."""

    detection: np.ndarray
    anticipation: np.ndarray

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        return cls(np.concatenate([c.detection for c in chunks]), np.concatenate([c.anticipation for c in chunks]))

    def __len__(self) -> int:
        return len(self.detection)

    def stacked(self) -> np.ndarray:
        """[rows, tasks, classes]. Task 0 is detection, and the further tasks are anticipation at each horizon."""
        return np.concatenate([self.detection[:, None], self.anticipation], axis=1)
