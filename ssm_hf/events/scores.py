"""A split in a lab's terms: bouts found, false alarms an hour, onset delay, and how early onsets were foreseen."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ssm_hf.events.alarms import Alarms, raise_alarms
from ssm_hf.events.baseline import Baseline, baseline_at
from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.rules import EventRules
from ssm_hf.events.sweep import sweeps_for
from ssm_hf.metrics.alarms import Matches
from ssm_hf.metrics.split import SplitScores

# The values of --false-alarms whose effect is shown.
SHOWN_LIMITS = (3, 10, 30, 100)


def score_events(split_scores: SplitScores, rules: EventRules) -> dict[str, Any]:
    """The "events" of a report."""
    names, limits = split_scores.description.classes, SHOWN_LIMITS if rules.records else ()
    debouncers = [partial(Debouncer, each) for each in (rules, *map(rules.within, limits))]
    alarms, *others = raise_alarms(split_scores, [*debouncers, *sweeps_for(split_scores, tasks=1).values()])
    limited, sweeps = dict(zip(limits, others, strict=False)), others[len(limits) :]

    def score_task(task: int, ahead_rows: int) -> dict[str, Any]:
        ours = {i: alarms.matches(task, i, ahead_rows) for i in alarms.classes(task)}
        theirs = {i: baseline_at(ours[i].unwanted, sweeps, i, ahead_rows) for i in ours if task}

        def scores_of(class_ids: Iterable[int]) -> dict[str, Any]:
            scores = _scores({i: ours[i] for i in class_ids}, alarms, task)
            if task:
                scores["baseline"] = _baseline_scores({i: theirs[i] for i in class_ids}, scores["onsets"], alarms)
            return scores

        def trade_off(i: int) -> list[dict[str, Any]]:
            return [
                {"limit": limit} | _scores({i: each.matches(task, i, ahead_rows)}, alarms, task)
                for limit, each in limited.items()
                if (task, i) in rules.records
            ]

        return scores_of(ours) | {"per_class": {names[i]: scores_of([i]) | {"trade_off": trade_off(i)} for i in ours}}

    ahead = enumerate(split_scores.horizon_rows, start=1)
    anticipation = [{"seconds": rows / alarms.row_rate} | score_task(task, rows) for task, rows in ahead]
    return score_task(0, 0) | {"hours": float(alarms.hours.max()), "anticipation": anticipation}


def _scores(by_class: Mapping[int, Matches], alarms: Alarms, task: int) -> dict[str, Any]:
    total = Matches.total(list(by_class.values()))
    share = total.found / total.bouts if total.bouts else None
    rates = {f"{kind}_per_hour": _an_hour(by_class, kind, alarms) for kind in ("false_alarms", "repeats", "unwanted")}
    if task:
        return rates | {"onsets": total.bouts, "foreseen": share, "lead_seconds": _lead_seconds(by_class, alarms)}
    delay_seconds = float(np.median(total.delay_rows)) / alarms.row_rate if total.found else None
    return rates | {"bouts": total.bouts, "recall": share, "onset_delay_seconds": delay_seconds}


def _baseline_scores(by_class: Mapping[int, Baseline], onsets: int, alarms: Alarms) -> dict[str, Any]:
    return {
        "foreseen": sum(each.foreseen for each in by_class.values()) / onsets if onsets else None,
        "lead_seconds": _lead_seconds(by_class, alarms),
        "unwanted_per_hour": _an_hour(by_class, "unwanted", alarms),
    }


def _an_hour(by_class: Mapping[int, Matches | Baseline], kind: str, alarms: Alarms) -> float:
    return float(sum(count / alarms.hours[i] for i, each in by_class.items() if (count := getattr(each, kind))))


def _lead_seconds(by_class: Mapping[int, Matches | Baseline], alarms: Alarms) -> float | None:
    delay_rows = [delay for each in by_class.values() for delay in each.delay_rows]
    return -float(np.median(delay_rows)) / alarms.row_rate if delay_rows else None
