"""The file that holds the state of live streams: arrays in safetensors, and their names in its JSON header."""

import json
import logging
import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ssm_hf.errors import InputError
from ssm_hf.inference.runtime import State
from ssm_hf.outputs import output_file

logger = logging.getLogger(__name__)

SAVE_SECONDS = 1.0
# A large state is saved less often, or weeks of it would wear a disk out.
_BYTES_A_SECOND = 1e6
_KEY, _VERSION = "ssm_hf.streams", 1
_FINGERPRINT = "fingerprint"


@dataclass(frozen=True)
class SavedStream:
    source: str
    cage: str
    ready_made: bool
    parts: dict[str, State]


def encode_streams(streams: Sequence[SavedStream], fingerprint: np.ndarray) -> bytes:
    """`fingerprint` is the model's scores for a row of zeros, which a checkpoint shares with its export."""
    tensors = {_FINGERPRINT: np.array(fingerprint, order="C")}
    for place, stream in enumerate(streams):
        for part, arrays in stream.parts.items():
            for name, values in arrays.items():
                # safetensors has no complex numbers of double precision.
                is_complex = np.iscomplexobj(values)
                stored = np.stack([values.real, values.imag]) if is_complex else values
                tensors[json.dumps([place, part, name, is_complex])] = np.array(stored, order="C")
    header = {"version": _VERSION, "streams": [[each.source, each.cage, each.ready_made] for each in streams]}
    return save(tensors, {_KEY: json.dumps(header)})


def write_state(path: Path, state: bytes, overwrite: bool = True) -> None:
    with output_file(path, overwrite) as stage, stage.open("wb") as file:
        file.write(state)
        file.flush()
        os.fsync(file.fileno())  # A power cut could otherwise leave an empty file in place of the last state.


class Saver:
    """Saves a running stream's `state`, which it takes between rows and writes from a thread."""

    def __init__(self, path: Path, state: Callable[[], bytes]) -> None:
        self._path, self._state = path, state
        self._writer, self._due_moment, self._has_failed = ThreadPoolExecutor(1), 0.0, False

    def save_if_due(self) -> None:
        if time.perf_counter() >= self._due_moment:
            self._due_moment = math.inf
            self._writer.submit(self._write, self._state())

    def __enter__(self) -> Self:
        # A file that cannot be written must not come to light only after the experiment.
        write_state(self._path, self._state())
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._writer.shutdown()
        try:
            if not failure:  # An error may have come in the middle of a row.
                write_state(self._path, self._state())
        except OSError as error:
            raise InputError(f"{self._path}: cannot be written ({error.strerror}), and holds an older state.") from None

    def _write(self, state: bytes) -> None:
        try:
            write_state(self._path, state)
        except (OSError, InputError) as error:
            if not self._has_failed:
                logger.warning("%s: was not saved (%s). The stream goes on.", self._path, error)
            self._has_failed = True
        self._due_moment = time.perf_counter() + max(SAVE_SECONDS, len(state) / _BYTES_A_SECOND)


def read_streams(path: Path, fingerprint: np.ndarray) -> list[SavedStream]:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, but a file is needed' if path.is_dir() else 'no such file'}.")
    try:
        version, saved_by, streams = _read(path)
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is cut off, or is not a stream's saved state. Name another file.") from error
    if version != _VERSION:
        raise InputError(f"{path}: has format {version}, but this ssm-hf reads {_VERSION}. Update ssm-hf.")
    if saved_by.shape != fingerprint.shape or not np.allclose(saved_by, fingerprint, rtol=0.01, atol=1e-6):
        raise InputError(f"{path}: was saved with another model. Use that one, or name another file.")
    return streams


def _read(path: Path) -> tuple[int, np.ndarray, list[SavedStream]]:
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[_KEY])
        streams = [SavedStream(source, cage, ready_made, {}) for source, cage, ready_made in header["streams"]]
        for key in set(file.keys()) - {_FINGERPRINT}:
            place, part, name, is_complex = json.loads(key)
            values = file.get_tensor(key)
            streams[place].parts.setdefault(part, {})[name] = values[0] + 1j * values[1] if is_complex else values
        return header["version"], file.get_tensor(_FINGERPRINT), streams
