"""From shards to a finished checkpoint."""

import copy
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from accelerate import PartialState
from transformers import TrainerCallback

from ssm_hf.bars import quiet_transformers
from ssm_hf.errors import InputError
from ssm_hf.events.fitting import fit_events
from ssm_hf.hub.locate import is_hub_id
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.evaluation import compare_split, report_of
from ssm_hf.inference.loading import Architecture, find_architecture, load_model
from ssm_hf.metrics.comparison import HINDSIGHT, LIVE, score_views
from ssm_hf.metrics.split import SplitScores
from ssm_hf.modeling import SSMConfig, SSMModel, SSMPreTrainedModel
from ssm_hf.outputs import refuse_output, work_folder
from ssm_hf.preparing.as_shards import DataSource, as_shards, removing_afterwards
from ssm_hf.preparing.label_copies import refuse_copies_of_added_labels
from ssm_hf.processes import tell
from ssm_hf.processing.pose.renaming import GivenKeypoints, parse_keypoints
from ssm_hf.recipes import PREPARING_KEYS, Recipe, load_recipe
from ssm_hf.reports.cards import write_model_card
from ssm_hf.shards.folds import with_unseen_validation
from ssm_hf.shards.store import Shards
from ssm_hf.training.fine_tuning import parse_parts, shards_to_tune_on
from ssm_hf.training.plan import Plan
from ssm_hf.training.run_folder import RECORD, last_checkpoint, running, saving
from ssm_hf.training.settings import build_arguments, check_settings, explaining_setup_errors
from ssm_hf.training.trainer import SSMTrainer

_TRIAL = "with-validation"
# In row F1. It is wide, because hindsight is the better on every real set, and a few validation recordings mislead.
HINDSIGHT_MARGIN = 0.3


def train(
    data: DataSource,
    out: Path | str,
    *,
    fps: float | None = None,
    recipe: Recipe | Path | str | None = None,
    preset: str | None = None,
    architecture: Architecture | None = None,
    start_from: SSMPreTrainedModel | Path | str | None = None,
    revision: str | None = None,
    keypoints: GivenKeypoints = None,
    freeze: str | Iterable[str] | None = None,
    callbacks: Sequence[TrainerCallback] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Path:
    """Train a model, or resume the same call if it was interrupted, and return the model's folder.

    Args:
        data: Shards, a `Dataset` or a `DatasetDict`, or the folder or Hub id of one.
        out: The folder to write.
        fps: The rows a second of a `Dataset`. Shards hold their own.
        recipe: By default the one that the shards were prepared with.
        preset: "default" or "paper"; when fine-tuning, that of the checkpoint.
        architecture: A model of one's own in place of ours, as a class or "module:Class": a subclass of `SSMModel`,
            or a network as docs/own-model.md describes. When fine-tuning, that of the checkpoint.
        start_from: The folder or Hub id of a checkpoint to fine-tune, or a model, which is left as it is.
        revision: The branch, tag or commit of that Hub id.
        keypoints: The data's name for each of its points that is called otherwise, as a mapping or "MODEL=FILE,...".
        freeze: Its parts that are not trained: "input", "stem" or "memory".
        callbacks: As a `transformers.Trainer` takes them.
        settings: Fields of `SSMConfig` and `SSMTrainingArguments`. They overrule the recipe, as it does the preset.
        seed: Decides the first weights, the windows and the noise.
        overwrite: Whether a model, or an unfinished run with other settings, may be replaced.
    """
    overrides = check_settings(settings or {})
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed {seed}: must be from 0 to {2**32 - 1}.")
    out = Path(out)
    refuse_output(out, "train", overwrite, (data, start_from))
    architecture = find_architecture(architecture)
    frozen, source = parse_parts(freeze), starting_model(start_from, revision, architecture)
    shards = shards_to_tune_on(as_shards(data, fps=fps), source, keypoints)
    shards = with_unseen_validation(shards, source.config.trained_on if source else None)
    refuse_copies_of_added_labels(shards)
    if recipe is not None:
        shards = copy.copy(shards)
        shards.recipe = training_recipe(recipe, shards)
    plan = Plan.of(shards, preset, architecture, overrides, source, frozen, seed)
    model, args = plan.model, build_arguments(work_folder(out), seed, plan.settings)
    # This refuses a model that looks ahead, before any time is spent on it.
    Detector(model)
    if start_from is not None:
        tell("Starting from %s. %s", public_name(start_from), plan.taken)
    record = {
        "data": shards.name,
        "recipe": None if recipe is None else public_name(recipe),
        "preset": model.config.preset,
        "architecture": model.config.architecture,
        "seed": seed,
        "start_from": None if start_from is None else public_name(start_from),
        "revision": revision,
        "keypoints": ",".join(map("=".join, parse_keypoints(keypoints).items())),
        "frozen": frozen,
        "settings": plan.settings,
        "overrides": overrides,
        "processes": args.world_size,
    }
    run = running(out, record | {"fingerprint": plan.fingerprint}, overwrite) if args.should_save else nullcontext()
    with removing_afterwards(shards, data), run as stage:
        # The first process clears away what another run left, before any looks for a checkpoint.
        PartialState(cpu=args.use_cpu).wait_for_everyone()
        if args.train_on_validation and shards.split("validation") and "max_steps" not in overrides:
            trial = partial(
                train, shards, preset=preset, architecture=architecture, start_from=source, freeze=frozen, seed=seed
            )
            steps = _try_with_validation(trial, work_folder(out) / _TRIAL, overrides, model.config)
            record["settings"] = plan.settings | {"max_steps": steps}
            args = build_arguments(work_folder(out), seed, plan.settings | {"max_steps": steps})
        with explaining_setup_errors(plan.asked):
            trainer = SSMTrainer(model, args, shards, callbacks)
        _tell_of_start(trainer)
        best, step = _fit(trainer, plan.asked)
        trainer.accelerator.wait_for_everyone()
        if stage is not None:
            _save(best, stage, out.resolve().name, trainer, record | {"best_step": step})
    tell("Saved the weights of step %d.", step)
    trainer.accelerator.wait_for_everyone()
    return out


def _try_with_validation(
    run: Callable[..., Path], folder: Path, overrides: Mapping[str, Any], config: SSMConfig
) -> int:
    """Train once with validation held out. Returns its best step, and gives `config` the rules that it fitted."""
    if not folder.exists():
        tell("Training first without the validation videos, to let them choose the length.")
        run(folder, settings={**overrides, "train_on_validation": False})
    fitted = SSMConfig.from_pretrained(folder)
    config.events, config.bout_rules = fitted.events, fitted.bout_rules
    return json.loads((folder / RECORD).read_bytes())["best_step"]


def _tell_of_start(trainer: SSMTrainer) -> None:
    args, config = trainer.args, trainer.model.config
    recordings = trainer.videos["train"]
    rows = sum(recording.rows for recording in recordings)
    where = f"{args.world_size} processes" if args.world_size > 1 else args.device.type.upper()
    name = config.architecture or f"the {config.preset} model"
    tell("Training %s on %s rows of %d videos (%s).", name, f"{rows:,}", len(recordings), where)
    if args.guess_share:
        tell("Much of the time has no labels, so the model also learns from what trees guess there.")
    if trainer.validates and not trainer.validation_decides:
        tell("Validation has only clips, so the last weights are kept and the rules for bouts stay at defaults.")
    if not trainer.validates and not config.events:
        tell("No video is kept for validation, so the last weights are kept and the rules for bouts stay at defaults.")


def _fit(trainer: SSMTrainer, asked: Mapping[str, Any]) -> tuple[SSMPreTrainedModel, int]:
    try:
        best, step = trainer.fit()
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) and last_checkpoint(trainer.folder):
            tell("Stopped. Repeat the command to go on from the last checkpoint.")
        # The optimiser, the schedule and the loader are made only as training starts.
        with explaining_setup_errors({} if trainer.state.global_step else asked):
            raise
    # The loss is looked at only when it is logged, which the last steps may not be.
    if not all(weight.isfinite().all() for weight in best.parameters()):
        raise InputError(f"Training diverged by step {step}. Try a lower --set learning_rate.")
    return best, step


