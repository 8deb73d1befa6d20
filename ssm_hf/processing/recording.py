"""A recording, whatever its format: its frames, each frame's own time, and where nothing was measured."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError, some
from ssm_hf.formats.pose.tracks import Tracks

MAX_RATE = 100_000


@dataclass(frozen=True)
class Frames:
    """Some consecutive frames.

    Attributes:
        seconds: [n] When each was taken.
        values: [n, ...] Numbers, or an object array of pictures.
        measured: [n] False for a frame that holds nothing, as when the tracker has lost every animal.
        until_seconds: No later frame comes before this.
    """

    seconds: np.ndarray
    values: np.ndarray
    measured: np.ndarray
    until_seconds: float

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        parts = zip(*((piece.seconds, piece.values, piece.measured) for piece in pieces), strict=True)
        seconds, values, measured = map(np.concatenate, parts)
        return cls(seconds, values, measured, pieces[-1].until_seconds)

    def __getitem__(self, index: slice | np.ndarray) -> "Frames":
        return Frames(self.seconds[index], self.values[index], self.measured[index], self.until_seconds)

    def split(self, size: int) -> Iterator["Frames"]:
        """Pieces of at most `size` frames."""
        for stop in range(size, len(self.seconds) + size, size):
            until_seconds = float(self.seconds[stop]) if stop < len(self.seconds) else self.until_seconds
            yield replace(self[stop - size : stop], until_seconds=until_seconds)


@dataclass(frozen=True)
class Recording:
    """An open recording, whose `pieces` can be read once.

    Attributes:
        fps: Its usual frames a second.
        stated_seconds: Its length, as far as that is known before it is read.
        missing_share: The share of its points or values that are missing.
        fps_origin: For the user, what gave `fps`, if the recording did: "the column 'time'".
        frame_seconds: The time of each frame number, where that is not simply each frame's in turn.
        tracks: Those that it was read as, if it is pose.
        frame_step: From one tracked frame's number to the next, usually. A tracker may skip frames to save time.
    """

    fps: float
    pieces: Iterable[Frames]
    stated_seconds: float
    missing_share: float = 0.0
    fps_origin: str = ""
    frame_seconds: np.ndarray | None = None
    tracks: Tracks | None = None
    frame_step: float = 1.0


def paired(points: np.ndarray, picture: object) -> np.ndarray:
    """One frame of a tracked video."""
    return np.array((points, picture), [("points", float, points.shape), ("picture", object)])


def require_rate(value: float | None, option: str) -> None:
    if value is not None and not (math.isfinite(value) and 0.001 <= value <= MAX_RATE):
        raise InputError(f"{option} {value:g}: a rate must be from 0.001 to {MAX_RATE:,} a second.")


def require_length(source: object, seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds + 1:
        raise InputError(f"{source}: is longer than the {max_seconds / 60:,.0f} minutes allowed here. Split it.")


def by_name(frame: Mapping[str, Any], names: Sequence[str], source: str) -> list[Any]:
    """The values of a frame that names them, in the order of `names`. None stands for one that it leaves out."""
    if unknown := frame.keys() - names:
        raise InputError(f"{source}: names {some(sorted(map(str, unknown)))}, but the model has {some(names, 40)}.")
    return [frame.get(name) for name in names]


def as_numbers(frame: object, source: str, count: int | None = None) -> np.ndarray:
    """A float64 copy of a user's frame: flat, if it must hold `count` values."""
    try:
        values = np.array(frame, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: a frame is not an array of numbers ({error}).") from None
    if values.size <= 1 and np.isnan(values).all():  # A lone NaN or None stands for a frame in which all is lost.
        return np.full(count or 0, np.nan)
    if count not in (None, values.size):
        raise InputError(f"{source}: has {values.size} values, but the model needs {count} at a time.")
    return values if count is None else values.ravel()
