"""Frames of keypoints as stick figures, in few enough bytes that a page can hold every row's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.processing.pose.bodies import is_seen

UNSEEN = -1
MAX_SKETCHED_POINTS = 2_000_000
_EXTENT, _MARGIN = 900, 50
_MEASURED_BODIES = 200


@dataclass(frozen=True)
class Sketches:
    """Keypoints on one scale for a whole recording.

    Attributes:
        points: [sketches, skeleton.points, (x, y)] int16 within `size`, or `UNSEEN`.
        step: Sketch i is of frame i * step. It is 1 unless that would pass `MAX_SKETCHED_POINTS`.
        size: The width and height.
        bones: The pairs of an animal's keypoints to join.
        colors: Each animal's.
    """

    skeleton: Skeleton
    points: np.ndarray
    step: int
    size: tuple[int, int]
    bones: list[tuple[int, int]]
    colors: list[str]


@dataclass(frozen=True)
class Canvas:
    """A picture of this width and height, whose top left is at `corner` in the keypoints' own units."""

    size: tuple[int, int]
    corner: tuple[float, float] = (0, 0)
    scale: float = 1

    @classmethod
    def around(cls, places: np.ndarray) -> Self:
        """One that holds the `seen_places`, but for the odd point that a tracker throws far out of the arena."""
        seen = places[~np.isnan(places[..., 0])]
        low, high = np.percentile(seen if len(seen) else np.zeros((1, 2)), [0.5, 99.5], axis=0)
        scale = _EXTENT / max((high - low).max(), 1e-9)
        width, height = np.ceil((high - low) * scale).astype(int) + 2 * _MARGIN
        return cls((int(width), int(height)), tuple(low - _MARGIN / scale), scale)

    def place(self, places: np.ndarray) -> np.ndarray:
        """Where places [..., 2] are in it; NaN if outside."""
        scaled = (places - self.corner) * self.scale
        return np.where(((scaled >= 0) & (scaled <= self.size)).all(-1, keepdims=True), scaled, np.nan)


def draw_sketches(frames: np.ndarray, skeleton: Skeleton, palette: Sequence[str]) -> Sketches:
    """Sketch keypoints [frames, points, (x, y, likelihood)]."""
    step = math.ceil(len(frames) * skeleton.points / MAX_SKETCHED_POINTS)
    places = seen_places(frames[::step])
    canvas = Canvas.around(places)
    return Sketches(
        skeleton,
        np.nan_to_num(np.rint(canvas.place(places)), nan=UNSEEN).astype(np.int16),
        step,
        canvas.size,
        find_bones(places, skeleton),
        [palette[animal % len(palette)] for animal in range(skeleton.animals)],
    )


def seen_places(frames: np.ndarray, axes: Sequence[int] = (0, 1)) -> np.ndarray:
    """Two of the values of points [..., values], or NaN for a point that was not seen."""
    return np.where(is_seen(frames)[..., None], frames[..., list(axes)], np.nan)


def find_bones(places: np.ndarray, skeleton: Skeleton) -> list[tuple[int, int]]:
    """The shortest tree through an animal's keypoints, from [frames, points, 2]. Most pose files name no bones."""
    bodies = places[:, : skeleton.animals * len(skeleton.keypoints)].reshape(-1, len(skeleton.keypoints), 2)
    bodies = bodies[(~np.isnan(bodies[..., 0])).sum(-1) > 1]
    if not len(bodies):
        return []
    sample = bodies[np.linspace(0, len(bodies) - 1, _MEASURED_BODIES).astype(int)] @ np.array([1, 1j])
    distances = np.ma.masked_invalid(np.abs(sample[:, :, None] - sample[:, None]))
    usual = np.ma.median(distances, axis=0).filled(np.inf)
    part, bones = np.arange(len(usual)), []
    for a, b in sorted(zip(*np.nonzero(np.triu(np.isfinite(usual), 1)), strict=True), key=usual.__getitem__):
        if part[a] != part[b]:
            part[part == part[b]] = part[a]
            bones.append((int(a), int(b)))
    return bones
