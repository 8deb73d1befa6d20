"""EPIC-Kitchens-100's protocol: one prediction for each annotated segment, made a second before it starts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.description import Description
from ssm_hf.formats.annotations.epic_kitchens import GAP_SECONDS
from ssm_hf.metrics.recall import class_mean, top_k_hits
from ssm_hf.metrics.split import SplitScores
from ssm_hf.shards.store import Shards

KEPT_ACTIONS = 100


@dataclass(frozen=True)
class SegmentPrediction:
    """All that the scores and a submission need of one prediction, which is far less than a score for each action.

    Attributes:
        id: The segment's id.
        hits: For "action" and each factor: whether the truth is among the five best.
        factor_scores: For each factor, such as "verb": the summed probabilities of its actions, by factor id.
        best_actions: The class ids of the likeliest actions, best first.
        best_scores: Their probabilities.
    """

    id: str
    hits: dict[str, bool]
    factor_scores: dict[str, np.ndarray]
    best_actions: np.ndarray
    best_scores: np.ndarray


def segments_of(shards: Shards, split: str) -> pd.DataFrame | None:
    """The segment table of a split, if it has one."""
    table = shards.segments
    if table is None:
        return None
    table = table[table["video"].isin([video.name for video in shards.split(split)])]
    return table if len(table) else None


def segment_horizon(horizon_rows: tuple[int, ...], fps: float) -> int:
    """The index of the shortest horizon that reaches over the gap to a segment's first row, or else the longest."""
    gap_rows = round(GAP_SECONDS * fps)
    return next((index for index, rows in enumerate(horizon_rows) if rows > gap_rows), len(horizon_rows) - 1)


def predict_segments(split_scores: SplitScores, table: pd.DataFrame) -> list[SegmentPrediction]:
    """A prediction for each segment of `table`, in its order."""
    description = split_scores.shards.description
    horizon = segment_horizon(split_scores.horizon_rows, description.fps)
    judge = _Judge(description, len(table))
    no_history = np.full(len(description.classes), 1 / len(description.classes), np.float32)
    made = []
    for video in split_scores.videos("Scoring segments"):
        segments = table[table["video"] == video.name].to_dict("records")
        rows = np.array([min(segment["row"], video.rows - 1) for segment in segments])
        made += [judge.predict(segments[i], no_history) for i in np.flatnonzero(rows < 0)]
        for start, scores in split_scores.chunks(video):
            for i in np.flatnonzero((rows >= start) & (rows < start + len(scores))):
                made.append(judge.predict(segments[i], scores.anticipation[rows[i] - start, horizon]))
    by_id = {prediction.id: prediction for prediction in split_scores.processes.gather(made)}
    return [by_id[segment_id] for segment_id in table["id"]]


def score_segments(table: pd.DataFrame, made: list[SegmentPrediction]) -> dict[str, Any]:
    """Class-mean top-5 recall of each label set, overall and on the unseen and tail subsets, with their sizes."""
    factors = list(made[0].factor_scores)
    labels = {name: table[name].to_numpy() for name in factors}
    # An action that training never saw has no id, but it is still a class: its verb and noun name it.
    labels["action"] = table.groupby(["action", *factors]).ngroup().to_numpy()
    labelled = is_labelled(table)
    report: dict[str, Any] = {"count": len(table), "overall": {}, "unseen": {}, "tail": {}, "sizes": {}}
    for name, truth in labels.items():
        hits = np.array([prediction.hits[name] for prediction in made])
        for subset, members in (("overall", True), ("unseen", table["unseen"]), ("tail", table[f"tail_{name}"])):
            chosen = labelled & np.asarray(members, bool)
            report[subset][name] = class_mean(hits[chosen], truth[chosen])
            report["sizes"].setdefault(subset, {})[name] = int(chosen.sum())
    return report


def is_labelled(table: pd.DataFrame) -> np.ndarray:
    """Which segments have a truth to be scored against. The challenge's have none."""
    return ((table["action"] >= 0) | (table["verb"] > 0)).to_numpy()


class _Judge:
    """Reduces a probability for each class to a `SegmentPrediction`. Background never takes one of the five places."""

    def __init__(self, description: Description, segments: int) -> None:
        self.classes = len(description.classes)
        self.actions = np.array(description.action_classes)
        self.factors = {
            name: (np.array(factor["of_class"])[self.actions], len(factor["names"]))
            for name, factor in description.factors.items()
        }
        # Taken beforehand, so that no small array is left between the chunks' large ones to fragment the heap.
        kept = min(KEPT_ACTIONS, len(self.actions))
        self.room = zip(
            np.empty((segments, kept), np.int64),
            np.empty((segments, kept), np.float32),
            *(np.empty((segments, size), np.float32) for _, size in self.factors.values()),
            strict=True,
        )

    def predict(self, segment: dict[Any, Any], probabilities: np.ndarray) -> SegmentPrediction:
        scores = probabilities[self.actions]
        best_actions, best_scores, *factor_scores = next(self.room)
        sums = dict(zip(self.factors, factor_scores, strict=True))
        for name, (ids, size) in self.factors.items():
            sums[name][:] = np.bincount(ids, scores, size)
        ranked = sums | {"action": np.bincount(self.actions, scores, self.classes)}
        hits = {
            name: segment[name] >= 0 and bool(top_k_hits(values[None], np.array([segment[name]]))[0])
            for name, values in ranked.items()
        }
        best = np.argsort(-scores, kind="stable")[:KEPT_ACTIONS]
        best_actions[:], best_scores[:] = self.actions[best], scores[best]
        return SegmentPrediction(segment["id"], hits, sums, best_actions, best_scores)
