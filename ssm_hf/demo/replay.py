"""Run a model over one recording, and keep what a visitor can look at."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import recording_name
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.result import Result
from ssm_hf.processing.pose.sketches import Sketches
from ssm_hf.processing.processor import Processor

MAX_MINUTES = 120
MAX_VIDEO_MINUTES = 5
# About the timeline's width in pixels. In a longer recording the cursor skips rows.
MAX_STOPS = 1500
# Hues belong to the actions, so animals are told apart by brightness and by number.
ANIMAL_COLORS = ("#ffffff", "#8795a7")


@dataclass(frozen=True)
class Replay:
    """A result, at the rows where the cursor can stop.

    Attributes:
        stops: [stops] The rows, which end with the last.
        critical_rows: [stops, clusters] The past rows that the memory holds at each; negative for none.
        pictures: The media type and file of a picture for each stop and critical row, if there are such.
        sketches: Or else stick figures, if there are such.
    """

    result: Result
    stops: np.ndarray
    critical_rows: np.ndarray
    pictures: dict[int, tuple[str, bytes]]
    sketches: Sketches | None


def replay(detector: Detector, path: Path, fps: float | None = None) -> Replay:
    processor = detector.processor.for_file(path)
    # The page offers the usual rate unasked, and that must not contradict a file that states its own.
    fps = fps if processor.source_fps not in (None, fps) else None
    rows = processor.process(path, fps, thumbnails=True, max_seconds=60 * most_minutes(processor))
    if not rows.measured.any():
        raise InputError(f"{path}: nothing was tracked or measured in it, so there is nothing to detect.")
    stops = np.arange(len(rows.features) - 1, -1, -math.ceil(len(rows.features) / MAX_STOPS))[::-1]
    result = detector.detect(rows, recording_name(path), inspected_rows=stops)
    critical_rows = result.memory.critical_rows if result.memory else np.empty((len(stops), 0), np.int64)
    drawn = processor.draw(rows.thumbnails, ANIMAL_COLORS)
    if isinstance(drawn, Sketches):
        return Replay(result, stops, critical_rows, {}, drawn)
    shown = np.union1d(stops, critical_rows.clip(0)).tolist() if drawn else []
    return Replay(result, stops, critical_rows, {row: drawn[row] for row in shown}, None)


def most_minutes(processor: Processor) -> int:
    """Longer recordings would keep other visitors waiting."""
    return MAX_VIDEO_MINUTES if processor.is_slow else MAX_MINUTES
