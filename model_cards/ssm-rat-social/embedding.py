# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""From stored features to the frames that the memory is written from."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Standardiser(nn.Module):
    """Scales each feature by the training data's mean and spread, which the checkpoint keeps."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def forward(self, features: Tensor) -> Tensor:
        return (features.to(self.mean.dtype) - self.mean) / self.spread


class FrameEmbedding(nn.Module):
    def __init__(self, feature_size: int, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(feature_size, size)
        self.norm = nn.LayerNorm(size)

    def forward(self, features: Tensor) -> Tensor:
        return F.gelu(self.norm(self.linear(features)))
