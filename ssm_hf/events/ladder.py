"""Many on thresholds at the cost of one, for fitting rules and for giving the baseline as many false alarms."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.rules import EventRules
from ssm_hf.metrics.split import SplitScores


def thresholds(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities, rounded so that they read well in config.json."""
    return np.round(1 / (1 + np.exp(-log_odds)), 3)


def log_odds(probabilities: np.ndarray | float) -> np.ndarray:
    return np.log(np.divide(probabilities, 1 - probabilities))


RUNGS = thresholds(np.arange(-18, 21) / 4)
OFF_THRESHOLDS = thresholds(np.arange(-8, 1) / 2)
# With more classes than this, each has too few bouts to choose a second threshold by, and its scores are low.
MAX_CLASSES_FOR_OFF, MANY_CLASSES_OFF = 128, 0.1


class Ladder:
    """Gives what a `Debouncer` would with each of `RUNGS` as the on threshold. The rules must not wait to switch on.

    They all switch off together, so a class is on at the rungs that it has reached since the lowest switched on.
    Rungs under the off threshold act as that. It follows only as many lanes as the rules have.
    """

    def __init__(self, rules: EventRules) -> None:
        self._lowest = Debouncer(replace(rules, on=np.where(np.isfinite(rules.on), RUNGS[0], np.inf)))
        self._levels = np.zeros(rules.on.shape, np.int8)

    def run(self, scores: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """int8 [rows, lanes, classes]: at how many rungs, from the lowest up, each class is on."""
        rules = self._lowest.rules
        strengths = rules.strengths(scores[:, : len(rules.on)])
        active, levels = self._lowest.follow(strengths, measured), np.zeros(strengths.shape, np.int8)
        busy = np.flatnonzero(active.any(axis=(0, 1)))
        active, strengths = active[..., busy], strengths[..., busy]
        counts = (strengths >= rules.off[:, busy]) & measured[:, None, None]
        reached = np.zeros(active.shape, np.int32)
        reached[counts] = np.searchsorted(RUNGS, strengths[counts], side="right")
        reached[0] = np.maximum(reached[0], self._levels[:, busy] * active[0])
        # Each bout is lifted above all before it, so that the running maximum starts afresh.
        floor = np.cumsum(~active, axis=0, dtype=np.int32) * len(RUNGS)
        levels[..., busy] = np.maximum.accumulate(floor + reached, axis=0) - floor
        self._levels = levels[-1].copy()
        return levels


def ladders_for(split_scores: SplitScores, lanes: int) -> dict[float, Callable[[], Ladder]]:
    """For each off threshold that is worth trying, what makes a ladder for the classes that occur in the split."""
    shards = split_scores.shards
    rules = EventRules.default(shards.description, horizons=lanes - 1)
    occurs = np.any([shards.class_rows(video) for video in shards.split(split_scores.split)], axis=0)
    on = np.where(occurs, rules.on, np.inf)
    offs = OFF_THRESHOLDS.tolist() if on.shape[1] <= MAX_CLASSES_FOR_OFF else [MANY_CLASSES_OFF]
    return {off: partial(Ladder, replace(rules, on=on, off=np.full(on.shape, off))) for off in offs}
