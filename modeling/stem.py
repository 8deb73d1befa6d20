"""The default model's view of the recent past: a few small recurrent networks, each with its own logits."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization as init

from .configuration_ssm import SSMConfig
from .embedding import ChannelDropout, RowLayers
from .linear import Linear
from .scan import running_average
from .state import SSMState, last_row

LONGEST_SPAN_ROWS = 200
# A contrast is smaller than the frame that it is taken from, and would start out drowned by it.
CONTRAST_GAIN = 2


def normalise(frames: Tensor) -> Tensor:
    return F.layer_norm(frames, (int(frames.shape[-1]),))


class Contrast(nn.Module):
    """Adds to each frame how it differs from the last `contrast_rows`, and then finishes its embedding.

    A person, camera or sensor shifts all the features of a recording alike. The difference is free of that shift. It
    has to be taken before a nonlinearity mixes the shift with the action.
    """

    def __init__(self, config: SSMConfig, size: int) -> None:
        super().__init__()
        self.rate = 1 / config.contrast_rows
        self.mix = Linear(size, size, bias=False)
        self.dropout = ChannelDropout(config.dropout)
        self.row_layers = RowLayers(config, size)

    def forward(self, frames: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        """Frames [batch, rows, size] and the averages before them [batch, 1, size] to new frames and averages."""
        averages = running_average(before.new_full((1, frames.shape[1], 1), self.rate), frames, before)
        frames = F.gelu(normalise(frames.add(self.mix(frames - averages), alpha=CONTRAST_GAIN)))
        return self.row_layers(self.dropout(frames)), averages


class RateLogits(Linear):
    def reset_parameters(self) -> None:
        """The averages start out spanning from two rows to `LONGEST_SPAN_ROWS`."""
        super().reset_parameters()
        init.copy_(self.bias, torch.linspace(0, -math.log(LONGEST_SPAN_ROWS), self.out_features))


class RecurrentBlock(nn.Module):
    """Running averages whose rates the input sets, read through a gate, with a residual.

    The rates do not depend on the averages, so a whole chunk is computed at once, where a GRU goes row by row.
    """

    def __init__(self, config: SSMConfig, size: int) -> None:
        super().__init__()
        self.rate = RateLogits(size, size)
        self.value = Linear(size, size)
        self.gate = Linear(size, size)
        self.dropout = ChannelDropout(config.dropout)
        self.out = Linear(size, size)

    def forward(self, frames: Tensor, before: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Takes and gives what `Contrast` does. Rows outside `mask` [batch, rows] leave the averages as they are."""
        normed = normalise(frames)
        rates = self.rate(normed).sigmoid()
        averages = running_average(rates if mask is None else rates * mask[..., None], self.value(normed), before)
        return frames + self.out(self.dropout(F.silu(self.gate(normed)) * averages)), averages


class Branch(nn.Module):
    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.projection = Linear(config.input_size, size)
        self.layers = nn.ModuleList([Contrast(config, size)])
        self.layers.extend(RecurrentBlock(config, size) for _ in range(config.stem_layers))
        self.heads = Linear(size, config.output_size)

    def forward(self, rows: Tensor, averages: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Standardised rows and each layer's averages [batch, layers, size] to logits, frames and new averages."""
        frames, kept = self.projection(rows), []
        for layer, before in zip(self.layers, averages.split(1, 1), strict=True):
            frames, after = layer(frames, before)
            kept.append(last_row(before, after, lengths))
        frames = normalise(frames)
        return self.heads(frames), frames, torch.cat(kept, 1)


class CausalStem(nn.Module):
    """Branches that share no weight. Each is trained to be right alone, so their errors differ and partly cancel."""

    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        self.config = config
        self.branches = nn.ModuleList(Branch(config) for _ in range(config.stem_branches))

    def forward(
        self, rows: Tensor, state: SSMState, lengths: Tensor | None
    ) -> tuple[list[Tensor], list[Tensor], SSMState]:
        """
        Args:
            rows: [batch, rows, input_size], standardised.

        Returns:
            Each branch's logits [batch, rows, 1 + horizons, classes] and frames [batch, rows, hidden_size], and the
            state after them.
        """
        pairs = zip(self.branches, state.averages.split(1 + self.config.stem_layers, 1), strict=True)
        logits, frames, averages = zip(*(branch(rows, before, lengths) for branch, before in pairs), strict=True)
        by_horizon = [scores.unflatten(-1, (-1, self.config.num_labels)) for scores in logits]
        return by_horizon, list(frames), state._replace(averages=torch.cat(averages, 1))
