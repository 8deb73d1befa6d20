# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The mean and spread of each feature, gathered block by block."""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, distributed

# A spread this small beside the mean is the rounding error of a constant.
_ROUNDING = 1e-12


class Moments(NamedTuple):
    """In float64, and so on the CPU: not every GPU has it."""

    rows: int
    mean: Tensor  # [width]
    squares: Tensor  # [width], summed about the mean, so that a large offset does not swallow a small signal

    @staticmethod
    def empty(width: int) -> "Moments":
        return Moments(0, *torch.zeros(2, width, dtype=torch.float64, device="cpu"))

    @staticmethod
    def of(rows: Tensor) -> "Moments":
        """Of those rows [rows, width] that are finite."""
        rows = rows.detach().cpu().double()
        rows = rows[rows.isfinite().all(1)]
        mean = rows.sum(0) / max(len(rows), 1)
        return Moments(len(rows), mean, (rows - mean).square().sum(0))

    def merge(self, other: "Moments") -> "Moments":
        """Chan's pairwise update."""
        rows, gap = self.rows + other.rows, other.mean - self.mean
        share = other.rows / max(rows, 1)
        return Moments(rows, self.mean + share * gap, self.squares + other.squares + self.rows * share * gap.square())

    def across_processes(self) -> "Moments":
        """Merged with those of the other processes, which must all call this."""
        if not (distributed.is_available() and distributed.is_initialized()):
            return self
        gathered = [self] * distributed.get_world_size()
        distributed.all_gather_object(gathered, self)
        return reduce(Moments.merge, gathered)

    def spread(self) -> Tensor:
        """The standard deviation."""
        spread = (self.squares / max(self.rows, 1)).sqrt()
        return spread.where(spread > _ROUNDING * self.mean.abs(), 0)
