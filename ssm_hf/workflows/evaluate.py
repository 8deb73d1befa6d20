"""`evaluate`: the scores of a checkpoint, or of saved predictions, on a split."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ssm_hf.errors import InputError
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.inference.evaluation import compare_split, report_of
from ssm_hf.inference.saved import SavedPredictions, holds_predictions
from ssm_hf.inference.submission import Submission
from ssm_hf.metrics.segments import segments_of
from ssm_hf.outputs import output_folder, refuse_output
from ssm_hf.preparing.as_shards import DataSource, as_shards
from ssm_hf.processes import is_main_process, launched_processes, tell
from ssm_hf.reports.study import Study, require_bouts
from ssm_hf.reports.study_page import write_study
from ssm_hf.shards.provenance import refuse_seen
from ssm_hf.shards.store import SPLITS, Shards

if TYPE_CHECKING:
    from ssm_hf.inference.loading import Architecture

logger = logging.getLogger(__name__)


def evaluate(
    model: ModelSource,
    data: DataSource,
    *,
    split: str | None = None,
    out: Path | str | None = None,
    horizon_seconds: Sequence[float] = (),
    fps: float | None = None,
    submission: Path | str | None = None,
    supervision_levels: tuple[int, int, int] = (2, 3, 3),
    architecture: "Architecture | None" = None,
    revision: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a model, and return what ``ssm-hf evaluate --json`` prints.

    Under `torchrun` or `accelerate launch` the processes share the recordings out, and each returns the same report.

    Args:
        model: A checkpoint's folder or Hub id, a loaded model, or a folder with a NAME.npy for each recording.
        data: Shards, a `Dataset` or a `DatasetDict`, or the folder or Hub id of one.
        split: By default test, or validation if there is no test split. With `submission`, challenge comes first.
        out: A folder to make, for report.html and its tables.
        horizon_seconds: How far ahead the anticipations in saved predictions look.
        fps: The rows a second of a data set. Shards hold their own.
        submission: Where to write the EPIC-Kitchens-100 challenge's JSON file for the split.
        supervision_levels: The submission's sls_pt, sls_tl and sls_td.
        architecture: The class of a checkpoint of one's own model, as for `train`, unless it is imported already.
        revision, device: As for `Detector.from_pretrained`.
        overwrite: Whether an earlier report or submission may be replaced.
    """
    if out is not None:
        refuse_output(Path(out), "evaluate", overwrite, (model, data))
        if submission is not None:
            raise InputError("--out: is for data that is scored by bouts, and --submission for segments. Give one.")
    processes = launched_processes()
    predictor: Detector | SavedPredictions
    if isinstance(model, str | Path) and holds_predictions(folder := Path(model).expanduser()):
        if revision or device or architecture:
            raise InputError(f"{model}: holds predictions, so --revision, --device and --architecture do not apply.")
        shards = as_shards(data, fps=fps, lone_split="test")
        split = _choose_split(shards, split, for_submission=submission is not None)
        if segments_of(shards, split) is not None and not len(horizon_seconds):
            raise InputError(f"{shards.name}: is scored by what is anticipated. Save that too, and give its --horizon.")
        predictor = SavedPredictions(folder, shards, split, horizon_seconds)
    else:
        if len(horizon_seconds):
            raise InputError("--horizon: describes a folder of NAME.npy, and a model has its own. Leave it out.")
        predictor = Detector.from_pretrained(model, revision=revision, device=device, architecture=architecture)
        shards = as_shards(data, fps=fps, like=predictor.description)
        split = _choose_split(shards, split, for_submission=submission is not None)
        _require_fit(predictor, shards, split)
    entry = None if submission is None else Submission(Path(submission), supervision_levels, overwrite)
    if entry:
        entry.check(shards.description, segments_of(shards, split) is not None, shards.name)
    if out is not None:
        require_bouts(shards)
    split_scores = predictor.score_split(shards, split, processes, show_progress=is_main_process())
    if processes.count > 1:
        tell("Sharing %d recordings among %d processes.", len(shards.split(split)), processes.count)
    report = report_of(split_scores, predictor.rules, entry)
    if segments_of(shards, split) is None:
        study = Study(shards, compare_split(predictor, split_scores), split)
        report["bouts"] = study.scores
        if out is not None and is_main_process():
            with output_folder(Path(out), "evaluate", overwrite) as stage:
                write_study(study, stage)
            logger.info("Wrote the report and its tables to %s.", out)
    processes.wait()
    return report


def _require_fit(detector: Detector, shards: Shards, split: str) -> None:
    detector.description.require_match(shards.description, detector.name, shards.name)
    refuse_seen(detector.runtime.config.get("trained_on"), detector.name, shards, split)
    # A lone feature group's name is only its folder's, so it proves nothing. But RGB and flow are often equally wide.
    ours, theirs = (",".join(description.streams) for description in (detector.description, shards.description))
    if ours != theirs and is_main_process():
        differs = f"{shards.name} holds the features {theirs}, but the model was trained on {ours}"
        logger.warning("%s. Unless they are the same, scores mean nothing.", differs)


def _choose_split(shards: Shards, split: str | None, for_submission: bool) -> str:
    present = [name for name in SPLITS if shards.split(name)]
    if split is None:
        preferred = ("challenge", "test", "validation") if for_submission else ("test", "validation")
        split = next((name for name in preferred if name in present), "test")
        if split == "validation" and is_main_process():
            logger.warning("%s has no test split, so validation is scored, whose scores flatter.", shards.name)
    split = split.strip().lower()
    if split not in present:
        raise InputError(f"{shards.name}: has no {split} split. Choose with --split from: {', '.join(present)}.")
    labelled = any(shards.class_rows(each)[shards.description.action_classes].any() for each in shards.split(split))
    if not labelled and not for_submission:
        hint = "Pass --submission FILE to write its predictions." if split == "challenge" else "Choose another --split."
        raise InputError(f"{shards.name}: no row of the {split} split has an action, so it cannot be scored. {hint}")
    return split
