"""Live streams, stepped one row at a time."""

from typing import Protocol

import torch
from torch import Tensor

from .configuration_ssm import SSMConfig
from .outputs import SSMOutput
from .state import SSMState


class LiveModel(Protocol):
    """What a stream needs of `SSMModel`, whose file imports this one."""

    config: SSMConfig

    @property
    def device(self) -> torch.device: ...

    def initial_state(self, batch_size: int) -> SSMState: ...

    def step(self, row: Tensor, state: SSMState, refit: bool) -> SSMOutput: ...


class SSMStream:
    """A batch of live streams, stepped one row at a time. Made by `SSMModel.stream`."""

    def __init__(self, model: LiveModel, batch_size: int | None = None) -> None:
        self.model = model
        self.state: SSMState | None = None
        # Counted here as well as in the state, so that a step never waits on the device to learn if a refit is due.
        self.rows_seen: list[int] = []
        if batch_size is not None:
            self._start(batch_size)

    @torch.inference_mode()
    def step(self, row: Tensor) -> SSMOutput:
        """Features [batch, feature_size] to the outputs of `forward` without their rows axis."""
        row = torch.as_tensor(row, device=self.model.device)
        if self.state is None and row.dim() == 2:
            self._start(len(row))
        if row.shape != (len(self.rows_seen), self.model.config.feature_size):
            expected = f"[{len(self.rows_seen) or 'batch'}, {self.model.config.feature_size}]"
            raise ValueError(f"A step takes one row for each stream, shaped {expected}, not {list(row.shape)}.")
        refit = any(seen % self.model.config.refit_rows == 0 for seen in self.rows_seen)
        output = self.model.step(row, self.state, refit)
        self.state = output.state
        self.rows_seen = [seen + 1 for seen in self.rows_seen]
        return output

    @torch.inference_mode()
    def reset(self, index: int | None = None) -> None:
        """Forget the past of one stream, or of all."""
        if self.state is None:
            return
        if index is None:
            self._start(len(self.rows_seen))
            return
        self.rows_seen[index] = 0
        self.state = SSMState(*(part.clone() for part in self.state))
        for part in self.state:
            part[index] = 0

    def _start(self, batch_size: int) -> None:
        self.state = self.model.initial_state(batch_size)
        self.rows_seen = [0] * batch_size
