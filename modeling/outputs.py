"""What the model and its parts return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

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
        detection_logits: [batch, rows, classes]. Also called `logits`.
        anticipation_logits: [batch, rows, horizons, classes], for `config.horizon_seconds` ahead.
        state: Pass it with the next chunk to continue the streams.
        critical_rows: [batch, rows, clusters], the critical frames' rows, counted from the stream's start.
        attention: [batch, rows, memory_rows + 1], the current state's weights, oldest first.
        memory_features: [batch, rows, size], each row as a point of the space that is clustered.
        hidden_states: With `output_hidden_states=True`, what each classifier reads, [batch, rows, size]: one for
            each branch of the stem, and then one for the memory.

    `critical_rows`, `attention` and `memory_features` need `output_memory=True`, and a model with a memory.
    """

    loss: Tensor | None = None
    detection_logits: Tensor | None = None
    anticipation_logits: Tensor | None = None
    state: SSMState | None = None
    critical_rows: Tensor | None = None
    attention: Tensor | None = None
    memory_features: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None

    @property
    def logits(self) -> Tensor | None:
        return self.detection_logits

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__("detection_logits" if key == "logits" else key)


@dataclass
class UnlabelledTrainingOutput(SSMOutput):
    """Of a training pass without labels, as when a `Trainer` keeps them from the model to smooth them itself."""

    def __getitem__(self, key: str | int | slice) -> Any:
        if key == "logits":
            raise ValueError(
                "label_smoothing_factor would train detection alone, and neither anticipation nor hindsight. Give "
                "soft labels [batch, rows, classes] in its place. For a loss of your own, read output.logits."
            )
        return super().__getitem__(key)


def output_type(is_learning: bool, loss: Tensor | None) -> type[SSMOutput]:
    return UnlabelledTrainingOutput if is_learning and loss is None else SSMOutput


class PartOutputs(NamedTuple):
    """What each part of the model makes of a chunk. Logits are [batch, rows, 1 + horizons, classes]."""

    inputs: Tensor  # [batch, rows, input_size], as the stem read them
    branches: list[Tensor]
    frames: list[Tensor]  # each branch's, [batch, rows, hidden_size]
    memory: MemoryOutput | None
    finite: Tensor  # [batch, rows, 1], whether each row's features were finite

    def logits(self, memory_share: float) -> Tensor:
        """The branches' mean, with a share of the memory's correction. NaN for a row that was not finite."""
        if self.memory is None:
            logits = self._mean()
        else:
            logits = self._mean() + memory_share * self.memory.logits if self.branches else self.memory.logits
        return logits.where(self.finite[..., None], torch.nan)

    def hidden_states(self) -> list[Tensor]:
        return self.frames if self.memory is None else [*self.frames, self.memory.cues[:, :, 0]]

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


@dataclass
class Collected:
    """What `forward` keeps of each chunk. The rest is dropped, so that long input takes little memory."""

    for_loss: bool
    for_memory: bool
    for_hidden_states: bool
    logits: list[Tensor] = field(default_factory=list)
    loss_logits: list[Tensor] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    finite: list[Tensor] = field(default_factory=list)
    intentions: list[Tensor] = field(default_factory=list)
    propos_losses: list[Tensor | float] = field(default_factory=list)
    memory_views: list[Sequence[Tensor]] = field(default_factory=list)
    hidden_states: list[Sequence[Tensor]] = field(default_factory=list)

    def output(self, loss: Tensor | None, state: SSMState, is_learning: bool) -> SSMOutput:
        logits = torch.cat(self.logits, 1)
        critical_rows, attention, memory_features = _join(self.memory_views) or (None, None, None)
        details = critical_rows, attention, memory_features, _join(self.hidden_states) or None
        return output_type(is_learning, loss)(loss, logits[:, :, 0], logits[:, :, 1:], state, *details)


def _join(chunks: list[Sequence[Tensor]]) -> tuple[Tensor, ...]:
    return tuple(torch.cat(pieces, 1) for pieces in zip(*chunks, strict=True))
