"""The processor for pose tracks."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.pose.tracks import LIKELIHOOD, Skeleton, Tracks, require_points
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.registry import RECORDING_FORMATS, require_format
from ssm_hf.formats.remembering import remembered
from ssm_hf.formats.spool import blocks, spooled
from ssm_hf.processing.crops import ONLY_CAGE
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.options import FeatureOptions
from ssm_hf.processing.past import Past
from ssm_hf.processing.pose.animals import UNLISTED, as_animals, require_animals
from ssm_hf.processing.pose.arrangement import Arrangement, choose_arrangement, find_points, spelled
from ssm_hf.processing.pose.bodies import any_seen, is_seen
from ssm_hf.processing.pose.clock import frame_clock, own_rate, rate_files, rate_of_video
from ssm_hf.processing.pose.features import PoseFeatures, pose_feature_groups
from ssm_hf.processing.pose.head import are_alphabetical
from ssm_hf.processing.pose.sketches import Sketches, draw_sketches
from ssm_hf.processing.pose.upright import Axis, find_height_axis
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.recording import Frames, Recording, as_numbers, by_name
from ssm_hf.processing.rows import Features, Rows
from ssm_hf.processing.unmeasured import measured_only, stay_lost

logger = logging.getLogger(__name__)

POSE_RATE = 10.0
_FILES_LOOKED_AT = 3
_DETECTIONS_LOOKED_AT = 100_000


@dataclass(frozen=True, kw_only=True)
class PoseProcessor(Processor):
    """A frame is [points, (x, y, likelihood, and z in 3D)], for the `Skeleton` that the first three fields describe.

    Attributes:
        tracked: The points of each of the tracker's detections, in its order, if they are not just the `keypoints`.
        animals_given: Whether the user gave the number of animals, so that a file may hold more or fewer.
        likelihoods: Whether the training files had them. None in format 1, which did not record it.
        height_axis: That of 3D tracks. It is empty for 2D.
        renamed: The files' name for each point that they call otherwise.
        absent: The points that the files lack, of a model that was fine-tuned on another skeleton.
    """

    kind = "pose"
    newest_version = 2
    needs_only_tracks = True

    keypoints: tuple[str, ...]
    animals: int
    landmarks: tuple[str, ...]
    tracked: tuple[str, ...] = ()
    animals_given: bool = False
    likelihoods: bool | None = None
    height_axis: Axis = ""
    renamed: dict[str, str] = field(default_factory=dict)
    absent: tuple[str, ...] = ()

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        samples = [_read_tracks(path) for path in paths[:: -(-len(paths) // _FILES_LOOKED_AT)]]
        for tracks in samples:
            _require_dimensions(tracks, samples[0].is_3d)
        arrangement = choose_arrangement(samples, options)
        skeleton = arrangement.skeleton
        logger.info("The tracks are read as %s, head first. --animals and --keypoints overrule this.", skeleton)
        if are_alphabetical(arrangement.tracked):
            logger.warning("The files list their points alphabetically. A live tracker may not, so name its points.")
        if filtered := sum(any(each.looks_ahead(path) for each in RECORDING_FORMATS) for path in paths):
            logger.warning(
                "%d of the pose files went through DeepLabCut's filter, which looks two frames ahead. "
                "A live tracker cannot, so prefer the unfiltered files for a live model.",
                filtered,
            )
        frame_rate = options.fps or min(map(_stated_rate, paths))
        if height_axis := find_height_axis([arrangement.require_names(tracks) for tracks in samples]):
            logger.info("They are 3D, and %s is taken for the height.", height_axis)
        feature_groups = options.choose_feature_groups(pose_feature_groups(skeleton, bool(height_axis)), paths[0])
        if not options.streams:
            # How sure a tracker is says more of the tracker than of the animal.
            del feature_groups["visibility"]
        if "identity" in feature_groups and not (options.streams or options.identity):
            del feature_groups["identity"]
            others = ",".join(feature_groups)
            logger.info("The animals are treated alike. To tell them apart, pass --streams %s,identity.", others)
        processor = cls(
            fps=options.choose_row_rate(POSE_RATE, frame_rate),
            streams=feature_groups,
            source_fps=float(frame_rate),
            tracked=() if arrangement.tracked == skeleton.keypoints else arrangement.tracked,
            animals_given=options.animals is not None,
            likelihoods=all(tracks.has_likelihoods for tracks in samples if any_seen(tracks.points)),
            height_axis=height_axis,
            version=cls.newest_version,
            **asdict(skeleton),
        )
        processor.require_source_rate(frame_rate, paths[0])
        return processor._with_widths(np.zeros((skeleton.points, processor._values)))

    @property
    def skeleton(self) -> Skeleton:
        return Skeleton(self.keypoints, self.animals, self.landmarks)

    @cached_property
    def _arrangement(self) -> Arrangement:
        return Arrangement(self.skeleton, self.tracked or self.keypoints)

    @property
    def _values(self) -> int:
        """Of each point in a frame."""
        return 3 + bool(self.height_axis)

    @property
    def _reads_likelihoods(self) -> bool:
        return self.likelihoods is not False and "visibility" in self.streams

    def with_keypoints(self, renamed: Mapping[str, str], source: object) -> Self:
        names = self._arrangement.given.names
        spelt = {spelled(ours, names, source): theirs for ours, theirs in renamed.items()}
        return replace(self, renamed=spelt) if spelt else self

    def for_tracks(self, tracks: Tracks) -> Self:
        """For files like this one, which may lack some of the points."""
        places = find_points(self._arrangement.given, tracks.skeleton, self.renamed)
        return replace(self, absent=tuple(name for name, place in places.items() if place is None))

    def can_stand_for(self, other: "PoseProcessor") -> bool:
        """Whether it makes the same kinds of features from the other's files, and from at least half its keypoints."""
        shared = len(set(self._arrangement.given.keypoints) - set(self.absent))
        return (
            (self.animals, self.height_axis, self.version) == (other.animals, other.height_axis, other.version)
            and self.streams.keys() == other.streams.keys()
            and 2 * shared >= len(other._arrangement.given.keypoints)
            and (bool(other.likelihoods) or not self._reads_likelihoods)
        )

    def in_order_of(self, other: "PoseProcessor") -> Self:
        """Taking live arrays as the other's tracker gives them. Where that cannot be, frames must name their points."""
        ours, theirs = self._arrangement.given, other._arrangement.given
        if self.renamed or self.absent or ours == theirs:
            return self
        if set(ours.keypoints) <= set(theirs.keypoints) and (ours.animals, ours.landmarks) == (
            theirs.animals,
            theirs.landmarks,
        ):
            return replace(self, tracked=theirs.keypoints)
        return replace(self, renamed={ours.keypoints[0]: ours.keypoints[0]})

    def as_frame(self, frame: object, source: str) -> np.ndarray:
        """From the tracker's points in the order of the training files: flat, or [animals detected, points, values].

        Or from a mapping of names to points, or a list with one for each animal that was detected.
        """
        bodies = [frame] if isinstance(frame, Mapping) else frame
        if isinstance(bodies, list | tuple) and bodies and all(isinstance(body, Mapping) for body in bodies):
            return self._arrangement.apply(self._from_names(bodies, source))
        values, given = as_numbers(frame, source), self._arrangement.given
        listed = values.ndim == 3 and values.shape[1] == len(given.keypoints) and not given.landmarks
        if not values.size:
            return np.full((self.skeleton.points, self._values), np.nan)
        if self.renamed or self.absent:
            raise InputError(f"{source}: with another skeleton than the model's, a frame must name its points.")
        each = values.shape[-1] if values.ndim > 1 and values.shape[-1] != values.size else values.size // given.points
        if each not in self._given_values or not (listed or values.size == each * given.points):
            raise InputError(
                f"{source}: has {' × '.join(map(str, values.shape)) or 1} values, but the model needs "
                f"{self._needs} for each of {given.points} points, {(self._values - 1) * given.points} or "
                f"{self._values * given.points} in all: {given}."
            )
        animals, parts = given.animals, len(given.keypoints)
        if values.shape == (parts, animals, each) and animals != parts and min(animals, parts) > 1:
            raise InputError(f"{source}: has the shape {values.shape}. Put the animals first: {animals, parts, each}.")
        points = self._as_trained(values.reshape(-1, each), source)
        if listed and len(values) != animals:
            points = _fullest(points.reshape(-1, parts, self._values), animals).reshape(-1, self._values)
        return self._arrangement.apply(points)

    @property
    def _given_values(self) -> tuple[int, ...]:
        """DeepLabCut-Live's bottom-up models add an identity and an affinity, and MediaPipe adds a presence."""
        return self._values - 1, self._values, 5

    @property
    def _needs(self) -> str:
        return f"x, y{', z' * bool(self.height_axis)} and perhaps a likelihood"

    def _from_names(self, bodies: Sequence[Mapping[str, Any]], source: str) -> np.ndarray:
        """A frame of the tracker, [points, values]. Any of the mappings may hold a landmark."""
        given, count = self._arrangement.given, self._values
        names, parts = [self.renamed.get(name, name) for name in given.names], len(given.keypoints)
        values = np.full((len(bodies), len(names), count), np.nan)
        for animal, body in enumerate(bodies):
            # Further points are ignored, but with none of the model's the names must be another skeleton's.
            known = {name: point for name, point in body.items() if name in names} or body
            for place, point in enumerate(by_name(known, names, source)):
                if point is not None:
                    if (numbers := as_numbers(point, source).ravel()).size not in self._given_values:
                        raise InputError(f"{source}: {quote(names[place])} needs {self._needs}.")
                    values[animal, place, : numbers.size] = numbers[:count]
        points = self._as_trained(values.reshape(-1, count), source).reshape(values.shape)
        marks = points[is_seen(points[:, parts:]).argmax(0), np.arange(parts, len(names))]
        return np.concatenate([_fullest(points[:, :parts], given.animals).reshape(-1, count), marks])

    def _as_trained(self, values: np.ndarray, source: str) -> np.ndarray:
        """Live values [points, coordinates and more] as a frame's, with likelihoods only if training had them."""
        points = np.full((len(values), self._values), np.nan)
        points[:, : values.shape[1]] = values[:, : self._values]
        points = points[:, [0, 1, 3, 2]] if self.height_axis else points
        if self.likelihoods is False:
            points[points[:, LIKELIHOOD] < 0] = np.nan  # DeepLabCut-Live's mark of a point that it did not find.
            points[:, LIKELIHOOD] = np.nan
        elif self._reads_likelihoods and np.isnan(seen := points[is_seen(points), LIKELIHOOD]).all() and len(seen):
            raise self._lacks_likelihoods(source)
        return points

    def _lacks_likelihoods(self, source: object) -> InputError:
        unknown = ' If it was trained on tracks that have none, add "likelihoods": false to "extractor" in config.json.'
        return InputError(
            f"{source}: has x and y only, but the model reads each point's likelihood, and scores wrongly without it. "
            "Give x, y and likelihood from the tracker that it was trained on." + unknown * (self.likelihoods is None)
        )

    @property
    def accepts(self) -> str:
        return f"a tracker's file of {self._arrangement.given}"

    def draw(self, thumbnails: Sequence[Any], colors: Sequence[str]) -> Sketches:
        return draw_sketches(np.stack(thumbnails), self.skeleton, colors)

    def _thumbnails(self, frames: np.ndarray) -> Iterable[Any]:
        return frames

    def rows_of_tracks(
        self,
        tracks: Tracks,
        frame_seconds: np.ndarray,
        frame_rate: float,
        change: Callable[[Frames], Frames] | None = None,
    ) -> Rows:
        """The rows of tracks that are in memory, such as those that shards keep, with a `change` to each stretch."""
        recording = self._as_recording(self._checked(tracks), frame_seconds, frame_rate)
        if change is not None:
            changed = map(change, recording.pieces)
            recording = replace(recording, pieces=(self.frames(p.seconds, p.values, p.until_seconds) for p in changed))
        return self.rows_of(recording, tracks.path, self.cages)[ONLY_CAGE]

    def _other_inputs(self, path: Path, fps: float | None) -> list[object]:
        statuses = [file.stat() for file in rate_files(path) if file.is_file()]
        return [*super()._other_inputs(path, fps), [(status.st_size, status.st_mtime_ns) for status in statuses]]

    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]:
        as_read = _read_tracks(path)
        tracks = self._checked(as_read)
        rate, seconds, origin = frame_clock(tracks, fps, self.source_fps or self.fps)
        return nullcontext(replace(self._as_recording(tracks, seconds, rate), fps_origin=origin, tracks=as_read))

    def _checked(self, tracks: Tracks) -> Tracks:
        """With their points in the order of the training files."""
        _require_dimensions(tracks, bool(self.height_axis))
        tracks = self._arrangement.require_names(tracks, self.renamed, self.absent)
        if not self.animals_given:
            require_animals(tracks, self._arrangement.given)
        if self._reads_likelihoods and not tracks.has_likelihoods and any_seen(tracks.points):
            if self.likelihoods:
                raise self._lacks_likelihoods(tracks.path)
            # A format 1 model may well have been trained on such files, and must go on scoring them.
            logger.warning("%s", self._lacks_likelihoods(tracks.path))
        return tracks

    def frames_of_tracks(self, tracks: Tracks, count: int) -> np.ndarray:
        """So many frames [count, points, values] of tracks that are in memory, as the rows are made from them."""
        return self._as_frames(self._checked(tracks), count)

    def _as_frames(self, tracks: Tracks, count: int) -> np.ndarray:
        require_points(tracks.path, count * self._arrangement.given.points)
        values = as_animals(tracks, self._arrangement.given.animals, range(count))
        if self._arrangement.given != self.skeleton or self.likelihoods is False:
            return spooled(map(self._as_skeleton, blocks(values)))
        return values

    def _as_recording(self, tracks: Tracks, seconds: np.ndarray, frame_rate: float) -> Recording:
        values = self._as_frames(tracks, len(seconds))
        seen = sum(np.count_nonzero(is_seen(block)) for block in blocks(values))
        steps = np.diff(tracks.frames[:_DETECTIONS_LOOKED_AT])
        step = float(np.median(steps[steps > 0])) if steps.any() else 1.0
        missing_share = max(0.0, 1 - step * seen / (len(values) * self.skeleton.points))
        return replace(self._in_memory(values, frame_rate, seconds, missing_share), frame_step=step)

    def _as_skeleton(self, frames: np.ndarray) -> np.ndarray:
        values = self._arrangement.apply(frames)
        if self.likelihoods is False:
            values[~is_seen(values)] = np.nan
            values[..., LIKELIHOOD] = np.nan
        return values

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return is_seen(values[:, : self.animals * len(self.keypoints)]).sum(-1) > 0

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        """What one animal does to another takes two to measure. Telling them apart takes all."""
        seen = is_seen(cut.frames[:, : self.animals * len(self.keypoints)]).reshape(len(cut.frames), self.animals, -1)
        last_seconds = past.hold("keypoint seen", np.where(seen.any(1), cut.seconds[:, None], np.nan))[cut.lasts]
        unseen = np.where(np.isnan(last_seconds), np.inf, cut.seconds[cut.lasts, None] - last_seconds)
        cut = replace(cut, unseen_seconds=unseen.astype(np.float32))
        if self.animals == 1:
            return cut
        count = seen.any(-1).sum(-1, keepdims=True)
        needed = self.animals if "identity" in self.streams else 2
        return measured_only(cut, ~stay_lost(count >= needed, cut.seconds, past)[:, 0])

    def _new_features(self, past: Past) -> Features:
        return PoseFeatures(self.skeleton, self.fps, list(self.streams), self.height_axis, self.version, past)


@remembered(most=_FILES_LOOKED_AT)
def _read_tracks(path: Path) -> Tracks:
    return require_format(path).read(path, ReadOptions())


def _require_dimensions(tracks: Tracks, is_3d: bool) -> None:
    if tracks.is_3d != is_3d:
        raise InputError(
            f"{tracks.path}: holds {2 + tracks.is_3d}D points, but the rows are made from {2 + is_3d}D ones."
        )


def _stated_rate(path: Path) -> float:
    if rate := rate_of_video(path) or own_rate(_read_tracks(path)):
        return rate
    raise InputError(f"{path}: does not hold its frame rate. Pass it with --fps, such as --fps 30.")


def _fullest(detections: np.ndarray, animals: int) -> np.ndarray:
    """So many of the detections [any, points, values]: the surest, or all of them and `UNLISTED` ones."""
    sureness = np.where(is_seen(detections), np.fmin(detections[..., LIKELIHOOD], 1), 0).sum(-1)
    kept = detections[np.sort(np.argsort(-sureness, kind="stable")[:animals])]
    return np.concatenate([kept, np.full((animals - len(kept), *kept.shape[1:]), UNLISTED)])
