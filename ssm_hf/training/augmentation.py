"""Disturbing training windows, so that the model leans on what lasts and not on a recording's quirks."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ssm_hf.training.arguments import SSMTrainingArguments

# A blend's strength is drawn anew every so many rows, and changes smoothly between.
BLEND_ROWS = 32


def augment(rows: Tensor, mean: Tensor, spread: Tensor, args: SSMTrainingArguments) -> Tensor:
    """Disturb windows [batch, rows, width] as `args` asks, in place and in their stored units."""
    if args.input_mix:
        # New recordings give weaker evidence than those trained on, and at times evidence for another class.
        rows.lerp_(rows.roll(1, 0).flip(1), args.input_mix * _smooth_shares(rows))
        rows.lerp_(mean, args.input_mix * _smooth_shares(rows))
    if args.input_noise:
        _add_noise(rows, args.input_noise * spread)
    if args.input_offset:
        rows += args.input_offset * spread * torch.randn_like(rows[:, :1])
    return rows


def _add_noise(windows: Tensor, spread: Tensor) -> None:
    """Drawing is slow, so the noise is uniform, and each window takes its own stretch of one draw."""
    size = windows[0].numel()
    noise = windows.new_empty(2 * size).uniform_(-(3**0.5), 3**0.5)
    for window, start in zip(windows, torch.randint(size, (len(windows),)).tolist(), strict=True):
        window.addcmul_(noise[start : start + size].view_as(window), spread)


def _smooth_shares(rows: Tensor) -> Tensor:
    """Random curves between 0 and 1: [batch, rows, 1]."""
    knots = torch.rand(len(rows), 1, rows.shape[1] // BLEND_ROWS + 2, device=rows.device, dtype=rows.dtype)
    return F.interpolate(knots, size=rows.shape[1], mode="linear", align_corners=True).mT
