"""The loss and its gradients as CUDA graphs. A step launches 3,000 small kernels, and the GPU would mostly wait."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ssm_hf.modeling import SSMPreTrainedModel
from ssm_hf.training.arguments import SSMTrainingArguments

Loss = Callable[[Mapping[str, Tensor]], Tensor]


def can_capture(model: SSMPreTrainedModel, args: SSMTrainingArguments) -> bool:
    """A replay overwrites the last gradients and tells no other process. A loader's thread would spoil the capture."""
    alone = args.world_size == args.n_gpu == args.gradient_accumulation_steps == 1 and not args.dataloader_num_workers
    if args.device.type != "cuda" or not alone or args.torch_compile:
        return False
    # A user's own code may do what no graph can replay.
    return model.own_class is None and not model.is_fitting_scaling


def captured_loss(model: nn.Module, example: Mapping[str, Tensor]) -> Loss:
    """For batches that are shaped like `example`. The model and the random numbers are left as they were."""
    names, buffers = list(example), [buffer.clone() for buffer in model.buffers()]
    with torch.random.fork_rng([torch.cuda.current_device()]):
        inputs = tuple(part.clone() for part in example.values())
        loss: Any = torch.cuda.make_graphed_callables(_ByPosition(model, names), inputs, allow_unused_input=True)
    for buffer, before in zip(model.buffers(), buffers, strict=True):
        buffer.copy_(before)
    return lambda batch: loss(*(batch[name] for name in names))


class _ByPosition(nn.Module):
    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True))).loss
