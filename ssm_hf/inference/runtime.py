"""What runs a model: PyTorch for a checkpoint, or ONNX Runtime for an exported step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.inference.result import MemoryViews
from ssm_hf.metrics.scores import Scores

State = dict[str, np.ndarray]


class Batch(ABC):
    """Live streams that share a model. Each has a place, as in a list."""

    @property
    @abstractmethod
    def state(self) -> State:
        """Each part [streams, ...] of the model's state that is not empty, alike for a checkpoint and its export."""

    @state.setter
    @abstractmethod
    def state(self, state: State) -> None: ...

    @abstractmethod
    def step(self, rows: np.ndarray, places: Sequence[int]) -> np.ndarray:
        """Advance the streams at these rising places by their rows [places, width].

        Returns:
            Probabilities [places, 1 + horizons, classes], with detection first.
        """

    def add(self) -> None:
        """Start a stream at the end."""
        self.state = {
            name: np.concatenate([part, np.zeros((1, *part.shape[1:]), part.dtype)])
            for name, part in self.state.items()
        }

    def remove(self, place: int) -> None:
        self.state = {name: np.delete(part, place, axis=0) for name, part in self.state.items()}


class Runtime(ABC):
    """`config` has the values of config.json."""

    name: str
    config: Mapping[str, Any]
    has_hindsight = False
    # How many rows it can take at once, from several short videos. With none, videos run one by one.
    batch_rows = 0

    @property
    @abstractmethod
    def digest(self) -> str:
        """Changes with its settings and weights."""

    @abstractmethod
    def new_batch(self, streams: int) -> Batch:
        """So many live streams, with no past yet."""

    @abstractmethod
    def run(
        self, features: np.ndarray, watched_rows: np.ndarray | None = None
    ) -> Iterator[tuple[Scores, MemoryViews | None]]:
        """The scores of one video [rows, width] in consecutive chunks, each with the memory at its `watched_rows`."""

    def finished_scores(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The best detection probabilities [rows, classes] for a video that is over, in consecutive chunks."""
        return (scores.detection for scores, _ in self.run(features))

    def run_together(self, recordings: Sequence[np.ndarray]) -> list[Scores]:
        """The scores of each of some short videos, which fit in `batch_rows` when padded to the longest."""
        raise NotImplementedError

    def hindsight_together(self, recordings: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Their `finished_scores`, likewise, if it `has_hindsight`."""
        raise NotImplementedError


def refuse_nan(probabilities: np.ndarray) -> np.ndarray:
    if np.isnan(probabilities).any():
        raise InputError("The model's scores are NaN, so its training diverged. Train with a lower learning_rate.")
    return probabilities
