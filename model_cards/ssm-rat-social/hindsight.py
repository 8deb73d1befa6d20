# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Detection with the whole recording in view. It shares no weight with the live model, whose step never runs it."""

from typing import cast

import torch
from torch import Tensor, nn

from .configuration_ssm import SSMConfig
from .linear import Linear
from .stem import Contrast, RecurrentBlock, normalise

# Each is a block that runs forwards and then one that runs backwards.
LAYERS = 2


class HindsightBranch(nn.Module):
    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        size = config.hindsight_size
        self.projection = Linear(config.input_size, size)
        self.contrast = Contrast(config, size)
        self.forwards = nn.ModuleList(RecurrentBlock(config, size) for _ in range(LAYERS))
        self.backwards = nn.ModuleList(RecurrentBlock(config, size) for _ in range(LAYERS))
        self.head = Linear(size, cast(int, config.num_labels))

    def forward(self, rows: Tensor, mask: Tensor | None) -> Tensor:
        frames = self.projection(rows)
        start = torch.zeros_like(frames[:, :1])
        frames, _ = self.contrast(frames, start)
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            frames, _ = forwards(frames, start)
            frames = backwards(frames.flip(1), start, None if mask is None else mask.flip(1))[0].flip(1)
        return self.head(normalise(frames))


class Hindsight(nn.Module):
    """Branches like the stem's. `trained` is 0 until they have been given labels, which a loop may never do."""

    trained: Tensor

    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        self.branches = nn.ModuleList(HindsightBranch(config) for _ in range(config.hindsight_branches))
        self.register_buffer("trained", torch.zeros(1))

    def forward(self, rows: Tensor, mask: Tensor | None) -> Tensor:
        """Standardised rows [batch, rows, input_size] to each branch's logits [branches, batch, rows, classes]."""
        return torch.stack([branch(rows, mask) for branch in self.branches])

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.trained)
