"""mAP and mcAP of a split, now and at each horizon.

Two walks give the exact values without holding rows × classes: the first keeps the scores of positive rows, and the
second counts the negative rows between them. Both results are small, and merge exactly across processes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ssm_hf.metrics.precision import Ranking, mean_or_none
from ssm_hf.metrics.split import SplitScores

# A task, and how many rows later the labels lie that its scores are judged against.
Pairing = tuple[int, int]


def score_rows_of_split(split_scores: SplitScores, baseline: bool) -> dict[str, Any]:
    """The "detection", "anticipation" and "anticipation_mean" of a report.

    With `baseline`, each horizon also gets the score of predicting that what is detected now continues.
    """
    description, own = split_scores.description, list(enumerate((0, *split_scores.horizon_rows)))
    continued = [(0, rows) for rows in split_scores.horizon_rows if baseline]
    rankings = _rank(split_scores, list(dict.fromkeys(own + continued)))

    def summary(pairing: Pairing) -> dict[str, Any]:
        named = {description.classes[class_id]: ranking for class_id, ranking in rankings[pairing].items()}
        plain = {name: ranking.average_precision() for name, ranking in named.items()}
        calibrated = {name: ranking.average_precision(calibrated=True) for name, ranking in named.items()}
        means = {"map": mean_or_none(plain.values()), "mcap": mean_or_none(calibrated.values())}
        return means | {"per_class": plain, "per_class_calibrated": calibrated}

    anticipation = [{"seconds": rows / description.fps} | summary((task, rows)) for task, rows in own[1:]]
    mean, baselines = _means(anticipation), list(map(summary, continued))
    for horizon, scores in zip(anticipation, baselines, strict=False):
        horizon["baseline"] = _means([scores])
    if baselines:
        mean["baseline"] = _means(baselines)
    return {"detection": summary(own[0]), "anticipation": anticipation, "anticipation_mean": mean}


def _means(horizons: list[dict[str, Any]]) -> dict[str, Any]:
    return {metric: mean_or_none(horizon[metric] for horizon in horizons) for metric in ("map", "mcap")}


def _rank(split_scores: SplitScores, pairings: list[Pairing]) -> dict[Pairing, dict[int, Ranking]]:
    """For each pairing, the ranking of every class that has a positive row."""
    rankings: dict[Pairing, dict[int, Ranking]] = {}
    shares = split_scores.processes.gather([_positives(split_scores, pairings)])
    for pairing in pairings:
        found = np.concatenate([share[pairing] for share in shares])
        found = found[np.argsort(found["class_id"])]
        class_ids, starts = np.unique(found["class_id"], return_index=True)
        by_class = map(Ranking, np.split(found["score"], starts[1:]))
        rankings[pairing] = dict(zip(class_ids.tolist(), by_class, strict=False))

    for pairing, scores, targets in _aligned(split_scores, pairings, "Ranking"):
        for class_id, ranking in rankings[pairing].items():
            ranking.add_negatives(scores[:, class_id][targets[:, class_id] == 0])
    everyone = [ranking for by_id in rankings.values() for ranking in by_id.values()]
    counts = split_scores.processes.gather([[ranking.negatives for ranking in everyone]])
    for ranking, parts in zip(everyone, zip(*counts, strict=True), strict=True):
        ranking.negatives = np.sum(parts, axis=0)
    return rankings


def _positives(split_scores: SplitScores, pairings: list[Pairing]) -> dict[Pairing, np.ndarray]:
    """The class and score of each positive row in this process's recordings.

    The room is taken beforehand. Small arrays kept from each chunk would lie between the chunks' large ones, whose
    space the allocator could then neither reuse nor give back: gigabytes over EPIC-Kitchens.
    """
    most = sum(len(split_scores.shards.labels(recording).active) for recording in split_scores.own_recordings)
    room = {pairing: np.empty(most, [("class_id", np.int32), ("score", np.float64)]) for pairing in pairings}
    filled = dict.fromkeys(pairings, 0)
    for pairing, scores, targets in _aligned(split_scores, pairings, "Scoring"):
        rows, class_ids = np.nonzero(targets == 1)
        place = room[pairing][filled[pairing] :][: len(rows)]
        place["class_id"], place["score"] = class_ids, scores[rows, class_ids]
        filled[pairing] += len(rows)
    return {pairing: room[pairing][: filled[pairing]] for pairing in pairings}


def _aligned(
    split_scores: SplitScores, pairings: list[Pairing], activity: str
) -> Iterator[tuple[Pairing, np.ndarray, np.ndarray]]:
    """Chunks of scores beside the targets of the rows that they speak of, where the recording has those rows."""
    furthest = max(ahead_rows for _, ahead_rows in pairings)
    for recording in split_scores.walk(activity):
        for start, chunk in split_scores.chunks(recording):
            targets = split_scores.targets(recording, start, start + len(chunk) + furthest)
            for task, ahead_rows in pairings:
                later = targets[ahead_rows : ahead_rows + len(chunk)]
                scores = chunk.anticipation[:, task - 1] if task else chunk.detection
                yield (task, ahead_rows), scores[: len(later)], later
