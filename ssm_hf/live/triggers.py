"""Acting on a behaviour as it starts or ends, or as it is foreseen."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.rules import EventRules, ValidationRecord
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.live.readings import Event

DEFAULT_REFRACTORY_SECONDS = 1.0
END = ":end"


@dataclass(frozen=True)
class Trigger:
    """Fires once as a behaviour switches on.

    Attributes:
        label: The class. With ":end" after it, the trigger fires as each bout ends, for whatever reason.
        ahead_seconds: 0 to fire on detection, or one of the model's horizons to fire on anticipation.
        refractory_seconds: Onsets that come sooner than this after a firing are ignored. Ends never are.
        threshold: Fire whenever the probability rises to this, in place of the checkpoint's rule.
        callback: Called with the `Event` before anything is printed. The next row waits for it.
    """

    label: str
    ahead_seconds: float = 0.0
    refractory_seconds: float = DEFAULT_REFRACTORY_SECONDS
    threshold: float | None = None
    callback: Callable[[Event], object] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.label, str) or not self.label.strip():
            raise InputError(f"Trigger({self.label!r}): the label must be the name of a behaviour.")
        name = f"Trigger {quote(self.label)}"
        if not (isinstance(self.ahead_seconds, Real) and 0 <= self.ahead_seconds < math.inf):
            raise InputError(f"{name}: the time ahead must be a number of seconds, 0 or more.")
        if not (isinstance(self.refractory_seconds, Real) and self.refractory_seconds >= 0):
            raise InputError(f"{name}: the refractory time must be a number of seconds, 0 or more.")
        if self.threshold is not None and not (isinstance(self.threshold, Real) and 0 < self.threshold <= 1):
            raise InputError(f"{name}: the threshold must be a number above 0 and at most 1.")
        if self.callback is not None and not callable(self.callback):
            raise InputError(f"{name}: the callback must be a function that takes the Event.")

    @classmethod
    def parse(cls, text: str, **settings: Any) -> Self:
        """From "groom", "groom:end", or "groom@1" for one second ahead."""
        if match := re.fullmatch(r"(.+?)\s*@\s*(-?\d*[.,]?\d+)\s*s?(:end)?", text.strip(), re.IGNORECASE):
            return cls(match[1] + (match[3] or ""), float(match[2].replace(",", ".")), **settings)
        return cls(text, **settings)


class TriggerState:
    """Decides, row by row, when one trigger fires in one stream.

    Attributes:
        caveat: What a user should know before relying on it, if anything.
        key: What tells it from a stream's other triggers in a saved state.
        is_end: Whether it fires as its class switches off.
        place: Its task and class.
    """

    def __init__(
        self, trigger: Trigger, description: Description, ahead_seconds: Sequence[float], rules: EventRules
    ) -> None:
        """`ahead_seconds` is 0 and then each of the model's horizons. `rules` are those of the stream's debouncer."""
        self.callback, self._refractory_seconds = trigger.callback, trigger.refractory_seconds
        self.key = f"{trigger.label} {trigger.ahead_seconds:g} {trigger.threshold} {trigger.refractory_seconds:g}"
        self.is_end = trigger.label.lower().endswith(END) and trigger.label not in description.classes
        class_id = _class_id(trigger.label[: -len(END)] if self.is_end else trigger.label, description)
        task = _task(trigger, ahead_seconds, description.fps)
        self.place = task, class_id
        self._label, self._ahead_seconds = description.classes[class_id] + END * self.is_end, ahead_seconds[task]
        self._own = None if trigger.threshold is None else Debouncer(rules.at_threshold(trigger.threshold))
        self._was_on = False
        self._ready_seconds, self._score = -math.inf, 0.0
        name = quote(f"{self._label}@{self._ahead_seconds:.3g}" if task else self._label)
        record, limit = rules.records.get(self.place), None if self._own else rules.false_alarm_limit
        if limit is not None and record and not math.isfinite(rules.on[self.place]):
            raise InputError(f"Trigger {name}: {_unreachable(record, limit)}")
        caveats = " ".join(_caveats(record, limit, is_warning=task > 0))
        self.caveat = f"Trigger {name}: {caveats}" if caveats else None

    @property
    def state(self) -> dict[str, np.ndarray]:
        """All that it remembers. Assign it to the same trigger of another stream to go on from here."""
        state = {"was_on": np.array(self._was_on), "ready_seconds": np.array(self._ready_seconds)}
        return state | (self._own.state if self._own else {})

    @state.setter
    def state(self, state: Mapping[str, np.ndarray]) -> None:
        self._was_on, self._ready_seconds = bool(state["was_on"]), float(state["ready_seconds"])
        if self._own:
            self._own.state = state

    def step(self, seconds: float, scores: np.ndarray, active: np.ndarray, measured: bool) -> Event | None:
        """Take a row's scores and debounced states, each [tasks, classes], and tell if it fires."""
        self._score, is_on = float(scores[self.place]), bool(active[self.place])
        if self._own:
            is_on = self._own.run(np.array([[[self._score]]]), np.array([measured])).item()
        return self.switch(seconds, is_on and (measured or self._was_on))

    def switch(self, seconds: float, is_on: bool) -> Event | None:
        """Take its class to be on or off from now on, and tell if it fires."""
        was_on, self._was_on = self._was_on, is_on
        if is_on == was_on or is_on == self.is_end or seconds < self._ready_seconds:
            return None
        if not self.is_end:
            self._ready_seconds = seconds + self._refractory_seconds - 1e-6
        return Event(self._label, seconds, self._ahead_seconds, self._score)


