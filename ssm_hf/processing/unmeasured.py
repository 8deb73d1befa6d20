"""What was not measured: a logger's codes for nothing, and parts of a frame that stay lost. Both are told causally."""

from dataclasses import replace

import numpy as np

from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past

# Trackers merge two animals that touch, so a shorter limit would leave out much of their fighting.
LOST_SECONDS = 5.0

_LONG_CODES = [sign * code for sign in (1, -1) for code in (9999, 9999.9, 9999.99, 99_999, 999_999)]
_CODES = [-999, -999.9, -999.99, *_LONG_CODES]


def without_codes(samples: np.ndarray, past: Past) -> np.ndarray:
    """Samples [n, channels] with NaN for a code such as -9999.

    A signal may pass through such a value, so it counts only after a leap or, if it is long, when it repeats. An
    accelerometer can rest at -999 mg.
    """
    before = past.lag("samples", samples)
    is_code = np.abs(samples) >= 999
    is_code[is_code] = np.isin(samples[is_code], _CODES)
    last_value = past.hold("last value", np.where(is_code, np.nan, samples))
    if not is_code.any():
        return samples
    leaps = ~(np.abs(last_value - samples) < np.abs(samples) / 2)
    repeats = (samples == before) & np.isin(samples, _LONG_CODES)
    return np.where(is_code & (leaps | repeats), np.nan, samples)


def stay_lost(present: np.ndarray, seconds: np.ndarray, past: Past) -> np.ndarray:
    """[n, parts] Which parts were last `present` over `LOST_SECONDS` before each frame, or never yet."""
    last_seconds = past.hold("present", np.where(present, seconds[:, None], np.nan))
    # The margin keeps a loss of exactly this length from depending on how its times were rounded.
    return ~(seconds[:, None] - last_seconds <= LOST_SECONDS + 1e-4)


def measured_only(cut: RowFrames, usable: np.ndarray) -> RowFrames:
    """The same rows, of which those with no `usable` frame [n] are not measured."""
    return replace(cut, measured=cut.measured & np.logical_or.reduceat(usable, cut.starts))
