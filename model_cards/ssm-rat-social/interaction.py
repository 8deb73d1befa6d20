# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Cross-temporal interaction (section III-C): past, present and intention refine one another."""

import torch
from torch import Tensor, nn

from .configuration_ssm import SSMConfig

_PAST, _PRESENT, _INTENTION = range(3)
# The cases of table II, in its order: the cues that the present attends to, then those that the intention does.
_CASES: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {
    "none": ((), ()),
    "past_present": ((_PAST, _PRESENT), ()),
    "past_intention": ((), (_PAST, _INTENTION)),
    "present_to_intention": ((), (_PRESENT, _INTENTION)),
    "intention_to_present": ((_PRESENT, _INTENTION), ()),
    "all": ((_PAST, _PRESENT, _INTENTION), (_PAST, _PRESENT, _INTENTION)),
}


class CrossAttention(nn.Module):
    """One head with a residual. The key projection is folded into the query's."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(size, size)
        self.value = nn.Linear(size, size)
        self.norm = nn.LayerNorm(size)

    def forward(self, cue: Tensor, context: Tensor) -> Tensor:
        """Refine a cue [..., queries, size] by its context [..., keys, size]."""
        weights = (self.query(cue) @ context.mT * self.query.out_features**-0.5).softmax(-1)
        return self.norm(cue + self.value(weights @ context))


class CrossTemporalInteraction(nn.Module):
    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        self.present_sees, self.intention_sees = _CASES[config.interaction]
        self.refine_present = CrossAttention(config.memory_size) if self.present_sees else None
        self.refine_intention = CrossAttention(config.memory_size) if self.intention_sees else None

    def forward(self, past: Tensor, present: Tensor, intention: Tensor) -> Tensor:
        """Cues [..., clusters | 1 | horizons, size] to the refined present and future [..., 1 + horizons, size]."""
        cues = [past, present, intention]
        if self.refine_present is not None:
            cues[_PRESENT] = self.refine_present(present, torch.cat([cues[i] for i in self.present_sees], -2))
        if self.refine_intention is not None:
            cues[_INTENTION] = self.refine_intention(intention, torch.cat([cues[i] for i in self.intention_sees], -2))
        return torch.cat(cues[_PRESENT:], -2)
