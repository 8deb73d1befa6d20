"""The processor for pose tracks."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import RECORDING_FORMATS, require_format
from ssm_hf.processing.pose.bodies import is_seen
from ssm_hf.processing.pose.features import PoseFeatures, pose_streams
from ssm_hf.processing.pose.sketches import draw_sketches
from ssm_hf.processing.processor import FeatureOptions, Processor, as_numbers, require_known_rate
from ssm_hf.processing.recording import Recording
from ssm_hf.processing.rows import Features

logger = logging.getLogger(__name__)

POSE_RATE = 10.0


@dataclass(frozen=True, kw_only=True)
class PoseProcessor(Processor):
    """A frame is [points, (x, y, likelihood)], for the `Skeleton` that the fields describe."""

    kind = "pose"

    keypoints: tuple[str, ...]
    animals: int
    landmarks: tuple[str, ...]

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        skeleton: Skeleton = require_format(paths[0]).read(paths[0], options).skeleton
        if filtered := sum(any(each.looks_ahead(path) for each in RECORDING_FORMATS) for path in paths):
            logger.warning(
                "%d of the pose files went through DeepLabCut's filter, which looks two frames ahead. "
                "A live tracker cannot, so prefer the unfiltered files for a live model.",
                filtered,
            )
        fps = require_known_rate(options.fps, paths[0])
        streams = options.choose_streams(pose_streams(skeleton), paths[0])
        if "identity" in streams and not (options.streams or options.identity):
            del streams["identity"]
            logger.info(
                "The animals are treated alike. To tell them apart, pass --streams %s,identity.", ",".join(streams)
            )
        processor = cls(fps=options.choose_rate(POSE_RATE, fps), streams=streams, source_fps=fps, **asdict(skeleton))
        processor.require_source_rate(fps, paths[0])
        return processor._with_widths(np.zeros((skeleton.points, 3)))

    @property
    def skeleton(self) -> Skeleton:
        return Skeleton(self.keypoints, self.animals, self.landmarks)

    def as_frame(self, frame: object, source: str) -> np.ndarray:
        values, points = as_numbers(frame, source), self.skeleton.points
        each = values.shape[-1] if values.ndim > 1 and values.shape[-1] != values.size else values.size // points
        if each not in (2, 3) or values.size != each * points:
            raise InputError(
                f"{source}: has {' × '.join(map(str, values.shape)) or 1} values, but the model needs x, y and perhaps "
                f"a likelihood for each of {points} points, {2 * points} or {3 * points} in all: {self.skeleton}."
            )
        animals, parts = self.animals, len(self.keypoints)
        if values.shape == (parts, animals, each) and animals != parts and min(animals, parts) > 1:
            raise InputError(f"{source}: has the shape {values.shape}. Put the animals first: {animals, parts, each}.")
        keypoints = np.full((points, 3), np.nan)
        keypoints[:, :each] = values.reshape(points, each)
        return keypoints

    def draw(self, thumbnails: Sequence[Any], colors: Sequence[str]) -> list[tuple[str, bytes]]:
        return draw_sketches(np.stack(thumbnails), self.skeleton, colors)

    def _thumbnails(self, frames: np.ndarray) -> Iterable[Any]:
        return frames

    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]:
        fps = self.source_rate(fps, path) or self.fps
        values = require_format(path).read(path, ReadOptions(fps)).arranged_as(self.skeleton)
        return self._whole(values, fps, missing_share=1 - float(is_seen(values).mean()))

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return is_seen(values[:, : self.animals * len(self.keypoints)]).sum(-1) > 0

    def _new_features(self) -> Features:
        return PoseFeatures(self.skeleton, self.fps, list(self.streams))
