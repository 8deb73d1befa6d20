"""Acting on a behaviour as it starts, or as it is foreseen."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.events.debouncer import EventRules
from ssm_hf.formats.annotations.segment import label_key

DEFAULT_REFRACTORY_SECONDS = 1.0


@dataclass(frozen=True)
class Signal:
    """A class at one moment: `seconds` on the source's clock. `ahead_seconds` is 0 for what is happening now."""

    label: str
    seconds: float
    ahead_seconds: float
    score: float


@dataclass(frozen=True)
class Trigger:
    """Fires once as a behaviour switches on.

    Attributes:
        label: The class.
        ahead_seconds: 0 to fire on detection, or one of the model's horizons to fire on anticipation.
        refractory_seconds: Onsets that come sooner than this after a firing are ignored.
        threshold: Fire on the first row to reach this score, in place of the checkpoint's threshold and wait.
        callback: Called with the `Signal` before anything is printed. The next row waits for it.
    """

    label: str
    ahead_seconds: float = 0.0
    refractory_seconds: float = DEFAULT_REFRACTORY_SECONDS
    threshold: float | None = None
    callback: Callable[[Signal], object] | None = None

    def __post_init__(self) -> None:
        if not (self.refractory_seconds >= 0 and 0 <= self.ahead_seconds < math.inf):
            raise InputError(f"Trigger {quote(self.label)}: the refractory time and the time ahead must be 0 or more.")
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise InputError(f"Trigger {quote(self.label)}: the threshold must be above 0 and at most 1.")

    @classmethod
    def parse(cls, text: str, **settings: Any) -> Self:
        """From "groom", or "groom@1" for one second ahead."""
        if match := re.fullmatch(r"(.+)@\s*(\d*[.,]?\d+)\s*s?", text):
            return cls(match[1], float(match[2].replace(",", ".")), **settings)
        return cls(text, **settings)


class ArmedTrigger:
    """A trigger that follows one stream of one model."""

    def __init__(
        self, trigger: Trigger, description: Description, ahead_seconds: Sequence[float], rules: EventRules
    ) -> None:
        """`ahead_seconds` is 0 and then each of the model's horizons."""
        self._trigger = trigger
        class_id, lane = _class_id(trigger.label, description), _lane(trigger, ahead_seconds, description.fps)
        self._place = lane, class_id
        self._label, self._ahead_seconds = description.classes[class_id], ahead_seconds[lane]
        self._was_on = False
        self._ready_seconds = -math.inf
        self.caveat: str | None = None

    @property
    def state(self) -> dict[str, np.ndarray]:
        return {"was_on": np.array(self._was_on), "ready_seconds": np.array(self._ready_seconds)}

    @state.setter
    def state(self, state: Mapping[str, np.ndarray]) -> None:
        self._was_on, self._ready_seconds = bool(state["was_on"]), float(state["ready_seconds"])

    def step(self, seconds: float, scores: np.ndarray, active: np.ndarray, measured: bool) -> Signal | None:
        """Take a row's scores and debounced states, each [1 + horizons, classes], and fire if it is time to."""
        trigger, score = self._trigger, float(scores[self._place])
        is_on = bool(active[self._place]) if trigger.threshold is None else score >= trigger.threshold
        if not measured and trigger.threshold is not None:
            return None
        started, self._was_on = is_on and not self._was_on, is_on
        if not started or seconds < self._ready_seconds:
            return None
        self._ready_seconds = seconds + trigger.refractory_seconds - 1e-6
        signal = Signal(self._label, seconds, self._ahead_seconds, score)
        if trigger.callback:
            trigger.callback(signal)
        return signal


def _class_id(label: str, description: Description) -> int:
    names = {description.classes[class_id]: class_id for class_id in description.action_classes}
    alike = [name for name in names if label_key(name) == label_key(label)]
    if label not in names and len(alike) != 1:
        raise InputError(f"Trigger {quote(label)}: the model has no such behaviour. Choose from {some(names, 30)}.")
    return names[label if label in names else alike[0]]


def _lane(trigger: Trigger, ahead_seconds: Sequence[float], fps: float) -> int:
    if trigger.ahead_seconds == 0:
        return 0
    # Horizons are whole rows, so the one that was asked for as 0.5 s may be 0.67 s.
    misses = [abs(seconds - trigger.ahead_seconds) for seconds in ahead_seconds[1:]]
    if min(misses, default=math.inf) > 0.5 / fps + 1e-6:
        raise InputError(
            f"Trigger {quote(trigger.label)}: the model does not look {trigger.ahead_seconds:g} s ahead. "
            f"Choose from {some(f'{seconds:.3g}' for seconds in ahead_seconds[1:])}."
        )
    return 1 + int(np.argmin(misses))
