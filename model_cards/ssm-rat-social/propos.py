# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""ProPos: a space in which the memory's rows cluster well (section III-A)."""

from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TARGET_MOMENTUM = 0.996
VIEW_NOISE = 0.001
SCATTERING_WEIGHT = 0.1
TEMPERATURE = 0.5


def _perceptron(size: int, hidden: int, out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(size, hidden), nn.LayerNorm(hidden), nn.ReLU(), nn.Linear(hidden, out))


def _with_buffers(network: nn.Sequential) -> nn.Sequential:
    """Turn the parameters into buffers of the same names. Frozen parameters would thaw in `from_pretrained`."""
    for layer in network:
        for name, weight in list(layer.named_parameters()):
            delattr(layer, name)
            layer.register_buffer(name, weight.detach())
    return network


class ProPos(nn.Module):
    """An online projector that the loss trains, and its moving average, whose output is clustered."""

    def __init__(self, size: int, projection_size: int) -> None:
        super().__init__()
        self.online = _perceptron(size, size, projection_size)
        self.target = _with_buffers(_perceptron(size, size, projection_size))
        self.predictor = _perceptron(projection_size, size, projection_size)

    def forward(self, rows: Tensor) -> Tensor:
        return self.target(rows)

    def loss(self, rows: Tensor, responsibilities: Tensor) -> Tensor:
        """Positive sampling alignment plus prototype scattering.

        Args:
            rows: [batch, length, size].
            responsibilities: [batch, clusters, length], each cluster's share of each row; zero for empty slots.
        """
        online = F.normalize(self.online(rows), dim=-1)
        target = F.normalize(self.target(rows), dim=-1).detach()
        view = online + VIEW_NOISE * torch.randn_like(online) if self.training else online
        misalignment = 2 - 2 * (F.normalize(self.predictor(view), dim=-1) * target).sum(-1)
        filled = responsibilities.sum(1)
        alignment = (misalignment * filled).sum() / filled.sum().clamp(min=1)

        # A prototype should meet its own target view, and keep away from the other prototypes.
        prototypes = F.normalize(responsibilities @ online, dim=-1, eps=1e-3)
        target_prototypes = F.normalize(responsibilities @ target, dim=-1, eps=1e-3)
        own = (prototypes * target_prototypes).sum(-1)
        similarities = (prototypes @ prototypes.mT).diagonal_scatter(own, dim1=1, dim2=2)
        scattering = (similarities / TEMPERATURE).logsumexp(-1) - own / TEMPERATURE
        return alignment + SCATTERING_WEIGHT * scattering.mean()

    @torch.no_grad()
    def move_target(self, momentum: float = TARGET_MOMENTUM) -> None:
        """Move the target towards the online projector, unless that is frozen. Each training pass calls this."""
        for name, target in self.target.named_buffers():
            online = attrgetter(name)(self.online)
            if online.requires_grad:
                target.lerp_(online, 1 - momentum)
