"""A model with a recording for it, and ways to run `stream` on them."""

import io
import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import ssm_hf
from ssm_hf.description import Description
from tests.builders import scores_of, tiny_model
from tests.recording_builders import processor_for

CLASSES = ("background", "groom", "rear")
AT_ONCE = partial(ssm_hf.Trigger, "groom", threshold=1e-9, refractory_seconds=3600)
AT_END = ssm_hf.Trigger("groom:end", threshold=1e-9)
STORED = Path(__file__).parents[1] / "stored" / "format1"


@dataclass(frozen=True)
class Case:
    path: Path
    model: object
    features: np.ndarray

    @classmethod
    def of(cls, path, **options):
        processor = processor_for([path], **options)
        description = Description(
            CLASSES, processor.fps, processor.streams, 0, multi_label=True, extractor=processor.extractor
        )
        return cls(path, tiny_model(description), processor.process(path).features)

    def assert_scores(self, detections):
        expected = scores_of(self.model, self.features).detection
        assert expected.std(axis=0).max() > 1e-3
        np.testing.assert_allclose([list(scores.values()) for scores in detections], expected, atol=2e-5)


class Printed(io.StringIO):
    """What `stream` printed. `react` is given each line at once."""

    def __init__(self, react=None):
        super().__init__()
        self.lines, self._react = [], react

    def write(self, text):
        self.lines.append(json.loads(text))
        if self._react:
            self._react(self.lines[-1])


def run(model, source, react=None, **options):
    out = Printed(react)
    ssm_hf.stream(model, source, out=out, **options)
    return out.lines


def field(lines, name, kind="row"):
    return [line[name] for line in lines if line["type"] == kind]


def as_lines(frames):
    return "".join(json.dumps(frame.tolist()) + "\n" for frame in frames)


def assert_same_readings(found, expected):
    def decided(reading):
        events = (reading.onsets, reading.offsets, reading.fired)
        named = [[(each.label, each.seconds, each.ahead_seconds) for each in kind] for kind in events]
        return reading.row, reading.active, reading.is_lost, named

    assert list(map(decided, found)) == list(map(decided, expected))
    scores = ([list(reading.detection.values()) for reading in readings] for readings in (found, expected))
    np.testing.assert_allclose(*scores, atol=1e-4)


def start(*arguments, **files):
    """The command, in a process that fails if it imports torch."""
    # Tests that run in the background would pass on that Ctrl-C is ignored.
    code = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); sys.modules['torch'] = None"
    code += "; signal.signal(signal.SIGHUP, signal.SIG_DFL); from ssm_hf.cli import main; main()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | files
    return subprocess.Popen([sys.executable, "-c", code, "stream", *map(str, arguments)], text=True, **pipes)
