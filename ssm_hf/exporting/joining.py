"""Fewer nodes in the exported step, most of which take less time to run than to call."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir


def join_linear_layers(graph: ir.Graph) -> None:
    """Make one layer of those that read the same value, and split its result."""
    readers: dict[ir.Value, list[Any]] = defaultdict(list)
    for node in graph:
        if (product := _product_of(node)) is not None:
            readers[product.inputs[0]].append((product, node))
    for layers in readers.values():
        if len(layers) > 1:
            _join(graph, *zip(*layers, strict=True))


def _join(graph: ir.Graph, products: Sequence[Any], sums: Sequence[Any]) -> None:
    weights, biases = ([_constant(node) for node in nodes] for nodes in (products, sums))
    parts = {"weights": np.hstack(weights), "biases": np.hstack(biases), "sizes": np.array(list(map(len, biases)))}
    joined = {part: ir.val(f"{products[0].name}_{part}", const_value=ir.tensor(array)) for part, array in parts.items()}
    for constant in joined.values():
        graph.register_initializer(constant)
    product = ir.node("MatMul", [products[0].inputs[0], joined["weights"]])
    total = ir.node("Add", [product.outputs[0], joined["biases"]])
    split = ir.node("Split", [total.outputs[0], joined["sizes"]], {"axis": -1}, num_outputs=len(sums))
    first, results = next(node for node in graph if node in products), [node.outputs[0] for node in sums]
    ir.convenience.replace_nodes_and_values(
        graph, first, [*products, *sums], [product, total, split], results, split.outputs
    )


def _product_of(node: Any) -> Any:
    """If this node adds a linear layer's bias, the node that multiplies by its weights."""
    if node.op_type != "Add" or np.ndim(_constant(node)) != 1:
        return None
    product = node.inputs[0].producer()
    if product is None or product.op_type != "MatMul":
        return None
    is_linear = np.shape(_constant(product))[1:] == _constant(node).shape
    return product if is_linear and len(product.outputs[0].uses()) == 1 else None


def _constant(node: Any) -> Any:
    """A node's second input, if it is a constant."""
    return None if (tensor := node.inputs[1].const_value) is None else tensor.numpy()
