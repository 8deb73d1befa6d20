"""Long arrays in little memory: written to a temporary file, mapped, and worked through a block at a time."""

import math
import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

import numpy as np

from ssm_hf.errors import InputError

MAX_HELD_BYTES = 16 << 20
BLOCK_VALUES = 1 << 18


class Spool:
    """Joins blocks [rows, ...] of one type. The file that a long array needs has no name, and goes with the array."""

    def __init__(self) -> None:
        self._held: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._empty, self._rows, self._bytes = np.empty(0), 0, 0

    def add(self, block: np.ndarray) -> None:
        self._empty = np.empty((0, *block.shape[1:]), block.dtype)
        self._rows, self._bytes = self._rows + len(block), self._bytes + block.nbytes
        self._held.append(np.ascontiguousarray(block))
        if self._bytes > MAX_HELD_BYTES:
            self._write()

    def array(self) -> np.ndarray:
        if self._file is None:
            return np.concatenate([self._empty, *self._held])
        with self._file as file:
            return np.asarray(np.memmap(file, self._empty.dtype, shape=(self._rows, *self._empty.shape[1:])))

    def _write(self) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.writelines(block.data for block in self._held)
            self._file.flush()
        except OSError as error:
            if self._file is not None:
                with suppress(OSError):  # Closing tries the write again.
                    self._file.close()
            raise InputError(
                f"{tempfile.gettempdir()}: cannot hold a long recording while it is read ({error.strerror}). "
                "Make room there, or name another folder in the environment variable TMPDIR."
            ) from None
        self._held.clear()


def spooled(parts: Iterable[np.ndarray]) -> np.ndarray:
    """As `np.concatenate`, through a `Spool`."""
    spool = Spool()
    for part in parts:
        spool.add(part)
    return spool.array()


def block_rows(array: np.ndarray) -> int:
    return max(1, BLOCK_VALUES // max(1, math.prod(array.shape[1:])))


def block_slices(array: np.ndarray, rows: int | None = None) -> Iterator[slice]:
    """At least one. What the work on each has loaded of a mapped array is given back before the next."""
    rows = rows or block_rows(array)
    for start in range(0, max(1, len(array)), rows):
        yield slice(start, min(start + rows, len(array)))
        unload(array)


def blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    return (array[rows] for rows in block_slices(array))


def taken(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, or the array itself if that is the same."""
    if len(rows) == len(array) and (rows[1:] > rows[:-1]).all():
        return array
    return spooled(array[rows[part]] for part in block_slices(array) if part.start <= len(rows))


def blanked(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The same array, with NaN in the `rows` where that mask is true."""
    for part in block_slices(array):
        array[part][rows[part]] = np.nan
    return array


def unload(array: np.ndarray) -> None:
    """Give back the memory of a mapped array. It stays whole, and is read from its file again when needed."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    # The changes to a copy-on-write map are in no file.
    is_shared = isinstance(array, np.memmap) and array.mode != "c"
    if is_shared and isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.base.madvise(mmap.MADV_DONTNEED)
