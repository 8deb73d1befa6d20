"""`evaluate`: a checkpoint's scores on a split."""

import logging
from pathlib import Path
from typing import Any

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.inference.evaluation import compare_split, report_of
from ssm_hf.inference.submission import Submission
from ssm_hf.metrics.comparison import score_views
from ssm_hf.metrics.segments import segments_of
from ssm_hf.outputs import output_folder, refuse_output
from ssm_hf.preparing.as_shards import DataSource, as_shards
from ssm_hf.processes import is_main_process, launched_processes
from ssm_hf.reports.study import Study, require_bouts
from ssm_hf.reports.study_page import write_study
from ssm_hf.shards.provenance import refuse_seen
from ssm_hf.shards.store import SPLITS, Shards

logger = logging.getLogger(__name__)


def evaluate(
    model: ModelSource,
    data: DataSource,
    *,
    split: str | None = None,
    out: Path | str | None = None,
    submission: Path | str | None = None,
    supervision_levels: tuple[int, int, int] = (2, 3, 3),
    revision: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a model, and return what ``ssm-hf evaluate --json`` prints.

    Under `torchrun` or `accelerate launch` the processes share the videos out, and each returns the same report.

    Args:
        model: A checkpoint's folder or Hub id, or a loaded model.
        data: Shards, a `Dataset` or a `DatasetDict`, or the folder or Hub id of one.
        split: By default test, or validation if there is no test split. With `submission`, challenge comes first.
        out: A folder to make, for report.html and its tables.
        submission: Where to write the EPIC-Kitchens-100 challenge's JSON file for the split.
        supervision_levels: The submission's sls_pt, sls_tl and sls_td.
        revision: The branch, tag or commit of a model on the Hub.
        device: Where to run. By default a GPU if there is one.
        overwrite: Whether an earlier report or submission may be replaced.
    """
    if out is not None:
        refuse_output(Path(out), "evaluate", overwrite, (model, data))
        if submission is not None:
            raise InputError("--out: is for data that is scored by bouts, and --submission for segments. Give one.")
    processes = launched_processes()
    detector = Detector.from_pretrained(model, revision=revision, device=device)
    shards = as_shards(data, like=detector.description)
    split = _choose_split(shards, split, for_submission=submission is not None)
    entry = None if submission is None else Submission(Path(submission), supervision_levels, overwrite)
    if entry:
        entry.check(shards.description, segments_of(shards, split) is not None, shards.name)
    if out is not None:
        require_bouts(shards)
    _check_fit(detector.description, detector.name, shards)
    refuse_seen(detector.runtime.config.get("trained_on"), detector.name, shards, split)
    split_scores = detector.score_split(shards, split, processes, show_progress=is_main_process())
    if processes.count > 1 and is_main_process():
        logger.info("Sharing %d videos among %d processes.", len(shards.split(split)), processes.count)
    report = report_of(split_scores, detector.rules, entry)
    if segments_of(shards, split) is not None:
        return report
    comparisons = compare_split(detector, split_scores)
    if out is not None and is_main_process():
        with output_folder(Path(out), "evaluate", overwrite) as stage:
            write_study(Study(shards, comparisons, split=split), stage)
        logger.info("Wrote the report and its tables to %s.", out)
    return report | {"bouts": score_views(comparisons, shards.description)}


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
