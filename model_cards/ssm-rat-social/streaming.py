# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""What the model carries from one chunk to the next, and the live step built on it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class SSMState(NamedTuple):
    """All that the model keeps of each stream's past. Shapes never change, and zeros are a stream's start."""

    rows_seen: Tensor  # [batch]
    averages: Tensor  # [batch, stem_branches × (1 + stem_layers), hidden_size]
    memory: Tensor  # [batch, memory_rows, memory_size], oldest first
    critical_states: Tensor  # [batch, clusters, memory_size]
    critical_rows: Tensor  # [batch, clusters]


def take(values: Tensor, index: Tensor) -> Tensor:
    """For each stream, the entries of values [batch, length, ...] at index [batch, count]."""
    starts = torch.arange(values.shape[0], device=values.device)[:, None] * values.shape[1]
    return values.flatten(0, 1).index_select(0, (index + starts).flatten()).unflatten(0, index.shape)


def latest(values: Tensor, keep: int, lengths: Tensor | None) -> Tensor:
    """The last `keep` real rows of [batch, keep + rows, ...]: kept rows, then a chunk with `lengths` real rows."""
    if lengths is None:
        return values[:, values.shape[1] - keep :]
    return take(values, lengths[:, None] + torch.arange(keep, device=values.device))


def last_row(before: Tensor, values: Tensor, lengths: Tensor | None) -> Tensor:
    """The last real row of values [batch, rows, ...], or `before` [batch, 1, ...] for a stream that has none."""
    return values[:, -1:] if lengths is None else latest(torch.cat([before, values], 1), 1, lengths)


class SSMStream:
    """A batch of live streams, stepped one row at a time. Made by `SSMModel.stream`."""

    def __init__(self, model: Any, batch_size: int | None = None) -> None:
        self.model = model
        self.state: SSMState | None = None
        # Counted here as well as in the state, so that a step never waits on the device to learn if a refit is due.
        self.rows_seen: list[int] = []
        if batch_size is not None:
            self._start(batch_size)

    @torch.inference_mode()
    def step(self, row: Tensor) -> Any:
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
