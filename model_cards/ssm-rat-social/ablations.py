# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The alternatives that the paper's ablation study compares with (section IV-B). Neither preset uses them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .mixture import earliest_least, nearest_to_centres, project, squared_distances, time_slices, weighted_means


def select_otherwise(
    method: str, points: Tensor, window: Tensor, fit_rows: Tensor, clusters: int, steps: int
) -> tuple[Tensor, Tensor]:
    """Table I's other ways of choosing critical frames.

    Args:
        points: [batch, length, size].
        window: [batch, fits, length], which points each fit sees.
        fit_rows: [batch, fits], the stream's row at which each fit is made.

    Returns:
        The chosen indices [batch, fits, clusters], and the clusters' members [batch, fits, clusters, length].
    """
    members = time_slices(window, clusters).to(points.dtype)
    if method == "kmeans":
        for _ in range(steps):
            members = _assign(squared_distances(weighted_means(members, points), points), window)
        return nearest_to_centres(points, window, members), members
    if method == "kmedoids":
        return _medoids(points, window, members, steps)
    order = torch.arange(clusters, device=points.device)
    # "Random" is a hash of the row and the slice, so that live and batch runs draw alike.
    seed = (fit_rows[..., None] * clusters + order) % 65521
    thousandths = 500 if method == "uniform" else (seed * seed * 7919 + seed * 104729) % 65521 % 1000
    count = window.long().cumsum(-1)
    rank = (order * 1000 + thousandths) * count[..., -1:] // (1000 * clusters)
    return (count[:, :, None] <= rank[..., None]).sum(-1).clamp(max=window.shape[-1] - 1), members


def _assign(distances: Tensor, window: Tensor) -> Tensor:
    """Give each point of the window to its nearest centre."""
    nearest = earliest_least(distances.mT, window[..., None])
    order = torch.arange(distances.shape[2], device=distances.device)
    return ((nearest[:, :, None] == order[:, None]) & window[:, :, None]).to(distances.dtype)


def _medoids(points: Tensor, window: Tensor, members: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    # The root magnifies rounding errors near zero, so identical rows are kept a little apart.
    pairwise = (squared_distances(points[:, None], points)[:, 0].clamp(min=0) + 1e-4).sqrt()
    medoids = earliest_least(weighted_means(members, pairwise), window[:, :, None])
    for _ in range(steps):
        chosen = F.one_hot(medoids, points.shape[1]).to(points.dtype)
        members = _assign(project(chosen, pairwise), window)
        medoids = earliest_least(weighted_means(members, pairwise), window[:, :, None])
    return medoids, members


class ScalarEdges(nn.Module):
    """Figure 5's edges of one number each, widened to a vector for the Gated GCN."""

    def __init__(self, kind: str, size: int) -> None:
        super().__init__()
        self.kind = kind
        self.widen = nn.Linear(1, size)

    def forward(self, states: Tensor, ages: Tensor, receivers: int) -> Tensor:
        """States [..., nodes, size] and their ages [..., nodes] to edges [..., receivers, nodes, size]."""
        return self.widen(self.weights(states, ages)[..., -receivers:, :, None])

    def weights(self, states: Tensor, ages: Tensor) -> Tensor:
        """The paper's e_ij: [..., nodes, nodes]."""
        if self.kind == "similarity":
            return F.cosine_similarity(states[..., :, None, :], states[..., None, :, :], dim=-1)
        if self.kind == "change":
            return (states[..., :, None, :] - states[..., None, :, :]).norm(dim=-1)
        later_by = (ages[..., :, None] - ages[..., None, :]).to(states.dtype)
        if self.kind == "direction":
            return (later_by > 0).to(states.dtype)
        others = 1 - torch.eye(ages.shape[-1], dtype=states.dtype, device=states.device)
        closeness = others / later_by.abs().clamp(min=1)
        return closeness / closeness.sum(-1, keepdim=True)
