"""Time in which nothing was measured."""

import math

import numpy as np

# A tracker loses its animals, and a radio its packets, for a moment at a time. Such a moment does not end a bout.
BRIDGED_SECONDS = 0.5


def bridged_rows(row_rate: float) -> int:
    return max(1, math.floor(BRIDGED_SECONDS * row_rate + 1e-6))


def is_mostly_unscored(scored: np.ndarray, measured: np.ndarray, row_rate: float) -> bool:
    """Of its measured time, as a recording is of which only some clips were labelled. Both masks are [rows]."""
    return bool(2 * scored.sum() < (~in_gaps(measured, row_rate)).sum())


def in_gaps(measured: np.ndarray, row_rate: float) -> np.ndarray:
    """Which rows lie in a gap: a run of rows without a measurement that is too long to bridge."""
    run = np.cumsum(measured)
    return ~measured & (np.bincount(run[~measured], minlength=len(measured) + 1)[run] > bridged_rows(row_rate))
