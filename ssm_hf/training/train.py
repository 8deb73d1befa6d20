"""From shards to a finished checkpoint."""

import copy
import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from transformers import TrainerCallback, set_seed

from ssm_hf.bars import quiet_transformers
from ssm_hf.errors import InputError
from ssm_hf.events.fitting import fit_events
from ssm_hf.hub.locate import is_hub_id
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.evaluation import report_of
from ssm_hf.inference.loading import load_model
from ssm_hf.metrics.processes import is_main_process
from ssm_hf.modeling import SSMConfig, SSMModel
from ssm_hf.modeling.configuration_ssm import PRESETS
from ssm_hf.outputs import refuse_output, work_folder
from ssm_hf.preparing.as_shards import DataSource, as_shards, removing_afterwards
from ssm_hf.recipes import Recipe, load_recipe
from ssm_hf.reports.cards import write_model_card
from ssm_hf.shards.store import MANIFEST, Shards
from ssm_hf.training.defaults import preset_settings
from ssm_hf.training.freezing import freeze_kept, parse_parts
from ssm_hf.training.run_folder import RECORD, last_checkpoint, running, saving
from ssm_hf.training.settings import MODEL_KEYS, build_arguments, build_config, check_settings, explaining_setup_errors
from ssm_hf.training.statistics import Statistics
from ssm_hf.training.trainer import SSMTrainer, training_videos
from ssm_hf.training.transfer import transfer

# With the long-tail loss, a class is rare below this share of the training segments.
RARE_SHARE = 0.003

logger = logging.getLogger(__name__)


def train(
    data: DataSource,
    out: Path | str,
    *,
    fps: float | None = None,
    recipe: Recipe | Path | str | None = None,
    preset: str | None = None,
    start_from: SSMModel | Path | str | None = None,
    revision: str | None = None,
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
        start_from: The folder or Hub id of a checkpoint to fine-tune, or a model, which is left as it is.
        revision: The branch, tag or commit of that Hub id.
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
    frozen, source = parse_parts(freeze), _starting_model(start_from, revision)
    shards = as_shards(data, fps=fps)
    if recipe is not None:
        shards = copy.copy(shards)
        shards.recipe = load_recipe(recipe)
    preset = _choose_preset(preset, source)

    from_recipe = check_settings(shards.recipe.settings, f"Recipe {shards.recipe.name}:") if shards.recipe else {}
    videos = training_videos(shards, (from_recipe | overrides).get("train_on_validation", False))
    statistics = Statistics.of(shards, videos)
    asked = from_recipe | _architecture(source, from_recipe) | overrides
    chosen = preset_settings(preset, statistics, asked.get("hidden_size")) | asked
    config = build_config(shards.description, preset, chosen)
    args = build_arguments(work_folder(out), seed, chosen)
    _tell_of_idle_settings(config, overrides)
    if args.long_tail_loss:
        config.rare_classes = _rare_classes(shards, {video.name for video in videos}, statistics)

    set_seed(seed)
    model = SSMModel(config)
    statistics.apply_to(model)
    taken = None if source is None else transfer(source, model)
    freeze_kept(model, frozen, taken)
    if start_from is not None:
        _tell("Starting from %s. %s", _public_name(start_from), taken)
    record = {
        "data": shards.name,
        "recipe": None if recipe is None else _public_name(recipe),
        "preset": preset,
        "seed": seed,
        "start_from": None if start_from is None else _public_name(start_from),
        "revision": revision,
        "frozen": frozen,
        "settings": chosen,
        "overrides": overrides,
        "processes": args.world_size,
    }
    plan = record | {"fingerprint": _fingerprint(shards, statistics, model)}
    run = running(out, plan, overwrite) if args.should_save else nullcontext()
    with removing_afterwards(shards, data), run as stage:
        # The first process clears away what another run left, before any looks for a checkpoint.
        PartialState(cpu=args.use_cpu).wait_for_everyone()
        with explaining_setup_errors(from_recipe | overrides):
            trainer = SSMTrainer(model, args, shards, callbacks)
        where = f"{args.world_size} processes" if args.world_size > 1 else args.device.type.upper()
        _tell("Training the %s model on %s rows of %d videos (%s).", preset, f"{statistics.rows:,}", len(videos), where)
        if not trainer.validates:
            _tell(
                "No video is kept for validation, so the last weights are kept and event thresholds stay at defaults."
            )
        best, step = _fit(trainer, from_recipe | overrides)
        trainer.accelerator.wait_for_everyone()
        if stage is not None:
            _save(best, stage, out.resolve().name, shards, trainer.validates, record | {"best_step": step})
    _tell("Saved the weights of step %d.", step)
    trainer.accelerator.wait_for_everyone()
    return out


def _fit(trainer: SSMTrainer, asked: Mapping[str, Any]) -> tuple[SSMModel, int]:
    try:
        best, step = trainer.fit()
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) and last_checkpoint(trainer.folder):
            _tell("Stopped. Repeat the command to go on from the last checkpoint.")
        # The optimiser, the schedule and the loader are made only as training starts.
        with explaining_setup_errors({} if trainer.state.global_step else asked):
            raise
    # The loss is looked at only when it is logged, which the last steps may not be.
    if not all(weight.isfinite().all() for weight in best.parameters()):
        raise InputError(f"Training diverged by step {step}. Try a lower --set learning_rate.")
    return best, step


