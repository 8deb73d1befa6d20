"""Times for frames that bring none, from when they arrive."""

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")

# Rows in a live source's silence repeat its last frame; after a longer silence they are not worth making up.
LONGEST_SILENCE_ROWS = 10
_HASTE = 8  # Frames that come this many times faster than usual had been held up somewhere.
_PAUSE = 4  # After this many times their usual spacing, frames were missed.
_PACE_FRAMES = 10
_KEPT_LEAD_SECONDS = 0.25


class Times(NamedTuple):
    """Frames' `seconds` from the first, and the `moments` on `time.perf_counter` at which they were probably taken."""

    seconds: np.ndarray
    until_seconds: float
    moments: np.ndarray


class ArrivalClock:
    """Follows a source's real pace, and spreads a burst of frames over the silence before it.

    A burst may come all at once, as from a pipe that is not flushed, or frame by frame. In the second case its first
    frame takes the present time and the others run ahead of it, a lead that the next silence makes up.
    """

    def __init__(self, fps: float) -> None:
        self._pace = 1 / fps
        self._moment: float | None = None
        self._seconds = self._until_seconds = self._lead = self._lag = self._silence = 0.0
        # What has come in haste since the last wait.
        self._hasty_frames, self._hasty_seconds = 0, 0.0

    def times(self, count: int, moment: float, waited_seconds: float) -> Times:
        """For so many frames that arrived together at `moment`, after the reader had waited so long for them."""
        if self._moment is None:
            step, self._seconds, self._silence = self._pace, (count - 1) * self._pace, waited_seconds
        else:
            step = self._advance(count, moment - self._moment, waited_seconds)
        self._moment, before = moment, step * np.arange(count - 1, -1, -1)
        # A frame is given the middle of its own interval, and the next one is promised for the middle of the next.
        # So a row is closed by its last frame, and jitter neither delays that nor leaves a row empty.
        seconds = self._seconds - before + self._pace / 2
        seconds[0] -= self._pace / 2
        seconds = np.maximum(seconds, self._until_seconds)
        self._until_seconds = max(self._until_seconds, self._seconds + 1.5 * self._pace)
        return Times(seconds, self._until_seconds, moment - np.minimum(self._lag + before, self._silence))

    def _advance(self, count: int, elapsed: float, waited: float) -> float:
        """Move on to the last of the frames, and return their spacing."""
        usual = count * self._pace
        if waited < usual / _HASTE:
            self._seconds += usual
            self._lead += usual - elapsed
            self._lag = max(0, self._lag + elapsed - usual)
            self._hasty_frames, self._hasty_seconds = self._hasty_frames + count, self._hasty_seconds + elapsed
            return self._pace
        made_up = min(self._lead, max(0, elapsed - usual))
        self._lead, self._lag, self._silence = min(self._lead - made_up, _KEPT_LEAD_SECONDS), max(0, made_up), waited
        self._seconds += elapsed - made_up
        step, pace = (elapsed - made_up) / count, self._pace
        frames, seconds = count + self._hasty_frames, elapsed + self._hasty_seconds
        self._pace += (min(seconds / frames, 2 * pace) - pace) * min(frames / _PACE_FRAMES, 0.5)
        self._hasty_frames, self._hasty_seconds = 0, 0.0
        return step if step <= _PAUSE * pace else pace


def with_waits(items: Iterable[T]) -> Iterator[tuple[T, float, float]]:
    """Each item, the moment at which it came, and how long it was waited for."""
    asked = time.perf_counter()
    for item in items:
        moment = time.perf_counter()
        yield item, moment, moment - asked
        asked = time.perf_counter()
