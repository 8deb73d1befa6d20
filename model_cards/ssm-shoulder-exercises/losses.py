# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The loss (section III-D): detection, anticipation and logical consistency."""

from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from .configuration_ssm import SSMConfig

UNSCORED = -1
RARE_CLASS_DROP = 0.95
_LEFT_OUT = -1e4


def horizon_targets(labels: Tensor, mask: Tensor | None, rows: int, config: SSMConfig) -> Tensor:
    """What each of `rows` rows should say about now and about each horizon.

    Args:
        labels: Class ids [batch, label rows], or [batch, label rows, classes] from 0 to 1. Negative is unscored.
            Labels may run on past the features, to give the last rows their future targets.
        mask: [batch, rows], false for padding.

    Returns:
        [batch, rows, 1 + horizons, classes], from 0 to 1 or `UNSCORED`.
    """
    if labels.dim() == 2:
        ids = labels.long()[..., None]
        labels = (ids == torch.arange(cast(int, config.num_labels), device=ids.device)).float()
        labels = labels.masked_fill(ids < 0, UNSCORED)
    else:
        labels = labels.float()
        labels = labels.masked_fill(labels < 0, UNSCORED)
    if config.ignored_class is not None:
        labels = labels.masked_fill(labels[..., config.ignored_class, None] > 0.5, UNSCORED)
    reach = rows + config.horizon_rows[-1]
    labels = F.pad(labels, (0, 0, 0, reach - labels.shape[1]), value=UNSCORED)
    if mask is not None:
        # Rows past the features exist only where the last row of features does.
        exists = torch.cat([mask, mask[:, -1:].expand(-1, reach - rows)], 1)
        labels = labels.masked_fill(~exists[..., None], UNSCORED)
    return torch.stack([labels[:, ahead : ahead + rows] for ahead in (0, *config.horizon_rows)], 2)


def classification_loss(logits: Tensor, targets: Tensor, config: SSMConfig, training: bool) -> Tensor:
    """Detection loss plus the weighted anticipation loss, from [batch, rows, 1 + horizons, classes].

    Logits may hold those of several parts along a leading axis. Each is scored alone, and the losses are averaged.
    """
    means = _task_losses(logits, targets, config, training, config.class_weights)
    return means[..., 0].mean() + config.anticipation_weight * means[..., 1:].mean()


def detection_loss(logits: Tensor, targets: Tensor, config: SSMConfig, training: bool) -> Tensor:
    """That of logits [..., batch, rows, classes] for the present alone."""
    return _task_losses(logits[..., None, :], targets[..., :1, :], config, training, config.class_weights).mean()


def hindsight_loss(hindsight: Tensor, live: Tensor, targets: Tensor, config: SSMConfig, training: bool) -> Tensor:
    """Hindsight's own detection loss, and the live model's against it.

    Where labels switch at a guessed row, hindsight gives a smoother and more consistent target.

    Args:
        hindsight: Each branch's logits [branches, batch, rows, classes].
        live: As in `classification_loss`, and likewise `targets`.
    """
    hindsight, live, targets = hindsight.to(live.dtype), live[..., :1, :], targets[..., :1, :]
    mean = hindsight.detach().mean(0)[..., None, :]
    if config.multi_label:
        beliefs = mean.sigmoid().masked_fill(targets == UNSCORED, UNSCORED)
    else:
        beliefs = mean.softmax(-1).where((targets > 0).any(-1, keepdim=True) & (targets != UNSCORED), UNSCORED)
    # The beliefs lean towards rare classes already.
    taught = _task_losses(live, beliefs, config, training, None)
    return detection_loss(hindsight, targets, config, training) + config.teacher_weight * taught.mean()


def consistency_loss(intention: Tensor, anticipation: Tensor, mask: Tensor | None, multi_label: bool) -> Tensor:
    """KL(intention ‖ anticipation), from logits [batch, rows, horizons, classes]. It moves the intention alone."""
    anticipation = anticipation.detach()
    if multi_label:
        expected, predicted = (F.logsigmoid(torch.cat([z, -z], -1)) for z in (intention, anticipation))
    else:
        expected, predicted = intention.log_softmax(-1), anticipation.log_softmax(-1)
    divergence = F.kl_div(predicted, expected, reduction="none", log_target=True).sum(-1).mean(-1)
    return divergence.mean() if mask is None else (divergence * mask).sum() / mask.sum().clamp(min=1)


def _task_losses(
    logits: Tensor, targets: Tensor, config: SSMConfig, training: bool, class_weights: list[float] | None
) -> Tensor:
    """The mean loss of detection and of each horizon: [..., 1 + horizons]."""
    wanted, active, scored = targets.clamp(min=0).to(logits.dtype), targets > 0, targets != UNSCORED
    weights = _constant(class_weights or [1.0], logits.device).to(logits.dtype)
    if config.multi_label:
        wanted = wanted.expand_as(logits)
        errors = F.binary_cross_entropy_with_logits(logits, wanted, pos_weight=weights, reduction="none")
        losses, counted = (errors * scored).sum(-1), scored.any(-1).to(logits.dtype)
    else:
        if training and config.rare_classes:
            scored = scored & (active | ~_spared_rare_classes(logits, config.rare_classes))
        shares = F.normalize(wanted, p=1, dim=-1, eps=1e-6) * weights
        losses, counted = _cross_entropy(logits.masked_fill(~scored, _LEFT_OUT), shares, config), shares.sum(-1)
    return losses.sum((-3, -2)) / counted.sum((0, 1)).clamp(min=1e-6)


def _cross_entropy(logits: Tensor, shares: Tensor, config: SSMConfig) -> Tensor:
    """Against each class's share of the row; and likewise for each factor, such as verbs and nouns."""
    # A softmax along a short last axis is several times slower than along the first.
    losses = -(shares * logits.movedim(-1, 0).log_softmax(0).movedim(0, -1)).sum(-1)
    if not config.factors:
        return losses
    probabilities = logits.softmax(-1)
    for factor in config.factors.values():
        of_class, count = _constant(factor["of_class"], logits.device), len(factor["names"])
        wanted, given = (
            values.new_zeros(*values.shape[:-1], count).scatter_add_(-1, of_class.expand_as(values), values)
            for values in (shares, probabilities)
        )
        losses = losses - (wanted * given.clamp(min=1e-12).log()).sum(-1)
    return losses


def _spared_rare_classes(logits: Tensor, rare_classes: list[int]) -> Tensor:
    """The equalisation loss: a rare class mostly sits out the softmax of other classes' rows."""
    rare = torch.zeros(logits.shape[-1], dtype=torch.bool, device=logits.device)
    rare.index_fill_(0, _constant(rare_classes, logits.device), True)
    return rare & (torch.rand(*logits.shape[:-2], 1, len(rare), device=logits.device) < RARE_CLASS_DROP)


def _constant(values: Sequence[float], device: torch.device) -> Tensor:
    return _sent_once(device, *values) if device.type == "cuda" else torch.tensor(values, device=device)


@lru_cache(maxsize=None, typed=True)
@torch.inference_mode(False)
def _sent_once(device: torch.device, *values: float) -> Tensor:
    """Sending makes the host wait for the GPU."""
    return torch.tensor(values, device=device)
