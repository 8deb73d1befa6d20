"""Running a model on live sources."""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, TextIO

from ssm_hf.errors import InputError
from ssm_hf.inference.detector import ModelSource
from ssm_hf.live.detector import LiveDetector
from ssm_hf.live.feeds import Feed
from ssm_hf.live.lines import Log, Summary
from ssm_hf.live.pacing import Reader
from ssm_hf.live.printing import warnings_in_background
from ssm_hf.live.saving import Saver, write_state
from ssm_hf.live.sending import Outputs
from ssm_hf.live.sources import Addresses, FeedOptions, Source, name_sources
from ssm_hf.live.triggers import Trigger
from ssm_hf.live.watch import Watch
from ssm_hf.outputs import locked
from ssm_hf.processing.crops import GivenCrops

_POLL_SECONDS = 0.05
# Windows has no SIGHUP, and only Windows has SIGBREAK.
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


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
    reconnect_seconds: float | None = None,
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
        reconnect_seconds: For how long to try again when a camera or URL breaks off; 30 by default.
        state: A file to go on from, if it exists, and to save the sources' state in every second and at the end.
        rows: Whether to print every row's scores, and not only events and triggers.
        out: Where to print; by default standard output.
        revision: The branch, tag or commit of a model on the Hub.
        device: Where a checkpoint runs, such as "cpu" or "cuda:1".
    """
    sources, options = name_sources(source), FeedOptions(fps, realtime, reconnect_seconds)
    if reconnect_seconds is not None and not any(each.can_reconnect for each in sources):
        raise InputError("--reconnect: applies only to a camera or a URL. Leave it out.")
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
    with ExitStack() as stack:
        # These two wait for the output, so they end last: after the stimuli are off and the state is saved.
        stack.enter_context(warnings_in_background())
        stack.callback(log.printer.drain)
        stop = stack.enter_context(_stop_request())
        stack.enter_context(detector)
        if state:
            stack.enter_context(locked(Path(state)))
            if Path(state).exists():
                detector.load_state(state)
        # Every source is opened before any is read, so that a wrong address ends the command before it has acted.
        opened = [_open(each, options, detector, stack, sends=bool(send)) for each in sources]
        if state:  # A file that cannot be written must not come to light only after the experiment.
            write_state(Path(state), detector.state_bytes())
        if any(each.feed.kind == "live" or (each.feed.kind == "pipe" and detector.acts) for each in opened):
            log.printer.go_to_background()
        watches = _start(opened, detector, log, news, stack)
        with Saver(Path(state), detector.state_bytes) if state else nullcontext() as saver:
            _follow(watches, detector, log, news, stop, saver)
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


def _follow(
    watches: list[Watch],
    detector: LiveDetector,
    log: Log,
    news: threading.Event,
    stop: list[int],
    saver: Saver | None,
) -> None:
    by_stream = {name: watch for watch in watches for name in watch.streams}
    while not (log.printer.is_closed or stop):
        news.clear()
        for watch in watches:
            watch.collect()
        for reading in detector.score():
            log.add(reading, by_stream[reading.source].delay_seconds(reading))
        for watch in watches:
            if watch.is_over or watch.is_stalled:
                log.add_ends(detector.release(watch.source.name))
        if not (watches := [watch for watch in watches if not watch.is_over]):
            break
        if saver:
            saver.save_if_due()
        news.wait(_POLL_SECONDS)
    for watch in watches:
        log.add_ends(detector.release(watch.source.name))


@contextmanager
def _stop_request() -> Iterator[list[int]]:
    """Note Ctrl-C or a kill in a list, so that the stream ends between rows, with a whole state. A second one acts."""
    requests: list[int] = []
    numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    usual = (signal.SIG_DFL, signal.default_int_handler)
    before = {number: handler for number in numbers if (handler := signal.getsignal(number)) in usual}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        requests.append(number)
        if signal.Signals(number).name != "SIGHUP":  # A terminal that closes may send that twice.
            restore()

    for number in before:
        signal.signal(number, note)
    try:
        yield requests
    finally:
        restore()
