"""A split in a lab's terms: bouts found, false alarms an hour, onset delay, and how early onsets were foreseen."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ssm_hf.events.alarms import Alarms, raise_alarms
from ssm_hf.events.baseline import Baseline, baseline_at
from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.ladder import ladders_for
from ssm_hf.events.rules import EventRules
from ssm_hf.metrics.alarms import Matches
from ssm_hf.metrics.split import SplitScores

# The values of --false-alarms whose effect is shown.
SHOWN_LIMITS = (3, 10, 30, 100)


def score_events(split_scores: SplitScores, rules: EventRules) -> dict[str, Any]:
    """The "events" of a report."""
    names, limits = split_scores.shards.description.classes, SHOWN_LIMITS if rules.records else ()
    debouncers = [partial(Debouncer, each) for each in (rules, *map(rules.within, limits))]
    alarms, *others = raise_alarms(split_scores, [*debouncers, *ladders_for(split_scores, lanes=1).values()])
    limited, ladders = dict(zip(limits, others, strict=False)), others[len(limits) :]

    def trade_off(lane: int, class_id: int, ahead_rows: int) -> dict[str, Any]:
        describe = _foreseen if lane else _detected
        return {
            "trade_off": [
                {"limit": limit} | describe({class_id: each.matches(lane, class_id, ahead_rows)}, alarms)
                for limit, each in limited.items()
                if (lane, class_id) in rules.records
            ]
        }

    def horizon(lane: int, ahead_rows: int) -> dict[str, Any]:
        ours = {i: alarms.matches(lane, i, ahead_rows) for i in alarms.classes(lane)}
        theirs = {i: baseline_at(matches.unwanted, ladders, i, ahead_rows) for i, matches in ours.items()}
        per_class = {
            names[i]: _compared({i: ours[i]}, {i: theirs[i]}, alarms) | trade_off(lane, i, ahead_rows) for i in ours
        }
        return {"seconds": ahead_rows / alarms.fps} | _compared(ours, theirs, alarms) | {"per_class": per_class}

    by_class = {class_id: alarms.matches(0, class_id) for class_id in alarms.classes(0)}
    return _detected(by_class, alarms) | {
        "hours": float(alarms.hours.max()),
        "per_class": {names[i]: _detected({i: by_class[i]}, alarms) | trade_off(0, i, 0) for i in by_class},
        "anticipation": [horizon(lane, rows) for lane, rows in enumerate(split_scores.horizon_rows, start=1)],
    }


def _detected(by_class: dict[int, Matches], alarms: Alarms) -> dict[str, Any]:
    total = Matches.total(list(by_class.values()))
    return _rates(by_class, alarms) | {
        "bouts": total.bouts,
        "recall": total.found / total.bouts if total.bouts else None,
        "onset_delay_seconds": float(np.median(total.delay_rows)) / alarms.fps if total.found else None,
    }


def _foreseen(by_class: dict[int, Matches], alarms: Alarms) -> dict[str, Any]:
    total = Matches.total(list(by_class.values()))
    return _rates(by_class, alarms) | {
        "onsets": total.bouts,
        "foreseen": total.found / total.bouts if total.bouts else None,
        "lead_seconds": _lead_seconds(total.delay_rows, alarms.fps),
    }


def _compared(ours: dict[int, Matches], theirs: dict[int, Baseline], alarms: Alarms) -> dict[str, Any]:
    scores = _foreseen(ours, alarms)
    baseline = {
        "foreseen": sum(each.foreseen for each in theirs.values()) / scores["onsets"] if scores["onsets"] else None,
        "lead_seconds": _lead_seconds([delay for each in theirs.values() for delay in each.delay_rows], alarms.fps),
        "unwanted_per_hour": _an_hour({i: each.unwanted for i, each in theirs.items()}, alarms),
    }
    return scores | {"baseline": baseline}


def _rates(by_class: dict[int, Matches], alarms: Alarms) -> dict[str, float]:
    return {
        "false_alarms_per_hour": _an_hour({i: matches.false_alarms for i, matches in by_class.items()}, alarms),
        "repeats_per_hour": _an_hour({i: matches.repeats for i, matches in by_class.items()}, alarms),
        "unwanted_per_hour": _an_hour({i: matches.unwanted for i, matches in by_class.items()}, alarms),
    }


def _an_hour(counts: dict[int, int], alarms: Alarms) -> float:
    return float(sum(count / alarms.hours[class_id] for class_id, count in counts.items() if count))


def _lead_seconds(delay_rows: Sequence[int], fps: float) -> float | None:
    return -float(np.median(delay_rows)) / fps if delay_rows else None
