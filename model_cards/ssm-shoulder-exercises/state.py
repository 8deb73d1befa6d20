# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""What the model carries from one chunk to the next."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree


class SSMState(NamedTuple):
    """All that the model keeps of each stream's past. Shapes never change, and zeros are a stream's start."""

    rows_seen: Tensor  # [batch]
    averages: Tensor  # [batch, stem_branches × (1 + stem_layers), hidden_size]
    memory: Tensor  # [batch, memory_rows, memory_size], oldest first
    critical_states: Tensor  # [batch, clusters, memory_size]
    critical_rows: Tensor  # [batch, clusters]
    last_row: Tensor  # [batch, 1 with change_input or else 0, feature_size], scaled

    def select(self, streams: Tensor) -> "SSMState":
        """The state of the streams with these indices."""
        return SSMState(*(part.index_select(0, streams) for part in self))

    def updated(self, streams: Tensor, new: "SSMState") -> "SSMState":
        """A copy in which the streams with these indices have the state `new`."""
        return SSMState(*(part.index_copy(0, streams, values) for part, values in zip(self, new, strict=True)))


# `torch.export.save` needs a name for each type that a model takes or returns.
pytree._register_namedtuple(SSMState, serialized_type_name=f"{__name__}.SSMState")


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
    if lengths is not None:
        return latest(torch.cat([before, values], 1), 1, lengths)
    return values if values.shape[1] == 1 else values[:, -1:]
