"""Fitting the two thresholds of each class and lane on validation videos, by the alarms that they raise there."""

from dataclasses import replace
from typing import Any

import numpy as np

from ssm_hf.events.alarms import Alarms, raise_alarms
from ssm_hf.events.baseline import baseline_at
from ssm_hf.events.ladder import RUNGS, ladders_for, log_odds
from ssm_hf.events.rules import DEFAULT_OFF, EventRules, Record
from ssm_hf.metrics.alarms import Matches
from ssm_hf.metrics.split import SplitScores

# A bout that is found is worth 1 at once, and falls towards a half with this time constant.
PATIENCE_SECONDS = 1.5
# What a false or repeated alarm costs a class of average frequency, and the least and most that it costs any.
PRICE, PRICE_RANGE = 0.5, (0.2, 0.8)
# A rule's worth is uncertain by about this much times the square root of the number of bouts.
WORTH_NOISE = 0.2
# How far, in log odds, thresholds are expected to lie from the defaults.
PRIOR_SPREAD = 1.0


def fit_events(split_scores: SplitScores) -> dict[str, Any]:
    """The value for `config.events`: rules for each class that occurs in the split. The others keep the defaults."""
    if not split_scores.shards.split(split_scores.split):
        return {}
    description = split_scores.shards.description
    rules = EventRules.default(description, len(split_scores.horizon_rows))
    trials = ladders_for(split_scores, lanes=len(rules.on))
    offs, ladders = np.array(list(trials)), raise_alarms(split_scores, list(trials.values()))
    prices = _prices({class_id: len(bouts) for class_id, bouts in ladders[0].bouts.items()})
    for class_id, price in prices.items():
        for lane, ahead_rows in enumerate((0, *split_scores.horizon_rows)):
            place = lane, class_id
            tried = [ladder.by_rung(lane, class_id, ahead_rows) for ladder in ladders]
            gains = np.array([[_gain(m, ahead_rows, description.fps) for m in by_rung] for by_rung in tried])
            worth = gains - price * np.array([[m.unwanted for m in by_rung] for by_rung in tried])
            off, rung = _choose(worth, offs, rules.on[place], tried[0][0].bouts, warns=lane > 0)
            rules.on[place], rules.off[place] = RUNGS[rung], offs[off]
            hours = float(ladders[0].hours[class_id])
            record = Record(float(f"{hours:.3g}"), _trade_off(tried[off], gains[off], hours))
            rules.records[place] = _with_foresight(record, tried[off][rung], ladders, class_id, ahead_rows)
    return {description.classes[class_id]: rules.entry(class_id) for class_id in prices}


def _prices(bouts: dict[int, int]) -> dict[int, float]:
    """At one price for all, a rare class would hardly fire: its few bouts stand against as much time to err in."""
    mean = sum(bouts.values()) / max(len(bouts), 1)
    return {class_id: float(np.clip(PRICE * np.sqrt(count / mean), *PRICE_RANGE)) for class_id, count in bouts.items()}


def _gain(matches: Matches, ahead_rows: int, fps: float) -> float:
    """What the bouts that were found are worth. A warning is on time if it leads by the whole horizon."""
    late_seconds = np.maximum(np.add(matches.delay_rows, ahead_rows), 0) / fps
    return float((1 + np.exp(-late_seconds / PATIENCE_SECONDS)).sum() / 2)


def _choose(worth: np.ndarray, offs: np.ndarray, default_on: float, bouts: int, warns: bool) -> tuple[int, int]:
    """The indices of the off threshold and the rung, from the worth [offs, rungs] of each pair.

    Validation sets are small, so the best pair is mostly luck. All are averaged, by how likely each is to be the best.
    """
    off, on = np.meshgrid(log_odds(offs), log_odds(RUNGS), indexing="ij")
    distance = (on - log_odds(default_on)) ** 2 + (off - log_odds(DEFAULT_OFF)) ** 2
    support = worth / (WORTH_NOISE * np.sqrt(max(bouts, 1))) - distance / (2 * PRIOR_SPREAD**2)
    weights = np.exp(support - support.max()) * (warns | (on >= off))
    distance = (on - np.average(on, weights=weights)) ** 2 + (off - np.average(off, weights=weights)) ** 2
    return divmod(int(distance.argmin()), len(RUNGS))


def _trade_off(by_rung: list[Matches], gains: np.ndarray, hours: float) -> dict[float, float]:
    """The rungs that `EventRules.within` may choose, with their false and repeated alarms an hour."""
    trade_off, fewest = {}, np.inf
    # Under the rung that gains the most, alarms come so early that they find nothing more.
    for rung in range(int(gains.argmax()), len(RUNGS)):
        if by_rung[rung].found and by_rung[rung].unwanted < fewest:
            fewest = by_rung[rung].unwanted
            trade_off[float(RUNGS[rung])] = float(np.ceil(10 * fewest / hours) / 10)
    return trade_off


def _with_foresight(record: Record, ours: Matches, ladders: list[Alarms], class_id: int, ahead_rows: int) -> Record:
    if not ahead_rows:
        return record
    baseline = baseline_at(ours.unwanted, ladders, class_id, ahead_rows)
    return replace(record, onsets=ours.bouts, foreseen=ours.found, baseline=round(baseline.foreseen, 1))
