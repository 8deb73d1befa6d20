"""Fitting the two thresholds of each class and task on validation recordings, by the alarms that they raise there."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ssm_hf.events.alarms import Alarms, raise_alarms
from ssm_hf.events.baseline import baseline_at
from ssm_hf.events.decoding import log_odds
from ssm_hf.events.rules import DEFAULT_OFF, DEFAULT_ON, EventRules, ValidationRecord
from ssm_hf.events.sweep import ON_THRESHOLDS, sweeps_for
from ssm_hf.metrics.alarms import Matches
from ssm_hf.metrics.split import SplitScores

# A bout that is found at once is worth 1. Delay takes away up to this share, with this time constant.
DELAY_SHARE, PATIENCE_SECONDS = 0.25, 1.5
# What a false or repeated alarm costs a class of average frequency, and the least and most that it costs any.
PRICE, PRICE_RANGE = 0.35, (0.2, 0.8)
# Penalise false warnings less, or few would fire.
WARNING_DISCOUNT = 0.6
# Silence is often worth the most. It is ruled out if some rule finds this share of the bouts, and is as often right.
LEAST_SHARE = 0.1
# A rule's worth is uncertain by about this much times the square root of the number of bouts.
WORTH_NOISE = 0.35
# How far, in log odds, the on threshold and the gap between the two are expected to lie from the defaults.
ON_SPREAD, GAP_SPREAD = 0.7, 0.5


def fit_events(split_scores: SplitScores) -> dict[str, Any]:
    """The value for `config.events`: rules for each class that occurs in the split. The others keep the defaults."""
    if not split_scores.recordings:
        return {}
    description = split_scores.description
    rules = EventRules.default(description, len(split_scores.horizon_rows))
    trials = sweeps_for(split_scores, tasks=len(rules.on))
    sweeps = dict(zip(trials, raise_alarms(split_scores, list(trials.values())), strict=True))
    prices = _prices(next(iter(sweeps.values())))
    for class_id, price in prices.items():
        for task, ahead_rows in enumerate((0, *split_scores.horizon_rows)):
            place = task, class_id
            rules.on[place], rules.off[place], rules.records[place] = _fit(sweeps, task, class_id, ahead_rows, price)
    return {description.classes[class_id]: rules.entry(class_id) for class_id in prices}


def _prices(alarms: Alarms) -> dict[int, float]:
    """At one price for all, a rare class would hardly fire: its few bouts stand against as much time to err in."""
    mean = sum(map(len, alarms.bouts.values())) / max(len(alarms.bouts), 1)
    return {i: float(np.clip(PRICE * np.sqrt(len(bouts) / mean), *PRICE_RANGE)) for i, bouts in alarms.bouts.items()}


def _fit(
    sweeps: dict[float, Alarms], task: int, class_id: int, ahead_rows: int, price: float
) -> tuple[float, float, ValidationRecord]:
    """The on and off thresholds of one class in one task, given the alarms at each off threshold."""
    offs, alarms = np.array(list(sweeps)), list(sweeps.values())
    row_rate, hours = alarms[0].row_rate, float(alarms[0].hours[class_id])
    tried = [each.by_level(task, class_id, ahead_rows) for each in alarms]
    gains = np.array([[_gain(matches, ahead_rows, row_rate) for matches in by_level] for by_level in tried])
    off, level = _choose(_evidence(tried, gains, price * (WARNING_DISCOUNT if task else 1)), offs)
    lowest = int(np.where(offs[off] <= ON_THRESHOLDS, gains[off], -1).argmax())
    ours, trade_off = tried[off][level], _trade_off(tried[off], min(lowest, level), hours)
    record = ValidationRecord(float(f"{hours:.3g}"), trade_off)
    if task:
        baseline = baseline_at(ours.unwanted, alarms, class_id, ahead_rows)
        record = replace(record, onsets=ours.bouts, foreseen=ours.found, baseline=round(baseline.foreseen, 1))
    return ON_THRESHOLDS[level], offs[off], record


def _gain(matches: Matches, ahead_rows: int, row_rate: float) -> float:
    """What the bouts that were found are worth. A warning is on time if it leads by the whole horizon."""
    if not matches.found:
        return 0
    late_seconds = np.maximum(np.add(matches.delay_rows, ahead_rows), 0) / row_rate
    return matches.found + DELAY_SHARE * float(np.expm1(-late_seconds / PATIENCE_SECONDS).sum())


def _evidence(tried: list[list[Matches]], gains: np.ndarray, price: float) -> np.ndarray:
    """[offs, levels]: what each rule is worth, in units of its noise."""
    found = np.array([[each.found for each in by_level] for by_level in tried])
    unwanted = np.array([[each.unwanted for each in by_level] for by_level in tried])
    bouts = max(tried[0][0].bouts, 1)
    evidence, finds_enough = (gains - price * unwanted) / (WORTH_NOISE * np.sqrt(bouts)), found >= LEAST_SHARE * bouts
    is_usable = (finds_enough & (found >= LEAST_SHARE * (found + unwanted))).any()
    return np.where(finds_enough, evidence, -np.inf) if is_usable else evidence


def _choose(evidence: np.ndarray, offs: np.ndarray) -> tuple[int, int]:
    """The indices of the off threshold and the on threshold, from the `_evidence` for each pair.

    Validation sets are small, so the best pair is mostly luck. Each is weighed by its evidence and its nearness to the
    defaults, and the middle one is taken. Heavy tails let the evidence win for a class whose scores are all low.
    """
    off, on = np.meshgrid(log_odds(offs), log_odds(ON_THRESHOLDS), indexing="ij")
    gap = log_odds(DEFAULT_ON) - log_odds(DEFAULT_OFF)
    distances = np.array([(on - log_odds(DEFAULT_ON)) / ON_SPREAD, (on - off - gap) / GAP_SPREAD])
    nearness = ((1 + distances**2 / 4) ** -2.5).prod(axis=0)  # Student's t with 4 degrees of freedom
    evidence = np.where(offs[:, None] <= ON_THRESHOLDS, evidence, -np.inf)
    weights = np.exp(evidence - evidence.max()) * nearness
    level = _median(weights.sum(axis=0))
    return _median(weights[:, level]), level


def _median(weights: np.ndarray) -> int:
    return int(np.searchsorted(weights.cumsum(), weights.sum() / 2))


def _trade_off(by_level: list[Matches], lowest: int, hours: float) -> dict[float, float]:
    """The on thresholds that `EventRules.within` may choose, with their false and repeated alarms an hour.

    Under the `lowest`, alarms come so early that they find nothing more.
    """
    trade_off, fewest = {}, math.inf
    for on, matches in zip(ON_THRESHOLDS[lowest:].tolist(), by_level[lowest:], strict=True):
        if matches.found and matches.unwanted < fewest:
            fewest = matches.unwanted
            trade_off[on] = math.ceil(round(10 * fewest / hours, 6)) / 10
    return trade_off
