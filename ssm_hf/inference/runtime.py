"""What runs a model: PyTorch for a checkpoint, or ONNX Runtime for an exported step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.inference.result import MemoryViews
from ssm_hf.metrics.scores import Scores

# From one row [width] to its probabilities [1 + horizons, classes], with detection first.
Step = Callable[[np.ndarray], np.ndarray]


class Runtime(ABC):
    """`config` has the values of config.json."""

    name: str
    config: Mapping[str, Any]
    has_hindsight = False

    @abstractmethod
    def new_stream(self) -> Step:
        """The step of a live stream that has no past yet."""

    @abstractmethod
    def run(
        self, features: np.ndarray, watched_rows: np.ndarray | None = None
    ) -> Iterator[tuple[Scores, MemoryViews | None]]:
        """The scores of one video [rows, width] in consecutive chunks, each with the memory at its `watched_rows`."""

    def finished_scores(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The best detection probabilities [rows, classes] for a video that is over, in consecutive chunks."""
        return (scores.detection for scores, _ in self.run(features))


def refuse_nan(probabilities: np.ndarray) -> np.ndarray:
    if np.isnan(probabilities).any():
        raise InputError("The model's scores are NaN, so its training diverged. Train with a lower learning_rate.")
    return probabilities