def _unreachable(record: ValidationRecord, limit: float) -> str:
    if not record.trade_off:
        return "no rule for it found a bout on validation, so --false-alarms has none to choose from."
    return (
        f"no rule for it found a bout with at most {limit:g} false alarms an hour on validation. "
        f"Raise --false-alarms to {min(record.trade_off.values()):g} or more."
    )


def _caveats(record: ValidationRecord | None, limit: float | None, is_warning: bool) -> Iterator[str]:
    if is_warning and not (record and record.onsets):
        yield "The checkpoint holds no evidence that the model foresees this."
    elif is_warning and record and not record.shows_foresight:
        yield (
            f"Validation showed no foresight: it foresaw {record.foreseen} of {record.onsets} onsets, and detection "
            f"with as many false alarms foresaw {record.baseline:.0f}."
        )
        if not record.foreseen:
            yield "It may never fire."
    if limit is not None and record is None:
        yield "Validation held no bout of it, so --false-alarms does not apply to it."
    elif limit is not None and record and limit * record.hours < 1:
        yield f"Validation lasted {60 * record.hours:.3g} minutes, too few to vouch for {limit:g} false alarms an hour."


def _class_id(label: str, description: Description) -> int:
    names = {description.classes[class_id]: class_id for class_id in description.action_classes}
    alike = [name for name in names if label_key(name) == label_key(label)]
    if label not in names and len(alike) != 1:
        raise InputError(f"Trigger {quote(label)}: the model has no such behaviour. Choose from {some(names, 30)}.")
    return names[label if label in names else alike[0]]


def _task(trigger: Trigger, ahead_seconds: Sequence[float], row_rate: float) -> int:
    if trigger.ahead_seconds == 0:
        return 0
    # Horizons are whole rows, so the one that was asked for as 0.5 s may be 0.67 s.
    misses = [abs(seconds - trigger.ahead_seconds) for seconds in ahead_seconds[1:]]
    if min(misses, default=math.inf) > 0.5 / row_rate + 1e-6:
        raise InputError(
            f"Trigger {quote(trigger.label)}: the model does not look {trigger.ahead_seconds:g} s ahead. "
            f"Choose from {some(f'{seconds:.3g}' for seconds in ahead_seconds[1:])}."
        )
    return 1 + int(np.argmin(misses))
