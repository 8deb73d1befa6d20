# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Action pattern learning (section III-B): a graph of the critical states yields the intention.

The current state is the last node. The last `receivers` nodes take messages: all of them in the paper's complete
graph, and the current one alone in a star, or in the last layer if only that node is read.
Edge [i, j] leads from node j to receiver i.
"""

import torch
from torch import Tensor, nn

from .ablations import ScalarEdges
from .configuration_ssm import SSMConfig


class VectorEdges(nn.Module):
    """Each edge is the cross-attention of one end over two keys: the other end and the global context."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(size, size)
        self.value = nn.Linear(size, size, bias=False)

    def forward(self, states: Tensor, ages: Tensor, receivers: int) -> Tensor:
        """States [..., nodes, size] to edges [..., receivers, nodes, size]."""
        queries = self.query(states[..., -receivers:, :]) * self.query.out_features**-0.5
        logits = queries @ states.mT
        values = self.value(states)[..., None, :, :]
        # The context is the mean state, and a softmax over two keys is a sigmoid of their difference.
        share = (logits - logits.mean(-1, keepdim=True)).sigmoid()[..., None]
        context = values.mean(-2, keepdim=True)
        return context + share * (values - context)


class GatedGraphLayer(nn.Module):
    """A Gated GCN layer with residual updates of nodes and edges."""

    def __init__(self, size: int, updates_edges: bool) -> None:
        super().__init__()
        self.sender = nn.Linear(size, 2 * size)
        self.receiver = nn.Linear(size, 2 * size, bias=False)
        self.edge = nn.Linear(size, size, bias=False)
        self.node_norm = nn.LayerNorm(size)
        self.edge_norm = nn.LayerNorm(size) if updates_edges else None

    def forward(self, nodes: Tensor, edges: Tensor, linked: Tensor) -> tuple[Tensor, Tensor]:
        """Update the receivers [..., receivers, size] and the edges, given all nodes [..., nodes, size]."""
        receivers = nodes[..., -edges.shape[-3] :, :]
        messages, from_sender = self.sender(nodes)[..., None, :, :].chunk(2, -1)
        own, from_receiver = self.receiver(receivers).chunk(2, -1)
        update = self.edge(edges) + from_sender + from_receiver[..., None, :]
        gates = update.sigmoid() * linked
        gathered = (gates * messages).sum(-2) / (gates.sum(-2) + 1e-6)
        if self.edge_norm is not None:
            edges = edges + self.edge_norm(update).relu()
        return receivers + self.node_norm(own + gathered).relu(), edges


class ActionPatternLearning(nn.Module):
    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        size, layers = config.memory_size, config.graph_layers
        receivers = config.clusters + 1 if config.graph == "complete" else 1
        self.receivers = [receivers] * (layers - 1) + [receivers if config.readout == "mean" else 1]
        self.edges = VectorEdges(size) if config.edges == "vector" else ScalarEdges(config.edges, size)
        self.layers = nn.ModuleList(GatedGraphLayer(size, updates_edges=i < layers - 1) for i in range(layers))
        self.horizon_queries = nn.Embedding(len(config.horizon_rows), size)
        self.norm = nn.LayerNorm(size)

    def forward(self, states: Tensor, ages: Tensor) -> Tensor:
        """Critical states [..., clusters + 1, size] and their ages to the intention [..., horizons, size]."""
        order = torch.arange(states.shape[-2], device=states.device)
        edges, updated = self.edges(states, ages, self.receivers[0]), states
        for layer, receivers in zip(self.layers, self.receivers, strict=True):
            if updated is not states:
                states = torch.cat([states[..., : -updated.shape[-2], :], updated], -2)
                edges = edges[..., -receivers:, :, :]
            updated, edges = layer(states, edges, (order[-receivers:, None] != order)[..., None])
        return self.norm(updated.mean(-2, keepdim=True) + self.horizon_queries.weight)
