"""From flickering probabilities to steady events. `predict`, `evaluate` and `stream` all step this one debouncer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.shards.gaps import bridged_rows

DEFAULT_THRESHOLD = 0.5
DEFAULT_WAIT_SECONDS = 0.2


@dataclass(frozen=True)
class EventRules:
    """When each class switches on and off.

    Attributes:
        thresholds: [1 + horizons, classes], detection first. Infinite for background and the ignored class.
        on_rows: [classes]: a class switches on once it has reached its threshold for this many rows running.
        off_rows: [classes]: it switches off once it has not for this many.
        exclusive: Whether only one class can be on at a time.
        bridged_rows: For how many rows without a measurement what is on stays on.
    """

    thresholds: np.ndarray
    on_rows: np.ndarray
    off_rows: np.ndarray
    exclusive: bool
    bridged_rows: int = 1

    @classmethod
    def default(cls, description: Description, horizons: int) -> Self:
        thresholds = np.full((1 + horizons, len(description.classes)), np.inf)
        thresholds[:, description.action_classes] = DEFAULT_THRESHOLD
        wait_rows = np.full(len(description.classes), max(1, round(DEFAULT_WAIT_SECONDS * description.fps)))
        return cls(thresholds, wait_rows, wait_rows.copy(), not description.multi_label, bridged_rows(description.fps))

    @classmethod
    def stored(cls, description: Description, horizons: int, events: Mapping[str, Any] | None) -> Self:
        """The rules in a config's `events`, which has an entry by name for each class that was fitted."""
        rules = cls.default(description, horizons)
        for class_id in description.action_classes:
            name = description.classes[class_id]
            if entry := (events or {}).get(name):
                try:
                    thresholds = [entry["threshold"], *entry["anticipation_thresholds"]]
                    rules.thresholds[:, class_id] = np.reshape([float(t) for t in thresholds], 1 + horizons)
                    rules.on_rows[class_id] = max(1, int(entry["on_rows"]))
                    rules.off_rows[class_id] = max(1, int(entry["off_rows"]))
                except (KeyError, TypeError, ValueError) as error:
                    raise InputError(
                        f"config.json: the events of {name!r} need the numbers threshold, on_rows and off_rows, "
                        f"and {horizons} anticipation_thresholds."
                    ) from error
        return rules

    def within(self, false_alarms_per_hour: float) -> Self:
        """For each class and horizon, the earliest rule that stayed within so many false alarms on validation."""
        raise InputError("--false-alarms: this checkpoint holds no record of its false alarms on validation.")

    def entry(self, class_id: int) -> dict[str, Any]:
        """One class's rules as `config.events` holds them."""
        detection, *anticipation = self.thresholds[:, class_id].tolist()
        return {
            "threshold": detection,
            "anticipation_thresholds": anticipation,
            "on_rows": int(self.on_rows[class_id]),
            "off_rows": int(self.off_rows[class_id]),
        }


class Debouncer:
    """Follows one stream. `active` [1 + horizons, classes] is what is on now, decided from past rows alone."""

    def __init__(self, rules: EventRules) -> None:
        self.rules = rules
        self.active = np.zeros(self.rules.thresholds.shape, bool)
        self._contrary_rows = np.zeros(self.active.shape, np.int32)
        self._unmeasured_rows = 0

    @property
    def is_lost(self) -> bool:
        """Whether nothing has been measured for longer than can be bridged."""
        return self._unmeasured_rows > self.rules.bridged_rows

    @property
    def state(self) -> dict[str, np.ndarray]:
        """All that it remembers. Assign it to another debouncer of the same rules to go on from here."""
        unmeasured = np.array(self._unmeasured_rows)
        return {"active": self.active.copy(), "contrary_rows": self._contrary_rows.copy(), "unmeasured": unmeasured}

    @state.setter
    def state(self, state: Mapping[str, np.ndarray]) -> None:
        self.active, self._contrary_rows = np.array(state["active"]), np.array(state["contrary_rows"])
        self._unmeasured_rows = int(state["unmeasured"])

    def run(self, scores: np.ndarray, measured: np.ndarray | None = None) -> np.ndarray:
        """Take the next rows [rows, 1 + horizons, classes], and return what is on after each of them.

        Nothing switches on in a row that was not `measured` [rows], and all is off once the source is lost.
        """
        rules = self.rules
        reached = scores >= rules.thresholds
        if rules.exclusive:
            best = np.where(reached, scores, -1).argmax(axis=-1, keepdims=True)
            reached &= best == np.arange(scores.shape[-1])
        history = np.empty_like(reached)
        for row, wanted in enumerate(reached):
            self._unmeasured_rows = 0 if measured is None or measured[row] else self._unmeasured_rows + 1
            if self.is_lost:
                self.active, self._contrary_rows[:] = np.zeros_like(self.active), 0
            elif not self._unmeasured_rows:
                self._advance(wanted)
            history[row] = self.active
        return history

    def _advance(self, wanted: np.ndarray) -> None:
        self._contrary_rows += 1
        self._contrary_rows *= wanted != self.active
        switched = self._contrary_rows >= np.where(self.active, self.rules.off_rows, self.rules.on_rows)
        if not switched.any():
            return
        if self.rules.exclusive:
            switched |= self.active & (switched & wanted).any(axis=-1, keepdims=True)
        self.active = self.active ^ switched
        self._contrary_rows[switched] = 0
