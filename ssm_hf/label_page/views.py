"""What the page shows of a recording: its video, its animals as stick figures, or its signals."""

import math
import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ssm_hf.bouts import runs_of
from ssm_hf.errors import InputError, quote
from ssm_hf.label_page.drawn import Signals, StickFigures, row_signals, sensor_signals
from ssm_hf.label_page.footage import Footage
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.sensors import SensorProcessor
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.store import Shards, StoredRecording

_KEPT_VIEWS = 6
_FASTEST_SIGNALS = 120  # Of faster ones the page steps over several samples at once.
_SLACK_SECONDS = 0.51  # Trackers and players disagree about a video's last few frames.


@dataclass(frozen=True)
class View:
    """
    Attributes:
        edges: [frames + 1] The time at which each frame starts, and then that at which the last one ends.
        gaps: The start and end of each stretch in which nothing was measured.
        note: Why something that belongs to the recording is not shown.
    """

    edges: np.ndarray
    gaps: list[list[float]]
    footage: Footage | None
    numbers: StickFigures | Signals | None
    note: str

    def describe(self) -> dict[str, Any]:
        frames, seconds = len(self.edges) - 1, float(self.edges[-1])
        is_even = np.abs(self.edges - np.linspace(0, seconds, frames + 1)).max() < 1e-5
        described = {"frames": frames, "seconds": seconds, "even": bool(is_even), "gaps": self.gaps, "note": self.note}
        return (
            described | {"size": self.footage and self.footage.size} | (self.numbers.describe() if self.numbers else {})
        )


class Views:
    """Opens a recording when it is first asked for, and keeps the last few open."""

    def __init__(self) -> None:
        self._kept, self._keeping = OrderedDict[StoredRecording, View](), threading.Lock()
        self._opening = defaultdict[StoredRecording, threading.Lock](threading.Lock)

    def of(self, shards: Shards, name: str) -> View:
        recording = next((each for each in shards.recordings if each.name == name), None)
        if recording is None:
            raise InputError(f"{shards.name}: has no recording {quote(name)}.")
        with self._keeping:
            opening = self._opening[recording]
        with opening:
            view = self._kept.get(recording) or _open(shards, recording)
            with self._keeping:
                self._kept[recording] = view
                self._kept.move_to_end(recording)
                # A view that a request still reads lives on, and its video is closed with the last reference to it.
                if len(self._kept) > _KEPT_VIEWS:
                    self._kept.popitem(last=False)
        return view

    def close(self) -> None:
        for view in self._kept.values():
            if view.footage:
                view.footage.close()


def _open(shards: Shards, recording: StoredRecording) -> View:
    """Where the user's file is gone or has changed, what the shards keep is shown in its place."""
    processor, times, origin = stored_processor(shards.description), shards.times(recording), shards.origin(recording)
    starts, footage, note = times.frame_seconds, None, ""
    numbers: StickFigures | Signals | None = None
    try:
        if isinstance(processor, SensorProcessor) and origin.path:
            starts = starts[:: math.ceil(times.source_fps / _FASTEST_SIGNALS)]
            with processor.open(Path(origin.path), (shards.prepare_arguments or {}).get("fps")) as opened:
                _require_as_long(origin.path, opened.stated_seconds - times.duration_seconds)
                numbers = sensor_signals(opened, processor.channels, starts)
        elif origin.video:
            found = Footage(Path(origin.video), times.source_fps, processor.cages.get(origin.cage))
            _require_as_long(origin.video, (found.frames - len(starts)) / times.source_fps)
            footage = found
    except (InputError, OSError) as error:
        note = str(error)
    if isinstance(processor, PoseProcessor) and (tracks := shards.tracks(recording)):
        frames = processor.frames_of_tracks(tracks, len(starts))
        numbers = StickFigures(frames, processor, footage.size if footage else None)
    if not (numbers or footage):
        starts, numbers = np.arange(recording.rows) / times.fps, row_signals(shards, recording)
    gaps = runs_of(in_gaps(times.measured, times.fps)) / times.fps
    return View(np.append(starts, times.duration_seconds), gaps.tolist(), footage, numbers, note)


def _require_as_long(path: str, difference_seconds: float) -> None:
    if abs(difference_seconds) > _SLACK_SECONDS:
        raise InputError(f"{path}: is not as long as when it was prepared. Prepare it again, with --overwrite.")
