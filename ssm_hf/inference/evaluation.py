"""Scoring a predictor on a split."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ssm_hf.errors import InputError
from ssm_hf.events.rules import EventRules
from ssm_hf.events.scores import score_events
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.inference.saved import SavedPredictions
from ssm_hf.inference.submission import Submission
from ssm_hf.metrics.comparison import Comparison
from ssm_hf.metrics.precision import mean_or_none
from ssm_hf.metrics.rows import score_rows_of_split
from ssm_hf.metrics.scores import Scores
from ssm_hf.metrics.segments import is_labelled, predict_segments, score_segments, segment_horizon, segments_of
from ssm_hf.metrics.split import SplitScores
from ssm_hf.processes import is_main_process
from ssm_hf.shards.store import Shards

logger = logging.getLogger(__name__)


def score_split(model: ModelSource, shards: Shards, split: str) -> dict[str, Any]:
    """Score a model in this process alone. "score" is the one number to pick a checkpoint by.

    Only what that number needs is computed, which is quick enough to repeat during training.
    """
    return report_of(Detector.from_pretrained(model).score_split(shards, split))


def score_videos(
    scores: Mapping[str, Scores], shards: Shards, split: str, horizon_rows: Sequence[int]
) -> dict[str, Any]:
    """What `score_split` gives, for any predictor's scores of each whole recording, by name."""
    classes = len(shards.description.classes)
    for recording in shards.split(split):
        needed = (recording.rows, classes), (recording.rows, len(horizon_rows), classes)
        given = scores.get(recording.name)
        if given is None or (given.detection.shape, given.anticipation.shape) != needed:
            raise InputError(f"{recording.name}: needs scores of shape {needed[0]} and {needed[1]}.")
    return report_of(SplitScores(shards, split, tuple(horizon_rows), lambda each: [scores[each.name]]))


def compare_split(predictor: Detector | SavedPredictions, split_scores: SplitScores) -> list[Comparison]:
    """Each recording's bouts beside its truth, given the predictor's `score_split`."""
    comparisons = split_scores.map("Finding bouts", partial(predictor.compare, split_scores))
    return sorted(comparisons, key=lambda comparison: comparison.recording.name)


def report_of(
    split_scores: SplitScores, rules: EventRules | None = None, submission: Submission | None = None
) -> dict[str, Any]:
    """The whole report if there are event `rules`, and otherwise the part that gives "score"."""
    shards, description, recordings = split_scores.shards, split_scores.description, split_scores.recordings
    table = segments_of(shards, split_scores.split)
    metric = shards.recipe.metric if shards.recipe else "map"
    if metric == "top5_recall" and table is None:
        metric = "map"
    report: dict[str, Any] = {
        "split": split_scores.split,
        "videos": len(recordings),
        "rows": sum(recording.rows for recording in recordings),
        "metric": metric,
    }

    if table is not None:
        made = predict_segments(split_scores, table)
        if submission and is_main_process():
            submission.write(table["id"], made, description)
            logger.info("Wrote the predictions for %d segments to %s.", len(table), submission.path)
        if not is_labelled(table).any():
            return report | {"score": None}
        horizon_rows = split_scores.horizon_rows[segment_horizon(split_scores.horizon_rows, description.fps)]
        report["segments"] = score_segments(table, made, list(description.factors))
        report["segments"]["horizon_seconds"] = horizon_rows / description.fps
    if rules or metric != "top5_recall":
        report |= score_rows_of_split(split_scores, baseline=rules is not None and table is None)
    if rules and table is None:
        report["events"] = score_events(split_scores, rules)

    if metric == "top5_recall":
        return report | {"score": report["segments"]["overall"]["action"]}
    return report | {"score": mean_or_none([report["detection"][metric], report["anticipation_mean"][metric]]) or 0.0}
