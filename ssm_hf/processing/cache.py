"""Arrays that took long to make, kept in the user's Hugging Face cache. Nothing that is wrong with it stops a run."""

import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from ssm_hf.errors import InputError, damaged, quote
from ssm_hf.formats.remembering import remembered
from ssm_hf.formats.spool import blocks

logger = logging.getLogger(__name__)

LIMIT_VARIABLE = "SSM_HF_CACHE_GB"
DEFAULT_LIMIT_GB = 4.0
KEY_LETTERS = 32
# What a small entry counts for, so that there are never too many to look through at each writing.
_LEAST_BYTES = 250_000
# A file lists its own arrays, so that one which has lost some is known to be damaged.
_CONTENTS = "contents"
_LIBRARIES = ("av", "numpy", "onnxruntime", "onnxscript", "torch", "transformers")
_PACKAGE = Path(__file__).parents[1]

Arrays = Mapping[str, Any]


class Entry:
    """The place of whatever follows from these `facts`."""

    def __init__(self, *facts: object) -> None:
        self._name, self._limit_bytes = f"{key_of(*facts)}.npz", _limit_bytes()

    def read(self) -> Arrays | None:
        if not self._limit_bytes:
            return None
        try:
            arrays = load_arrays(path := _folder() / self._name)
        except (OSError, InputError):
            return None
        with suppress(OSError):
            os.utime(path)
        return arrays

    def write(self, arrays: Arrays) -> None:
        if not self._limit_bytes:
            return
        try:
            folder = _folder()
            descriptor, stage = tempfile.mkstemp(".npz", dir=folder)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    save_arrays(file, arrays)
                with suppress(FileNotFoundError):  # Another process needed the room.
                    Path(stage).replace(folder / self._name)
            finally:
                Path(stage).unlink(missing_ok=True)
            _trim(folder, self._limit_bytes)
        except OSError as error:
            _warn_once(error.strerror)

    def read_or_make(self, make: Callable[[], Arrays]) -> Arrays:
        if (arrays := self.read()) is None:
            self.write(arrays := make())
        return arrays


def key_of(*facts: object) -> str:
    """A name for whatever follows from these JSON values and from the installed code."""
    # Python's `fps=30` and a command's `--fps 30` are the same fact.
    values = json.loads(json.dumps(facts, default=float), parse_int=float)
    return hashlib.sha256(json.dumps([values, _installed_code()]).encode()).hexdigest()[:KEY_LETTERS]


def save_arrays(file: Path | IO[bytes], arrays: Arrays) -> None:
    """As `np.savez`, without loading all of a mapped array."""
    with ZipFile(file, "w") as archive:
        for name, value in {_CONTENTS: list(arrays), **arrays}.items():
            array = np.asarray(value)
            header = np.lib.format.header_data_from_array_1_0(array) | {"fortran_order": False}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                member.writelines(block.tobytes() for block in blocks(np.atleast_1d(array)))


def load_arrays(path: Path) -> Arrays:
    """Single values come back as Python's. A file that is missing or damaged anywhere is refused."""
    try:
        with ZipFile(path) as archive:
            arrays = {name: _read_array(archive, name) for name in _read_array(archive, _CONTENTS).tolist()}
    except Exception as error:  # NumPy and zipfile raise many kinds for a damaged file.
        raise damaged(path) from error
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}


def _read_array(archive: ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # The checksum is compared at the end, which a damaged header may keep NumPy from reaching.
    return array


def content_digests(recording: Path) -> dict[str, str]:
    """Of a file, or of each file in a recording's folder by its name."""
    if not recording.is_dir():
        return {"": content_digest(recording)}
    return {path.name: content_digest(path) for path in sorted(recording.iterdir()) if path.is_file()}


def fingerprint(recording: Path, cage: str) -> str:
    """Of the content, so that a renamed copy is known, and a name cannot be guessed from it.

    A cage counts by its name and not its box, because a box that was moved a little shows the same animals.
    """
    content = bytes.fromhex("".join(content_digests(recording).values()))
    return hashlib.sha256(content + cage.casefold().encode()).hexdigest()[:16]


def content_digest(path: Path) -> str:
    """`prepare` asks twice for that of each file: to find its rows, and for its fingerprint."""
    return _digest_of(path, stamp(path))


@remembered(most=10_000)
def _digest_of(path: Path, stamped: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> tuple[int, ...]:
    """Changes when the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _folder() -> Path:
    from huggingface_hub import cached_assets_path, constants

    try:
        folder = cached_assets_path("ssm-hf", "video", "features", assets_dir=constants.HF_ASSETS_CACHE)
    except ValueError as error:  # A file is in the way.
        raise NotADirectoryError(0, str(error)) from error
    folder.chmod(0o700)  # This fails for another user's folder, whose entries are not to be trusted.
    return folder


def _trim(folder: Path, room_bytes: float) -> None:
    """Keep the entries that were used last. What a killed process left half written goes the same way."""
    entries = []
    for path in folder.glob("*.npz"):
        with suppress(OSError):  # Another process may be trimming too.
            status = path.stat()
            entries.append((status.st_mtime_ns, max(status.st_size, _LEAST_BYTES), path))
    for _, size, path in sorted(entries, reverse=True):
        if size <= room_bytes:
            room_bytes -= size
        else:
            with suppress(OSError):
                path.unlink()


def _limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE, "").strip()
    with suppress(ValueError):
        if (gigabytes := float(text or DEFAULT_LIMIT_GB)) >= 0:
            return gigabytes * 1e9
    raise InputError(f"{LIMIT_VARIABLE} is {quote(text)}. Set it to a number of gigabytes, or to 0 for no cache.")


@cache
def _installed_code() -> list[str]:
    """The libraries' versions, and the source that makes rows: a checkout that is updated keeps its version."""
    sources = sorted(path for part in ("formats", "processing") for path in (_PACKAGE / part).rglob("*.py"))
    versions = [f"{name} {each.version}" for name in _LIBRARIES for each in metadata.distributions(name=name)]
    return [*sorted(set(versions)), *map(content_digest, sources)]


@cache
def _warn_once(cause: str | None) -> None:
    logger.warning("Features cannot be kept for reuse (%s). Set HF_ASSETS_CACHE to a folder of your own.", cause)
