"""The file that holds the state of live streams: arrays in safetensors, and their names in its JSON header."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ssm_hf.errors import InputError
from ssm_hf.inference.runtime import State
from ssm_hf.outputs import output_file

_KEY, _VERSION = "ssm_hf.streams", 1
_FINGERPRINT = "fingerprint"


@dataclass(frozen=True)
class SavedStream:
    name: str
    ready_made: bool
    parts: dict[str, State]


def write_streams(path: Path, streams: Sequence[SavedStream], fingerprint: np.ndarray, overwrite: bool) -> None:
    """`fingerprint` is the model's scores for a row of zeros, which a checkpoint shares with its export."""
    tensors = {_FINGERPRINT: np.array(fingerprint, order="C")}
    for place, stream in enumerate(streams):
        for part, arrays in stream.parts.items():
            for name, values in arrays.items():
                # safetensors has no complex numbers of double precision.
                is_complex = np.iscomplexobj(values)
                stored = np.stack([values.real, values.imag]) if is_complex else values
                tensors[json.dumps([place, part, name, is_complex])] = np.array(stored, order="C")
    header = {"version": _VERSION, "streams": [[stream.name, stream.ready_made] for stream in streams]}
    with output_file(path, overwrite) as stage:
        stage.write_bytes(save(tensors, {_KEY: json.dumps(header)}))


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
        streams = [SavedStream(name, ready_made, {}) for name, ready_made in header["streams"]]
        for key in set(file.keys()) - {_FINGERPRINT}:
            place, part, name, is_complex = json.loads(key)
            values = file.get_tensor(key)
            streams[place].parts.setdefault(part, {})[name] = values[0] + 1j * values[1] if is_complex else values
        return header["version"], file.get_tensor(_FINGERPRINT), streams
