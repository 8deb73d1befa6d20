"""Fewer nodes in the exported step, most of which take less time to run than to call."""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx_ir as ir


def join_linear_layers(graph: ir.Graph) -> None:
    """Make one layer of those that read the same value, and split its result."""
    readers: dict[ir.Value, list[Any]] = defaultdict(list)
    for node in graph:
        if (product := _product_of(node)) is not None:
            readers[product.inputs[0]].append((product, node))
    for value, layers in readers.items():
        if len(layers) < 2:
            continue
        products, sums = zip(*layers, strict=True)
        name, (weights, biases) = products[0].name, ([_constant(node) for node in nodes] for nodes in (products, sums))
        parts = {"weights": np.hstack(weights), "biases": np.hstack(biases), "sizes": np.array(list(map(len, biases)))}
        constants = [ir.val(f"{name}_{part}", const_value=ir.tensor(array)) for part, array in parts.items()]
        for constant in constants:
            graph.register_initializer(constant)
        product = ir.node("MatMul", [value, constants[0]])
        total = ir.node("Add", [product.outputs[0], constants[1]])
        split = ir.node("Split", [total.outputs[0], constants[2]], {"axis": -1}, num_outputs=len(layers))
        results = [node.outputs[0] for node in sums]
        first = next(node for node in graph if node in products)
        ir.convenience.replace_nodes_and_values(
            graph, first, [*products, *sums], [product, total, split], results, split.outputs
        )


def _product_of(node: Any) -> Any:
    """If this node adds a linear layer's bias, the node that multiplies by its weights."""
    if node.op_type != "Add" or np.ndim(_constant(node)) != 1:
        return None
    product = node.inputs[0].producer()
    is_linear = product is not None and product.op_type == "MatMul" and np.ndim(_constant(product)) == 2
    return product if is_linear and len(product.outputs[0].uses()) == 1 else None


def _constant(node: Any) -> Any:
    """A node's second input, if it is a constant."""
    return None if (tensor := node.inputs[1].const_value) is None else tensor.numpy()
