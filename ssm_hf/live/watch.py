"""One source of a `stream`: passing its frames on, and saying at once when something is wrong with it."""

import logging
import time

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.live.clock import LONGEST_SILENCE_ROWS
from ssm_hf.live.detector import LiveDetector
from ssm_hf.live.feeds import Arrival, Feed
from ssm_hf.live.lines import Log
from ssm_hf.live.pacing import Reader
from ssm_hf.live.readings import Reading
from ssm_hf.live.sources import Source
from ssm_hf.shards.gaps import BRIDGED_SECONDS

logger = logging.getLogger(__name__)

_ROWS_TO_JUDGE_RATE = 20
_START_SECONDS = 2  # A URL starts with a burst of the frames that came while it was being opened.
_FIRST_FRAME_SECONDS = 10.0  # A tracker has its own model to load.
_BURST_SECONDS = 0.25
_STALE_SECONDS = 1.0


class Watch:
    """Stands between one source's reader and the detector.

    Attributes:
        streams: The names that its readings have, one for each cage.
        is_over: Whether the source has ended or failed.
        is_stalled: Whether its frames have stopped for now.
        error: Why it failed.
    """

    def __init__(
        self, source: Source, feed: Feed, reader: Reader, start_seconds: float, detector: LiveDetector, log: Log
    ) -> None:
        """`start_seconds` is where the source's clock starts: 0, unless it goes on from a saved state."""
        self.source, self._feed, self._reader, self._detector, self._log = source, feed, reader, detector, log
        self.streams, self.is_over = detector.streams(source.name), False
        self.error: InputError | None = None
        self._rate, self._start_seconds, self._frames = detector.processor.fps, start_seconds, 0
        self._opened_moment = self._heard_moment = time.perf_counter()
        self._seconds, self._moments = np.array([start_seconds]), np.array([self._opened_moment])
        self.is_stalled = self._has_stalled = False
        self._warnings: set[str] = set()
        facts = {"classes": detector.description.classes, "rows_per_second": self._rate}
        facts |= {"horizon_seconds": detector.horizon_seconds, "source_fps": feed.fps, "timed_by": feed.timed_by}
        self._write("start", seconds=round(start_seconds, 6), **facts)

    def collect(self) -> None:
        """Give the detector what has come. A source that fails does not stop the others."""
        try:
            if arrival := self._reader.take():
                self._pass_on(arrival.later_by(self._start_seconds))
            elif self._reader.is_over:
                self._end()
            else:
                self._notice_stall()
        except InputError as error:
            self._fail(error)
        except OSError as error:
            self._fail(InputError(f"{self._feed.name}: cannot be read any more ({error.strerror})."))

    def delay_seconds(self, reading: Reading) -> float:
        """The time since the row's last frame came."""
        place = int(np.searchsorted(self._seconds, reading.last_frame_seconds, side="right")) - 1
        return time.perf_counter() - float(self._moments[max(place, 0)])

    def _pass_on(self, arrival: Arrival) -> None:
        seconds, heard = arrival.piece.seconds, self._reader.heard_moment or self._opened_moment
        if self.is_stalled:
            self._write("resumed", seconds=round(seconds[0], 6), silent_seconds=round(heard - self._heard_moment, 3))
        self.is_stalled, self._heard_moment = False, heard
        # A tracker fills its pipe while the model loads, and nothing tells how long ago it saw those frames.
        is_stale = self._feed.timed_by == "arrival" and not self._frames and seconds[-1] - seconds[0] > _STALE_SECONDS
        self._frames += len(seconds) + arrival.dropped
        is_late = self._feed.kind == "live" and (seconds[0] - self._seconds[-1]) * self._rate > LONGEST_SILENCE_ROWS
        for name in self.streams:
            self._log.count_frames(name, len(seconds) + arrival.dropped, arrival.dropped)
        if arrival.dropped or is_late:
            self._detector.skip_to(float(seconds[0]), source=self.source.name)
        self._detector.put(
            arrival.piece, source=self.source.name, moments=arrival.moments - (np.inf if is_stale else 0)
        )
        self._seconds = np.concatenate([self._seconds[-1:], seconds])
        self._moments = np.concatenate([self._moments[-1:], arrival.moments])
        self._judge(arrival, float(seconds[-1]) - self._start_seconds)

    def _judge(self, arrival: Arrival, elapsed_seconds: float) -> None:
        if arrival.dropped and elapsed_seconds > _START_SECONDS:
            self._warn("frames come faster than they are scored, so some are being dropped.")
        if arrival.held_seconds > _BURST_SECONDS:
            self._warn(
                "frames come in bursts, which delays triggers by up to %.1f s. Let the sender flush after each frame "
                "(in Python: print(..., flush=True), or python -u).",
                arrival.held_seconds,
            )
        # A source that states too low a rate is refused; one that turns out slow is not cut off in mid-experiment.
        is_steady = not self._has_stalled and elapsed_seconds * self._rate >= _ROWS_TO_JUDGE_RATE
        if is_steady and self._feed.kind == "live" and (fps := self._frames / elapsed_seconds) < 0.9 * self._rate:
            self._warn("gives %.1f frames a second, and the model needs %g. Scores will suffer.", fps, self._rate)

    def _notice_stall(self) -> None:
        heard = self._reader.heard_moment
        silent_seconds = time.perf_counter() - (heard or self._opened_moment)
        longest_seconds = max(BRIDGED_SECONDS, 2 / self._rate) if heard else _FIRST_FRAME_SECONDS
        if silent_seconds > longest_seconds and not self.is_stalled:
            self.is_stalled, self._has_stalled = True, bool(heard)
            self._write("stalled", seconds=round(self._seconds[-1], 6), silent_seconds=round(silent_seconds, 3))

    def _fail(self, error: InputError) -> None:
        self.error = error
        self._reader.stop()
        self._end(error=str(error))

    def _end(self, **fields: str) -> None:
        self.is_over = True
        if any(self.streams) or fields:
            self._write("end", seconds=round(self._seconds[-1], 6), **fields)

    def _write(self, kind: str, **fields: object) -> None:
        for name in self.streams:
            self._log.write(kind, name, **fields)

    def _warn(self, message: str, *values: float) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning(f"%s: {message}", self._feed.name, *values)
