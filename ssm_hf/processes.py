"""Sharing recordings out among the processes of a `torchrun` or `accelerate launch`."""

import atexit
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ssm_hf.errors import InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Processes:
    """This process's place among those that score together. The default works alone, even inside a launch."""

    index: int = 0
    count: int = 1

    def share(self, items: Sequence[T], size: Callable[[T], float]) -> list[T]:
        """This process's items. Dealing them out from the largest down evens out the work."""
        return sorted(items, key=size, reverse=True)[self.index :: self.count]

    def gather(self, items: list[T]) -> list[T]:
        """The items of all processes. Each must call this, and each gets them all."""
        if self.count == 1:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)

    def wait(self) -> None:
        """Until all have come here. One that exits straight after a `gather` can abort in gloo's threads."""
        if self.count > 1:
            from accelerate import PartialState

            PartialState().wait_for_everyone()


ALONE = Processes()


def is_main_process() -> bool:
    """Whether this is the one process of a launch that prints and writes, or there is no launch."""
    from accelerate.utils import get_cpu_distributed_information

    return get_cpu_distributed_information().rank == 0


def launched_processes() -> Processes:
    """Join the other processes of the launch, if there is one."""
    import torch
    from accelerate import PartialState
    from accelerate.utils import get_cpu_distributed_information

    if get_cpu_distributed_information().world_size == 1:
        return ALONE
    require_a_gpu_each()
    state = PartialState(cpu=not torch.cuda.is_available())
    atexit.register(state.destroy_process_group)
    return Processes(state.process_index, state.num_processes)


def require_a_gpu_each() -> None:
    """Processes that work together on CUDA cannot share a GPU."""
    import torch

    launched, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if launched > gpus > 0:
        raise InputError(
            f"{launched} processes were launched, and each needs a GPU, but this machine has {gpus}. "
            'Launch fewer, or set CUDA_VISIBLE_DEVICES="" to run on its processors.'
        )


def tell(message: str, *values: object) -> None:
    """Log a note once, however many processes come by."""
    if is_main_process():
        logger.info(message, *values)
