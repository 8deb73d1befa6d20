"""mAP and mcAP of a split, now and at each horizon.

Two walks give the exact values without holding rows × classes: the first keeps the scores of positive rows, and the
second counts the negative rows between them. Both results are small, and merge exactly across processes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ssm_hf.metrics.precision import Ranking, mean_or_none
from ssm_hf.metrics.split import SplitScores


class Task(NamedTuple):
    """One output (the horizon's index, or None for detection), judged against the labels `ahead_rows` later."""

    horizon: int | None
    ahead_rows: int


_DETECTION = Task(None, 0)


def own_tasks(split_scores: SplitScores) -> list[Task]:
    """Each output against the rows that it speaks of: detection, then the horizons."""
    return [_DETECTION, *(Task(index, rows) for index, rows in enumerate(split_scores.horizon_rows))]


def score_rows_of_split(split_scores: SplitScores, baseline: bool) -> dict[str, Any]:
    """The "detection", "anticipation" and "anticipation_mean" of a report.

    With `baseline`, each horizon also gets the score of predicting that what is detected now continues.
    """
    description = split_scores.shards.description
    tasks = own_tasks(split_scores)
    if baseline:
        tasks += [Task(None, rows) for rows in split_scores.horizon_rows]
    rankings = _rank(split_scores, list(dict.fromkeys(tasks)))

    def summary(task: Task, per_class: bool = True) -> dict[str, Any]:
        plain = {description.classes[i]: r.average_precision() for i, r in rankings[task].items()}
        calibrated = {description.classes[i]: r.average_precision(calibrated=True) for i, r in rankings[task].items()}
        means = {"map": mean_or_none(plain.values()), "mcap": mean_or_none(calibrated.values())}
        return means | {"per_class": plain, "per_class_calibrated": calibrated} if per_class else means

    anticipation: list[dict[str, Any]] = []
    for index, rows in enumerate(split_scores.horizon_rows):
        anticipation.append({"seconds": rows / description.fps} | summary(Task(index, rows)))
        if baseline:
            anticipation[-1]["baseline"] = summary(Task(None, rows), per_class=False)
    mean = _mean(anticipation)
    if baseline:
        mean["baseline"] = _mean([horizon["baseline"] for horizon in anticipation])
    return {"detection": summary(_DETECTION), "anticipation": anticipation, "anticipation_mean": mean}


def _mean(horizons: list[dict[str, Any]]) -> dict[str, Any]:
    return {metric: mean_or_none(horizon[metric] for horizon in horizons) for metric in ("map", "mcap")}


def _rank(split_scores: SplitScores, tasks: list[Task]) -> dict[Task, dict[int, Ranking]]:
    """For each task, the ranking of every class that has a positive row."""
    rankings: dict[Task, dict[int, Ranking]] = {}
    shares = split_scores.processes.gather([_positives(split_scores, tasks)])
    for task in tasks:
        found = np.concatenate([share[task] for share in shares])
        found = found[np.argsort(found["class_id"])]
        class_ids, starts = np.unique(found["class_id"], return_index=True)
        rankings[task] = dict(zip(class_ids.tolist(), map(Ranking, np.split(found["score"], starts[1:])), strict=False))

    for task, scores, targets in aligned(split_scores, tasks, "Ranking"):
        for class_id, ranking in rankings[task].items():
            ranking.add_negatives(scores[:, class_id][targets[:, class_id] == 0])
    everyone = [ranking for task in tasks for ranking in rankings[task].values()]
    counts = split_scores.processes.gather([[ranking.negatives for ranking in everyone]])
    for ranking, parts in zip(everyone, zip(*counts, strict=True), strict=True):
        ranking.negatives = np.sum(parts, axis=0)
    return rankings


def _positives(split_scores: SplitScores, tasks: list[Task]) -> dict[Task, np.ndarray]:
    """The class and score of each positive row in this process's videos.

    The room is taken beforehand. Small arrays kept from each chunk would lie between the chunks' large ones, whose
    space the allocator could then neither reuse nor give back: gigabytes over EPIC-Kitchens.
    """
    shards = split_scores.shards
    most = sum(
        len(shards.labels(video).active)
        for video in split_scores.processes.share(shards.split(split_scores.split), lambda video: video.rows)
    )
    room = {task: np.empty(most, [("class_id", np.int32), ("score", np.float64)]) for task in tasks}
    filled = dict.fromkeys(tasks, 0)
    for task, scores, targets in aligned(split_scores, tasks, "Scoring"):
        rows, class_ids = np.nonzero(targets == 1)
        place = room[task][filled[task] :][: len(rows)]
        place["class_id"], place["score"] = class_ids, scores[rows, class_ids]
        filled[task] += len(rows)
    return {task: room[task][: filled[task]] for task in tasks}


def aligned(
    split_scores: SplitScores, tasks: list[Task], activity: str
) -> Iterator[tuple[Task, np.ndarray, np.ndarray]]:
    """Chunks of scores beside the targets of the rows that they speak of, where the video has those rows."""
    furthest = max(task.ahead_rows for task in tasks)
    for video in split_scores.videos(activity):
        for start, chunk in split_scores.chunks(video):
            targets = split_scores.targets(video, start, start + len(chunk) + furthest)
            for task in tasks:
                later = targets[task.ahead_rows : task.ahead_rows + len(chunk)]
                scores = chunk.detection if task.horizon is None else chunk.anticipation[:, task.horizon]
                yield task, scores[: len(later)], later
