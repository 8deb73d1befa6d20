"""Frames of keypoints as stick figures, in few enough bytes that a page can hold every row's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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


def draw_sketches(frames: np.ndarray, skeleton: Skeleton, palette: Sequence[str]) -> Sketches:
    """Sketch keypoints [frames, points, (x, y, likelihood)]."""
    step = math.ceil(len(frames) * skeleton.points / MAX_SKETCHED_POINTS)
    seen = is_seen(frames[::step])
    places = np.where(seen[..., None], frames[::step, :, :2], np.nan)
    # Trackers throw the odd point far out of the arena.
    low, high = np.percentile(places[seen] if seen.any() else np.zeros((1, 2)), [0.5, 99.5], axis=0)
    scale = _EXTENT / max((high - low).max(), 1e-9)
    size = np.ceil((high - low) * scale).astype(int) + 2 * _MARGIN
    scaled = np.rint((places - low) * scale) + _MARGIN
    inside = ((scaled >= 0) & (scaled <= size)).all(-1, keepdims=True)
    bodies = places[:, : skeleton.animals * len(skeleton.keypoints)].reshape(-1, len(skeleton.keypoints), 2)
    return Sketches(
        skeleton,
        np.where(inside, scaled, UNSEEN).astype(np.int16),
        step,
        (int(size[0]), int(size[1])),
        _bones(bodies),
        [palette[animal % len(palette)] for animal in range(skeleton.animals)],
    )


def _bones(bodies: np.ndarray) -> list[tuple[int, int]]:
    """The shortest tree through the keypoints of [bodies, keypoints, 2], since most pose files name no bones."""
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
