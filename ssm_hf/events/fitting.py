"""Fitting the debouncer's thresholds and waits on validation videos."""

from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ssm_hf.events.debouncer import DEFAULT_THRESHOLD, DEFAULT_WAIT_SECONDS, EventRules
from ssm_hf.events.scores import match_by_class, raise_alarms
from ssm_hf.metrics.rows import aligned, own_tasks
from ssm_hf.metrics.split import SplitScores

THRESHOLDS = np.arange(1, 20) / 20
WAIT_SECONDS = (0.0, DEFAULT_WAIT_SECONDS, 0.5, 1.0)
# Validation sets are small, so settings this close to the best in F1 count as equal.
F1_MARGIN = 0.01
# With more classes than this, each has too few validation bouts to choose its waits by.
MAX_CLASSES_FOR_WAITS = 128


def fit_events(split_scores: SplitScores) -> dict[str, Any]:
    """The value for `config.events`: rules for each class that occurs in the split. The others keep the defaults.

    Each threshold is chosen by per-row F1, then each class's waits by the mean of per-row and per-bout F1.
    """
    description = split_scores.shards.description
    rules = EventRules.default(description, len(split_scores.horizon_rows))
    negatives, positives = _count_reaching(split_scores)
    true_rows = positives[0, :, 0]
    present = np.flatnonzero(true_rows).tolist()
    f1 = 2 * positives[..., 1:] / np.maximum(positives[..., :1] + positives[..., 1:] + negatives[..., 1:], 1)
    rules.thresholds[:, present] = THRESHOLDS[_cheapest_near_best(f1, np.abs(THRESHOLDS - DEFAULT_THRESHOLD))][
        :, present
    ]
    if present and len(description.classes) <= MAX_CLASSES_FOR_WAITS:
        waits = _choose_waits(split_scores, rules, true_rows)
        rules.on_rows[present], rules.off_rows[present] = waits[present].T
    return {description.classes[class_id]: rules.entry(class_id) for class_id in present}


def _count_reaching(split_scores: SplitScores) -> np.ndarray:
    """[2, 1 + horizons, classes, 1 + thresholds]: the negative and positive rows that reach 0, then each threshold."""
    tasks = own_tasks(split_scores)
    classes, bins = len(split_scores.shards.description.classes), 1 + len(THRESHOLDS)
    counts = np.zeros((len(tasks), classes, 3, bins), np.int64)
    for task, scores, targets in aligned(split_scores, tasks, "Scoring"):
        lane = tasks.index(task)
        reached = np.minimum((scores * bins).astype(np.int32), bins - 1)
        cells = (np.arange(classes) * 3 + 1 + targets) * bins + reached
        counts[lane] += np.bincount(cells.ravel(), minlength=counts[lane].size).reshape(classes, 3, bins)
    return np.moveaxis(counts[:, :, 1:, ::-1].cumsum(axis=-1)[..., ::-1], 2, 0)


def _choose_waits(split_scores: SplitScores, rules: EventRules, true_rows: np.ndarray) -> np.ndarray:
    """[classes, 2]: rows to wait before switching on and off. Every candidate runs as a lane of one debouncer."""
    fps = split_scores.shards.description.fps
    wait_rows = sorted({max(1, round(seconds * fps)) for seconds in WAIT_SECONDS})
    candidates = np.array(list(combinations_with_replacement(wait_rows, 2)))
    lanes = [0] * len(candidates)
    trial = replace(rules, thresholds=rules.thresholds[lanes], on_rows=candidates[:, :1], off_rows=candidates[:, 1:])
    videos = raise_alarms(split_scores, trial, outputs=lanes)

    # Per-bout F1 punishes flicker, and per-row F1 the delay that removes it.
    row_f1 = 2 * sum(v.right_rows for v in videos) / np.maximum(sum(v.active_rows for v in videos) + true_rows, 1)
    bout_f1 = np.zeros_like(row_f1)
    for lane in range(len(candidates)):
        for class_id, matches in match_by_class(videos, lane, fps).items():
            bout_f1[lane, class_id] = matches.f1
    return candidates[_cheapest_near_best((row_f1 + bout_f1).T / 2, cost=np.arange(len(candidates)))]


def _cheapest_near_best(f1: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Along the last axis, the index of the least `cost` among the settings that are as good as the best."""
    return np.where(f1 >= f1.max(axis=-1, keepdims=True) - F1_MARGIN, cost, np.inf).argmin(axis=-1)
