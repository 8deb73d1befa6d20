"""Printing that never holds up a live source. A full pipe blocks a write, and so does a click in a Windows console."""

import errno
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue
from typing import TextIO

from ssm_hf.errors import InputError

logger = logging.getLogger(__name__)

MAX_WAITING_LINES = 10_000
# Windows tells of a closed pipe with EINVAL.
_READER_LEFT = (errno.EPIPE, errno.EINVAL)


class Printer:
    """Prints at once or, after `go_to_background`, from a thread. Any failure closes it, and is raised by `finish`."""

    def __init__(self, out: TextIO) -> None:
        self._out, self.is_closed = out, False
        self._waiting: SimpleQueue[str | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None
        self._printing, self._unprinted_rows = threading.Lock(), 0

    def go_to_background(self) -> None:
        self._thread = threading.Thread(target=self._print_waiting, daemon=True)
        self._thread.start()

    def write(self, line: str, is_row: bool) -> None:
        if not self._thread:
            self._print([line])
        elif is_row and self._waiting.qsize() >= MAX_WAITING_LINES:
            self._unprinted_rows += 1
        else:
            self._waiting.put(line)

    def drain(self) -> None:
        """Wait until all is printed, and print at once from then on."""
        if self._thread:
            self._waiting.put(None)
            self._thread.join()
            self._thread = None

    def finish(self) -> None:
        if self._unprinted_rows:
            logger.warning("The output was blocked, so %d rows were scored but not printed.", self._unprinted_rows)
        if isinstance(self._error, OSError):
            raise InputError(f"The output cannot be written ({self._error.strerror}), so the stream was stopped.")
        if self._error:
            raise self._error

    def _print_waiting(self) -> None:
        while True:
            lines = [self._waiting.get() for _ in range(max(1, self._waiting.qsize()))]
            self._print(list(filter(None, lines)))
            if None in lines:
                return

    def _print(self, lines: Sequence[str]) -> None:
        with self._printing:
            try:
                if not self.is_closed:
                    for line in lines:
                        self._out.write(line)
                    self._out.flush()
            except Exception as error:  # A user's own `out` may raise anything.
                self.is_closed = True
                self._error = None if getattr(error, "errno", None) in _READER_LEFT else error
                # Python flushes once more at exit, and would report the same error.
                with suppress(OSError, ValueError, AttributeError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
                    os.dup2(nowhere.fileno(), self._out.fileno())


@contextmanager
def warnings_in_background() -> Iterator[None]:
    live, records = logging.getLogger("ssm_hf.live"), SimpleQueue[logging.LogRecord]()
    # The listener takes anything that can `handle` a record, as the logger above can.
    handler, listener = QueueHandler(records), QueueListener(records, logging.getLogger("ssm_hf"))  # type: ignore[arg-type]
    listener.start()
    live.addHandler(handler)
    live.propagate = False
    try:
        yield
    finally:
        live.removeHandler(handler)
        live.propagate = True
        listener.stop()
