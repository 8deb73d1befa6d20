# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Temporal weighted attention (section III-A): a critical frame gathers its context from the memory."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .configuration_ssm import SSMConfig

# The penalty's slope is learned per this many rows, which keeps the parameter near 1.
_PENALTY_ROWS = 64
# A logit this far down has a weight of exactly 0, and two such still fit in float16.
_HIDDEN = 3e4
# A query that learns fast locks on to the first useful rows that it finds, and never sees the others.
_NOVELTY_QUERY_GAIN = 0.1


class Reach(NamedTuple):
    """How each query stands to the slots of the timeline."""

    distance: Tensor  # [..., queries, length], rows between them
    in_span: Tensor  # [..., queries, length], the slots that the memory spans at the query's time
    filled: Tensor  # [batch, 1, length], the slots that hold a row


class TemporalWeightedAttention(nn.Module):
    """Attention from critical frames to the memory, weighted by their distance in time.

    With one head, the key projection folds into the query's and the value projection can follow the sum,
    so the memory needs no keys or values of its own.
    """

    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        size = config.memory_size
        self.delta = config.delta
        self.novelty = config.novelty if config.stem_layers else 0.0
        self.query = nn.Linear(size, size)
        self.value = nn.Linear(size, size)
        self.norm = nn.LayerNorm(size)
        # The logarithms of two slopes: the current frame's, and that of past ones.
        self.slopes = nn.Parameter(torch.empty(2)) if config.temporal_weighting == "penalty" else None

    def forward(self, frames: Tensor, timeline: Tensor, reach: Reach, past: bool) -> tuple[Tensor, Tensor]:
        """Frames [batch, queries, size] and a timeline [batch, length, size] to critical states and their weights."""
        distance, in_span, filled = (part.to(timeline.dtype) for part in reach)
        queries = self.query(frames)
        if past or not self.novelty:
            weights = self._weigh(queries, timeline, distance, in_span, filled, past)
            return self.norm(frames + self.value(weights @ timeline)), weights
        # A brief cue drowns among hundreds of ordinary rows, and gives no gradient until it is attended to. So the
        # current frame looks away from the memory's mean, and its state is what it finds: the stem has the rest.
        within = in_span * filled
        usual = (within @ timeline.detach()) / within.sum(-1, keepdim=True)
        weights = self._weigh(_NOVELTY_QUERY_GAIN * queries - self.novelty * usual, timeline, distance, in_span, filled)
        return self.norm(self.value(weights @ timeline)), weights

    def _weigh(
        self, queries: Tensor, timeline: Tensor, distance: Tensor, in_span: Tensor, filled: Tensor, past: bool = False
    ) -> Tensor:
        queries, keys = queries * queries.shape[-1] ** -0.5, timeline.mT
        # Masks are added, each in its own small shape, which is several times quicker than selecting by them.
        outside, empty = (in_span - 1) * _HIDDEN, (filled - 1) * _HIDDEN
        if self.slopes is None:
            kernel = (distance / (-2 * self.delta**2)).exp()
            return ((queries @ keys) * kernel + outside + empty).softmax(-1)
        penalty = distance * (self.slopes[int(past)].exp() / _PENALTY_ROWS)
        return (empty.baddbmm(queries, keys) + (outside - penalty)).softmax(-1)
