"""All that belongs to one live stream, except the model's state: its clock, rows, events and triggers."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.rules import EventRules
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.runtime import State
from ssm_hf.live.clock import LONGEST_SILENCE_ROWS, ArrivalClock
from ssm_hf.live.readings import Event, Reading
from ssm_hf.live.triggers import Trigger, TriggerState
from ssm_hf.processing.crops import cage_name
from ssm_hf.processing.past import Past
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.recording import Frames
from ssm_hf.processing.rows import MadeRows


class Row(NamedTuple):
    number: int
    features: np.ndarray
    last_frame_seconds: float
    measured: bool
    unfamiliar: tuple[str, ...]
    arrival_moment: float
    end_moment: float


class Firing(NamedTuple):
    """`moment` is when its row ended, on `time.perf_counter`. That of an end is infinite: it is never too late."""

    callback: Callable[[Event], object] | None
    event: Event
    moment: float


class LiveStream:
    """Frames go in and wait as `rows`. `read` takes the oldest of those with its scores.

    Attributes:
        until_seconds: The earliest time that the next frame may have.
        fired: The triggers that fired at the row last read, or in the rows skipped before it.
    """

    def __init__(
        self,
        source: str,
        cage: str,
        detector: Detector,
        processor: Processor,
        rules: EventRules,
        triggers: Sequence[Trigger],
    ) -> None:
        self.source, self.cage, self.name = source, cage, cage_name(source, cage)
        self.processor, self._row_rate, self._place = processor, processor.fps, source or "The source"
        self._classes, self._ahead_seconds = detector.description.classes, (0.0, *detector.horizon_seconds)
        self.triggers = [TriggerState(each, detector.description, self._ahead_seconds, rules) for each in triggers]
        # One stimulus ends before the next starts.
        self.triggers.sort(key=lambda trigger: not trigger.is_end)
        self._maker, self._debouncer = processor.new_maker(self._place), Debouncer(rules)
        self._familiar, self._distances = detector.familiar, Past()
        self.rows: deque[Row] = deque()
        self.fired: list[Firing] = []
        self.until_seconds = self._start_seconds = 0.0
        self._counted = self._unmeasured_rows = self._lost_rows = 0
        self._last_row = -1
        self._clock: ArrivalClock | None = None
        self._moment = time.perf_counter()
        self._newest = -math.inf, self._moment

    @property
    def state(self) -> dict[str, State]:
        """Arrays by the part that they belong to."""
        clock = np.array([self.until_seconds, self._start_seconds, self._counted, self._last_row], float)
        return {"clock": {"values": clock}} | {name: part.state for name, part in self._parts().items()}

    @state.setter
    def state(self, state: Mapping[str, State]) -> None:
        self.until_seconds, self._start_seconds, counted, last_row = state["clock"]["values"].tolist()
        self._counted, self._last_row = int(counted), int(last_row)
        for name, part in self._parts().items():
            if name in state:  # A trigger may be new.
                part.state = state[name]

    def timed(self, frame: Any, seconds: float | None, fps: float | None) -> Frames:
        """A user's frame, checked. Without `seconds`, it comes a frame's time after the last one."""
        frame = self.processor.as_frame(frame, self._place)
        if seconds is not None:
            self._start_seconds, self._counted = seconds, 0
            return self.processor.frames([seconds], [frame], seconds)
        if fps is None:
            raise InputError("A picture needs a time: pass step(frame, seconds), or fps to LiveDetector.")
        # Counted from a start, since a running sum would drift from the times that a file's frames get.
        if self.until_seconds > self._start_seconds + self._counted / fps:
            self._start_seconds, self._counted = self.until_seconds, 0
        seconds, until_seconds = (self._start_seconds + (self._counted + later) / fps for later in (0, 1))
        return self.processor.frames([seconds], [frame], until_seconds)

    def arriving(self, frame: Any, fps: float) -> Frames:
        """A user's frame, checked, and timed by its arrival."""
        before, self._moment = self._moment, time.perf_counter()
        frame = self.processor.as_frame(frame, self._place)
        if self._clock is None:
            self._clock, self._start_seconds = ArrivalClock(fps), self.until_seconds
        times = self._clock.times(1, self._moment, self._moment - before)
        seconds = max(self._start_seconds + float(times.seconds[0]), self.until_seconds)
        if (seconds - self.until_seconds) * self._row_rate > LONGEST_SILENCE_ROWS:
            self.skip_to(seconds)
        return self.processor.frames([seconds], [frame], max(seconds, self._start_seconds + times.until_seconds))

    def add(self, piece: Frames, moments: np.ndarray, are_stale: bool) -> None:
        """`moments` [frames] is when each arrived. The triggers of stale frames are too late to be sent."""
        self._maker.add(piece)
        # A row may be closed by a frame that comes long after its own last one.
        seconds, moments = np.append(self._newest[0], piece.seconds), np.append(self._newest[1], moments)
        self._newest = seconds[-1], moments[-1]
        self.until_seconds, self._counted = piece.until_seconds, self._counted + len(piece.seconds)
        for made in self._maker.rows_until(piece.until_seconds):
            numbers, last_seconds = made.first_row + np.arange(len(made.features)), made.cut.seconds[made.cut.lasts]
            arrived = moments[np.searchsorted(seconds, last_seconds, side="right") - 1]
            ended = arrived + (numbers + 1) / self._row_rate - last_seconds - (math.inf if are_stale else 0)
            columns = last_seconds.tolist(), made.cut.measured.tolist(), self._unfamiliar(made)
            self.rows.extend(map(Row, numbers.tolist(), made.features, *columns, arrived.tolist(), ended.tolist()))

    def _unfamiliar(self, made: MadeRows) -> list[tuple[str, ...]]:
        if self._familiar is None:
            return [()] * len(made.features)
        exceeded = self._familiar.check(made.features, made.cut.measured, made.cut.unseen_seconds, self._distances)
        return [tuple(self._familiar.causes[own]) for own in exceeded]

    def skip_to(self, seconds: float) -> None:
        self._maker.skip_to(seconds)
        self.until_seconds = max(self.until_seconds, seconds)

    def read(self, scores: np.ndarray) -> Reading:
        """Decide on the oldest row, from its probabilities [tasks, classes]."""
        row, self.fired = self.rows.popleft(), []
        ended = self._pass_skipped_rows(row.number, scores)
        onsets, offsets = self._decide(row.number, scores, row.measured and not row.unfamiliar, row.end_moment)
        detection, *anticipation = (dict(zip(self._classes, task, strict=True)) for task in scores.tolist())
        return Reading(
            source=self.name,
            row=row.number,
            seconds=(row.number + 1) / self._row_rate,
            last_frame_seconds=row.last_frame_seconds,
            measured=row.measured,
            unfamiliar=row.unfamiliar,
            is_lost=self._debouncer.is_lost,
            lost_seconds=self._lost_rows / self._row_rate,
            detection=detection,
            anticipation=dict(zip(self._ahead_seconds[1:], anticipation, strict=True)),
            active=tuple(self._classes[class_id] for class_id in np.flatnonzero(self._debouncer.active[0])),
            onsets=onsets,
            offsets=ended + offsets,
            fired=tuple(each.event for each in self.fired),
            arrival_moment=row.arrival_moment,
        )

    def release(self) -> list[Firing]:
        """Fire the end of each bout under way. If the bout then goes on, its start fires again."""
        seconds, ends = (self._last_row + 1) / self._row_rate, [each for each in self.triggers if each.is_end]
        paired = [trigger for trigger in self.triggers if any(trigger.place == end.place for end in ends)]
        return [
            self._firing(trigger, event, math.inf) for trigger in paired if (event := trigger.switch(seconds, False))
        ]

    def _firing(self, trigger: TriggerState, event: Event, moment: float) -> Firing:
        return Firing(trigger.callback, replace(event, source=self.name), math.inf if trigger.is_end else moment)

    def _pass_skipped_rows(self, number: int, scores: np.ndarray) -> tuple[Event, ...]:
        """Nothing was measured in rows that were given up, so no bout may span many of them."""
        ended: tuple[Event, ...] = ()
        while 0 <= self._last_row < number - 1:
            if self._debouncer.is_lost:
                self._lost_rows += number - 1 - self._last_row
                break
            ended += self._decide(self._last_row + 1, np.zeros_like(scores), measured=False)[1]
        return ended

    def _decide(
        self, number: int, scores: np.ndarray, measured: bool, moment: float = math.inf
    ) -> tuple[tuple[Event, ...], tuple[Event, ...]]:
        """The onsets and offsets at one row."""
        seconds, before = (number + 1) / self._row_rate, self._debouncer.active.copy()
        active = self._debouncer.run(scores[None], np.array([measured]))[0]
        self.fired += [
            self._firing(trigger, event, moment)
            for trigger in self.triggers
            if (event := trigger.step(seconds, scores, active, measured))
        ]
        self._last_row, self._unmeasured_rows = number, 0 if measured else self._unmeasured_rows + 1
        if self._debouncer.is_lost:
            self._lost_rows, self._unmeasured_rows = self._lost_rows + self._unmeasured_rows, 0

        def events(changed: np.ndarray) -> tuple[Event, ...]:
            return tuple(
                Event(self._classes[i], seconds, self._ahead_seconds[task], float(scores[task, i]), source=self.name)
                for task, i in zip(*changed.nonzero(), strict=True)
            )

        return events(active & ~before), events(before & ~active)

    def _parts(self) -> dict[str, Any]:
        triggers = {f"trigger {trigger.key}": trigger for trigger in self.triggers}
        return {"rows": self._maker, "events": self._debouncer, "familiarity": self._distances, **triggers}
