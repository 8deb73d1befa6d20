"""Running named jobs at once, each in a process of its own with one thread."""

import io
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, redirect_stderr
from typing import TypeVar

import joblib
import psutil
import torch
from joblib.externals.loky import ProcessPoolExecutor

from ssm_hf.errors import InputError

T = TypeVar("T")

# torch, a model in training and its batches. Features are mapped files, which all processes share.
BYTES_A_PROCESS = 2 << 30


def possible_jobs() -> int:
    """As many as there are cores and memory for. On a GPU they would only wait for one another."""
    if torch.accelerator.is_available():
        return 1
    return max(1, min(joblib.cpu_count(), psutil.virtual_memory().available // BYTES_A_PROCESS))


def side_by_side(tasks: Mapping[str, Callable[[], T]], jobs: int) -> Iterator[tuple[str, T]]:
    """Each task's name and result, as it ends. With one job they run in turn, in this process."""
    calls = [joblib.delayed(_run)(name, task, os.getpid()) for name, task in tasks.items()]
    # Unlike multiprocessing's, these workers do not run the user's script again.
    with joblib.parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=5):
        parallel = joblib.Parallel(min(jobs, len(calls)), return_as="generator_unordered", batch_size=1)
    try:
        yield from parallel(calls)
    except BrokenExecutor as error:
        raise InputError(
            "A process was killed, most likely for lack of memory. Repeat the command with fewer --jobs to go on."
        ) from error


@contextmanager
def outside_launch(gpu: int | None) -> Iterator[Callable[[str, Callable[[], object]], object]]:
    """Yield what runs a named task in a child that sees only this GPU. A `Trainer` here would join the whole launch."""
    alone = {"WORLD_SIZE": "1", "LOCAL_WORLD_SIZE": "1", "RANK": "0", "LOCAL_RANK": "-1"}
    if gpu is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        alone["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
    child = ProcessPoolExecutor(1, env=alone)
    try:
        yield lambda name, task: child.submit(_run, name, task, os.getpid()).result()
    finally:
        child.shutdown(kill_workers=True)


def _run(name: str, task: Callable[[], T], parent: int) -> tuple[str, T]:
    if os.getpid() != parent:
        threading.Thread(target=_end_with, args=(psutil.Process(parent),), daemon=True).start()
    with redirect_stderr(_Named(name)):
        return name, task()


def _end_with(parent: psutil.Process) -> None:
    """A worker that outlived a killed command would keep the lock that the next one needs."""
    parent.wait()
    os._exit(1)


class _Named(io.StringIO):
    """Standard error, with a name before each line. It is no terminal, so no two bars are drawn over each other."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._stream = name, sys.stderr

    def write(self, text: str) -> int:
        self._stream.write("".join(f"{self._name}: {line}\n" for line in text.splitlines() if line.strip()))
        self._stream.flush()
        return len(text)
