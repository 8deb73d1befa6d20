"""Live video, from a camera's number or a URL. One that breaks off is opened again."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from ssm_hf.errors import InputError, import_extra
from ssm_hf.formats.tables.timing import RATE_TOLERANCE
from ssm_hf.formats.video import Picture, open_video
from ssm_hf.live.clock import ArrivalClock, with_waits
from ssm_hf.live.feeds import Arrival, Feed, at_real_pace
from ssm_hf.processing.processor import Processor

DEFAULT_RECONNECT_SECONDS = 30.0
_RETRY_SECONDS = 0.5
_USUAL_FPS = 30.0

# Opens a source, and tells whether it is a recording, which has an end.
Connect = Callable[[], AbstractContextManager[tuple[Feed, bool]]]


@contextmanager
def reconnecting(connect: Connect, reconnect_seconds: float | None) -> Iterator[Feed]:
    """A source that cannot be opened the first time fails at once, since its address is probably wrong."""
    patience_seconds = DEFAULT_RECONNECT_SECONDS if reconnect_seconds is None else reconnect_seconds
    with ExitStack() as connection:
        feed, is_recorded = connection.enter_context(connect())
        yield feed if is_recorded else replace(feed, arrivals=_endless(feed, connect, connection, patience_seconds))


@contextmanager
def connect_url(url: str, processor: Processor, fps: float | None) -> Iterator[tuple[Feed, bool]]:
    processor.require_pictures("The URL")
    with open_video(url, fps) as video:
        if not (video.has_times or fps or video.is_recorded):
            yield Feed(video.name, _timed(video.frames(), processor, video.fps), video.fps, "arrival", "live"), False
            return
        if fps and not 1 / RATE_TOLERANCE <= fps / video.fps <= RATE_TOLERANCE:
            raise InputError(f"{video.name}: states {video.fps:.4g} frames a second. Leave out --fps {fps:g}.")
        processor.require_source_rate(video.fps, video.name)
        frames = (processor.frames([frame.seconds], [frame], frame.until_seconds) for frame in video.frames())
        arrivals = at_real_pace(frames, video.fps) if video.is_recorded else map(Arrival.now, frames)
        yield Feed(video.name, arrivals, video.fps, "source" if video.has_times else "count", "live"), video.is_recorded


@contextmanager
def connect_camera(number: int, processor: Processor, fps: float | None) -> Iterator[tuple[Feed, bool]]:
    name = f"Camera {number}"
    processor.require_pictures(name)
    cv2 = import_extra("cv2", "video")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(number)

    def pictures() -> Iterator[Picture]:
        while True:
            delivered, bgr = capture.read()
            if not delivered:
                raise InputError(f"{name}: stopped giving frames. Check its cable, and that no other program uses it.")
            yield Picture(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))

    try:
        if not capture.isOpened():
            raise InputError(
                f"{name}: cannot be opened. Check that it is plugged in and that no other program uses it."
            )
        rate = fps or max(capture.get(cv2.CAP_PROP_FPS), 0) or max(_USUAL_FPS, processor.fps)
        processor.require_source_rate(rate, name)
        yield Feed(name, _timed(pictures(), processor, rate), rate, "arrival", "live"), False
    finally:
        capture.release()


def _endless(first: Feed, connect: Connect, connection: ExitStack, patience_seconds: float) -> Iterator[Arrival | None]:
    """The frames of one connection after another, on one clock that runs on through each break."""
    feed: Feed | None = first
    last: Arrival | None = None
    offset, broke = 0.0, None
    while True:
        try:
            feed = feed or connection.enter_context(connect())[0]
            for arrival in filter(None, feed.arrivals):
                if broke and last:
                    resumed = last.piece.seconds[-1] + arrival.moments[0] - last.moments[-1]
                    offset = float(max(resumed, last.piece.until_seconds) - arrival.piece.seconds[0])
                last, broke = arrival.later_by(offset), None
                yield last
            raise InputError(f"{first.name}: the stream was closed. Check the camera and the network.")
        except InputError as error:
            connection.close()
            feed, broke = None, broke or time.perf_counter()
            if time.perf_counter() - broke >= patience_seconds:
                raise InputError(f"{error} It did not come back within {patience_seconds:g} s (--reconnect).") from None
        time.sleep(_RETRY_SECONDS)
        yield None


def _timed(pictures: Iterator[Any], processor: Processor, fps: float) -> Iterator[Arrival]:
    clock = ArrivalClock(fps)
    for picture, moment, waited in with_waits(pictures):
        seconds, until_seconds, moments = clock.times(1, moment, waited)
        yield Arrival(processor.frames(seconds, [picture], until_seconds), moments)
