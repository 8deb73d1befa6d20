"""When each class switches on and off live, and how `config.events` stores that.

Task 0 is detection, and the further tasks are anticipation at each horizon.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.shards.gaps import bridged_rows

DEFAULT_ON, DEFAULT_OFF = 0.55, 0.2
OFF_WAIT_SECONDS = 0.3
# Foresight is a lead over the baseline that chance would give less than one time in ten.
FORESIGHT_DEVIATIONS = 1.28


@dataclass(frozen=True)
class ValidationRecord:
    """How one class fared in one task on validation.

    Attributes:
        hours: For how long it was scored.
        trade_off: The false and repeated alarms an hour, by the on threshold.
        onsets: For a horizon, how many there were to foresee.
        foreseen: How many of them the rule foresaw.
        baseline: How many "the present continues" foresaw with as many false and repeated alarms.
    """

    hours: float
    trade_off: dict[float, float]
    onsets: int = 0
    foreseen: int = 0
    baseline: float = 0

    @property
    def shows_foresight(self) -> bool:
        """By the test of two proportions."""
        both = self.foreseen + self.baseline
        variance = both * max(0, 1 - both / max(2 * self.onsets, 1))
        return self.foreseen - self.baseline > FORESIGHT_DEVIATIONS * math.sqrt(variance)

    @classmethod
    def from_config(cls, stored: Mapping[str, Any]) -> Self:
        trade_off = {float(on): float(rate) for on, rate in stored["trade_off"].items()}
        counts = int(stored.get("onsets", 0)), int(stored.get("foreseen", 0)), float(stored.get("baseline", 0))
        return cls(float(stored["hours"]), trade_off, *counts)

    def to_config(self) -> dict[str, Any]:
        counts = {"onsets": self.onsets, "foreseen": self.foreseen, "baseline": self.baseline} if self.onsets else {}
        return {"hours": self.hours, "trade_off": {str(on): rate for on, rate in self.trade_off.items()}} | counts


@dataclass(frozen=True)
class EventRules:
    """When each class switches on and off. The arrays are [tasks, classes].

    Attributes:
        on: A class switches on as its `strengths` reach this. Infinite for one that never does, such as background.
        off: It switches off as they stay under this, which is at most `on`.
        on_rows: For how many rows running it must reach `on`.
        off_rows: For how many it must be under `off`.
        bridged_rows: For how many rows without a measurement what is on stays on.
        only_likeliest: Whether a class can be on only while it is the likeliest of those that reach their thresholds.
        warns_of_starts: Whether a horizon is on only before a bout, and not whenever its plain probability is high.
        records: By task and class, for those that were fitted.
        false_alarm_limit: What `within` was given.
    """

    on: np.ndarray
    off: np.ndarray
    on_rows: np.ndarray
    off_rows: np.ndarray
    bridged_rows: int
    only_likeliest: bool = False
    warns_of_starts: bool = True
    records: dict[tuple[int, int], ValidationRecord] = field(default_factory=dict)
    false_alarm_limit: float | None = None

    @classmethod
    def default(cls, description: Description, horizons: int) -> Self:
        on = np.full((1 + horizons, len(description.classes)), np.inf)
        on[:, description.action_classes] = DEFAULT_ON
        off_rows = np.full(on.shape, max(1, round(OFF_WAIT_SECONDS * description.fps)))
        return cls(on, np.full(on.shape, DEFAULT_OFF), np.ones(on.shape, int), off_rows, bridged_rows(description.fps))

    @classmethod
    def stored(cls, description: Description, horizons: int, events: Mapping[str, Any] | None) -> Self:
        """The rules in a config's `events`, which has an entry by name for each class that was fitted."""
        rules = cls.default(description, horizons)
        for class_id, name in zip(description.action_classes, description.action_names, strict=True):
            try:
                if entry := (events or {}).get(name):
                    rules._read(class_id, entry)
            except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
                raise InputError(
                    f"config.json: the events of {name!r} need a rule for detection and {horizons} for anticipation, "
                    "each with off_rows and 0 < off <= on <= 1."
                ) from error
        return rules

    def entry(self, class_id: int) -> dict[str, Any]:
        """One class's rules as `config.events` holds them."""
        tasks = []
        for place in ((task, class_id) for task in range(len(self.on))):
            rule = {"on": self.on[place].item(), "off": self.off[place].item(), "off_rows": self.off_rows[place].item()}
            tasks.append(rule | ({"validation": self.records[place].to_config()} if place in self.records else {}))
        return {"detection": tasks[0], "anticipation": tasks[1:]}

    def strengths(self, scores: np.ndarray) -> np.ndarray:
        """What the thresholds are held against. For a horizon: that the class starts by then, and is not under way."""
        if not self.warns_of_starts:
            return scores
        strengths = scores.copy()
        for task in range(1, scores.shape[1]):
            start = scores[:, task] * (1 - scores[:, 0])
            strengths[:, task] = start if task == 1 else np.maximum(start, strengths[:, task - 1])
        return strengths

    def within(self, false_alarms_per_hour: float) -> Self:
        """For each class and task, the earliest rule with at most so many false and repeated alarms on validation.

        Where no rule that found a bout had so few, the class never switches on. Unfitted classes keep their rules.
        """
        if not isinstance(false_alarms_per_hour, Real) or not false_alarms_per_hour >= 0:
            raise InputError(f"--false-alarms {false_alarms_per_hour!r}: give a number an hour, of 0 or more.")
        if not self.records:
            raise InputError(
                "--false-alarms: this checkpoint holds no record of its false alarms, since it is of format 1 or had "
                "no validation recordings. Train it again, or leave the option out."
            )
        on = self.on.copy()
        for place, record in self.records.items():
            allowed = [threshold for threshold, rate in record.trade_off.items() if rate <= false_alarms_per_hour]
            on[place] = min(allowed, default=np.inf)
        return replace(self, on=on, false_alarm_limit=float(false_alarms_per_hour))

    def at_threshold(self, threshold: float) -> Self:
        """Rules for one score alone, which is on while it reaches `threshold`."""
        on, rows = np.full((1, 1), float(threshold)), np.ones((1, 1), int)
        return type(self)(on, on, rows, rows, self.bridged_rows)

    def _read(self, class_id: int, entry: Mapping[str, Any]) -> None:
        for task, rule in zip(range(len(self.on)), [entry["detection"], *entry["anticipation"]], strict=True):
            place = task, class_id
            self.on[place], self.off[place] = float(rule["on"]), float(rule["off"])
            self.off_rows[place] = max(1, int(rule["off_rows"]))
            if not 0 < self.off[place] <= self.on[place] <= 1:
                raise ValueError("thresholds out of order")
            if "validation" in rule:
                self.records[place] = ValidationRecord.from_config(rule["validation"])
