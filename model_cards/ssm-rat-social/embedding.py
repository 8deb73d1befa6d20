# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""From stored features to the frames that the memory is written from."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_ssm import SSMConfig
from .linear import Linear
from .moments import Moments

# A model that starts training with no scaling fits it to this many batches.
FITTING_BATCHES = 32
_BLOCK_ROWS = 4096


class Standardiser(nn.Module):
    """Scales each feature by the training data's mean and spread, which the checkpoint keeps.

    Means of exactly 0 with spreads of exactly 1 say that it is not fitted yet.

    Attributes:
        is_refitted: Whether it was fitted since it was made or loaded.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self._seen, self._batches_seen, self.is_refitted = Moments.empty(size), 0, False

    def forward(self, features: Tensor) -> Tensor:
        return (features.to(self.mean.dtype) - self.mean).div_(self.spread)

    @property
    def is_observing(self) -> bool:
        """Whether `observe` may still change the scaling."""
        return self._batches_seen < FITTING_BATCHES

    def finite_rows(self, features: Tensor, limit: float) -> tuple[Tensor, Tensor]:
        """Scaled rows within ±`limit`, with the mean in place of each that is not finite; and which were finite."""
        # Half a row's mean cannot overflow, and is several times as quick to test as each of its values.
        finite = (features * (0.5 / len(self.mean))).sum(-1, keepdim=True).abs() < torch.inf
        return self(features).clamp_(-limit, limit).masked_fill_(~finite, 0), finite

    def fit(self, features: Iterable[Any]) -> None:
        """Fit to an array [..., width], or to each of an iterable of them."""
        total = Moments.empty(len(self.mean))
        for array in [features] if hasattr(features, "__array__") else features:
            rows = torch.atleast_2d(torch.as_tensor(array, dtype=None if hasattr(array, "dtype") else torch.float64))
            if rows.shape[-1] != len(self.mean):
                raise ValueError(f"Features must be [rows, {len(self.mean)}], not {list(rows.shape)}.")
            for block in rows.flatten(0, -2).split(_BLOCK_ROWS):
                total = total.merge(Moments.of(block))
        if not total.rows:
            raise ValueError("The features have no finite row to fit the scaling to.")
        self.set(total.mean, total.spread())

    def set(self, mean: Tensor, spread: Tensor) -> None:
        """Take this scaling for good."""
        self._adopt(mean, spread)
        self._batches_seen = FITTING_BATCHES

    def observe(self, features: Tensor, mask: Tensor | None) -> None:
        """Take in a training batch, if the scaling was unfitted when training began and this is among the first."""
        if not self.is_observing:
            return
        mean, spread = self._scaling(self._seen.mean, self._seen.spread())
        if not (self.mean.equal(mean) and self.spread.equal(spread)):
            # It was loaded or copied in, and so is not ours to change.
            self._batches_seen = FITTING_BATCHES
            return
        batch = Moments.of(features.flatten(0, 1) if mask is None else features[mask]).across_processes()
        if batch.rows:
            self._seen, self._batches_seen = self._seen.merge(batch), self._batches_seen + 1
            self._adopt(self._seen.mean, self._seen.spread())

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.mean)
        nn.init.ones_(self.spread)
        self._seen, self._batches_seen = Moments.empty(len(self.mean)), 0

    def _adopt(self, mean: Tensor, spread: Tensor) -> None:
        mean, spread = self._scaling(mean, spread)
        self.mean.copy_(mean)
        self.spread.copy_(spread)
        self.is_refitted = True

    def _scaling(self, mean: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        """In the buffers' type. A feature that never changed is left at its own scale."""
        spread = spread.to(self.spread)
        return mean.to(self.mean), spread.where(spread > 0, 1)


class Change(nn.Module):
    """Puts beside each feature its change since the row before, in units of its usual change.

    In a smooth signal such as a position, what moves is a tiny share of the feature's spread.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        # Of the changes' absolute values, so that its mean is the usual change.
        self.sizes = Standardiser(size)

    def forward(self, rows: Tensor, before: Tensor) -> Tensor:
        """Scaled rows [batch, rows, size] and the row before them [batch, 1, size] to [batch, rows, 2 × size]."""
        changes = rows - torch.cat([before, rows[:, :-1]], 1)
        usual = self.sizes.mean.where(self.sizes.mean > 0, 1)
        # A tracker's jumps are hundreds of usual changes.
        return torch.cat([rows, (changes / usual).asinh()], -1)

    @property
    def is_refitted(self) -> bool:
        return self.sizes.is_refitted

    def observe(self, rows: Tensor, mask: Tensor | None) -> None:
        """As `Standardiser.observe`, for scaled rows."""
        self.sizes.observe(rows.diff(dim=1).abs(), None if mask is None else mask[:, 1:])


class ChannelDropout(nn.Dropout):
    """Drops the same channels in every row of a window. Averaging over time would undo a mask for each row."""

    def forward(self, input: Tensor) -> Tensor:
        return input * super().forward(torch.ones_like(input[:, :1])) if self.training and self.p else input


class RowLayers(nn.ModuleList):
    """The embedding's layers after the first. They let features be combined before they are averaged over time."""

    def __init__(self, config: SSMConfig, size: int) -> None:
        super().__init__(Linear(size, size) for _ in range(config.embedding_layers - 1))

    def forward(self, frames: Tensor) -> Tensor:
        for layer in self:
            frames = F.gelu(layer(frames))
        return frames


class FrameEmbedding(nn.Module):
    def __init__(self, config: SSMConfig, size: int) -> None:
        super().__init__()
        self.linear = Linear(config.memory_input_size, size)
        self.norm = nn.LayerNorm(size)
        # Beside a stem the memory only has to keep a cue, for which one layer is enough.
        self.deeper = (
            None if config.stem_layers else nn.Sequential(RowLayers(config, size), ChannelDropout(config.dropout))
        )

    def forward(self, features: Tensor) -> Tensor:
        frames = F.gelu(self.norm(self.linear(features)))
        return frames if self.deeper is None else self.deeper(frames)
