"""A split in a lab's terms: bouts found, false alarms an hour, onset delay, and how early onsets were foreseen."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssm_hf.events.debouncer import Debouncer, EventRules
from ssm_hf.metrics.alarms import Matches, match_alarms, match_warnings
from ssm_hf.metrics.bouts import BoutFinder, Bouts
from ssm_hf.metrics.precision import UNSCORED
from ssm_hf.metrics.split import SplitScores
from ssm_hf.shards.store import Video

# People disagree about a bout's edges, and a point event is over before any causal detector can be sure of it.
TOLERANCE_SECONDS = 1.0


@dataclass(frozen=True)
class VideoAlarms:
    """What a debouncer did in one video. A lane is one row of its thresholds.

    Attributes:
        truth: The true bouts.
        alarms: By lane and class, the scored rows at which it switched on.
        scored_rows: [classes]: the rows in which each class was scored.
        active_rows: [lanes, classes]: those of them in which it was on.
        right_rows: [lanes, classes]: those in which it was on and true.
    """

    truth: Bouts
    alarms: dict[tuple[int, int], list[int]]
    scored_rows: np.ndarray
    active_rows: np.ndarray
    right_rows: np.ndarray


def raise_alarms(split_scores: SplitScores, rules: EventRules, outputs: list[int]) -> list[VideoAlarms]:
    """Debounce every video of the split. Each lane follows one of `outputs`: 0 is detection, then the horizons."""
    mine = [_follow(split_scores, video, rules, outputs) for video in split_scores.videos("Finding events")]
    return split_scores.processes.gather(mine)


def _follow(split_scores: SplitScores, video: Video, rules: EventRules, outputs: list[int]) -> VideoAlarms:
    lanes, classes = rules.thresholds.shape
    debouncer, truth, alarms = Debouncer(rules), BoutFinder(classes), defaultdict(list)
    scored_rows, measured = np.zeros(classes, np.int64), split_scores.shards.measured(video)
    active_rows, right_rows = np.zeros((2, lanes, classes), np.int64)
    for start, scores in split_scores.chunks(video):
        targets = split_scores.targets(video, start, start + len(scores))
        scored, true = targets != UNSCORED, targets == 1
        before = debouncer.active
        active = debouncer.run(scores.stacked()[:, outputs], measured[start : start + len(scores)])
        switched_on = active & ~np.concatenate([before[None], active[:-1]])
        for row, lane, class_id in np.argwhere(switched_on & scored[:, None]).tolist():
            alarms[lane, class_id].append(start + row)
        truth.add(true)
        scored_rows += scored.sum(axis=0)
        active_rows += (active & scored[:, None]).sum(axis=0)
        right_rows += (active & true[:, None]).sum(axis=0)
    return VideoAlarms(truth.bouts(), dict(alarms), scored_rows, active_rows, right_rows)


def match_by_class(
    videos: list[VideoAlarms], lane: int, fps: float, match: Callable[..., Matches] = match_alarms, ahead_rows: int = 0
) -> dict[int, Matches]:
    """How a lane's alarms fared, for each class that has a bout or an alarm."""
    tolerance_rows = max(1, round(TOLERANCE_SECONDS * fps))
    parts = defaultdict(list)
    for video in videos:
        truth = video.truth
        for class_id in {*truth.class_id.tolist(), *(i for its_lane, i in video.alarms if its_lane == lane)}:
            alarms, own = np.array(video.alarms.get((lane, class_id), []), np.int64), truth.class_id == class_id
            early_rows = tolerance_rows + ahead_rows
            parts[class_id].append(match(alarms, truth.start[own], truth.stop[own], early_rows, tolerance_rows))
    return {class_id: Matches.total(parts[class_id]) for class_id in sorted(parts)}


def score_events(split_scores: SplitScores, rules: EventRules) -> dict[str, Any]:
    """The "events" of a report."""
    description = split_scores.shards.description
    fps = description.fps
    videos = raise_alarms(split_scores, rules, outputs=list(range(len(rules.thresholds))))
    hours = np.sum([video.scored_rows for video in videos], axis=0) / fps / 3600

    def an_hour(by_class: dict[int, Matches], count: Callable[[Matches], int]) -> float:
        # Each class over its own scored time, since a stretch may be unscored for one class only.
        return float(sum(count(matches) / hours[class_id] for class_id, matches in by_class.items()))

    def detected(by_class: dict[int, Matches]) -> dict[str, Any]:
        total = Matches.total(list(by_class.values()))
        return {
            "bouts": total.bouts,
            "recall": total.found / total.bouts if total.bouts else None,
            "false_alarms_per_hour": an_hour(by_class, lambda matches: matches.false_alarms),
            "repeats_per_hour": an_hour(by_class, lambda matches: matches.repeats),
            "onset_delay_seconds": float(np.median(total.delay_rows)) / fps if total.found else None,
        }

    def foreseen(lane: int, ahead_rows: int) -> dict[str, Any]:
        by_class = match_by_class(videos, lane, fps, match_warnings, ahead_rows)
        total = Matches.total(list(by_class.values()))
        return {
            "foreseen": total.found / total.bouts if total.bouts else None,
            "lead_seconds": -float(np.median(total.delay_rows)) / fps if total.found else None,
            "false_alarms_per_hour": an_hour(by_class, lambda matches: matches.false_alarms),
        }

    by_class = match_by_class(videos, 0, fps)
    return detected(by_class) | {
        "hours": float(hours.max()),
        "per_class": {description.classes[i]: detected({i: matches}) for i, matches in by_class.items()},
        "anticipation": [
            {"seconds": rows / fps, **foreseen(lane, rows), "baseline": foreseen(0, rows)}
            for lane, rows in enumerate(split_scores.horizon_rows, start=1)
        ],
    }
