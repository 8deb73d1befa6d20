"""Scoring a checkpoint on a split."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.debouncer import EventRules
from ssm_hf.events.scores import score_events
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.inference.submission import Submission
from ssm_hf.metrics.precision import mean_or_none
from ssm_hf.metrics.processes import is_main_process, launched_processes
from ssm_hf.metrics.rows import score_rows_of_split
from ssm_hf.metrics.scores import Scores
from ssm_hf.metrics.segments import is_labelled, predict_segments, score_segments, segment_horizon, segments_of
from ssm_hf.metrics.split import SplitScores
from ssm_hf.shards.store import SPLITS, Shards

logger = logging.getLogger(__name__)


def evaluate(
    model: ModelSource,
    data: Shards | Path | str,
    *,
    split: str | None = None,
    submission: Path | str | None = None,
    supervision_levels: tuple[int, int, int] = (2, 3, 3),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a model, and return what ``ssm-hf evaluate --json`` prints.

    Under `torchrun` or `accelerate launch` the processes share the videos out, and each returns the same report.

    Args:
        model: A checkpoint's folder or Hub id, or a loaded model.
        data: The shards' folder or Hub id.
        split: By default test, or validation if there is no test split. With `submission`, challenge comes first.
        submission: Where to write the EPIC-Kitchens-100 challenge's JSON file for the split.
        supervision_levels: The submission's sls_pt, sls_tl and sls_td.
        overwrite: Whether an earlier submission may be replaced.
    """
    shards = Shards.open(data)
    split = _choose_split(shards, split, for_submission=submission is not None)
    entry = None if submission is None else Submission(Path(submission), supervision_levels, overwrite)
    if entry:
        entry.check(shards.description, segments_of(shards, split) is not None, shards.name)
    processes = launched_processes()
    detector = Detector.from_pretrained(model)
    _check_fit(detector.description, detector.name, shards)
    split_scores = detector.score_split(shards, split, processes, show_progress=is_main_process())
    if processes.count > 1 and is_main_process():
        logger.info("Sharing %d videos among %d processes.", len(shards.split(split)), processes.count)
    return report_of(split_scores, detector.rules, entry)


def score_split(model: ModelSource, shards: Shards, split: str) -> dict[str, Any]:
    """Score a model in this process alone. "score" is the one number to pick a checkpoint by.

    Only what that number needs is computed, which is quick enough to repeat during training.
    """
    return report_of(Detector.from_pretrained(model).score_split(shards, split))


def score_videos(
    scores: Mapping[str, Scores], shards: Shards, split: str, horizon_rows: Sequence[int]
) -> dict[str, Any]:
    """What `score_split` gives, for any predictor's scores of each whole video, by name."""
    classes = len(shards.description.classes)
    for video in shards.split(split):
        needed = (video.rows, classes), (video.rows, len(horizon_rows), classes)
        given = scores.get(video.name)
        if given is None or (given.detection.shape, given.anticipation.shape) != needed:
            raise InputError(f"{video.name}: needs scores of shape {needed[0]} and {needed[1]}.")
    return report_of(SplitScores(shards, split, tuple(horizon_rows), lambda video: [scores[video.name]]))


def _check_fit(trained_on: Description, name: str, shards: Shards) -> None:
    """A lone stream's name is only its folder's, so it proves nothing. But RGB and flow are often equally wide."""
    trained_on.require_match(shards.description, name, shards.name)
    ours, theirs = (",".join(description.streams) for description in (trained_on, shards.description))
    if ours != theirs and is_main_process():
        logger.warning(
            "%s holds the features %s, but the model was trained on %s. Unless they are the same, scores mean nothing.",
            shards.name,
            theirs,
            ours,
        )


def _choose_split(shards: Shards, split: str | None, for_submission: bool) -> str:
    present = [name for name in SPLITS if shards.split(name)]
    if split is None:
        preferred = ("challenge", "test", "validation") if for_submission else ("test", "validation")
        split = next((name for name in preferred if name in present), "test")
        if split == "validation" and is_main_process():
            logger.warning(
                "%s has no test split, so validation is scored. Training chose by it, so its scores flatter.",
                shards.name,
            )
    split = split.strip().lower()
    if split not in present:
        raise InputError(f"{shards.name}: has no {split} split. Choose with --split from: {', '.join(present)}.")
    labelled = any(shards.class_rows(video)[shards.description.action_classes].any() for video in shards.split(split))
    if not labelled and not for_submission:
        hint = "Pass --submission FILE to write its predictions." if split == "challenge" else "Choose another --split."
        raise InputError(f"{shards.name}: no row of the {split} split has an action, so it cannot be scored. {hint}")
    return split


def report_of(
    split_scores: SplitScores, rules: EventRules | None = None, submission: Submission | None = None
) -> dict[str, Any]:
    """The whole report if there are event `rules`, and otherwise the part that gives "score"."""
    shards, videos = split_scores.shards, split_scores.shards.split(split_scores.split)
    table = segments_of(shards, split_scores.split)
    metric = shards.recipe.metric if shards.recipe else "map"
    if metric == "top5_recall" and table is None:
        metric = "map"
    report: dict[str, Any] = {
        "split": split_scores.split,
        "videos": len(videos),
        "rows": sum(video.rows for video in videos),
        "metric": metric,
    }

    if table is not None:
        made = predict_segments(split_scores, table)
        if submission and is_main_process():
            submission.write(made, shards.description)
            logger.info("Wrote the predictions for %d segments to %s.", len(made), submission.path)
        if not is_labelled(table).any():
            return report | {"score": None}
        horizon_rows = split_scores.horizon_rows[segment_horizon(split_scores.horizon_rows, shards.description.fps)]
        report["segments"] = score_segments(table, made) | {"horizon_seconds": horizon_rows / shards.description.fps}
    if rules or metric != "top5_recall":
        report |= score_rows_of_split(split_scores, baseline=rules is not None and table is None)
    if rules and table is None:
        report["events"] = score_events(split_scores, rules)

    if metric == "top5_recall":
        return report | {"score": report["segments"]["overall"]["action"]}
    return report | {"score": mean_or_none([report["detection"][metric], report["anticipation_mean"][metric]]) or 0.0}
