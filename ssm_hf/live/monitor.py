"""One source of a `stream`: passing its frames on, and saying at once when something is wrong with it."""

import logging
import threading
import time

from ssm_hf.errors import InputError
from ssm_hf.live.clock import LONGEST_SILENCE_ROWS
from ssm_hf.live.detector import LiveDetector
from ssm_hf.live.feeds import Arrival
from ssm_hf.live.lines import Log
from ssm_hf.live.pacing import Reader
from ssm_hf.live.sources import FeedOptions, Source
from ssm_hf.shards.gaps import BRIDGED_SECONDS

logger = logging.getLogger(__name__)

_ROWS_TO_JUDGE_RATE = 20
_START_SECONDS = 2  # A URL starts with a burst of the frames that came while it was being opened.
_FIRST_FRAME_SECONDS = 10.0  # A tracker has its own model to load.
_BURST_SECONDS = 0.25
_STALE_SECONDS = 1.0


class SourceMonitor:
    """Opens one source, and stands between its reader and the detector.

    Attributes:
        is_over: Whether the source has ended or failed.
        is_stalled: Whether its frames have stopped for now.
        error: Why it failed.
    """

    def __init__(self, source: Source, options: FeedOptions, detector: LiveDetector, log: Log) -> None:
        self.name, self._detector, self._log, self._row_rate = source.name, detector, log, detector.processor.fps
        # Its clock starts at 0, unless it goes on from a saved state.
        self._start_seconds = detector.add(source.name, ready_made=source.gives_rows(detector.processor))
        self.reader = Reader(source.open(detector.processor, options), 1 / self._row_rate)
        self.feed, self._streams = self.reader.feed, detector.stream_names(source.name)
        self._seconds, self._frames, self._heard_moment = self._start_seconds, 0, 0.0
        self.is_over = self.is_stalled = self._has_stalled = False
        self.error: InputError | None = None
        self._warnings: set[str] = set()

    def start(self, news: threading.Event) -> None:
        self._heard_moment = time.perf_counter()
        self.reader.start(news)
        model = {"classes": self._detector.description.classes, "rows_per_second": self._row_rate}
        model["horizon_seconds"] = self._detector.horizon_seconds
        self._write("start", self._seconds, **model, source_fps=self.feed.fps, timed_by=self.feed.timed_by)

    def collect(self) -> None:
        """Give the detector what has come. A source that fails does not stop the others."""
        try:
            if arrival := self.reader.take():
                self._pass_on(arrival.later_by(self._start_seconds))
            elif self.reader.is_over:
                self._end()
            else:
                self._notice_stall()
        except InputError as error:
            self._end(error)
        except OSError as error:
            self._end(InputError(f"{self.feed.name}: cannot be read any more ({error.strerror})."))

    def _pass_on(self, arrival: Arrival) -> None:
        seconds, heard = arrival.piece.seconds, self.reader.heard_moment or self._heard_moment
        if self.is_stalled:
            self._write("resumed", seconds[0], silent_seconds=round(heard - self._heard_moment, 3))
        self.is_stalled, self._heard_moment = False, heard
        # A tracker fills its pipe while the model loads, and nothing tells how long ago it saw those frames.
        is_stale = self.feed.timed_by == "arrival" and not self._frames and seconds[-1] - seconds[0] > _STALE_SECONDS
        is_late = self.feed.kind == "live" and (seconds[0] - self._seconds) * self._row_rate > LONGEST_SILENCE_ROWS
        self._frames, self._seconds = self._frames + len(seconds) + arrival.dropped, float(seconds[-1])
        for name in self._streams:
            self._log.count_frames(name, len(seconds) + arrival.dropped, arrival.dropped)
        if arrival.dropped or is_late:
            self._detector.skip_to(float(seconds[0]), source=self.name)
        self._detector.put(self.name, arrival, is_stale)
        self._check_pace(arrival, self._seconds - self._start_seconds)

    def _check_pace(self, arrival: Arrival, elapsed_seconds: float) -> None:
        if arrival.dropped and elapsed_seconds > _START_SECONDS:
            self._warn("frames come faster than they are scored, so some are being dropped.")
        if arrival.held_seconds > _BURST_SECONDS:
            self._warn(
                "frames come in bursts, which delays triggers by up to %.1f s. Let the sender flush after each frame "
                "(in Python: print(..., flush=True), or python -u).",
                arrival.held_seconds,
            )
        # A source that states too low a rate is refused; one that turns out slow is not cut off in mid-experiment.
        is_steady = not self._has_stalled and elapsed_seconds * self._row_rate >= _ROWS_TO_JUDGE_RATE
        if is_steady and self.feed.kind == "live" and (fps := self._frames / elapsed_seconds) < 0.9 * self._row_rate:
            self._warn("gives %.1f frames a second, and the model needs %g. Scores will suffer.", fps, self._row_rate)

    def _notice_stall(self) -> None:
        heard = self.reader.heard_moment
        silent_seconds = time.perf_counter() - (heard or self._heard_moment)
        longest_seconds = max(BRIDGED_SECONDS, 2 / self._row_rate) if heard else _FIRST_FRAME_SECONDS
        if silent_seconds > longest_seconds and not self.is_stalled:
            self.is_stalled, self._has_stalled = True, bool(heard)
            self._write("stalled", self._seconds, silent_seconds=round(silent_seconds, 3))

    def _end(self, error: InputError | None = None) -> None:
        self.is_over, self.error = True, error
        self.reader.stop()
        if error or any(self._streams):
            self._write("end", self._seconds, **({"error": str(error)} if error else {}))

    def _write(self, kind: str, seconds: float, **fields: object) -> None:
        for name in self._streams:
            self._log.write(kind, name, seconds=round(seconds, 6), **fields)

    def _warn(self, message: str, *values: float) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning(f"%s: {message}", self.feed.name, *values)
