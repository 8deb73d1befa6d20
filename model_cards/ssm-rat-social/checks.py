# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Refusing input that would otherwise give a wrong result in silence."""

from typing import cast

import torch
from torch import Tensor

from .configuration_ssm import SSMConfig


def check_inputs(config: SSMConfig, features: Tensor, mask: Tensor | None, labels: Tensor | None) -> None:
    """Raise a `ValueError` that names the first argument of `forward` that cannot be right."""
    if features.dim() != 3 or not features.shape[1] or features.shape[2] != config.feature_size:
        raise ValueError(f"Features must be [batch, rows, {config.feature_size}], not {list(features.shape)}.")
    if mask is not None:
        if mask.shape != features.shape[:2]:
            raise ValueError(f"attention_mask must be {list(features.shape[:2])}, not {list(mask.shape)}.")
        _require(mask[:, :-1] | ~mask[:, 1:], "attention_mask has a real row after padding. Pad on the right only.")
    if labels is not None:
        _check_labels(config, labels, *features.shape[:2])


def _check_labels(config: SSMConfig, labels: Tensor, batch: int, rows: int) -> None:
    classes, ahead = cast(int, config.num_labels), config.horizon_rows[-1]
    shaped = labels.dim() > 1 and labels.shape[2:] in ((), (classes,))
    if not (shaped and labels.shape[0] == batch and rows <= labels.shape[1] <= rows + ahead):
        raise ValueError(
            f"Labels must be [{batch}, {rows}] or [{batch}, {rows}, {classes}], not {list(labels.shape)}. "
            f"They may run on past the features by at most the longest horizon, {ahead} rows."
        )
    if labels.dim() == 3:
        _require(labels <= 1, "Labels for each class must be from 0 to 1, or negative where unscored.")
    elif labels.is_floating_point():
        raise ValueError(f"Class ids must be integers, not {labels.dtype}. Soft labels are [batch, rows, classes].")
    else:
        _require(labels.long() < classes, f"Class ids must be below num_labels, {classes}, or negative where unscored.")


def _require(holds: Tensor, message: str) -> None:
    """A GPU checks in its own time, so that the host does not wait. A tensor that is being traced has no values."""
    if torch.compiler.is_compiling() or type(holds) is not Tensor or holds.is_meta:
        return
    if holds.is_cuda:
        torch._assert_async(holds.all(), message)
    elif not holds.all():
        raise ValueError(message)
