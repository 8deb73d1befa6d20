"""An open source, whatever its kind."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ssm_hf.processing.recording import Frames


@dataclass(frozen=True)
class Arrival:
    """Frames that came together.

    Attributes:
        moments: When each frame came, on `time.perf_counter`; for a burst, when it would have come alone.
        dropped: How many frames were dropped just before these.
        held_seconds: For how long the sender held frames back, at most.
    """

    piece: Frames
    moments: np.ndarray
    dropped: int = 0
    held_seconds: float = 0.0

    @classmethod
    def now(cls, piece: Frames) -> Self:
        return cls(piece, np.full(len(piece.seconds), time.perf_counter()))

    def later_by(self, seconds: float) -> Self:
        """The same frames on a clock that reads so much more."""
        if not seconds:
            return self
        piece = replace(
            self.piece, seconds=self.piece.seconds + seconds, until_seconds=self.piece.until_seconds + seconds
        )
        return replace(self, piece=piece)


@dataclass(frozen=True)
class Feed:
    """A source that is open.

    Attributes:
        name: For messages; it holds no password.
        arrivals: Its frames. None stands for a while without any, and lets the reader stop.
        fps: Its frames a second, as stated or assumed.
        timed_by: What gives its frames their times: the recording or stream itself, their count, or their arrival.
        kind: A "file" has its next frames ready. A "pipe" makes us wait, but also waits for us. A "live" source
            waits for nobody, so frames are dropped if they are not taken in time.
    """

    name: str
    arrivals: Iterator[Arrival | None]
    fps: float
    timed_by: Literal["source", "count", "arrival"]
    kind: Literal["file", "pipe", "live"]


def at_real_pace(frames: Iterable[Frames], fps: float) -> Iterator[Arrival]:
    """Single recorded frames, each arriving when it is due, so that slow decoding shows as delay."""
    start = math.nan
    for frame in frames:
        seconds = float(frame.seconds[0])
        start = time.perf_counter() - seconds if math.isnan(start) else start
        # A file knows how long the pause after a frame is; a live source could not.
        yield Arrival(replace(frame, until_seconds=min(frame.until_seconds, seconds + 1 / fps)), start + frame.seconds)
