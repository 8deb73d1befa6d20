"""The time from a row's last pose frame to its trigger on a serial line.

This process is the tracker and the board. It writes simulated frames at their real pace to the standard input of
`ssm-hf stream`, which runs an exported model, and waits for the last byte of each trigger on a pseudo-terminal.
"""

import json
import os
import pty
import select
import subprocess
import sys
import tempfile
import time

import numpy as np

import ssm_hf
from scripts.speed.timed.clock import summary


def simulated_frames(detector: ssm_hf.LiveDetector, count: int) -> np.ndarray:
    """Points that leap about, so that the scores often cross a threshold."""
    skeleton = detector.description.extractor or {}
    points = skeleton["animals"] * len(skeleton["keypoints"]) + len(skeleton["landmarks"])
    return (np.random.default_rng(0).uniform(0.3, 1, (count, points, 3)) * [400, 400, 1]).round(2)


def rehearse(detector: ssm_hf.LiveDetector, frames: np.ndarray) -> tuple[str, float, dict[int, int], list[float]]:
    """The label and threshold that fire most often, each row's last frame, and the CPU seconds of those frames."""
    readings, last_frames, costs = [], {}, []
    for index, frame in enumerate(frames):
        start = time.thread_time()
        for reading in detector.step(frame):
            costs.append(time.thread_time() - start)
            readings.append(reading)
            last_frames[reading.row] = index
    scores = {name: np.array([r.detection[name] for r in readings]) for name in detector.description.action_names}
    label = max(scores, key=lambda name: np.diff(scores[name] >= np.median(scores[name])).sum())
    return label, float(np.median(scores[label])), last_frames, costs


def play(command: list[str], frames: np.ndarray, fps: float) -> tuple[list[float], list[float], list[dict]]:
    """When each frame was written and each trigger was read, and what the command printed."""
    board, port = pty.openpty()
    texts, written, heard = [(json.dumps(frame.tolist()) + "\n").encode() for frame in frames], [], []
    with tempfile.TemporaryFile() as printed:
        with subprocess.Popen([*command, "--send", os.ttyname(port)], stdin=subprocess.PIPE, stdout=printed) as process:
            assert process.stdin
            while not os.fstat(printed.fileno()).st_size and process.poll() is None:
                time.sleep(0.1)
            start = time.perf_counter()
            for number, text in enumerate(texts, 1):
                written.append(time.perf_counter())
                os.write(process.stdin.fileno(), text)
                due = start + number / fps + (number == len(texts))
                while select.select([board], [], [], max(0, due - time.perf_counter()))[0]:
                    heard += os.read(board, 4096).count(b"\n") * [time.perf_counter()]
        printed.seek(0)
        return written, heard, [json.loads(line) for line in printed]


def delays(model: str, seconds: float) -> dict[str, float]:
    """`model` is a pose model's export. The delays are by the clock, and `frame_ms` is a last frame's CPU time."""
    detector = ssm_hf.LiveDetector(model)
    assert detector.fps
    frames = simulated_frames(detector, round(seconds * detector.fps))
    label, threshold, last_frames, costs = rehearse(detector, frames)
    options = ["--trigger", label, "--threshold", str(threshold), "--refractory", "0"]
    command = [sys.executable, "-m", "ssm_hf", "stream", model, "-", *options]
    written, heard, lines = play(command, frames, detector.fps)
    rows = [round(line["seconds"] * detector.processor.fps) - 1 for line in lines if line["type"] == "trigger"]
    waits = [moment - written[last_frames[row]] for row, moment in zip(rows, heard, strict=True)]
    return summary(waits) | {"frame_ms": summary(costs)["mean_ms"]}
