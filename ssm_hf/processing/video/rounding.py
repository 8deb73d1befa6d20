"""Weights of 8 bits. Every machine rounds them alike, whether it then multiplies integers or float32."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import nn

_MIN_WIDTH = 64  # Narrower layers take no time, and some hold coordinates, which rounding would harm.
# A transformer's first block. Plain patches differ there by very little, and rounding it moved their rows by half.
_EXACT_LAYERS = 6


@dataclass(frozen=True)
class RoundedWeights:
    """A linear layer's weights, as `integers` [outputs, inputs] times `steps` [outputs]."""

    integers: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray) -> Self:
        steps = np.maximum(np.abs(weights).max(1), 1e-20) / 127
        with np.errstate(invalid="ignore"):  # Missing weights are NaN, and stay so through their steps.
            return cls(np.round(weights / steps[:, None]).astype(np.int8), steps)

    @property
    def values(self) -> np.ndarray:
        return self.integers * self.steps[:, None]


def round_weights(model: nn.Module) -> dict[str, RoundedWeights]:
    """Round the wide linear layers of a model on the CPU, in place. Returns their weights by the parameter's name."""
    rounded = {}
    linear = [(name, each.weight) for name, each in model.named_modules() if isinstance(each, nn.Linear)]
    for name, parameter in [each for each in linear if min(each[1].shape) >= _MIN_WIDTH][_EXACT_LAYERS:]:
        weights = rounded[f"{name}.weight"] = RoundedWeights.of(parameter.detach().numpy())
        parameter.data = torch.from_numpy(weights.values)
    return rounded
