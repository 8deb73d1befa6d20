"""Running a model on live sources."""

import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from ssm_hf.errors import InputError
from ssm_hf.inference.detector import ModelSource
from ssm_hf.live.detector import LiveDetector
from ssm_hf.live.lines import Log, Summary
from ssm_hf.live.monitor import SourceMonitor
from ssm_hf.live.saving import Saver
from ssm_hf.live.sending import Outputs
from ssm_hf.live.sources import Addresses, FeedOptions, name_sources
from ssm_hf.live.triggers import Trigger
from ssm_hf.outputs import locked
from ssm_hf.processing.crops import GivenCrops
from ssm_hf.processing.pose.renaming import GivenKeypoints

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
    keypoints: GivenKeypoints = None,
    realtime: bool = False,
    reconnect_seconds: float | None = None,
    state: Path | str | None = None,
    rows: bool = True,
    out: TextIO | None = None,
    revision: str | None = None,
    device: str | None = None,
) -> Summary:
    """Print a JSON line for each row, event and trigger, until all sources end, Ctrl-C is pressed or `out` closes.

    If a source failed, its error is raised at the end, after the summary has been printed. The arguments that are not
    listed here are as for `LiveDetector`.

    Args:
        source: A file, a camera's number, a URL, a named pipe, or "-" for standard input; or several, in a list or
            by name.
        realtime: Play a file at its real pace, or time the lines of a pipe by their arrival. Frames are then dropped
            if the model cannot keep up, as a camera's and a URL's always are.
        reconnect_seconds: For how long to try again when a camera or URL breaks off; 30 by default.
        state: A file to go on from, if it exists, and to save the sources' state in every second and at the end.
        rows: Whether to print every row's scores, and not only events and triggers.
        out: Where to print; by default standard output.
    """
    sources, options = name_sources(source), FeedOptions(fps, realtime, reconnect_seconds)
    if reconnect_seconds is not None and not any(each.can_reconnect for each in sources):
        raise InputError("--reconnect: applies only to a camera or a URL. Leave it out.")
    log = Log(out or sys.stdout, rows)
    detector = LiveDetector(
        model,
        triggers,
        send=send,
        on_unsent=log.add_unsent,
        false_alarms=false_alarms,
        crop=crop,
        keypoints=keypoints,
        revision=revision,
        device=device,
    )
    # Printing waits for the output, so it ends last: after the stimuli are off and the state is saved.
    with log.printer.threads(), _stop_request() as stop, detector, ExitStack() as stack:
        if state:
            stack.enter_context(locked(Path(state)))
            if Path(state).exists():
                detector.load_state(state)
        # Every source is opened before any is read, so that a wrong address ends the command before it has acted.
        monitors: list[SourceMonitor] = []
        stack.callback(_close, monitors)
        for each in sources:
            monitors.append(SourceMonitor(each, options, detector, log))
            if send and monitors[-1].feed.kind == "file":
                raise InputError(f"{each.address}: would --send all its triggers within moments. Add --realtime.")
        saver = stack.enter_context(Saver(Path(state), detector.state_bytes)) if state else None
        kinds = {monitor.feed.kind for monitor in monitors}
        log.printer.in_background = "live" in kinds or ("pipe" in kinds and detector.acts)
        _run(monitors, detector, log, stop, saver)
    summary = log.finish()
    if errors := [str(monitor.error) for monitor in monitors if monitor.error]:
        raise InputError(" ".join(errors))
    return summary


def _run(monitors: list[SourceMonitor], detector: LiveDetector, log: Log, stop: list[int], saver: Saver | None) -> None:
    news = threading.Event()
    for monitor in monitors:
        monitor.start(news)
    while not (log.printer.is_closed or stop):
        news.clear()
        for monitor in monitors:
            monitor.collect()
        for reading in detector.score():
            log.add(reading)
        for monitor in monitors:
            if monitor.is_over or monitor.is_stalled:
                log.add_ends(detector.release(monitor.name))
        if not (monitors := [monitor for monitor in monitors if not monitor.is_over]):
            break
        if saver:
            saver.save_if_due()
        news.wait(_POLL_SECONDS)
    for monitor in monitors:
        log.add_ends(detector.release(monitor.name))


def _close(monitors: list[SourceMonitor]) -> None:
    for monitor in monitors:
        monitor.reader.stop()
    for monitor in monitors:
        monitor.reader.close()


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
