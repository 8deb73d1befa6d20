"""An ONNX `If` from a plain trace, which is much quicker to export than `torch.cond`.

The trace computes both outcomes, and marks where one is chosen. What only the first needs moves into its branch.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    import onnx_ir as ir

_MARK_DOMAIN = "ssm_hf"


def either(condition: Tensor, then: Sequence[Tensor], otherwise: Sequence[Tensor]) -> Sequence[Tensor]:
    """Stands, in a trace only, for `then if condition else otherwise`."""
    return torch.onnx.ops.symbolic_multi_out(
        f"{_MARK_DOMAIN}::Either",
        [condition, *then, *otherwise],
        dtypes=[part.dtype for part in otherwise],
        shapes=[part.shape for part in otherwise],
        version=1,
    )


def make_branches(graph: "ir.Graph") -> None:
    """Turn each `either` into an `If`."""
    import onnx_ir as ir

    for mark in [node for node in graph if node.domain == _MARK_DOMAIN]:
        condition, *outcomes = mark.inputs
        then, otherwise = outcomes[: len(mark.outputs)], outcomes[len(mark.outputs) :]
        moved = _needed_only_by(mark, range(1, 1 + len(then)), graph)
        graph.remove(moved)
        branches = [_branch("then_branch", moved, then), _branch("else_branch", [], otherwise)]
        choice = ir.Node("", "If", [condition], branches, num_outputs=len(then), name=f"if_{mark.name}")
        ir.convenience.replace_nodes_and_values(graph, mark, [mark], [choice], mark.outputs, choice.outputs)
    graph.opset_imports.pop(_MARK_DOMAIN, None)


def _needed_only_by(user: "ir.Node", inputs: range, graph: "ir.Graph") -> list["ir.Node"]:
    """In order, the nodes whose results lead to nothing but these inputs of `user`."""
    found: dict[ir.Node, None] = {}
    for node in reversed(graph):
        uses = [use for value in node.outputs for use in value.uses()]
        is_output = any(value.is_graph_output() for value in node.outputs)
        if not is_output and all(use.node in found or (use.node is user and use.idx in inputs) for use in uses):
            found[node] = None
    return list(reversed(found))


def _branch(name: str, nodes: Sequence["ir.Node"], results: Sequence["ir.Value | None"]) -> "ir.Attr":
    import onnx_ir as ir

    # A branch may read the values around it, but must give its own.
    ends = [
        ir.node("Identity", [value], outputs=[ir.Value(name=f"{name}_{value.name}", type=value.type)])
        for value in results
        if value is not None
    ]
    return ir.AttrGraph(name, ir.Graph([], [end.outputs[0] for end in ends], nodes=[*nodes, *ends], name=name))
