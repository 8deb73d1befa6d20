"""Taking frames from a source without ever waiting for it, or falling behind it."""

import math
import threading
import time
from collections import deque
from contextlib import AbstractContextManager, ExitStack

import numpy as np

from ssm_hf.live.feeds import Arrival, Feed
from ssm_hf.processing.recording import Frames

MIN_BACKLOG_SECONDS = 0.25
# A burst may wait until it would have been scored at a little more than its real pace.
_BURST_SHARE = 0.9
# With more than this waiting, the source is left to wait too, which bounds the memory.
_FULL_SECONDS, _FULL_PIECES = 5.0, 10_000
_CLOSING_SECONDS = 0.5


class Backlog:
    """Frames on their way from the thread that reads them. Those that have waited for over `seconds` are dropped."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waiting: deque[tuple[Arrival, float]] = deque()
        self._newest: tuple[float, float] | None = None
        self._dropped = 0
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        with self._lock:
            if not self._waiting:
                return False
            span = self._waiting[-1][0].piece.seconds[-1] - self._waiting[0][0].piece.seconds[0]
            return span > _FULL_SECONDS or len(self._waiting) > _FULL_PIECES

    def put(self, arrival: Arrival, moment: float) -> None:
        seconds = arrival.piece.seconds
        before_seconds, deadline = self._newest or (seconds[0], moment + self._seconds)
        deadline = max(moment + self._seconds, deadline + _BURST_SHARE * (seconds[-1] - before_seconds))
        self._newest = seconds[-1], deadline
        with self._lock:
            self._waiting.append((arrival, deadline))
            while self._waiting[0][1] < moment:
                self._dropped += len(self._waiting.popleft()[0].moments)

    def take(self) -> Arrival | None:
        """All that is there."""
        with self._lock:
            waiting, dropped, self._waiting, self._dropped = self._waiting, self._dropped, deque(), 0
        if len(waiting) <= 1 and not dropped:
            return waiting[0][0] if waiting else None
        pieces, moments, held = zip(*((a.piece, a.moments, a.held_seconds) for a, _ in waiting), strict=True)
        return Arrival(Frames.joined(pieces), np.concatenate(moments), dropped, max(held))


class Reader:
    """Opens a feed. It reads a file on request, and any other on a thread, which also closes it between two reads.

    Attributes:
        is_over: Whether `take` has given the last frames.
        heard_moment: When frames last came, if ever.
    """

    def __init__(self, opening: AbstractContextManager[Feed], row_seconds: float) -> None:
        self._resources = ExitStack()
        self.feed = self._resources.enter_context(opening)
        self._backlog = Backlog(max(row_seconds, MIN_BACKLOG_SECONDS) if self.feed.kind == "live" else math.inf)
        self.is_over = self._has_ended = False
        self.heard_moment: float | None = None
        self._error: Exception | None = None
        self._thread: threading.Thread | None = None
        self._closing_moment = math.inf
        self._stop, self._taken = threading.Event(), threading.Event()

    def start(self, news: threading.Event) -> None:
        """`news` is set whenever there is something to `take`."""
        self._news = news
        if self.feed.kind != "file":
            self._thread = threading.Thread(target=self._read, daemon=True)
            self._thread.start()

    def take(self) -> Arrival | None:
        """The frames that have come, if any. After the last of them, the source's error is raised."""
        if not self._thread:
            arrival = next(self.feed.arrivals, None)
            self.is_over, self.heard_moment = arrival is None, math.inf
            self._news.set()
            return arrival
        has_ended, arrival = self._has_ended, self._backlog.take()
        self._taken.set()
        if has_ended and arrival:
            self._news.set()
        self.is_over = has_ended and not arrival
        if self.is_over and self._error:
            raise self._error
        return arrival

    def stop(self) -> None:
        """Readers that are all stopped before any is closed share one wait."""
        self._closing_moment = min(self._closing_moment, time.perf_counter() + _CLOSING_SECONDS)
        self._stop.set()
        self._taken.set()

    def close(self) -> None:
        self.stop()
        if self._thread:
            self._thread.join(self._closing_moment - time.perf_counter())
        else:
            self._resources.close()

    def _read(self) -> None:
        try:
            with self._resources:
                for arrival in self.feed.arrivals:
                    if self._stop.wait(max(0, arrival.moments[-1] - time.perf_counter()) if arrival else 0):
                        break
                    if arrival:
                        self._put(arrival)
        except Exception as error:
            self._error = error
        self._has_ended = True
        self._news.set()

    def _put(self, arrival: Arrival) -> None:
        self.heard_moment = time.perf_counter()
        self._backlog.put(arrival, self.heard_moment)
        self._news.set()
        while self._backlog.is_full and not self._stop.is_set():
            self._taken.wait()
            self._taken.clear()
            self.heard_moment = time.perf_counter()
