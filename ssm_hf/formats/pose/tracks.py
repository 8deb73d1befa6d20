"""What every pose format is read as."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.spool import BLOCK_VALUES, Spool, blocks, spooled, unload
from ssm_hf.formats.tables.timing import Timing

MAX_ANIMALS = 32
MAX_KEYPOINTS = 256
MAX_POINTS = 100_000_000  # Frames times points: two days of two animals with ten keypoints at 30 frames a second.
UNTRACKED = -1
# A point's values are x, y and its likelihood, and then z if it has one.
LIKELIHOOD, Z = 2, 3

# From the rate that is expected, which tells the unit of bare numbers, to the times and `frames` of a file's rows.
FrameClock = Callable[[float | None], Timing | None]


@dataclass(frozen=True)
class Skeleton:
    """What a frame holds: each animal's keypoints in turn, then the landmarks (corners, objects)."""

    keypoints: tuple[str, ...]
    animals: int = 1
    landmarks: tuple[str, ...] = ()

    @property
    def points(self) -> int:
        return self.animals * len(self.keypoints) + len(self.landmarks)

    @property
    def names(self) -> tuple[str, ...]:
        return self.keypoints + self.landmarks

    def __str__(self) -> str:
        landmarks = f" and the landmarks {some(self.landmarks)}" if self.landmarks else ""
        return f"{self.animals} animal{'s' * (self.animals != 1)} with the keypoints {some(self.keypoints)}{landmarks}"


@dataclass(frozen=True)
class Tracks:
    """A tracker's detections, in order of frame. A track need not be an animal: trackers start one after each loss.

    Attributes:
        skeleton: As the file has it, with an animal for each track.
        frame_count: The frames from number 0 to the last that the file mentions.
        frames: [detections] The number of each one's frame.
        tracks: [detections] The number of its track, or `UNTRACKED`.
        points: [detections, keypoints, values] x, y, likelihood and perhaps z, NaN where the tracker gave nothing.
        landmarks: [frame_count, landmarks, values] The points that the file gives to no animal, if it has any.
        are_named: Whether each track stands for one individual throughout.
        reaches_end: Whether the file goes on to the video's last frame, even if nothing was detected there.
        fps: The frames a second, if they are stated.
        clock: The file's own times, if it has a column of them.
        names: What the file calls each track, if it names them.
    """

    path: Path
    skeleton: Skeleton
    frame_count: int
    frames: np.ndarray
    tracks: np.ndarray
    points: np.ndarray
    landmarks: np.ndarray | None = None
    are_named: bool = False
    reaches_end: bool = False
    fps: float | None = None
    clock: FrameClock | None = None
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        names = self.skeleton.names
        if len(names) > MAX_KEYPOINTS:
            raise InputError(f"{self.path}: has more than the {MAX_KEYPOINTS} keypoints allowed. Export fewer.")
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{self.path}: has two points called {quote(twice[0])}. Rename one.")
        require_points(self.path, self.frame_count * len(names))
        if not self.frame_count:
            raise InputError(f"{self.path}: holds no frames. Export the tracks again.")

    @property
    def is_3d(self) -> bool:
        return self.points.shape[-1] > Z

    @property
    def has_likelihoods(self) -> bool:
        return not all(np.isnan(block[..., LIKELIHOOD]).all() for block in blocks(self.points))


def coordinates(points: np.ndarray) -> list[int]:
    """Where x, y and perhaps z are along the last axis."""
    return [axis for axis in range(points.shape[-1]) if axis != LIKELIHOOD]


def without_likelihoods(xy: np.ndarray) -> np.ndarray:
    return np.concatenate([xy, np.full((*xy.shape[:-1], 1), np.nan)], axis=-1)


def detections_in(path: Path, parts: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame, slot and points of each detection, from blocks [frames, slots, keypoints, 2], NaN if empty."""
    places, points, start, count = [], Spool(), 0, 0
    for block in parts:
        frames, slots = np.nonzero(~np.isnan(block).all((2, 3)))
        require_points(path, count := count + len(frames) * block.shape[2])
        places.append(np.array([start + frames, slots], np.int32))
        points.add(without_likelihoods(block[frames, slots]))
        start += len(block)
    frames, slots = np.hstack(places)
    return frames, slots, points.array()


def at_frames(
    values: np.ndarray, frames: np.ndarray, wanted: range, places: np.ndarray | None = None, count: int = 1
) -> np.ndarray:
    """[wanted frames, count × any, values], NaN where there are no `values` [n, any, values] with such `frames` [n].

    Those are in order. `places` [n] says which of a frame's `count` places each takes, or is negative for none.
    """
    step = max(1, BLOCK_VALUES // (count * math.prod(values.shape[1:]) * wanted.step))

    def parts() -> Iterator[np.ndarray]:
        for own in (wanted[start : start + step] for start in range(0, len(wanted), step)):
            first, last = np.searchsorted(frames, np.array([own[0], own[-1] + 1], frames.dtype))
            rows, between = np.divmod(frames[first:last] - own[0], own.step)
            at = np.zeros_like(rows) if places is None else places[first:last]
            kept = np.flatnonzero((at >= 0) & (between == 0))
            part = np.full((len(own), count, *values.shape[1:]), np.nan)
            part[rows[kept], at[kept]] = values[first + kept]
            unload(values)
            yield part.reshape(len(own), -1, values.shape[-1])

    return spooled(parts())


def require_points(path: Path, points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"{path}: spans {points:,} points, and the limit is {MAX_POINTS:,}. Split the recording.")
