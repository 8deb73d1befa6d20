"""`cross-validate`: every recording scored by a model that never saw its animal or person."""

import logging
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, some
from ssm_hf.formats.tables.table import write_table
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.evaluation import compare_split
from ssm_hf.inference.loading import Architecture, find_architecture
from ssm_hf.metrics.comparison import Comparison, Views, over_seeds, score_views
from ssm_hf.modeling.base import class_name
from ssm_hf.outputs import refuse_output, resumable_folder, work_folder
from ssm_hf.preparing.as_shards import DataSource, as_shards
from ssm_hf.processing.pose.renaming import GivenKeypoints, parse_keypoints
from ssm_hf.recipes import Recipe
from ssm_hf.reports.study import Study, require_bouts
from ssm_hf.reports.study_page import PAGE, write_study
from ssm_hf.shards.folds import Fold, make_folds
from ssm_hf.shards.provenance import TrainedOn, run_digest, seen_recordings
from ssm_hf.shards.store import Shards
from ssm_hf.teamwork import Team, is_first, is_launched, require_no_failures, teamwork, use_own_gpu
from ssm_hf.training.fine_tuning import parse_parts, shards_to_tune_on
from ssm_hf.training.settings import check_settings
from ssm_hf.training.train import public_name, starting_model, train, training_recipe
from ssm_hf.workflows.side_by_side import outside_launch, possible_jobs, side_by_side

logger = logging.getLogger(__name__)

_COMMAND, _MODELS = "cross-validate", "models"


@dataclass(frozen=True)
class CrossValidation:
    """Where `cross_validate` wrote, and the scores of all held-out recordings together, as `evaluate`'s "bouts".

    With several seeds, `bouts` holds their means and `spreads` their standard deviations.
    """

    folder: Path
    bouts: Views
    spreads: Views | None = None

    @property
    def page(self) -> Path:
        return self.folder / PAGE


def cross_validate(
    data: DataSource,
    out: Path | str,
    *,
    folds: int = 5,
    fps: float | None = None,
    recipe: Recipe | Path | str | None = None,
    preset: str | None = None,
    architecture: Architecture | None = None,
    start_from: Path | str | None = None,
    revision: str | None = None,
    keypoints: GivenKeypoints = None,
    freeze: str | Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    seeds: int = 1,
    jobs: int | None = None,
    overwrite: bool = False,
) -> CrossValidation | None:
    """Train a model for each fold, or resume the same call, and write report.html, its tables and models/.

    The train, validation and test splits are pooled, and each group of recordings is held out once. The folds depend
    on the data alone. The arguments that are not listed here are as for `train`. The processes of a launch share the
    folds, and all but the first get None.

    Args:
        out: The folder to make.
        folds: How many parts to hold out in turn.
        seeds: How often to repeat it all, with `seed` and the numbers after it.
        jobs: How many models to train at once. By default as many as there are cores and memory for.
        overwrite: Whether an earlier cross-validation, or an unfinished one with other settings, may be replaced.
    """
    out, settings = Path(out), check_settings(settings or {})
    for option, count in (("--jobs", jobs), ("--seeds", seeds)):
        if count is not None and count < 1:
            raise InputError(f"{option} {count}: must be at least 1.")
    if jobs and is_launched():
        raise InputError("--jobs: each process of a launch trains one model at a time. Launch more, and leave it out.")
    if is_first():
        refuse_output(out, _COMMAND, overwrite, (data, start_from))
    shards = as_shards(data, fps=fps)
    require_bouts(shards)
    architecture = find_architecture(architecture)
    source = starting_model(start_from, revision, architecture)
    shards = shards_to_tune_on(shards, source, keypoints)
    parts = {f"fold-{number}": fold for number, fold in enumerate(make_folds(shards, folds), 1)}
    if source:
        _refuse_known_recordings(start_from, source.config.trained_on, shards, parts)
    _tell_of_weak_folds(shards, parts)
    recipe = shards.recipe if recipe is None else training_recipe(recipe, shards)
    options: dict[str, Any] = {"recipe": recipe, "preset": preset, "start_from": start_from, "revision": revision}
    options |= {"keypoints": parse_keypoints(keypoints) or None}
    options |= {"architecture": architecture, "freeze": parse_parts(freeze), "settings": settings, "seed": seed}
    fingerprint = run_digest(shards, shards.videos, source.state_dict().values() if source else ())
    plan = options | {
        "folds": folds,
        "seeds": seeds,
        "fingerprint": fingerprint,
        "architecture": class_name(architecture),
    }

    with teamwork(resumable_folder(out, _COMMAND, plan, overwrite)) as (team, stage):
        by_seed = _score_folds(parts, range(seed, seed + seeds), options, work_folder(out), jobs, team)
        scores = {number: score_views(own, shards.description) for number, own in by_seed.items()}
        splits = _split_table(parts)
        fold_of = splits[splits["split"] == "test"].set_index("video")["fold"].to_dict()
        write_study(Study(shards, by_seed[seed], None, fold_of, _in_words(options), scores if seeds > 1 else {}), stage)
        write_table(splits, stage / "splits.csv")
        shutil.copytree(work_folder(out) / _MODELS, stage / _MODELS)
    if team.rank:
        return None
    return CrossValidation(out, *over_seeds(list(scores.values()))) if seeds > 1 else CrossValidation(out, scores[seed])


