"""Timing a part of a process."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

T = TypeVar("T")
Clock = Callable[[], float]


def clock_for(device: str) -> Clock:
    """The process's CPU time or, for a GPU, the time of day once its work is done."""
    if device == "cpu":
        return time.process_time
    import torch

    def when_done() -> float:
        torch.accelerator.synchronize(device)
        return time.perf_counter()

    return when_done


def once(work: Callable[[], object]) -> dict[str, float]:
    start = time.process_time()
    work()
    return {"seconds": time.process_time() - start}


def each(step: Callable[[T], object], inputs: Iterable[T], clock: Clock = time.process_time) -> list[float]:
    """The seconds of each step, without those of making its input."""
    seconds = []
    for value in inputs:
        start = clock()
        step(value)
        seconds.append(clock() - start)
    return seconds


def summary(seconds: ArrayLike) -> dict[str, float]:
    ms = 1000 * np.asarray(seconds)
    median, p99 = np.percentile(ms, [50, 99])
    return {"steps": len(ms), "mean_ms": ms.mean(), "median_ms": median, "p99_ms": p99, "most_ms": ms.max()}
