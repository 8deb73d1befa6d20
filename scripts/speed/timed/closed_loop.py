"""The time from a row's last pose frame to its trigger on a serial line.

This process is the tracker and the board. It writes simulated frames at their real pace to the standard input of
`ssm-hf stream`, which runs an exported model, and waits for the last byte of each trigger on a pseudo-terminal.
Half a frame later it writes the same frame to a process with no model, which only passes the same triggers on. That
one's delay is the machine's own.
"""

import json
import os
import pty
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np

import ssm_hf
from scripts.speed.simulate.pose import tracks
from scripts.speed.timed.clock import summary
from ssm_hf.live.readings import Reading

NO_MODEL = """
import json, sys, serial
firing, port = set(json.loads(sys.argv[1])), serial.Serial(sys.argv[-1])
print("{}", flush=True)
for number, _ in enumerate(sys.stdin.buffer):
    if number in firing:
        port.write(b"trigger\\n")
"""


def rehearse(model: str, frames: np.ndarray, *triggers: ssm_hf.Trigger) -> Iterator[tuple[int, Reading, float]]:
    """Each row, between the number of its last frame and that frame's CPU seconds."""
    detector = ssm_hf.LiveDetector(model, triggers)
    for number, frame in enumerate(frames):
        start = time.thread_time()
        for reading in detector.step(frame):
            yield number, reading, time.thread_time() - start


def busiest_trigger(readings: Sequence[Reading], labels: Sequence[str]) -> ssm_hf.Trigger:
    scores = {name: np.array([each.detection[name] for each in readings]) for name in labels}
    label = max(scores, key=lambda name: np.diff(scores[name] >= np.median(scores[name])).sum())
    return ssm_hf.Trigger(label, refractory_seconds=0, threshold=float(np.median(scores[label])))


@contextmanager
def started(*arguments: str) -> Iterator[tuple[int, int]]:
    """The pipe to a Python process that has printed its first line, and the board's end of its serial line."""
    board, port = pty.openpty()
    command = [sys.executable, *arguments, "--send", os.ttyname(port)]
    with tempfile.TemporaryFile() as out, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out) as process:
        assert process.stdin
        while not os.fstat(out.fileno()).st_size and process.poll() is None:
            time.sleep(0.1)
        yield process.stdin.fileno(), board


def play(loops: Sequence[tuple[int, int]], frames: np.ndarray, fps: float, firing: list[int]) -> list[np.ndarray]:
    """For each pipe and board, the seconds from writing each of the `firing` frames to reading its trigger."""
    texts = [(json.dumps(frame.tolist()) + "\n").encode() for frame in frames]
    written: dict[int, list[float]] = {board: [] for _, board in loops}
    heard: dict[int, list[float]] = {board: [] for _, board in loops}

    def listen(until: float) -> None:
        while ready := select.select(list(heard), [], [], max(0, until - time.perf_counter()))[0]:
            heard[ready[0]] += os.read(ready[0], 4096).count(b"\n") * [time.perf_counter()]

    start = time.perf_counter()
    for turn, (text, (pipe, board)) in enumerate(product(texts, loops), 1):
        written[board].append(time.perf_counter())
        os.write(pipe, text)
        listen(start + turn / len(loops) / fps)
    listen(time.perf_counter() + 1)
    return [np.array(heard[board]) - np.array(written[board])[firing] for board in heard]


def delays(model: str, seconds: float) -> dict[str, float]:
    """`model` is the rat model's export. The delays are by the clock, and `frame_ms` is a last frame's CPU time."""
    detector = ssm_hf.LiveDetector(model)
    assert detector.fps
    frames = tracks(seconds)
    _, readings, costs = zip(*rehearse(model, frames), strict=True)
    trigger = busiest_trigger(readings, detector.description.action_names)
    firing = [number for number, reading, _ in rehearse(model, frames, trigger) if reading.fired]
    options = ["--trigger", trigger.label, "--threshold", str(trigger.threshold), "--refractory", "0"]
    with (
        started("-m", "ssm_hf", "stream", model, "-", *options) as ours,
        started("-c", NO_MODEL, json.dumps(firing)) as bare,
    ):
        waits, bare_waits = play([ours, bare], frames, detector.fps, firing)
    no_model = {f"no_model_{name}": value for name, value in summary(bare_waits).items()}
    return summary(waits) | no_model | {"frame_ms": summary(costs)["mean_ms"]}
