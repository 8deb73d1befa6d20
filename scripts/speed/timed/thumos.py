"""THUMOS'14's size, and simulated rows of it."""

from collections.abc import Callable, Iterator

import numpy as np

from scripts.speed.timed.clock import Clock, each, summary

WIDTH, CLASSES, FPS = 3072, 22, 4
# More than the memory holds.
WARM_ROWS = 600
STREAMS = 64
# The rows from one refit of the memory to the next.
REFIT_ROWS = 32

Step = Callable[[np.ndarray], object]


def rows(count: int, *shape: int) -> Iterator[np.ndarray]:
    """So many arrays [*shape, WIDTH]."""
    rng = np.random.default_rng(0)
    return (rng.standard_normal((*shape, WIDTH), np.float32) for _ in range(count))


def one_stream(step: Step, steps: int, clock: Clock) -> dict[str, float]:
    return summary(each(step, rows(WARM_ROWS + steps, 1), clock)[WARM_ROWS:])


def both_phases(in_phase: Step, out_of_phase: Step, turns: int, clock: Clock) -> dict[str, float]:
    """The mean steps of two batches of streams. They take turns, so that a busy spell slows them alike."""
    batches = in_phase, out_of_phase
    seconds = [[each(step, rows(REFIT_ROWS, STREAMS), clock) for step in batches] for _ in range(1 + turns)]
    return dict(zip(("in_phase_ms", "out_of_phase_ms"), 1000 * np.mean(seconds[1:], axis=(0, 2)), strict=True))
