"""Rows from a sensor's channels."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ssm_hf.formats.arrays import to_storage
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.sensors import Samples
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past
from ssm_hf.processing.processor import FeatureOptions, Processor, as_numbers, require_known_rate
from ssm_hf.processing.recording import Recording, nominal_rate
from ssm_hf.processing.rows import Features

SENSOR_RATE = 10.0


@dataclass(frozen=True, kw_only=True)
class SensorProcessor(Processor):
    """A frame is one sample of each of the `channels`."""

    kind = "table"

    channels: tuple[str, ...]

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        samples: Samples = require_format(paths[0]).read(paths[0], options)
        fps = require_known_rate(options.fps or (samples.fps and nominal_rate(samples.fps)), paths[0])
        rate = options.choose_rate(SENSOR_RATE, fps)
        streams = options.choose_streams(sensor_streams(fps / rate), paths[0])
        processor = cls(fps=rate, streams=streams, source_fps=fps, channels=samples.channels)
        processor.require_source_rate(fps, paths[0])
        return processor._with_widths(np.zeros(len(samples.channels)))

    def as_frame(self, frame: object, source: str) -> np.ndarray:
        values = as_numbers(frame, source, len(self.channels))
        to_storage(np.where(np.isnan(values), 0, values), source)
        return values

    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]:
        fps = self.source_rate(fps, path) or self.fps
        samples: Samples = require_format(path).read(path, ReadOptions(fps))
        values = samples.arranged_as(self.channels)
        return self._whole(values, samples.fps or fps, samples.seconds, float(np.isnan(values).mean()))

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values).all(-1)

    def _new_features(self) -> Features:
        return SensorFeatures(list(self.streams))


def sensor_streams(samples_per_row: float) -> list[str]:
    """The streams worth having at this rate: a row of one sample has no spread."""
    return ["level", "change", *(["spread"] if samples_per_row >= 2 else []), "missing"]


class SensorFeatures:
    """Turns the samples [channels] of one stream into rows."""

    def __init__(self, streams: Sequence[str]) -> None:
        self._streams = streams
        self._past = Past()

    def __call__(self, cut: RowFrames) -> dict[str, np.ndarray]:
        values = self._past.hold("values", cut.frames)
        level, last = cut.mean(values), values[cut.lasts]
        deviations = values - np.repeat(level, cut.lasts + 1 - cut.starts, axis=0)
        streams = {
            "level": level,
            # Taken before rounding, so that a small signal on a large offset survives storage.
            "change": last - self._past.lag("last", last),
            "spread": np.sqrt(cut.mean(deviations**2)),
            "missing": cut.mean(np.isnan(cut.frames).mean(-1, keepdims=True)),
        }
        return {name: np.where(np.isnan(streams[name]), 0, streams[name]) for name in self._streams}
