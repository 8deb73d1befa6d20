"""Run a model over one recording, and keep what a visitor can look at."""

import base64
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssm_hf.formats.folders import recording_name
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.result import Result
from ssm_hf.processing.processor import Processor
from ssm_hf.reports.figures import PALETTE

MAX_MINUTES = 120
MAX_VIDEO_MINUTES = 5
# About the timeline's width in pixels. In a longer recording the cursor skips rows.
MAX_STOPS = 1500


@dataclass(frozen=True)
class Replay:
    """A result, at the rows where the cursor can stop.

    Attributes:
        stops: [stops] The rows, which end with the last.
        critical_rows: [stops, clusters] The past rows that the memory holds at each; negative for none.
        pictures: For video and pose, a data URI for each stop and critical row.
    """

    result: Result
    stops: np.ndarray
    critical_rows: np.ndarray
    pictures: dict[int, str]


def replay(detector: Detector, path: Path, fps: float | None = None) -> Replay:
    processor = detector.processor.for_file(path)
    rows = processor.process(path, fps, thumbnails=True, max_seconds=60 * most_minutes(processor))
    stops = np.arange(len(rows.features) - 1, -1, -math.ceil(len(rows.features) / MAX_STOPS))[::-1]
    result = detector.detect(rows, recording_name(path), watched_rows=stops)
    critical_rows = result.memory.critical_rows if result.memory else np.empty((len(stops), 0), np.int64)
    shown = np.union1d(stops, critical_rows.clip(0)).tolist() if rows.thumbnails else []
    pictures = processor.draw([rows.thumbnails[row] for row in shown], PALETTE)
    return Replay(
        result, stops, critical_rows, {row: data_uri(*file) for row, file in zip(shown, pictures, strict=True)}
    )


def most_minutes(processor: Processor) -> int:
    """Longer recordings would keep other visitors waiting."""
    return MAX_VIDEO_MINUTES if processor.takes_pictures else MAX_MINUTES


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
