"""What every pose format is read as."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, some

MAX_ANIMALS = 32
MAX_KEYPOINTS = 256
MAX_POINTS = 100_000_000  # Frames times points: two days of two animals with ten keypoints at 30 frames a second.


@dataclass(frozen=True)
class Skeleton:
    """What a frame holds: each animal's keypoints in turn, then the landmarks (corners, objects)."""

    keypoints: tuple[str, ...]
    animals: int = 1
    landmarks: tuple[str, ...] = ()

    @property
    def points(self) -> int:
        return self.animals * len(self.keypoints) + len(self.landmarks)

    def __str__(self) -> str:
        landmarks = f" and the landmarks {some(self.landmarks)}" if self.landmarks else ""
        return f"{self.animals} animal{'s' * (self.animals > 1)} with the keypoints {some(self.keypoints)}{landmarks}"


@dataclass(frozen=True)
class Pose:
    """`points` is [frames, skeleton.points, 3]: x, y and likelihood, NaN where the tracker gave nothing."""

    path: Path
    skeleton: Skeleton
    points: np.ndarray

    def arranged_as(self, wanted: Skeleton) -> np.ndarray:
        """The points in the order of another skeleton with the same names."""
        own = self.skeleton
        differing = (set(own.keypoints) ^ set(wanted.keypoints)) | (set(own.landmarks) ^ set(wanted.landmarks))
        if differing or own.animals != wanted.animals:
            raise InputError(
                f"{self.path}: holds {own}, but the model or the other files have {wanted}"
                + (f" (they differ in {some(sorted(differing))})" if differing else "")
                + ". Track every recording with the same skeleton and one track for each animal."
            )
        size = len(own.keypoints)
        order = [
            animal * size + own.keypoints.index(name) for animal in range(own.animals) for name in wanted.keypoints
        ]
        order += [own.animals * size + own.landmarks.index(name) for name in wanted.landmarks]
        return self.points if own == wanted else self.points[:, order]


def require_limits(path: Path, skeleton: Skeleton, frames: int) -> None:
    if skeleton.animals > MAX_ANIMALS:
        raise InputError(
            f"{path}: has {skeleton.animals} tracks, and the limit is {MAX_ANIMALS}. Merge them into one per animal."
        )
    if len(skeleton.keypoints) + len(skeleton.landmarks) > MAX_KEYPOINTS:
        raise InputError(f"{path}: has more than the {MAX_KEYPOINTS} keypoints allowed. Export fewer.")
    if frames * skeleton.points > MAX_POINTS:
        raise InputError(
            f"{path}: has {frames:,} frames of {skeleton.points} points, and the limit is {MAX_POINTS:,} points "
            "in all. Split the recording."
        )
