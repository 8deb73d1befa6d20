"""Where the animals are at the end of each row, in units that carry over between cages and cameras."""

from dataclasses import dataclass

import numpy as np

from ssm_hf.formats.pose.tracks import Skeleton, Z
from ssm_hf.formats.spool import blocks
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past, known_mean

MIN_LIKELIHOOD = 0.1  # Low, since some trackers rarely pass 0.7.
STALE_SECONDS = 0.5  # A lost point is taken to be where it was for this long.
_LONGEST_AGE_SECONDS = 10.0
_FARTHEST_PIXELS = 1e9
_NOWHERE = (0, -1, -999, -9999)  # What trackers write as both x and y of a point that they did not find.


@dataclass(frozen=True)
class Bodies:
    """Positions are complex numbers, x + iy, in the recording's own unit; NaN where unknown.

    Attributes:
        points: [rows, animals, keypoints]
        centres: [rows, animals] The mean of the known points.
        headings: [rows, animals] Unit vectors towards the first keypoints, which are the head.
        landmarks: [rows, landmarks]
        size: [rows] The usual distance of a keypoint from its animal's centre, so far.
        seen_seconds: [rows, animals, keypoints] When each point was last seen.
        age_seconds: [rows, animals, keypoints] How long ago that was.
        likelihood: [rows, animals, keypoints] The mean over the row's frames, counting 0 for a missing point.
        heights: [rows, animals, keypoints] Of 3D tracks, whose `points` are those on the floor below.
    """

    points: np.ndarray
    centres: np.ndarray
    headings: np.ndarray
    landmarks: np.ndarray
    size: np.ndarray
    seen_seconds: np.ndarray
    age_seconds: np.ndarray
    likelihood: np.ndarray
    heights: np.ndarray | None

    def in_sizes(self, values: np.ndarray) -> np.ndarray:
        """Values [rows, ...] divided by the size of a body."""
        return values * (1 / self.size).reshape(-1, *[1] * (values.ndim - 1))


def is_seen(frames: np.ndarray) -> np.ndarray:
    """Which of the points [..., values] count. A likelihood of NaN means that the tracker gives none."""
    x, y, likelihood = frames[..., 0], frames[..., 1], frames[..., 2]
    seen = (np.abs(x) < _FARTHEST_PIXELS) & (np.abs(y) < _FARTHEST_PIXELS) & ~(likelihood < MIN_LIKELIHOOD)
    if frames.shape[-1] > Z:
        seen &= np.abs(frames[..., Z]) < _FARTHEST_PIXELS
    if (alike := x == y).any():
        seen[alike] &= ~np.isin(x[alike], _NOWHERE)
    return seen


def count_seen(points: np.ndarray) -> np.ndarray:
    """[n] How many count of the points [n, any, values], which may be very many."""
    return np.concatenate([is_seen(block).sum(-1, np.uint16) for block in blocks(points)])


def any_seen(points: np.ndarray) -> bool:
    return any(is_seen(block).any() for block in blocks(points))


def positions(points: np.ndarray) -> np.ndarray:
    """Points [..., (x, y, likelihood)] as x + iy; NaN where they do not count."""
    seen = is_seen(points)
    x, y = (np.where(seen, points[..., axis], np.nan) for axis in (0, 1))
    return x + 1j * y


def locate_bodies(cut: RowFrames, skeleton: Skeleton, past: Past) -> Bodies:
    seen, lasts = is_seen(cut.frames), cut.lasts
    held = past.hold("points", positions(cut.frames))[lasts]
    seen_seconds = past.hold("seen", np.where(seen, cut.seconds[:, None], np.nan))[lasts]
    age_seconds = np.fmin(cut.seconds[lasts, None] - seen_seconds, _LONGEST_AGE_SECONDS)
    likelihood = cut.mean(np.where(seen, np.fmin(cut.frames[..., 2], 1), 0))
    tracked = skeleton.animals * len(skeleton.keypoints)

    def by_animal(values: np.ndarray) -> np.ndarray:
        return values[:, :tracked].reshape(len(values), skeleton.animals, -1)

    # The margin keeps a point of exactly this age from depending on how its time was rounded.
    points = by_animal(np.where(age_seconds < STALE_SECONDS - 1e-4, held, np.nan))
    centres, heights = known_mean(points, -1), None
    if cut.frames.shape[-1] > Z:
        heights = by_animal(past.hold("heights", np.where(seen, cut.frames[..., Z], np.nan))[lasts])
        heights = np.where(np.isnan(points), np.nan, heights)
    offsets = points - centres[..., None]
    radii = np.abs(offsets).reshape(len(points), -1)
    size = past.mean("size", known_mean(np.where(radii > 0, radii, np.nan), -1))
    return Bodies(
        points=points,
        centres=centres,
        headings=direction(known_mean(offsets / np.arange(1, offsets.shape[-1] + 1), -1)),
        landmarks=held[:, tracked:],
        size=size if len(skeleton.keypoints) > 1 else np.ones(len(points)),
        seen_seconds=by_animal(seen_seconds),
        age_seconds=by_animal(age_seconds),
        likelihood=by_animal(likelihood),
        heights=heights,
    )


def direction(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors; NaN for a vector of no length."""
    lengths = np.abs(vectors)
    return vectors * (1 / np.where(lengths > 0, lengths, np.nan))
