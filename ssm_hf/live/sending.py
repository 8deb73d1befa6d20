"""Handing triggers to an output, which may fail or block, without holding up the scoring."""

import logging
import math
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
    """Serves one output from a thread of its own, unless it is a device that is ready.

    An address is opened now, and closed with the sender.
    """

    def __init__(self, output: str | Output, on_unsent: Callable[[Unsent], object] | None = None) -> None:
        self._output = output if callable(output) else open_device(str(output))
        self._close_output = None if callable(output) else getattr(self._output, "close", None)
        self._at_once = getattr(self._output, "send_at_once", lambda _: False)
        self._name, self._on_unsent = getattr(output, "__name__", str(output)), on_unsent
        # The first of these is the one that the output is busy with.
        self._waiting: deque[tuple[Event, float]] = deque()
        self._changed, self._is_closed, self._busy_moment = threading.Condition(), False, 0.0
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
        self._report([event for event, _ in left], "it is blocked")

    def send(self, events: Sequence[tuple[Event, float]]) -> None:
        """Each event comes with the moment, on `time.perf_counter`, from which it ages."""
        # On a busy computer, waking the thread takes several times as long as scoring a row.
        while events and not (self._waiting or self._is_closed) and self._offer(self._at_once, *events[0]):
            events = events[1:]
        if not events:
            return
        with self._changed:
            was_idle = not self._waiting
            is_blocked = not was_idle and time.perf_counter() - self._busy_moment > LATEST_SECONDS
            taken = [each for each in events if not self._is_closed and (not is_blocked or each[1] == math.inf)]
            self._waiting.extend(taken)
            if was_idle:
                self._busy_moment = time.perf_counter()
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._waiting, _HANDOVER_SECONDS)
        refused = [event for event, moment in events if (event, moment) not in taken]
        self._report(refused, "it is closed" if self._is_closed else "it is blocked")

    def _serve(self) -> None:
        while waiting := self._next():
            self._busy_moment = time.perf_counter()
            self._offer(self._output, *waiting)
            with self._changed:
                if self._waiting:
                    self._waiting.popleft()
                self._changed.notify_all()
        if self._close_output:
            self._close_output()

    def _offer(self, output: Output, event: Event, moment: float) -> object:
        """The output's answer, or True if the event has been reported as unsent."""
        try:
            if time.perf_counter() - moment > LATEST_SECONDS:
                raise TimeoutError(f"it would have come over {LATEST_SECONDS:g} s late")
            return output(event)
        except Exception as error:  # A user's own output may raise anything.
            self._report([event], getattr(error, "strerror", None) or str(error) or type(error).__name__)
            return True

    def _next(self) -> tuple[Event, float] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            return self._waiting[0] if self._waiting else None

    def _report(self, events: Sequence[Event], cause: str) -> None:
        for event in events:
            logger.warning(
                "%s: did not take the trigger %r at %.2f s: %s.", self._name, event.label, event.seconds, cause
            )
            if self._on_unsent:
                self._on_unsent(Unsent(event, self._name, cause))
