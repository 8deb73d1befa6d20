"""Trying many on thresholds at the cost of one, to fit the rules and to give the baseline as many false alarms."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.rules import EventRules
from ssm_hf.metrics.batches import sigmoid
from ssm_hf.metrics.split import SplitScores

# Evenly spaced in log odds, and rounded so that they read well in config.json.
ON_THRESHOLDS = sigmoid(np.arange(-18, 21) / 4).round(3)
OFF_THRESHOLDS = sigmoid(np.arange(-8, 1) / 2).round(3)
# With more classes than this, each has too few bouts to choose a second threshold by, and its scores are low.
MAX_CLASSES_FOR_OFF, MANY_CLASSES_OFF = 128, 0.1


class ThresholdSweep:
    """Gives what a `Debouncer` would with each of `ON_THRESHOLDS`. The rules must not wait to switch on.

    They all switch off together, so a class is on at the thresholds that it has reached since the lowest switched on.
    An on threshold under the off threshold acts as that. It takes only as many tasks as the rules have.
    """

    def __init__(self, rules: EventRules) -> None:
        self._lowest = Debouncer(replace(rules, on=np.where(np.isfinite(rules.on), ON_THRESHOLDS[0], np.inf)))
        self._levels = np.zeros(rules.on.shape, np.int8)

    def run(self, scores: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """int8 [rows, tasks, classes]: at how many thresholds, from the lowest up, each class is on."""
        rules = self._lowest.rules
        strengths = rules.strengths(scores[:, : len(rules.on)])
        active, levels = self._lowest.run_strengths(strengths, measured), np.zeros(strengths.shape, np.int8)
        busy = np.flatnonzero(active.any(axis=(0, 1)))
        active, strengths = active[..., busy], strengths[..., busy]
        counts = (strengths >= rules.off[:, busy]) & measured[:, None, None]
        reached = np.zeros(active.shape, np.int32)
        reached[counts] = np.searchsorted(ON_THRESHOLDS, strengths[counts], side="right")
        reached[0] = np.maximum(reached[0], self._levels[:, busy] * active[0])
        # Each bout is lifted above all before it, so that the running maximum starts afresh.
        floor = np.cumsum(~active, axis=0, dtype=np.int32) * len(ON_THRESHOLDS)
        levels[..., busy] = np.maximum.accumulate(floor + reached, axis=0) - floor
        self._levels = levels[-1].copy()
        return levels


def sweeps_for(split_scores: SplitScores, tasks: int) -> dict[float, Callable[[], ThresholdSweep]]:
    """For each off threshold that is worth trying, what makes a sweep for the classes that occur in the split."""
    rules = EventRules.default(split_scores.description, horizons=tasks - 1)
    occurs = np.any([split_scores.shards.class_rows(each) for each in split_scores.recordings], axis=0)
    on = np.where(occurs, rules.on, np.inf)
    offs = OFF_THRESHOLDS.tolist() if on.shape[1] <= MAX_CLASSES_FOR_OFF else [MANY_CLASSES_OFF]
    return {off: partial(ThresholdSweep, replace(rules, on=on, off=np.full(on.shape, off))) for off in offs}
