"""Running an exported live step with ONNX Runtime, without torch."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError, import_extra
from ssm_hf.inference.runtime import Batch, Runtime, State, refuse_nan
from ssm_hf.metrics.scores import Scores
from ssm_hf.processing.cache import content_digest

CONFIG_KEY = "ssm_hf.config"
# The output NEXT + name is the input `name` of the following step.
NEXT = "next_"
FORMAT_VERSION = 3
_CHUNK_ROWS = 256


class OnnxRuntime(Runtime):
    def __init__(self, path: Path | str) -> None:
        runtime = import_extra("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        # A step is too small to gain from threads, and spinning ones would starve the feature encoder.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        if not Path(path).is_file():
            raise InputError(f"{path}: no such file. Make it with 'ssm-hf export'.")
        try:
            self.session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"{path}: is cut off, or is no ONNX model. Export it again.") from error
        self.name, self.config = str(path), _read_config(self.session.get_modelmeta().custom_metadata_map, path)

    @property
    def digest(self) -> str:
        return content_digest(Path(self.name))

    def new_batch(self, streams: int) -> Batch:
        return _OnnxBatch(self, streams)

    def run(self, features: np.ndarray, watched_rows: np.ndarray | None = None) -> Iterator[tuple[Scores, None]]:
        batch = self.new_batch(1)
        for start in range(0, len(features), _CHUNK_ROWS):
            scores = np.concatenate([batch.step(row[None], [0]) for row in features[start : start + _CHUNK_ROWS]])
            yield Scores(scores[:, 0], scores[:, 1:]), None


class _OnnxBatch(Batch):
    def __init__(self, runtime: OnnxRuntime, streams: int) -> None:
        self._session, self._refit_rows = runtime.session, runtime.config.get("refit_rows", 1)
        self._state = {
            part.name: np.zeros((streams, *part.shape[1:]), np.int64 if "int" in part.type else np.float32)
            for part in self._session.get_inputs()[1:]
        }

    @property
    def state(self) -> State:
        return {name: part.copy() for name, part in self._state.items()}

    @state.setter
    def state(self, state: State) -> None:
        self._state = {name: np.array(state[name], part.dtype) for name, part in self._state.items()}

    def step(self, rows: np.ndarray, places: Sequence[int]) -> np.ndarray:
        rows, index = rows.astype(np.float32), np.asarray(places)
        due = self._state["rows_seen"][index] % self._refit_rows == 0
        if due.all() or not due.any():
            return self._run(rows, index)
        # The graph refits the memory of all the streams in a run or of none, so those that are due run apart.
        scores = np.concatenate([self._run(rows[group], index[group]) for group in (~due, due)])
        return scores[np.argsort(np.argsort(due, kind="stable"))]

    def _run(self, rows: np.ndarray, index: np.ndarray) -> np.ndarray:
        is_whole = len(index) == len(self._state["rows_seen"])
        before = self._state if is_whole else {name: part[index] for name, part in self._state.items()}
        detection, anticipation, *after = self._session.run(None, {"row": rows, **before})
        for name, part in zip(before, after, strict=True):
            if is_whole:
                self._state[name] = part
            else:
                self._state[name][index] = part
        return refuse_nan(np.concatenate([detection[:, None], anticipation], axis=1))


def _read_config(metadata: dict[str, str], path: Path | str) -> dict[str, Any]:
    try:
        values = json.loads(metadata[CONFIG_KEY])
        version = int(values["format_version"])
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: was not written by 'ssm-hf export'.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, but this ssm-hf reads up to {FORMAT_VERSION}. Update ssm-hf.")
    return values
