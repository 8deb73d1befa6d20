"""What the model and its parts return."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from transformers.utils import ModelOutput

from .memory import MemoryOutput
from .state import SSMState


@dataclass
class SSMOutput(ModelOutput):
    """
    Attributes:
        loss: Given labels.
        detection_logits: [batch, rows, classes].
        anticipation_logits: [batch, rows, horizons, classes], for `config.horizon_seconds` ahead.
        state: Pass it with the next chunk to continue the streams.
        critical_rows: [batch, rows, clusters], the critical frames' rows, counted from the stream's start.
        attention: [batch, rows, memory_rows + 1], the current state's weights, oldest first.
        memory_features: [batch, rows, size], each row as a point of the space that is clustered.

    The last three need `output_memory=True`, and a model with a memory.
    """

    loss: Tensor | None = None
    detection_logits: Tensor | None = None
    anticipation_logits: Tensor | None = None
    state: SSMState | None = None
    critical_rows: Tensor | None = None
    attention: Tensor | None = None
    memory_features: Tensor | None = None


class PartOutputs(NamedTuple):
    """What each part of the model makes of a chunk. Logits are [batch, rows, 1 + horizons, classes]."""

    branches: list[Tensor]
    memory: MemoryOutput | None

    def logits(self, memory_share: float) -> Tensor:
        """The branches' mean, with a share of the memory's correction."""
        if self.memory is None:
            return self._mean()
        return self._mean() + memory_share * self.memory.logits if self.branches else self.memory.logits

    def loss_logits(self) -> Tensor:
        """The logits that the loss scores, stacked: each branch alone, and the memory on what their mean misses.

        The memory can learn a recording by heart. Branches that were trained together with it would lean on that.
        """
        if self.memory is None:
            return torch.stack(self.branches)
        corrected = self._mean().detach() + self.memory.logits if self.branches else self.memory.logits
        return torch.stack([*self.branches, corrected])

    def _mean(self) -> Tensor:
        return torch.stack(self.branches).mean(0)
