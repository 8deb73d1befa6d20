"""Handing triggers to an output, which may fail or block, without holding up the scoring."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from ssm_hf.live.devices import open_device
from ssm_hf.live.readings import Event

logger = logging.getLogger(__name__)

# An output takes one trigger, and raises if it cannot.
Output = Callable[[Event], object]
Outputs = str | Output | Iterable[str | Output]

# A stimulus that comes later than this would be paired with the wrong behaviour.
LATEST_SECONDS = 1.0
# Python would otherwise leave the output's thread waiting for up to 5 ms, while the scoring thread goes on.
_HANDOVER_SECONDS = 0.001


@dataclass(frozen=True)
class Unsent:
    """A trigger that an output did not take."""

    event: Event
    output: str
    cause: str


class Sender:
    """Serves one output from a thread of its own. An address is opened now, and closed with the sender."""

    def __init__(self, output: str | Output, on_unsent: Callable[[Unsent], object] | None = None) -> None:
        self._output = output if callable(output) else open_device(str(output))
        self._close_output = None if callable(output) else getattr(self._output, "close", None)
        self._name, self._on_unsent = getattr(output, "__name__", str(output)), on_unsent
        # The first of these is the one that the output is busy with.
        self._waiting: deque[tuple[Event, float]] = deque()
        self._changed, self._is_closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._thread.join(2 * LATEST_SECONDS)
        with self._changed:
            left, self._waiting = self._waiting, deque()
        self.report([event for event, _ in left], "it is blocked")

    def send(self, events: Sequence[Event]) -> None:
        if not events:
            return
        with self._changed:
            now, was_idle = time.monotonic(), not self._waiting
            if not self._is_closed and (was_idle or now - self._waiting[0][1] < LATEST_SECONDS):
                self._waiting.extend((event, now) for event in events)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._waiting, _HANDOVER_SECONDS if was_idle else 0)
                return
        self.report(events, "it is closed" if self._is_closed else "it is blocked")

    def _serve(self) -> None:
        while waiting := self._next():
            event, since = waiting
            try:
                if time.monotonic() - since > LATEST_SECONDS:
                    raise TimeoutError("it is blocked")
                self._output(event)
            except Exception as error:  # A user's own output may raise anything.
                self.report([event], getattr(error, "strerror", None) or str(error) or type(error).__name__)
            with self._changed:
                if self._waiting:
                    self._waiting.popleft()
                self._changed.notify_all()
        if self._close_output:
            self._close_output()

    def _next(self) -> tuple[Event, float] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            return self._waiting[0] if self._waiting else None

    def report(self, events: Sequence[Event], cause: str) -> None:
        """Say that these were not sent."""
        for event in events:
            logger.warning(
                "%s: did not take the trigger %r at %.2f s: %s.", self._name, event.label, event.seconds, cause
            )
            if self._on_unsent:
                self._on_unsent(Unsent(event, self._name, cause))
