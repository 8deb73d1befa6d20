"""Cutting the scores of a finished recording into bouts.

Each class is on or off in each row. Its bouts are the path that best fits its log odds when every switch costs a
penalty (Viterbi with two states), so a bout starts where the evidence starts, and not when it has added up.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.ladder import log_odds
from ssm_hf.metrics.bouts import BoutFinder, Bouts

# About what validation chooses for pose and hand tracks.
DEFAULT_PENALTY = 3.0
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class BoutRules:
    """
    Attributes:
        switch_penalty: What starting or ending a bout costs, in log odds.
        biases: [classes], added to each row's log odds. Minus infinity for background and the ignored class.
        exclusive: Whether only the likeliest class is kept where bouts overlap.
    """

    switch_penalty: float
    biases: np.ndarray
    exclusive: bool

    @classmethod
    def default(cls, description: Description) -> Self:
        biases = np.full(len(description.classes), -np.inf)
        biases[description.action_classes] = 0
        return cls(DEFAULT_PENALTY, biases, not description.multi_label)

    @classmethod
    def stored(cls, description: Description, config: Mapping[str, Any], scores: str) -> Self:
        """The rules in a config's `bout_rules`, if they were fitted to these `scores`: "hindsight" or "live"."""
        default, stored = cls.default(description), config.get("bout_rules")
        if not stored or stored.get("scores") != scores:
            # Format 1 has a threshold for each class, which was fitted to its rows as a bias is.
            events = config.get("events") or {}
            thresholds = np.array([events.get(name, {}).get("threshold", 0.5) for name in description.classes], float)
            return replace(default, biases=default.biases - _log_odds(thresholds))
        try:
            biases = [float(stored["biases"].get(name, 0)) for name in description.classes]
            return cls(max(0.0, float(stored["switch_penalty"])), default.biases + biases, default.exclusive)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError("config.json: bout_rules needs a switch_penalty, and biases by class name.") from error

    def to_config(self, description: Description, scores: str) -> dict[str, Any]:
        biases = {description.classes[i]: round(float(self.biases[i]), 3) for i in description.action_classes}
        biases = {name: bias for name, bias in biases.items() if bias}
        return {"scores": scores, "switch_penalty": round(self.switch_penalty, 3), "biases": biases}


class BoutDecoder:
    """Takes one recording in chunks. Each is decided with the next in view, so memory does not grow with its length."""

    def __init__(self, rules: BoutRules) -> None:
        self.rules, self._finder = rules, BoutFinder(len(rules.biases))
        self._lead = np.zeros(len(rules.biases))
        self._scores = self._leads = np.zeros((0, len(rules.biases)))

    def add(self, scores: np.ndarray, in_gap: np.ndarray) -> None:
        """Take the next probabilities [rows, classes]. No bout reaches into the rows `in_gap`."""
        penalty, evidence = self.rules.switch_penalty, np.where(in_gap[:, None], -np.inf, self._evidence(scores))

        # By how much the best path that is on leads the best that is off. Past the penalty, the other would switch.
        def step(lead: np.ndarray, row: np.ndarray) -> np.ndarray:
            return np.minimum(np.maximum(lead, -penalty), penalty) + row

        leads = np.array(list(accumulate(evidence, step, initial=self._lead)))[1:]
        self._decide(np.concatenate([self._leads, leads]))
        self._scores, self._leads, self._lead = scores, leads, leads[-1]

    def bouts(self) -> Bouts:
        """End the recording."""
        self._decide(self._leads)
        self._scores = self._leads = self._leads[:0]
        return self._finder.bouts()

    def _evidence(self, scores: np.ndarray) -> np.ndarray:
        return _log_odds(scores) + self.rules.biases

    def _decide(self, leads: np.ndarray) -> None:
        """Decide the rows that are held. Each is as the next row whose lead is decisive, or else as the last."""
        held, last = len(self._scores), len(leads) - 1
        decisive = np.where(np.abs(leads) >= self.rules.switch_penalty, np.arange(len(leads))[:, None], last)
        following = np.minimum.accumulate(decisive[::-1])[::-1]
        active = np.take_along_axis(leads, following[:held], 0) > 0
        if self.rules.exclusive and held:
            # An overlap goes whole to one class. Row by row, the winner would flicker at no penalty.
            starts = np.r_[True, (active[1:] != active[:-1]).any(axis=1)]
            sums = np.add.reduceat(np.where(active, self._evidence(self._scores), -np.inf), np.flatnonzero(starts))
            active &= sums.argmax(axis=1)[np.cumsum(starts) - 1, None] == np.arange(active.shape[1])
        self._finder.add(active, self._scores)


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return log_odds(probabilities.astype(np.float64).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
