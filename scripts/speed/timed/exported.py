"""Exported steps at THUMOS'14's size, without PyTorch."""

import time

import numpy as np
import onnxruntime

import ssm_hf
from scripts.speed.timed import thumos
from scripts.speed.timed.thumos import Step


def live_step(path: str, steps: int) -> dict[str, float]:
    """By the loop in docs/export.md, for our model and the baselines alike."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    state = {
        part.name: np.zeros([1, *part.shape[1:]], np.int64 if "int" in part.type else np.float32)
        for part in session.get_inputs()[1:]
    }

    def step(row: np.ndarray) -> None:
        state.update(zip(list(state), session.run(None, {"row": row, **state})[2:], strict=True))

    return thumos.one_stream(step, steps, time.process_time)


def many_streams(path: str, turns: int) -> dict[str, float]:
    in_phase, out_of_phase = (_detector_step(path, starts) for starts in (1, thumos.REFIT_ROWS))
    return thumos.both_phases(in_phase, out_of_phase, turns, time.process_time)


def _detector_step(path: str, starts: int) -> Step:
    """The sources join at `starts` different steps."""
    detector = ssm_hf.LiveDetector(path)

    def step(rows: np.ndarray) -> None:
        detector.step_many({f"cage{index}": row for index, row in enumerate(rows)})

    for start in range(1, starts + 1):
        step(np.zeros((thumos.STREAMS * start // starts, thumos.WIDTH), np.float32))
    return step