def training_recipe(given: Recipe | Path | str, shards: Shards) -> Recipe:
    """The recipe, with a word on what it says of preparing the data, which is over by now."""
    recipe, used, description = load_recipe(given), shards.recipe, shards.description
    actual = {"rate": description.fps, "multi_label": description.multi_label, "credit": description.credit}
    asked = recipe.model_dump(include=PREPARING_KEYS, exclude_defaults=True)
    if unused := [key for key in asked if getattr(recipe, key) not in (getattr(used, key, None), actual.get(key))]:
        tell("The recipe's %s apply only to 'ssm-hf prepare', and are not used here.", ", ".join(unused))
    return recipe


def starting_model(
    start_from: SSMPreTrainedModel | Path | str | None, revision: str | None, architecture: Architecture | None
) -> SSMPreTrainedModel | None:
    if isinstance(start_from, str | Path):
        return load_model(start_from, revision, "cpu", architecture)
    if revision is not None:
        raise InputError(f"--revision {revision}: is that of a checkpoint on the Hub. Name one with --from.")
    return start_from


def _save(model: SSMPreTrainedModel, folder: Path, name: str, trainer: SSMTrainer, record: dict[str, Any]) -> None:
    scores, splits = None, trainer.videos
    if trainer.validates:
        detector, known = Detector(model), trainer.best and trainer.best.validation
        validation = known or detector.score_split(trainer.shards, "validation")
        scores = report_of(validation)
        if trainer.validation_decides:
            model.config.events = fit_events(validation)
            _fit_bout_rules(model, validation)
    record = record | {
        "videos": {split: len(recordings) for split, recordings in splits.items()},
        "rows": {split: sum(recording.rows for recording in recordings) for split, recordings in splits.items()},
        "validation": scores,
    }
    with quiet_transformers(), saving(folder):
        model.save_pretrained(folder)
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n")
    write_model_card(folder, name, model.config, record, scores)


def _fit_bout_rules(model: SSMPreTrainedModel, validation: SplitScores) -> None:
    """Hindsight has no long memory. Where the labels need one, it would miss what the live model finds."""
    model.config.bout_rules = Detector(model).fitted_bout_rules(validation)
    if isinstance(model, SSMModel) and model.has_hindsight and validation.shards.segments is None:
        views = score_views(compare_split(Detector(model), validation), validation.description)
        if (views[HINDSIGHT]["row_f1"] or 0) < (views[LIVE]["row_f1"] or 0) - HINDSIGHT_MARGIN:
            tell("Hindsight is far behind the live scores on validation, so bouts will be cut from those.")
            model.forgo_hindsight()
            _fit_bout_rules(model, validation)


def public_name(source: Recipe | SSMPreTrainedModel | Path | str) -> str:
    """What a card may say: a Hub id or a bare name, never a local path."""
    if isinstance(source, Recipe):
        return source.name
    if isinstance(source, SSMPreTrainedModel):
        return public_name(source.name_or_path) if source.name_or_path else "a model in memory"
    return str(source) if not Path(source).exists() and is_hub_id(str(source)) else Path(source).resolve().name
