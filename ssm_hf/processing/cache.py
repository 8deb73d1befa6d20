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
from typing import Any

import numpy as np

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.remembering import remembered

logger = logging.getLogger(__name__)

LIMIT_VARIABLE = "SSM_HF_CACHE_GB"
DEFAULT_LIMIT_GB = 4.0
# What a small entry counts for, so that there are never too many to look through at each writing.
_LEAST_BYTES = 250_000
_LIBRARIES = ("av", "numpy", "onnxruntime", "onnxscript", "torch", "transformers")
_PACKAGE = Path(__file__).parents[1]

Arrays = Mapping[str, Any]


class Entry:
    """The place of whatever follows from these `facts`, which are JSON values, and from the installed code."""

    def __init__(self, *facts: object) -> None:
        text = json.dumps([facts, _installed_code()])
        self._name, self._limit_bytes = f"{hashlib.sha256(text.encode()).hexdigest()}.npz", _limit_bytes()

    def read(self) -> Arrays | None:
        if not self._limit_bytes:
            return None
        try:
            path = _folder() / self._name
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                if stored.zip.testzip():  # NumPy alone skips the checksum of an array whose header makes it shorter.
                    return None
                arrays = {name: stored[name][()] for name in stored["names"].tolist()}
        except Exception:  # NumPy and zipfile raise many kinds for a damaged file.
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
                    np.savez(file, names=list(arrays), **arrays)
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


def content_digest(path: Path) -> str:
    """`prepare` asks twice for that of each video: to find its rows, and for its fingerprint."""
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
