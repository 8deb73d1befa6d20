"""Live frames that hold NaN. A file can be mended, but a source must go on, so they count as no measurement."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ssm_hf.formats.arrays import to_storage
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past
from ssm_hf.processing.processor import Processor, ReadyMadeProcessor
from ssm_hf.processing.recording import as_numbers
from ssm_hf.processing.rows import Features


@dataclass(frozen=True, kw_only=True)
class LiveRows(ReadyMadeProcessor):
    """Ready-made rows. One with any NaN is not measured, and the last value stands in for each NaN."""

    def as_frame(self, frame: object, source: str) -> np.ndarray:
        values = as_numbers(frame, source, self.width)
        is_lost = np.isnan(values)
        stored = to_storage(np.where(is_lost, 0, values), source, self.precision, saturate=True)
        return np.where(is_lost, np.nan, stored)

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values).any(axis=-1)

    def _new_features(self) -> Features:
        return _HeldRows()


class _HeldRows:
    def __init__(self) -> None:
        self._past = Past()

    def __call__(self, cut: RowFrames) -> dict[str, np.ndarray]:
        held = self._past.hold("rows", cut.frames[cut.lasts])
        return {"features": np.where(np.isnan(held), 0, held)}


def live_processor(processor: Processor, ready_made: bool = False) -> Processor:
    if ready_made or isinstance(processor, ReadyMadeProcessor):
        rows = processor.ready_made()
        return LiveRows(fps=rows.fps, streams=rows.streams, precision=rows.precision)
    return processor


def checked_frame(processor: Processor, frame: Any, source: str) -> Any:
    """As `Processor.as_frame`. A lone NaN or None stands for a frame of numbers in which all is lost."""
    if not processor.takes_pictures and (frame is None or (isinstance(frame, float) and np.isnan(frame))):
        # A frame of pose may list no animal.
        frame = np.full(processor.width if isinstance(processor, LiveRows) else len(processor.channel_names), np.nan)
    return processor.as_frame(frame, source)
