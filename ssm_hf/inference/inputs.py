"""Telling one recording from several, where either may be a list."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError


def are_several(recordings: Any) -> bool:
    """Whether these are recordings. One recording's rows may be nested lists, as a `Dataset` gives them."""
    if hasattr(recordings, "ndim"):
        return recordings.ndim == 3 or (isinstance(recordings, np.ndarray) and recordings.dtype == object)
    if isinstance(recordings, str) or not isinstance(recordings, Sequence):
        return False
    try:
        return not len(recordings) or isinstance(recordings[0], str | Path) or np.ndim(recordings[0]) > 1
    except ValueError:
        raise InputError("The input is neither paths nor arrays of rows. Give frames to a LiveDetector.") from None
