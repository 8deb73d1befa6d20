"""NumPy files of features or targets, and the one rounding that every feature goes through."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from ssm_hf.description import Precision
from ssm_hf.errors import InputError
from ssm_hf.formats.recording_format import RecordingFormat
from ssm_hf.formats.spool import block_slices

MAX_WIDTH = 65_536
_SAMPLED_ROWS = 256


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


def to_storage(
    features: np.ndarray, source_name: object, precision: Precision = "float16", *, saturate: bool = False
) -> np.ndarray:
    """Round [rows, width] (or one row). What is too large is refused or, with `saturate`, made as large as can be."""
    features = np.asarray(features)
    rows = np.atleast_2d(features)
    stored, largest = np.empty(rows.shape, precision), np.finfo(precision).max
    # A value must round alike whether it came from a float32 file or as live text, which is read as float64.
    by_way_of = np.float16 if rows.dtype == np.float16 else np.float32
    for at in block_slices(rows):
        part = stored[at]
        with np.errstate(over="ignore"):
            part[:] = rows[at].astype(by_way_of, copy=False)
        if np.isfinite(part).all():
            continue
        if saturate:
            np.clip(part, -largest, largest, out=part)
        for row, column in np.argwhere(~np.isfinite(part))[:1] + np.array([at.start, 0]):
            place = f"row {row}, column {column}" if len(rows) > 1 else f"column {column}"
            cause = _why_unstorable(rows[row, column], precision)
            raise InputError(f"{source_name}: {place} (counting from 0) {cause}")
    return stored.reshape(features.shape)


def file_to_storage(features: np.ndarray, source_name: object) -> np.ndarray:
    """A whole recording in the finest precision that shards have, unless float16 is all that it has."""
    require_storable(features, source_name)
    return to_storage(features, source_name, "float16" if features.dtype == np.float16 else "float32")


def require_storable(features: np.ndarray, source_name: object) -> None:
    """Raise if a column's signal is so small beside its offset that even float32 would lose it."""
    if features.dtype.itemsize > 2 and features.dtype != np.float32:
        signal, lost = rounding_loss(features, "float32")
        offsets = np.abs(features[0].astype(np.float64))
        # Changes in the last digits, or close to 1 as a probability's are, come from arithmetic and are no signal.
        for column in np.flatnonzero((lost > 0.1 * signal) & (offsets > 100) & (signal > 1e-12 * offsets))[:1]:
            raise InputError(
                f"{source_name}: column {column} (counting from 0) changes by about {signal[column]:.2g} around "
                f"{features[0, column]:.9g}, which float32 would round away. Subtract that offset in every file."
            )


def rounding_loss(features: np.ndarray, precision: Precision) -> np.ndarray:
    """[2, width]: how far each column usually is from its median, and how much of that is lost in rounding."""
    rows = np.sort(features[:: max(1, len(features) // _SAMPLED_ROWS)].astype(np.float64), axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        exact, rounded = (each - each[len(rows) // 2] for each in (rows, rows.astype(precision).astype(np.float64)))
        # Rare spikes must not hide the loss of all else.
        usual = slice(len(rows) // 50, len(rows) - len(rows) // 50)
        return np.abs([exact[usual], (rounded - exact)[usual]]).mean(axis=1)


def _why_unstorable(value: np.number, precision: Precision) -> str:
    if np.isnan(value):
        return "is NaN. Fill missing values from earlier rows."
    if np.isinf(value):
        return "is infinite. Replace it with a finite value."
    largest = float(np.finfo(precision).max)
    return f"is {value:g}, but {precision} rows hold at most ±{largest:g}. Is it in the unit of the other files?"


def _why_unreadable(error: Exception) -> str:
    if "Python objects" in str(error):
        return "holds pickled Python objects, which could run code. Save a plain array of numbers with numpy.save."
    if "magic string is not correct" in str(error):
        return "is not a .npy file. Save one array with numpy.save."
    return "is cut off or damaged. Copy or make it again."


FORMAT = RecordingFormat("features", (".npy",), lambda path, _: read_features(path))