def _score_folds(
    parts: Mapping[str, Fold], seeds: range, options: dict[str, Any], work: Path, jobs: int | None, team: Team
) -> dict[int, list[Comparison]]:
    """For each seed, all the recordings in order of their names."""
    runs = {f"seed-{seed}-{name}" if len(seeds) > 1 else name: (seed, name) for seed in seeds for name in parts}
    tasks = {
        run: partial(_score_fold, parts[name], work / _MODELS / run, options | {"seed": seed})
        for run, (seed, name) in runs.items()
    }
    jobs, by_seed = min(jobs or possible_jobs(), len(tasks)), {seed: list[Comparison]() for seed in seeds}
    pace = "one in each process" if team.has_others else f"{jobs} at a time"
    logger.info("Training %d models, %s. If interrupted, the same command goes on.", len(tasks), pace)
    if team.has_others:
        with outside_launch(use_own_gpu()) as run_apart:
            untrained = {run: partial(_train_fold, *task.args) for run, task in tasks.items()}
            failures = team.share(list(tasks), lambda run: run_apart(run, untrained[run]), "Training")
        require_no_failures(failures.values(), len(failures) < len(tasks))
        jobs = 1  # Only the scoring is left.
    for done, (run, comparisons) in enumerate(side_by_side(tasks, jobs), 1):
        logger.info("%s is scored (%d of %d).", run, done, len(tasks))
        by_seed[runs[run][0]] += comparisons
    return {seed: sorted(own, key=lambda each: each.recording.name) for seed, own in by_seed.items()}


def _train_fold(fold: Fold, folder: Path, options: dict[str, Any]) -> None:
    """A model's folder appears only when it is finished, and `train` itself resumes one that is not."""
    if not folder.exists():
        train(fold, folder, **options)


def _score_fold(fold: Fold, folder: Path, options: dict[str, Any]) -> list[Comparison]:
    _train_fold(fold, folder, options)
    detector = Detector.from_pretrained(folder)
    return compare_split(detector, detector.score_split(fold, "test"))


def _split_table(parts: Mapping[str, Fold]) -> pd.DataFrame:
    lines = [(n, r.name, r.split, r.group or "") for n, fold in enumerate(parts.values(), 1) for r in fold.videos]
    return pd.DataFrame(lines, columns=["fold", "video", "split", "group"])


def _in_words(options: dict[str, Any]) -> dict[str, object]:
    """What a methods section may say of the training, which is never a local path."""
    recipe, start_from = options["recipe"], options["start_from"]
    named = {"recipe": recipe and recipe.name, "preset": options["preset"]}
    named |= {"starting model": start_from and public_name(start_from), "revision": options["revision"]}
    named |= {"architecture": class_name(options["architecture"]), "frozen": " and ".join(options["freeze"])}
    return {key: value for key, value in named.items() if value} | options["settings"] | {"seed": options["seed"]}


def _refuse_known_recordings(
    name: object, trained_on: TrainedOn | None, shards: Shards, parts: Mapping[str, Fold]
) -> None:
    if seen := sorted(each.name for fold in parts.values() for each in seen_recordings(trained_on, fold, "test")):
        raise InputError(
            f"--from {name}: was trained or validated on {some(seen)}, so no fold could hold them out. "
            f"Leave out --from, or prepare {shards.name} without them."
        )


def _tell_of_weak_folds(shards: Shards, parts: Mapping[str, Fold]) -> None:
    if not any(each.group for each in shards.videos):
        logger.info("No recording has a group, so each is taken for an animal or person of its own.")
    classes = shards.description.classes
    present = {each.name: shards.class_rows(each) > 0 for each in shards.videos}
    for name, fold in parts.items():
        taught, tested = (np.any([present[r.name] for r in fold.split(split)], axis=0) for split in ("train", "test"))
        if lacking := [classes[i] for i in shards.description.action_classes if tested[i] and not taught[i]]:
            logger.warning("%s holds out every recording of %s, so its model will miss those.", name, some(lacking))
