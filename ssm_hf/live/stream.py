"""Running a model on live sources."""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, TextIO

from ssm_hf.errors import InputError
from ssm_hf.inference.detector import ModelSource
from ssm_hf.live.detector import LiveDetector
from ssm_hf.live.feeds import Feed
from ssm_hf.live.lines import Log, Summary
from ssm_hf.live.pacing import Reader
from ssm_hf.live.sending import Outputs
from ssm_hf.live.sources import DEFAULT_RECONNECT_SECONDS, Addresses, FeedOptions, Source, name_sources
from ssm_hf.live.triggers import Trigger
from ssm_hf.live.watch import Watch
from ssm_hf.processing.crops import GivenCrops

_POLL_SECONDS = 0.05


def stream(
    model: ModelSource,
    source: Addresses,
    *,
    triggers: Iterable[Trigger] = (),
    send: Outputs = (),
    false_alarms: float | None = None,
    fps: float | None = None,
    crop: GivenCrops = None,
    realtime: bool = False,
    reconnect_seconds: float = DEFAULT_RECONNECT_SECONDS,
    state: Path | str | None = None,
    rows: bool = True,
    out: TextIO | None = None,
    revision: str | None = None,
    device: str | None = None,
) -> Summary:
    """Print a JSON line for each row, event and trigger, until all sources end, Ctrl-C is pressed or `out` closes.

    If a source failed, its error is raised at the end, after the summary has been printed.

    Args:
        model: A checkpoint's folder or Hub id, a loaded model, or an exported .onnx file.
        source: A file, a camera's number, a URL, a named pipe, or "-" for standard input; or several, in a list or
            by name.
        triggers: What to act on, in each source.
        send: Where triggers go: a serial port, "osc://HOST:PORT", or a function that is called on a thread of its own.
        false_alarms: Use the earliest rules that raised at most so many false alarms an hour on validation.
        fps: Frames a second of a source that holds no times; by default that of the training files.
        crop: The cage to take from a video, as (x, y, width, height) or "X,Y,W,H"; several, by name; or "none".
            By default, those of the training videos.
        realtime: Play a file at its real pace, or time the lines of a pipe by their arrival. Frames are then dropped
            if the model cannot keep up, as a camera's and a URL's always are.
        reconnect_seconds: For how long to try again when a camera or URL breaks off.
        state: A file to go on from, if it exists, and to save the sources' state in at the end.
        rows: Whether to print every row's scores, and not only events and triggers.
        out: Where to print; by default standard output.
        revision: The branch, tag or commit of a model on the Hub.
        device: Where a checkpoint runs, such as "cpu" or "cuda:1".
    """
    sources, options = name_sources(source), FeedOptions(fps, realtime, reconnect_seconds)
    log, news = Log(out or sys.stdout, rows), threading.Event()
    detector = LiveDetector(
        model,
        triggers,
        send=send,
        on_unsent=log.add_unsent,
        false_alarms=false_alarms,
        crop=crop,
        revision=revision,
        device=device,
    )
    with detector, ExitStack() as readers, _stop_request() as stop:
        if state and Path(state).exists():
            detector.load_state(state)
        # Every source is opened before any is read, so that a wrong address ends the command before it has acted.
        opened = [_open(each, options, detector, readers, sends=bool(send)) for each in sources]
        if state:  # A file that cannot be written must not come to light only after the experiment.
            detector.save_state(state, overwrite=True)
        watches = _start(opened, detector, log, news, readers)
        _follow(watches, detector, log, news, stop)
        if state:
            detector.save_state(state, overwrite=True)
    summary = log.finish()
    if errors := [str(watch.error) for watch in watches if watch.error]:
        raise InputError(" ".join(errors))
    return summary


class _Opened(NamedTuple):
    source: Source
    feed: Feed
    resources: ExitStack
    start_seconds: float


def _open(source: Source, options: FeedOptions, detector: LiveDetector, readers: ExitStack, sends: bool) -> _Opened:
    start_seconds = detector.add(source.name, ready_made=source.gives_rows(detector.processor))
    resources = readers.enter_context(ExitStack())
    feed = resources.enter_context(source.open(detector.processor, options))
    if sends and feed.kind == "file":
        raise InputError(f"{feed.name}: would --send all its triggers within moments. Add --realtime.")
    return _Opened(source, feed, resources, start_seconds)


def _start(
    opened: Sequence[_Opened], detector: LiveDetector, log: Log, news: threading.Event, readers: ExitStack
) -> list[Watch]:
    watches, started = [], []
    for source, feed, resources, start_seconds in opened:
        started.append(Reader(feed, resources.pop_all(), 1 / detector.processor.fps, news))
        readers.callback(started[-1].close)
        watches.append(Watch(source, feed, started[-1], start_seconds, detector, log))
    for reader in started:
        readers.callback(reader.stop)
    return watches


def _follow(watches: list[Watch], detector: LiveDetector, log: Log, news: threading.Event, stop: list[int]) -> None:
    by_stream = {name: watch for watch in watches for name in watch.streams}
    while not (log.is_closed or stop):
        news.clear()
        for watch in watches:
            watch.collect()
        for reading in detector.score():
            log.add(reading, by_stream[reading.source].delay_seconds(reading))
        if not (watches := [watch for watch in watches if not watch.is_over]):
            return
        news.wait(_POLL_SECONDS)


@contextmanager
def _stop_request() -> Iterator[list[int]]:
    """Note Ctrl-C or a kill in a list, so that the stream ends between rows, with a whole state. A second one acts."""
    requests: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = (signal.SIG_DFL, signal.default_int_handler)
    before = {number: handler for number in numbers if (handler := signal.getsignal(number)) in usual}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        requests.append(number)
        restore()

    for number in before:
        signal.signal(number, note)
    try:
        yield requests
    finally:
        restore()
