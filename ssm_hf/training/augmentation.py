"""Disturbing training windows, so that the model leans on what lasts and not on a recording's quirks."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ssm_hf.modeling.embedding import Standardiser
from ssm_hf.training.arguments import SSMTrainingArguments

# A blend's strength is drawn anew every so many rows, and changes smoothly between.
BLEND_ROWS = 32


def augment(features: Tensor, standardiser: Standardiser, args: SSMTrainingArguments) -> Tensor:
    """Windows [batch, rows, width], as stored, with the disturbances that `args` asks for. Labels stay as they are."""
    rows = standardiser(features)
    if args.input_mix:
        # New recordings give weaker evidence than those trained on, and at times evidence for another class.
        rows = rows.lerp(rows.roll(1, 0).flip(1), args.input_mix * _smooth_shares(rows))
        rows *= 1 - args.input_mix * _smooth_shares(rows)
    if args.input_noise:
        # Uniform noise of the same spread is drawn several times faster than Gaussian noise.
        rows += torch.empty_like(rows).uniform_(-1, 1).mul_(args.input_noise * 3**0.5)
    if args.input_offset:
        rows += args.input_offset * torch.randn_like(rows[:, :1])
    return rows.mul_(standardiser.spread).add_(standardiser.mean)


def _smooth_shares(rows: Tensor) -> Tensor:
    """Random curves between 0 and 1: [batch, rows, 1]."""
    knots = torch.rand(len(rows), 1, rows.shape[1] // BLEND_ROWS + 2, device=rows.device, dtype=rows.dtype)
    return F.interpolate(knots, size=rows.shape[1], mode="linear", align_corners=True).mT
