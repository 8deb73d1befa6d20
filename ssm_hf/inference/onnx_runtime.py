"""Running an exported live step with ONNX Runtime, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.errors import InputError, import_extra
from ssm_hf.inference.runtime import Runtime, Step, refuse_nan
from ssm_hf.metrics.scores import Scores

CONFIG_KEY = "ssm_hf.config"
# The output NEXT + name is the input `name` of the following step.
NEXT = "next_"
FORMAT_VERSION = 2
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

    def new_stream(self) -> Step:
        state = {
            part.name: np.zeros((1, *part.shape[1:]), np.int64 if "int" in part.type else np.float32)
            for part in self.session.get_inputs()[1:]
        }

        def step(row: np.ndarray) -> np.ndarray:
            detection, anticipation, *after = self.session.run(None, {"row": row[None].astype(np.float32), **state})
            state.update(zip(state, after, strict=True))
            return refuse_nan(np.concatenate([detection, anticipation[0]]))

        return step

    def run(self, features: np.ndarray, watched_rows: np.ndarray | None = None) -> Iterator[tuple[Scores, None]]:
        step = self.new_stream()
        for start in range(0, len(features), _CHUNK_ROWS):
            scores = np.stack([step(row) for row in features[start : start + _CHUNK_ROWS]])
            yield Scores(scores[:, 0], scores[:, 1:]), None


def _read_config(metadata: dict[str, str], path: Path | str) -> dict[str, Any]:
    try:
        values = json.loads(metadata[CONFIG_KEY])
        version = int(values["format_version"])
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: was not written by 'ssm-hf export'.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: has format {version}, but this ssm-hf reads up to {FORMAT_VERSION}. Update ssm-hf.")
    return values
