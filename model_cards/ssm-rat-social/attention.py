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

    Each head reads its own channels of the memory, and the value projection follows the sum. So the memory needs no
    keys or values of its own.
    """

    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        size = config.memory_size
        self.heads, self.delta = config.attention_heads, config.delta
        self.multiplies_logits = config.temporal_weighting == "kernel"
        self.novelty = config.novelty if config.stem_layers else 0.0
        self.query = nn.Linear(size, size)
        self.value = nn.Linear(size, size)
        self.norm = nn.LayerNorm(size)
        # The logarithms of two slopes: the current frame's, and that of past ones.
        self.slopes = nn.Parameter(torch.empty(2)) if config.temporal_weighting == "penalty" else None

    def forward(self, frames: Tensor, timeline: Tensor, reach: Reach, past: bool) -> tuple[Tensor, Tensor]:
        """Frames [batch, queries, size] and a timeline [batch, length, size] to critical states and their weights.

        The weights are [batch, heads, queries, length].
        """
        distance, in_span, filled = (part.to(timeline.dtype) for part in reach)
        queries, seeks_novelty = self.query(frames), self.novelty and not past
        if seeks_novelty:
            # A brief cue drowns among hundreds of ordinary rows, and gives no gradient until it is attended to. So the
            # current frame looks away from the memory's mean, and its state is what it finds: the stem has the rest.
            within = in_span * filled
            usual = (within @ timeline.detach()) / within.sum(-1, keepdim=True)
            queries = _NOVELTY_QUERY_GAIN * queries - self.novelty * usual
        queries, keys = self._by_head(queries * (self.heads / self.query.out_features) ** 0.5), self._by_head(timeline)
        # Masks are added, each in its own small shape, which is several times quicker than selecting by them.
        outside, empty = (((part - 1) * _HIDDEN).unsqueeze(-3) for part in (in_span, filled))
        logits, log_kernel = queries @ keys.mT, distance.unsqueeze(-3) * -self._slopes(distance, past)
        if self.multiplies_logits:
            logits = logits * log_kernel.exp() + outside
        else:
            logits += log_kernel + outside
        weights = logits.add_(empty).softmax(-1)
        found = self.value((weights @ keys).transpose(1, 2).flatten(2))
        return self.norm(found if seeks_novelty else frames + found), weights

    def _by_head(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _slopes(self, like: Tensor, past: bool) -> Tensor:
        """[heads, 1, 1], by how much the kernel's logarithm falls in a row: 1 / 2δ², where δ doubles with each head."""
        first = 0.5 / self.delta**2 if self.slopes is None else self.slopes[int(past)].exp() / _PENALTY_ROWS
        return first * 0.25 ** torch.arange(self.heads, dtype=like.dtype, device=like.device).view(-1, 1, 1)
