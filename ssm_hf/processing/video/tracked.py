"""The processor for pose tracks together with the video that they were tracked in."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.formats.folders import recording_name, video_beside
from ssm_hf.formats.video import Picture, VideoFrame, open_video
from ssm_hf.processing.cache import content_digest
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.options import PICTURE_GROUPS, FeatureOptions
from ssm_hf.processing.past import Past
from ssm_hf.processing.pose.animals import place_listed_animals
from ssm_hf.processing.pose.bodies import positions
from ssm_hf.processing.pose.features import PoseFeatures
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.recording import Frames, Recording, paired
from ssm_hf.processing.rows import Features
from ssm_hf.processing.video.processor import VideoProcessor
from ssm_hf.processing.video.reading_ahead import read_ahead


@dataclass(frozen=True, kw_only=True)
class TrackedVideoProcessor(PoseProcessor):
    """A frame has "points" and a "picture". `video` makes the last feature groups, and 2D tracks place its boxes."""

    is_slow = True
    needs_only_tracks = False
    hub_task = VideoProcessor.hub_task

    video: VideoProcessor

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        asked = [name.strip().lower() for name in options.streams]
        of_pose = [name for name in asked if name not in PICTURE_GROUPS]
        groups = [name for name in asked if name in PICTURE_GROUPS] if asked else PICTURE_GROUPS
        if "subject" in asked:
            raise InputError("--streams subject: is made only without pose tracks, whose own features say more.")
        if not groups:
            raise InputError("--follow and --encoder shape the streams rgb and flow. Add one of those to --streams.")
        pose = PoseProcessor.for_recordings(paths, replace(options, streams=of_pose))
        video = VideoProcessor.for_recordings(
            list(map(_video_of, paths)), replace(options, streams=groups, rate=pose.fps, animals=pose.animals)
        )
        own = {each.name: getattr(pose, each.name) for each in fields(pose)}
        own["streams"] = (pose.streams if of_pose or not asked else {}) | video.streams
        return cls(**own, video=video)

    @property
    def accepts(self) -> str:
        return f"{super().accepts}, with its video beside it"

    def for_file(self, path: Path) -> Processor:
        if video_beside(path) == path:
            raise InputError(f"{path}: the model uses pose tracks too. Give the pose file that lies beside this video.")
        return super().for_file(path)

    def for_lines(self) -> Processor:
        return self.ready_made()

    def require_pictures(self, source: str) -> None:
        raise InputError(
            f"{source} gives only video, but the model also uses pose tracks. "
            "In Python, give LiveDetector.step each frame as (points, picture)."
        )

    def as_frame(self, frame: object, source: str) -> np.ndarray:
        """From the pair of a tracker's points, as for pose alone, and the picture that they are of."""
        if not (isinstance(frame, tuple) and len(frame) == 2 and np.ndim(frame[1]) > 1):
            raise InputError(f"{source}: the model uses pose and video, so give each frame as (points, picture).")
        return paired(super().as_frame(frame[0], source), Picture.copied_from(frame[1], source))

    def _thumbnails(self, frames: np.ndarray) -> Iterable[Any]:
        return frames["points"].copy()

    def _other_inputs(self, path: Path, fps: float | None) -> list[object]:
        video = _video_of(path)
        return [*super()._other_inputs(path, fps), content_digest(video), *self.video._other_inputs(video, fps)]

    @contextmanager
    def _read(self, path: Path, fps: float | None) -> Iterator[Recording]:
        with super()._read(path, fps) as recording, open_video(_video_of(path), recording.fps) as video:
            yield replace(recording, pieces=self._with_pictures(recording.pieces, video.frames(), path))

    def _with_pictures(self, pieces: Iterable[Frames], pictures: Iterator[VideoFrame], path: Path) -> Iterator[Frames]:
        """Tracks may go on for a few frames after their video."""
        picture = next(pictures)
        size = picture.rgb().shape[1::-1]
        for piece in pieces:
            if self._places_boxes:
                _require_pixels(positions(piece.values), size, path)
            for frame in piece.split(1):
                yield replace(frame, values=paired(frame.values[0], picture)[None])
                picture = next(pictures, picture)

    def _in_batches(self, pieces: Iterable[Frames]) -> AbstractContextManager[Iterable[Frames]]:
        return read_ahead(pieces, self.fps, itemgetter("picture"))

    @property
    def _places_boxes(self) -> bool:
        return bool(self.video.follow) and not self.height_axis

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return super()._measured(values["points"] if values.dtype.names else values)

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        screened = super()._screen(_part(cut, "points"), past)
        if not self._places_boxes:
            boxes = self.video._screen(_part(cut, "picture"), past).boxes
        else:
            from ssm_hf.processing.video.following import boxes_on_tracks

            points = place_listed_animals(screened.frames, self.skeleton, past, "boxed ")[cut.lasts]
            bodies = positions(points[:, : self.animals * len(self.keypoints)]).reshape(len(points), self.animals, -1)
            sides = np.array([max(picture.rgb().shape) for picture in cut.frames["picture"][cut.lasts]])
            boxes = boxes_on_tracks(bodies / sides[:, None, None], past)
        return replace(screened, frames=cut.frames, boxes=boxes)

    def _new_features(self, past: Past) -> Features:
        of_pose = [name for name in self.streams if name not in self.video.streams]
        pose = PoseFeatures(self.skeleton, self.fps, of_pose, self.height_axis, self.version, past)
        video = self.video._new_features(past)

        def both(cut: RowFrames) -> dict[str, np.ndarray]:
            groups = pose(_part(cut, "points")) | video(_part(cut, "picture"))
            # A saved config has the keys of `video.streams` sorted.
            return {name: groups[name] for name in self.streams}

        return both


def _part(cut: RowFrames, name: str) -> RowFrames:
    return replace(cut, frames=cut.frames[name])


def _video_of(path: Path) -> Path:
    if video := video_beside(path):
        return video
    raise InputError(f"{path}: the rows need its video too. Put the video {recording_name(path)!r} in the same folder.")


def _require_pixels(points: np.ndarray, size: tuple[int, ...], path: Path) -> None:
    seen = points[~np.isnan(points)]
    inside = (np.abs(seen.real / size[0] - 0.5) < 0.6) & (np.abs(seen.imag / size[1] - 0.5) < 0.6)
    if len(seen) > 100 and (inside.mean() < 0.5 or np.abs(seen).max() < 2):
        raise InputError(
            f"{path}: its points are not pixels of its {size[0]}×{size[1]} video, so --follow cannot place boxes on "
            "them. Export the tracks in pixels, or keep the videos in a folder of their own."
        )
