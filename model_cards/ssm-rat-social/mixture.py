# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""A diagonal Gaussian mixture, fitted to many overlapping windows of one timeline at once (section III-A).

Windows are masks over the shared timeline, so each EM step is two matrix products and no window is ever copied.
"""

import torch
from torch import Tensor

# Points lie on the unit sphere. This floor keeps a cluster of identical rows from magnifying rounding errors.
VARIANCE_FLOOR = 1e-3
# Distances this close to the least are ties. Without it, rounding picks other rows live than in batch.
TIE_TOLERANCE = 1e-3
_EMPTY = 1e-6


def time_slices(window: Tensor, clusters: int) -> Tensor:
    """Cut each window [batch, fits, length] into equal runs of rows: [batch, fits, clusters, length], boolean."""
    count = window.long().cumsum(-1)
    part = ((count - 1) * clusters).div(count[..., -1:].clamp(min=1), rounding_mode="trunc")
    return (part[:, :, None] == torch.arange(clusters, device=window.device)[:, None]) & window[:, :, None]


def weighted_means(weights: Tensor, values: Tensor) -> Tensor:
    """Average values [batch, length, size] by weights [batch, fits, clusters, length]."""
    sums = (weights.flatten(1, 2) @ values).unflatten(1, weights.shape[1:3])
    return sums / (weights.sum(-1, keepdim=True) + _EMPTY)


def project(vectors: Tensor, values: Tensor) -> Tensor:
    """Dot products of vectors [batch, fits, clusters, size] with values [batch, length, size]."""
    return (vectors.flatten(1, 2) @ values.mT).unflatten(1, vectors.shape[1:3])


def squared_distances(centres: Tensor, points: Tensor) -> Tensor:
    """From centres [batch, fits, clusters, size] to points [batch, length, size]: [batch, fits, clusters, length]."""
    lengths = centres.square().sum(-1, keepdim=True) + (points * points).sum(-1)[:, None, None]
    return lengths - 2 * project(centres, points)


def fit_mixture(points: Tensor, window: Tensor, clusters: int, steps: int) -> Tensor:
    """Run EM from equal time slices, which makes the fit deterministic.

    Args:
        points: [batch, length, size].
        window: [batch, fits, length], which points each fit sees.

    Returns:
        Responsibilities [batch, fits, clusters, length] (equation 1), zero outside the window.
    """
    inside, size = window[:, :, None].to(points.dtype), points.shape[-1]
    # A cluster's sums over these give its parameters, and its log density is linear in them.
    powers = torch.cat([torch.ones_like(points[..., :1]), points, points * points], -1)
    responsibilities = time_slices(window, clusters).to(points.dtype)
    for _ in range(steps):
        count, total, squares = (responsibilities.flatten(1, 2) @ powers).split([1, size, size], -1)
        count = count + _EMPTY
        mean = total / count
        variance = squares / count - mean * mean + VARIANCE_FLOOR
        pull = mean / variance
        offset = count.log() - 0.5 * (variance.log() + mean * pull).sum(-1, keepdim=True)
        log_joint = torch.cat([offset, pull, -0.5 / variance], -1) @ powers.mT
        responsibilities = log_joint.unflatten(1, (-1, clusters)).softmax(2) * inside
    return responsibilities


def earliest_least(costs: Tensor, allowed: Tensor) -> Tensor:
    """The first allowed index, along the last axis, whose cost ties with the least."""
    costs = torch.where(allowed, costs, torch.inf)
    tied = costs <= costs.amin(-1, keepdim=True) + TIE_TOLERANCE
    return tied.to(costs.dtype).argmax(-1)


def nearest_to_centres(points: Tensor, window: Tensor, responsibilities: Tensor) -> Tensor:
    """The critical frames: the index [batch, fits, clusters] of the point nearest each centre."""
    return earliest_least(squared_distances(weighted_means(responsibilities, points), points), window[:, :, None])
