"""Cutting the scores of a finished recording into bouts.

Each class is on or off in each row. Its bouts are the path that best fits its log odds when every switch costs a
penalty (Viterbi with two states), so a bout starts where the evidence starts, and not when it has added up.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ssm_hf.bouts import BoutFinder, Bouts
from ssm_hf.description import Description
from ssm_hf.errors import InputError

# About what validation chooses for pose and hand tracks.
DEFAULT_PENALTY = 3.0
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class BoutRules:
    """How scores become bouts.

    Attributes:
        switch_penalty: What starting or ending a bout costs, in log odds.
        biases: [classes], added to each row's log odds. Minus infinity for background and the ignored class.
        exclusive: Whether only the likeliest class is kept where bouts overlap.
        exclusive_live: Whether live bouts are kept apart too, by `LatestAlarm`.
    """

    switch_penalty: float
    biases: np.ndarray
    exclusive: bool
    exclusive_live: bool = False

    @classmethod
    def default(cls, description: Description) -> Self:
        biases = np.full(len(description.classes), -np.inf)
        biases[description.action_classes] = 0
        return cls(DEFAULT_PENALTY, biases, not description.multi_label)

    @classmethod
    def stored(cls, description: Description, stored: Mapping[str, Any]) -> Self:
        """The rules in a config's `bout_rules`."""
        default = cls.default(description)
        try:
            biases = [float(stored["biases"].get(name, 0)) for name in description.classes]
            return cls(max(0.0, float(stored["switch_penalty"])), default.biases + biases, default.exclusive)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError("config.json: bout_rules needs a switch_penalty, and biases by class name.") from error

    def to_config(self, description: Description, scores: str) -> dict[str, Any]:
        biases = {description.classes[i]: round(float(self.biases[i]), 3) for i in description.action_classes}
        biases = {name: bias for name, bias in biases.items() if bias}
        penalty = round(self.switch_penalty, 3)
        return {"scores": scores, "switch_penalty": penalty, "biases": biases, "exclusive_live": self.exclusive}


class BoutDecoder:
    """Takes one recording in chunks. Each is decided with the next in view, so memory does not grow with its length.

    No bout reaches into the recording's rows that are `in_gap`.
    """

    def __init__(self, rules: BoutRules, in_gap: np.ndarray) -> None:
        self.rules, self._in_gap_to_come, self._finder = rules, in_gap, BoutFinder(len(rules.biases))
        # Of the chunk that is held. A lead is by how much the best path that is on beats the best that is off.
        self._scores = self._evidence = self._leads = np.zeros((0, len(rules.biases)))

    def add(self, scores: np.ndarray) -> Self:
        """Take the next probabilities [rows, classes]."""
        in_gap, self._in_gap_to_come = self._in_gap_to_come[: len(scores)], self._in_gap_to_come[len(scores) :]
        evidence = np.where(in_gap[:, None], -np.inf, log_odds(scores) + self.rules.biases)
        # No lead beyond the penalty is carried to the next row, since the other path would switch.
        limit = np.broadcast_to(self.rules.switch_penalty, evidence.shape)
        first = self._leads[-1].clip(-limit[0], limit[0]) if len(self._leads) else 0.0
        leads = _clipped_sums(first, evidence, -limit, limit)[:-1] + evidence
        self._decide(np.concatenate([self._leads, leads]))
        self._scores, self._evidence, self._leads = scores, evidence, leads
        return self

    def bouts(self) -> Bouts:
        """End the recording."""
        self._decide(self._leads)
        self._scores = self._evidence = self._leads = self._leads[:0]
        return self._finder.bouts()

    def _decide(self, leads: np.ndarray) -> None:
        """Decide the rows that are held. Each is as the next row whose lead is decisive, or else as the last."""
        held, last = len(self._scores), len(leads) - 1
        if not held:
            return
        decisive = np.where(np.abs(leads) >= self.rules.switch_penalty, np.arange(len(leads))[:, None], last)
        following = np.minimum.accumulate(decisive[::-1])[::-1]
        active = np.take_along_axis(leads, following[:held], 0) > 0
        if self.rules.exclusive:
            # An overlap goes whole to one class. Row by row, the winner would flicker at no penalty.
            starts = np.r_[True, (active[1:] != active[:-1]).any(axis=1)]
            sums = np.add.reduceat(np.where(active, self._evidence, -np.inf), np.flatnonzero(starts))
            active &= sums.argmax(axis=1)[np.cumsum(starts) - 1, None] == np.arange(active.shape[1])
        self._finder.add(active, self._scores)


def _clipped_sums(first: np.ndarray | float, steps: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """[1 + rows, classes]: x[0] = first, and x[t + 1] = x[t] + steps[t], held between low[t] and high[t].

    Two such steps make one of the same form. So every other row is solved first, and no loop runs over the rows.
    """
    sums = np.empty((1 + len(steps), steps.shape[1]))
    if len(steps) < 2:
        sums[0] = first
    else:
        limits = ((limit[:-1:2] + steps[1::2]).clip(low[1::2], high[1::2]) for limit in (low, high))
        sums[::2] = _clipped_sums(first, steps[:-1:2] + steps[1::2], *limits)
    sums[1::2] = (sums[:-1:2] + steps[::2]).clip(low[::2], high[::2])
    return sums


def log_odds(probabilities: np.ndarray | float) -> np.ndarray:
    clipped = np.asarray(probabilities, np.float64).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(clipped / (1 - clipped))
