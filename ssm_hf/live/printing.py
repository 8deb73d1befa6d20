"""Printing that never holds up a live source. A full pipe blocks a write, and so does a click in a Windows console."""

import errno
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue
from typing import Any, TextIO

from ssm_hf.errors import InputError

logger = logging.getLogger(__name__)

MAX_WAITING_LINES = 10_000
# Windows tells of a closed pipe with EINVAL.
_READER_LEFT = (errno.EPIPE, errno.EINVAL)


class Printer:
    """Prints at once or, if `in_background`, from a thread. Any failure closes it, and is raised by `finish`."""

    def __init__(self, out: TextIO) -> None:
        self._out, self.is_closed, self.in_background = out, False, False
        self._waiting, self._printing, self._unprinted_rows = SimpleQueue[str](), threading.Lock(), 0
        self._error: Exception | None = None

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Run a thread for the lines, and one for the warnings of this package. The end waits for both."""
        live, warnings = logging.getLogger("ssm_hf.live"), QueueHandler(SimpleQueue())
        with _handling(warnings.queue, logging.getLogger("ssm_hf")), _handling(self._waiting, self):
            live.addHandler(warnings)
            live.propagate = False
            try:
                yield
            finally:
                live.removeHandler(warnings)
                live.propagate, self.in_background = True, False

    def write(self, line: str, is_row: bool) -> None:
        if not self.in_background:
            self.handle(line)
        elif is_row and self._waiting.qsize() >= MAX_WAITING_LINES:
            self._unprinted_rows += 1
        else:
            self._waiting.put(line)

    def handle(self, line: str) -> None:
        with self._printing:
            try:
                if not self.is_closed:
                    self._out.write(line)
                    self._out.flush()
            except Exception as error:  # A user's own `out` may raise anything.
                self.is_closed = True
                self._error = None if getattr(error, "errno", None) in _READER_LEFT else error
                # Python flushes once more at exit, and would report the same error.
                with suppress(OSError, ValueError, AttributeError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
                    os.dup2(nowhere.fileno(), self._out.fileno())

    def finish(self) -> None:
        if self._unprinted_rows:
            logger.warning("The output was blocked, so %d rows were scored but not printed.", self._unprinted_rows)
        if isinstance(self._error, OSError):
            raise InputError(f"The output cannot be written ({self._error.strerror}), so the stream was stopped.")
        if self._error:
            raise self._error


@contextmanager
def _handling(queue: Any, handler: Any) -> Iterator[None]:
    """A listener passes whatever is put in its queue to anything that can `handle` it."""
    listener = QueueListener(queue, handler)
    listener.start()
    try:
        yield
    finally:
        listener.stop()
