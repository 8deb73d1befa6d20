# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Replaying a function's work. Asking for hundreds of small operations takes far longer than doing them."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def can_trace(tensor: Tensor) -> bool:
    return tensor.is_cpu and not torch.is_autocast_enabled("cpu") and not torch.compiler.is_compiling()


class Trace:
    """A function's operations on a CPU, run without Python between them, for batches of any size.

    It reads the `weights` anew at each call.
    """

    def __init__(
        self, function: Callable[..., Sequence[Tensor]], example: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> None:
        self._weights, count = weights, len(example)
        # A trace holds on to its function, which would keep the model alive. So it is handed over for one call.
        once = [function]
        with warnings.catch_warnings(action="ignore"):
            inputs = (*(part[:1] for part in example), *weights)
            self._graph = torch.jit.trace(lambda *parts: once.pop()(*parts[:count]), inputs, check_trace=False)

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        # The optimiser would stall a live stream at each new batch size.
        with torch.jit.optimized_execution(False):
            return self._graph(*inputs, *self._weights)


def can_record(tensor: Tensor) -> bool:
    """Not under autocast, whose copies of the weights are short-lived, nor inside the caller's own recording."""
    return tensor.is_cuda and not torch.is_autocast_enabled("cuda") and not torch.cuda.is_current_stream_capturing()


class Replay:
    """A CUDA graph of a function that changes nothing, for inputs shaped like `example`."""

    def __init__(self, function: Callable[..., Sequence[Tensor]], example: Sequence[Tensor]) -> None:
        self._inputs, self._graph = [part.clone() for part in example], torch.cuda.CUDAGraph()
        with torch.cuda.device(example[0].device):
            # Libraries set themselves up at a stream's first use, which cannot be recorded.
            aside = torch.cuda.Stream()
            aside.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(aside):
                function(*self._inputs)
            with torch.cuda.graph(self._graph, stream=aside, capture_error_mode="thread_local"):
                self._outputs = function(*self._inputs)

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        for place, part in zip(self._inputs, inputs, strict=True):
            place.copy_(part)
        self._graph.replay()
        return [part.clone() for part in self._outputs]
