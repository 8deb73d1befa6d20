"""NumPy files of features or targets, and the one rounding that every feature goes through."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.recording_format import RecordingFormat

MAX_WIDTH = 65_536
_FLOAT16 = np.finfo(np.float16)
_CHUNK_VALUES = 1 << 22


def map_array(path: Path | str) -> np.ndarray:
    """Map a two-dimensional `.npy` file of numbers. Only its header is read, and nothing is unpickled."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a .npy file' if path.is_dir() else 'no such file'}.")
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"{path}: {_why_unreadable(error)}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: holds values of type {array.dtype}. Save an array of real numbers.")
    if array.ndim != 2:
        raise InputError(f"{path}: has shape {array.shape}. Save a two-dimensional array, one row per time step.")
    if array.size == 0:
        raise InputError(f"{path}: is empty (shape {array.shape}). Make it again, or leave this video out.")
    return np.asarray(array)


def read_features(path: Path | str, transposed: bool = False) -> np.ndarray:
    """Map a feature file as [rows, width]. A `transposed` file is stored as [width, rows]."""
    features = map_array(path).T if transposed else map_array(path)
    if features.shape[1] > MAX_WIDTH:
        raise InputError(
            f"{path}: has {features.shape[1]:,} values a row; the limit is {MAX_WIDTH:,}. Is it transposed?"
        )
    return features


def to_storage(features: np.ndarray, source_name: object) -> np.ndarray:
    """Round [rows, width] (or one row) to float16, refusing what that cannot hold."""
    features = np.asarray(features)
    rows = np.atleast_2d(features)
    stored = np.empty(rows.shape, np.float16)
    # A value must round alike whether it came from a float32 file or as live text, which is read as float64.
    by_way_of = np.float16 if rows.dtype == np.float16 else np.float32
    step = max(1, _CHUNK_VALUES // max(1, rows.shape[1]))
    for start in range(0, len(rows), step):
        with np.errstate(over="ignore"):
            stored[start : start + step] = rows[start : start + step].astype(by_way_of, copy=False)
        finite = np.isfinite(stored[start : start + step])
        if not finite.all():
            row, column = np.argwhere(~finite)[0] + (start, 0)
            place = f"row {row}, column {column}" if len(rows) > 1 else f"column {column}"
            raise InputError(f"{source_name}: {place} (counting from 0) {_why_unstorable(rows[row, column])}")
    return stored.reshape(features.shape)


def file_to_storage(features: np.ndarray, source_name: object) -> np.ndarray:
    """`to_storage` for a whole recording, which is enough to tell that its values are too small to keep."""
    stored = to_storage(features, source_name)
    if _all_tiny(stored[:1]) and _all_tiny(stored) and features.any():
        raise InputError(
            f"{source_name}: every value is nearer to 0 than {_FLOAT16.smallest_normal:.0e}, "
            "which float16 storage would round away. Scale the features up."
        )
    return stored


def _all_tiny(stored: np.ndarray) -> bool:
    return bool((np.abs(stored) < _FLOAT16.smallest_normal).all())


def _why_unstorable(value: np.number) -> str:
    if np.isnan(value):
        return "is NaN. Fill missing values from earlier rows."
    if np.isinf(value):
        return "is infinite. Replace it with a finite value."
    return f"is {value:g}, but float16 storage holds at most ±{_FLOAT16.max:,.0f}. Scale the features down."


def _why_unreadable(error: Exception) -> str:
    if "Python objects" in str(error):
        return "holds pickled Python objects, which could run code. Save a plain array of numbers with numpy.save."
    if "magic string is not correct" in str(error):
        return "is not a .npy file. Save one array with numpy.save."
    return "is cut off or damaged. Copy or make it again."


FORMAT = RecordingFormat("features", (".npy",), lambda path, _: read_features(path))
