"""An encoder in ONNX Runtime, in float32 or with products of 8-bit integers in its linear layers.

ONNX Runtime's own quantiser rounds all of a picture's tokens in one step, which moves the rows nearly twice as far.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AttentionInterface, PreTrainedModel

from ssm_hf.bars import quiet_exporter
from ssm_hf.processing.video.rounding import RoundedWeights

_OPSET = 20
_DOMAIN = "ssm_hf"
_UNMASKED = "ssm_hf_unmasked"
# A linear layer. Each token is rounded to 256 levels, in steps of its own size. The level that stands for zero must be
# the same for all tokens, and is the mean of those that would suit.
_INTEGER_PRODUCT = f"""
<domain: "{_DOMAIN}", opset_import: ["": {_OPSET}, "com.microsoft": 1]>
IntegerProduct (tokens, integers, steps) => (product) {{
    last = Constant <value_ints = [-1]> ()
    tiny = Constant <value_float = 1e-20> ()
    one = Constant <value_float = 1.0> ()
    highest_zero = Constant <value_float = 254.0> ()
    top = Constant <value_float = 255.0> ()

    least = ReduceMin (tokens, last)
    depth = Neg (least)
    height = ReduceMax (tokens, last)
    span = Add (depth, height)
    safe_span = Max (span, tiny)
    shares = Div (depth, safe_span)
    share = ReduceMean <keepdims = 0> (shares)
    mean_zero = Mul (share, top)
    whole_zero = Round (mean_zero)
    below = Clip (whole_zero, one, highest_zero)
    above = Sub (top, below)
    zero = Cast <to = 2> (below)

    step_down = Div (depth, below)
    step_up = Div (height, above)
    step = Max (step_down, step_up, tiny)

    listed = Flatten <axis = -1> (tokens)
    listed_steps = Reshape (step, last)
    count = Shape (listed_steps)
    listed_zeros = Expand (zero, count)
    listed_levels = QuantizeLinear <axis = 0> (listed, listed_steps, listed_zeros)
    shape = Shape (tokens)
    levels = Reshape (listed_levels, shape)

    in_steps = com.microsoft.MatMulIntegerToFloat (levels, integers, one, steps, zero)
    product = Mul (in_steps, step)
}}
"""


def has_onnx() -> bool:
    return all(map(find_spec, ("onnxruntime", "onnxscript")))


def has_integer_products() -> bool:
    """Whether the processor has the VNNI instructions. Without those, x86 overflows as it adds products."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_vnni") or capabilities.get("avx_vnni"))


def onnx_graph(network: nn.Module, pixels: np.ndarray, rounded: Mapping[str, RoundedWeights]) -> bytes:
    """The ONNX model of a network for inputs of this shape, in which the `rounded` parameters are integers."""
    import onnx
    import onnx_ir as ir
    from onnx_ir.passes.common import RemoveUnusedNodesPass

    with quiet_exporter(), _without_masks(network):
        program = torch.onnx.export(
            network, (torch.from_numpy(pixels),), input_names=["pixels"], opset_version=_OPSET, optimize=False,
            verbose=False,
        )  # fmt: skip
    assert program
    graph: Any = program.model.graph
    for node in graph:
        # A linear layer is exported as MatMul(tokens, Transpose(weights)).
        before = node.inputs[1].producer() if node.op_type == "MatMul" else None
        if before and before.op_type == "Transpose" and (weights := rounded.get(before.inputs[0].name)):
            node.domain, node.op_type = _DOMAIN, "IntegerProduct"
            node.resize_inputs(3)
            for place, array in enumerate((weights.integers.T.copy(), weights.steps), 1):
                value = ir.val(f"{node.name}.{place}", const_value=ir.tensor(array))
                graph.register_initializer(value)
                node.replace_input_with(place, value)
    graph.opset_imports.update({_DOMAIN: 1, "com.microsoft": 1})
    model = ir.to_proto(RemoveUnusedNodesPass()(program.model).model)
    model.functions.append(onnx.parser.parse_function(_INTEGER_PRODUCT))
    return model.SerializeToString()


def run_graph(graph: bytes) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    # Threads that spin while they wait would starve the video's decoder.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without a plan for the buffers, each result goes to memory that was just freed, and is still in the CPU's cache.
    options.enable_mem_reuse = options.enable_mem_pattern = False
    slow = ["BiasGeluFusion", "SkipLayerNormFusion"]  # Each of their kernels takes longer than the two it replaces.
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=slow)
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


@contextmanager
def _without_masks(network: nn.Module) -> Iterator[None]:
    """In an export, transformers spells out a mask that hides nothing, unless attention has a name new to it."""
    AttentionInterface.register(_UNMASKED, AttentionInterface()["sdpa"])
    models = [each for each in network.modules() if isinstance(each, PreTrainedModel)]
    configs = [model.config for model in models if model.config._attn_implementation == "sdpa"]
    try:
        for config in configs:
            config._attn_implementation = _UNMASKED
        yield
    finally:
        for config in configs:
            config._attn_implementation = "sdpa"
