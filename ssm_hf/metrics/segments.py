"""EPIC-Kitchens-100's protocol: one prediction for each annotated segment, made a second before it starts."""

from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.description import Description
from ssm_hf.formats.annotations.epic_kitchens import GAP_SECONDS
from ssm_hf.metrics.recall import class_mean, top_k_hits
from ssm_hf.metrics.split import SplitScores
from ssm_hf.shards.store import Shards

KEPT_ACTIONS = 100

# All that the scores and a submission need, which is far less than a score for each action. "best_actions" and
# "best_scores" [segments, kept] are the likeliest actions' class ids and probabilities, best first. Each factor, such
# as "verb", has the summed probabilities of its actions [segments, factor ids].
SegmentPredictions = dict[str, np.ndarray]


def segments_of(shards: Shards, split: str) -> pd.DataFrame | None:
    """The segment table of a split, if it has one."""
    table = shards.segments
    if table is None:
        return None
    table = table[table["video"].isin([recording.name for recording in shards.split(split)])]
    return table if len(table) else None


def segment_horizon(horizon_rows: tuple[int, ...], row_rate: float) -> int:
    """The index of the shortest horizon that reaches over the gap to a segment's first row, or else the longest."""
    gap_rows = round(GAP_SECONDS * row_rate)
    return next((index for index, rows in enumerate(horizon_rows) if rows > gap_rows), len(horizon_rows) - 1)


def predict_segments(split_scores: SplitScores, table: pd.DataFrame) -> SegmentPredictions:
    """A prediction for each segment of `table`, in its order."""
    description, classes = split_scores.description, len(split_scores.description.classes)
    horizon = segment_horizon(split_scores.horizon_rows, description.fps)
    no_history = _reduced(np.full((1, classes), 1 / classes, np.float32), description)
    # Taken beforehand, so that no small array is left between the chunks' large ones to fragment the heap.
    made = {name: np.zeros((len(table), values.shape[1]), values.dtype) for name, values in no_history.items()}
    for recording in split_scores.walk("Scoring segments"):
        own = np.flatnonzero(table["video"] == recording.name)
        rows = np.minimum(table["row"].to_numpy()[own], recording.rows - 1)
        for name, values in no_history.items():
            made[name][own[rows < 0]] = values
        for start, scores in split_scores.chunks(recording):
            inside = (rows >= start) & (rows < start + len(scores))
            for name, values in _reduced(scores.anticipation[rows[inside] - start, horizon], description).items():
                made[name][own[inside]] = values
    shares = split_scores.processes.gather([made])
    return {name: np.sum([share[name] for share in shares], axis=0) for name in made}


def score_segments(table: pd.DataFrame, made: SegmentPredictions, factors: list[str]) -> dict[str, Any]:
    """Class-mean top-5 recall of each label set, overall and on the unseen and tail subsets, with their sizes."""
    labels = {name: table[name].to_numpy() for name in factors}
    hits = {name: (truth >= 0) & top_k_hits(made[name], truth) for name, truth in labels.items()}
    is_true = made["best_actions"] == table["action"].to_numpy()[:, None]
    hits["action"] = is_true.any(axis=1) & top_k_hits(made["best_scores"], is_true.argmax(axis=1))
    # An action that training never saw has no id, but it is still a class: its verb and noun name it.
    labels["action"] = table.groupby(["action", *factors]).ngroup().to_numpy()
    report: dict[str, Any] = {"count": len(table), "overall": {}, "unseen": {}, "tail": {}, "sizes": {}}
    for name, truth in labels.items():
        for subset, members in (("overall", True), ("unseen", table["unseen"]), ("tail", table[f"tail_{name}"])):
            chosen = is_labelled(table) & np.asarray(members, bool)
            report[subset][name] = class_mean(hits[name][chosen], truth[chosen])
            report["sizes"].setdefault(subset, {})[name] = int(chosen.sum())
    return report


def is_labelled(table: pd.DataFrame) -> np.ndarray:
    """Which segments have a truth to be scored against. The challenge's have none."""
    return ((table["action"] >= 0) | (table["verb"] > 0)).to_numpy()


def _reduced(probabilities: np.ndarray, description: Description) -> SegmentPredictions:
    """From [segments, classes]. Background never takes one of the five places."""
    actions = np.array(description.action_classes)
    scores = probabilities[:, actions]
    best = np.argsort(-scores, axis=1, kind="stable")[:, :KEPT_ACTIONS]
    reduced = {"best_actions": actions[best], "best_scores": np.take_along_axis(scores, best, axis=1)}
    for name, factor in description.factors.items():
        ids, size = np.array(factor["of_class"])[actions], len(factor["names"])
        reduced[name] = np.array([np.bincount(ids, each, size) for each in scores], np.float32).reshape(-1, size)
    return reduced
