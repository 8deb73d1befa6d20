"""Time in which nothing was measured."""

import math

import numpy as np

# A tracker loses its animals, and a radio its packets, for a moment at a time. Such a moment does not end a bout.
BRIDGED_SECONDS = 0.5


def bridged_rows(row_rate: float) -> int:
    return max(1, math.floor(BRIDGED_SECONDS * row_rate + 1e-6))


def in_gaps(measured: np.ndarray, row_rate: float) -> np.ndarray:
    """Which rows lie in a gap: a run of rows without a measurement that is too long to bridge."""
    run = np.cumsum(measured)
    return ~measured & (np.bincount(run[~measured], minlength=len(measured) + 1)[run] > bridged_rows(row_rate))
