"""Taking frames from a source without ever falling behind it."""

import math
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from ssm_hf.live.sources import Feed
from ssm_hf.processing.recording import Frames

MIN_BACKLOG_SECONDS = 0.25
_MAX_BACKLOG_FRAMES = 50_000  # For a burst of frames that all bear nearly the same time.
_POLL_SECONDS = 0.25  # Waits are cut into these, because on Windows Ctrl-C does not end one.


@dataclass(frozen=True)
class Arrival:
    """Frames, when each arrived on `time.monotonic`, and how many were dropped just before them."""

    piece: Frames
    moments: np.ndarray
    dropped: int = 0


class Backlog:
    """The newest frames of a live source: one thread puts them, and another takes all that are there."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waiting: deque[tuple[Frames, float]] = deque()
        self._dropped = 0
        self._ended = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def put(self, piece: Frames, moment: float) -> None:
        with self._changed:
            self._waiting.append((piece, moment))
            oldest_seconds = piece.seconds[0] - self._seconds
            while self._waiting[0][0].seconds[0] < oldest_seconds or len(self._waiting) > _MAX_BACKLOG_FRAMES:
                self._waiting.popleft()
                self._dropped += 1
            self._changed.notify()

    def end(self, error: BaseException | None = None) -> None:
        with self._changed:
            self._ended, self._error = True, error
            self._changed.notify()

    def take(self) -> Arrival | None:
        """Wait for frames. After the last of them, raise the source's error or return None."""
        with self._changed:
            while not (self._waiting or self._ended):
                self._changed.wait(_POLL_SECONDS)
            waiting, dropped, self._waiting, self._dropped = self._waiting, self._dropped, deque(), 0
        if not waiting:
            if self._error:
                raise self._error
            return None
        pieces, moments = zip(*waiting, strict=True)
        return Arrival(Frames.joined(pieces), np.array(moments), dropped)


def arrivals(feed: Feed, row_seconds: float, resources: ExitStack) -> Generator[Arrival, None, None]:
    """The feed's frames: all of them if it waits for us, and otherwise those that are at most a row old.

    A live feed is read by a thread, which takes over `resources` and closes them, since a device must not be closed
    in the middle of a read.
    """
    if not feed.is_live:
        yield from (Arrival(piece, np.array([time.monotonic()])) for piece in feed.frames)
        return
    backlog, stop = Backlog(max(row_seconds, MIN_BACKLOG_SECONDS)), threading.Event()
    reader = threading.Thread(target=_read, args=(feed, backlog, stop, resources.pop_all()), daemon=True)
    reader.start()
    try:
        yield from iter(backlog.take, None)
    finally:
        stop.set()
        reader.join(2 * _POLL_SECONDS)


def _read(feed: Feed, backlog: Backlog, stop: threading.Event, resources: ExitStack) -> None:
    start = math.nan
    try:
        with resources:
            for piece in feed.frames:
                moment, seconds = time.monotonic(), float(piece.seconds[0])
                if feed.paced_fps:
                    start = moment - seconds if math.isnan(start) else start
                    # A frame counts as arriving when it is due, so that slow decoding shows as delay.
                    moment = start + seconds
                    # A file knows how long the pause after a frame is; a live source could not.
                    piece = replace(piece, until_seconds=min(piece.until_seconds, seconds + 1 / feed.paced_fps))
                if stop.wait(max(0, moment - time.monotonic())):
                    break
                backlog.put(piece, moment)
    except BaseException as error:
        backlog.end(error)
    else:
        backlog.end()