def _tell_of_idle_settings(config: SSMConfig, overrides: Mapping[str, Any]) -> None:
    if "delta" in overrides and config.temporal_weighting != "kernel":
        _tell("delta has no effect without --set temporal_weighting=kernel, or --preset paper.")
    for key in ("stem_branches", "contrast_rows", "memory_share"):
        if key in overrides and not config.stem_layers:
            _tell("%s has no effect on a model without a stem; see stem_layers.", key)


def _starting_model(start_from: SSMModel | Path | str | None, revision: str | None) -> SSMModel | None:
    if isinstance(start_from, str | Path):
        return load_model(start_from, revision, "cpu")
    if revision is not None:
        raise InputError(f"--revision {revision}: is that of a checkpoint on the Hub. Name one with --from.")
    return start_from


def _choose_preset(preset: str | None, source: SSMModel | None) -> str:
    if preset is not None and preset not in PRESETS:
        raise InputError(f"--preset {preset}: choose {' or '.join(PRESETS)}.")
    if source is not None and preset not in (None, source.config.preset):
        raise InputError(f"--preset {preset}: the model to start from is '{source.config.preset}'. Leave it out.")
    return preset or ("default" if source is None else source.config.preset)


def _architecture(source: SSMModel | None, from_recipe: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint keeps its shape when it is fine-tuned. Its horizons give way to a recipe's."""
    if source is None:
        return {}
    kept = {key: getattr(source.config, key) for key in MODEL_KEYS}
    return kept | {"horizon_seconds": from_recipe.get("horizon_seconds", kept["horizon_seconds"])}


def _rare_classes(shards: Shards, videos: set[str], statistics: Statistics) -> list[int]:
    counts = statistics.class_rows
    if shards.segments is not None:
        actions = shards.segments["action"][shards.segments["video"].isin(videos)]
        counts = np.bincount(actions[actions >= 0], minlength=len(counts))
    classes = shards.description.action_classes
    return [i for i, share in zip(classes, counts[classes] / counts[classes].sum(), strict=True) if share < RARE_SHARE]


def _fingerprint(shards: Shards, statistics: Statistics, model: SSMModel) -> str:
    """Changes with the shards and the first weights. Corrected labels or features can leave the manifest as it was."""
    digest = hashlib.sha256((shards.path / MANIFEST).read_bytes())
    digest.update(statistics.class_rows.tobytes() + statistics.mean.astype(np.float16).tobytes())
    for weight in model.state_dict().values():
        digest.update(weight.to(torch.float16).numpy().tobytes())
    return digest.hexdigest()


def _save(model: SSMModel, folder: Path, name: str, shards: Shards, validates: bool, record: dict[str, Any]) -> None:
    scores = None
    if validates:
        validation = Detector(model).score_split(shards, "validation")
        model.config.events, scores = fit_events(validation), report_of(validation)
        model.config.bout_rules = Detector(model).fitted_bout_rules(shards, "validation")
    splits = {"train": training_videos(shards, not validates)}
    splits |= {"validation": shards.split("validation")} if validates else {}
    record = record | {
        "videos": {split: len(videos) for split, videos in splits.items()},
        "rows": {split: sum(video.rows for video in videos) for split, videos in splits.items()},
        "validation": scores,
    }
    with quiet_transformers(), saving(folder):
        model.save_pretrained(folder)
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n")
    write_model_card(folder, name, model.config, record, scores)


def _public_name(source: Recipe | SSMModel | Path | str) -> str:
    """What a card may say: a Hub id or a bare name, never a local path."""
    if isinstance(source, Recipe):
        return source.name
    if isinstance(source, SSMModel):
        return _public_name(source.name_or_path) if source.name_or_path else "a model in memory"
    return str(source) if not Path(source).exists() and is_hub_id(str(source)) else Path(source).resolve().name


def _tell(message: str, *values: object) -> None:
    if is_main_process():
        logger.info(message, *values)
