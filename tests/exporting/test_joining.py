import numpy as np
import onnx
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from ssm_hf.exporting.joining import join_linear_layers

# Two layers read x, and two read the first one's result. The layers of e and f add no bias of their own width.
LAYERS = {"a": ("x", 4), "b": ("x", 4), "c": ("a", 4), "d": ("a", 4), "e": ("x", 1), "f": ("a", 1)}


def test_joined_layers_give_the_same_with_fewer_products():
    rng, make = np.random.default_rng(0), onnx.helper
    nodes, constants = [], []
    for name, (source, bias_width) in LAYERS.items():
        nodes.append(make.make_node("MatMul", [source, f"{name}_w"], [f"{name}_product"], name=name))
        nodes.append(make.make_node("Add", [f"{name}_product", f"{name}_b"], [name]))
        for part, shape in {"w": (4, 4), "b": (bias_width,)}.items():
            constants.append(onnx.numpy_helper.from_array(rng.random(shape, np.float32), f"{name}_{part}"))
    nodes.append(make.make_node("Concat", list(LAYERS), ["y"], axis=1))
    x, y = (make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3, None]) for name in "xy")
    before = make.make_model(make.make_graph(nodes, "layers", [x], [y], constants))

    model = ir.from_proto(before)
    join_linear_layers(model.graph)
    after, rows = ir.to_proto(model), {"x": rng.random((3, 4), np.float32)}
    onnx.checker.check_model(after)
    assert [node.op_type for node in after.graph.node].count("MatMul") == 4
    np.testing.assert_allclose(*(ReferenceEvaluator(each).run(None, rows)[0] for each in (after, before)), rtol=1e-5)
