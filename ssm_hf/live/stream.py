"""Running a model on a live source."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TextIO

import numpy as np

from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.live.detector import LiveDetector
from ssm_hf.live.lines import Log, Summary
from ssm_hf.live.pacing import Arrival, arrivals
from ssm_hf.live.sources import Feed, gives_rows, open_feed
from ssm_hf.live.triggers import Trigger

logger = logging.getLogger(__name__)

# Rows in a live source's silence repeat its last frame; after a longer silence they are not worth making up.
_LONGEST_SILENCE_ROWS = 10
_ROWS_TO_JUDGE_RATE = 20
_START_SECONDS = 2  # A URL starts with a burst of the frames that came while it was being opened.


def stream(
    model: ModelSource,
    source: Path | str | int,
    *,
    triggers: Iterable[Trigger] = (),
    fps: float | None = None,
    realtime: bool = False,
    rows: bool = True,
    out: TextIO | None = None,
) -> Summary:
    """Print a JSON line for each row, event and trigger, until the source ends, Ctrl-C is pressed or `out` closes.

    Args:
        model: A checkpoint's folder or Hub id, a loaded model, or an exported .onnx file.
        source: A file, a camera's number, a URL, or "-" for a line per frame on standard input.
        triggers: What to act on.
        fps: Frames a second of a source that holds no times; by default that of the training files.
        realtime: Play a file at its real pace, or time the lines of standard input by their arrival. Frames are then
            dropped if the model cannot keep up, as a camera's and a URL's always are.
        rows: Whether to print every row's scores, and not only events and triggers.
        out: Where to print; by default standard output.
    """
    model = Detector.from_pretrained(model)
    detector = LiveDetector(model, triggers, ready_made=gives_rows(source, model.processor))
    log = Log(out or sys.stdout, rows)
    # The source is opened last, so that no frames pile up while the models load.
    with ExitStack() as resources:
        feed = resources.enter_context(open_feed(source, detector.processor, fps, realtime))
        with suppress(KeyboardInterrupt), closing(arrivals(feed, 1 / detector.processor.fps, resources)) as arriving:
            classes, horizons = detector.description.classes, detector.horizon_seconds
            log.write("start", classes=classes, rows_per_second=detector.processor.fps, horizon_seconds=horizons)
            _follow(detector, feed, arriving, log)
    return log.finish()


def _follow(detector: LiveDetector, feed: Feed, arriving: Iterator[Arrival], log: Log) -> None:
    rate, judged, warned = detector.processor.fps, False, False
    before_seconds, before_moment = 0.0, time.monotonic()
    for arrival in arriving:
        seconds = arrival.piece.seconds
        if arrival.dropped and not warned and (warned := seconds[0] > _START_SECONDS):
            logger.warning("%s: frames come faster than they are scored, so some are being dropped.", feed.name)
        log.frames += len(seconds) + arrival.dropped
        log.dropped_frames += arrival.dropped
        if arrival.dropped or (feed.is_live and (seconds[0] - before_seconds) * rate > _LONGEST_SILENCE_ROWS):
            detector.skip_to(float(seconds[0]))
        moments = np.append(before_moment, arrival.moments)
        for reading in detector.feed(arrival.piece):
            arrived = moments[np.searchsorted(seconds, reading.last_frame_seconds, side="right")]
            log.add(reading, time.monotonic() - float(arrived))
        if log.is_closed:
            return
        before_seconds, before_moment = seconds[-1], moments[-1]
        if not judged and (judged := before_seconds * rate >= _ROWS_TO_JUDGE_RATE):
            _note_slow_source(feed.name, log.frames / before_seconds, rate)


def _note_slow_source(name: str, fps: float, rate: float) -> None:
    """A source that states too low a rate is refused; one that turns out slow is not cut off in mid-experiment."""
    if fps < 0.9 * rate:
        logger.warning("%s: gives %.1f frames a second, and the model needs %g. Scores will suffer.", name, fps, rate)
