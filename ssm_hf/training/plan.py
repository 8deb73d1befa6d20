"""What a run is settled to be before it starts: its settings, and the model with its first weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import nn
from transformers import set_seed

from ssm_hf.errors import InputError
from ssm_hf.modeling import SSMConfig, SSMModel, SSMPreTrainedModel, build_model
from ssm_hf.modeling.configuration_ssm import PRESETS
from ssm_hf.modeling.fine_tuning import Transfer
from ssm_hf.processes import tell
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.shards.provenance import run_digest
from ssm_hf.shards.store import Shards
from ssm_hf.training.defaults import few_label_settings, following_settings, preset_settings
from ssm_hf.training.fine_tuning import freeze_kept, take_over
from ssm_hf.training.retracking import TRACK_COPIES
from ssm_hf.training.settings import MODEL_KEYS, build_config, check_settings
from ssm_hf.training.statistics import Statistics
from ssm_hf.training.trainer import training_recordings

# With the long-tail loss, a class is rare below this share of the training segments.
RARE_SHARE = 0.003


@dataclass(frozen=True)
class Plan:
    """
    Attributes:
        asked: The settings that the recipe and the user gave.
        settings: Those, and all that follow from the preset, the data and the model to start from.
        taken: What was taken over from that model.
        fingerprint: Changes with the shards and the first weights.
    """

    model: SSMPreTrainedModel
    asked: dict[str, Any]
    settings: dict[str, Any]
    taken: Transfer | None
    fingerprint: str

    @classmethod
    def of(
        cls,
        shards: Shards,
        preset: str | None,
        architecture: type[nn.Module] | None,
        overrides: Mapping[str, Any],
        source: SSMPreTrainedModel | None,
        frozen: Sequence[str],
        seed: int,
    ) -> Self:
        preset = _choose_preset(preset, source)
        from_recipe = _recipe_settings(shards, preset)
        given = from_recipe | _shape_of(source, shards, from_recipe) | dict(overrides)
        architecture = architecture or (source.own_class if source else None)
        if architecture and not issubclass(architecture, SSMModel):
            # It has none of our parts, and a config needs a stem to go without a memory.
            given |= {"memory_rows": 0, "stem_layers": 1}
        recordings = training_recordings(shards, given.get("train_on_validation", False))
        statistics = Statistics.of(shards, recordings)
        settings = preset_settings(preset, statistics, given) | few_label_settings(shards, recordings) | given
        if "subject" in shards.description.streams:
            settings |= following_settings(statistics) | given
        if stored_processor(shards.description).needs_only_tracks:
            settings.setdefault("track_copies", TRACK_COPIES)
        config = build_config(shards.description, preset, settings)
        config.trained_on = source.config.trained_on if source else None
        _tell_of_idle_settings(config, overrides)
        if settings.get("long_tail_loss"):
            config.rare_classes = _rare_classes(shards, {recording.name for recording in recordings}, statistics)

        set_seed(seed)
        model = build_model(config, architecture)
        statistics.apply_to(model)
        taken = None if source is None else take_over(source, model)
        freeze_kept(model, frozen, taken)
        fingerprint = run_digest(shards, training_recordings(shards, with_validation=True), model.state_dict().values())
        return cls(model, from_recipe | dict(overrides), settings, taken, fingerprint)


def _choose_preset(preset: str | None, source: SSMPreTrainedModel | None) -> str:
    if preset is not None and preset not in PRESETS:
        raise InputError(f"--preset {preset}: choose {' or '.join(PRESETS)}.")
    if source is not None and preset not in (None, source.config.preset):
        raise InputError(f"--preset {preset}: the model to start from is '{source.config.preset}'. Leave it out.")
    return preset or ("default" if source is None else source.config.preset)


def _recipe_settings(shards: Shards, preset: str) -> dict[str, Any]:
    if not (recipe := shards.recipe):
        return {}
    settings = recipe.settings | (recipe.paper_settings if preset == "paper" else recipe.default_settings)
    return check_settings(settings, f"Recipe {recipe.name}:")


def _shape_of(source: SSMPreTrainedModel | None, shards: Shards, from_recipe: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint keeps its shape when it is fine-tuned, but for what is made anew in any case."""
    if source is None:
        return {}
    open_keys = {"horizon_seconds"} & from_recipe.keys()
    if source.config.format_version == 1:
        open_keys |= {"hindsight_branches", "input_limit"}
    if source.config.feature_size != shards.description.feature_size:
        open_keys |= {"change_input"}
    return {key: getattr(source.config, key) for key in MODEL_KEYS if key not in open_keys}


def _tell_of_idle_settings(config: SSMConfig, overrides: Mapping[str, Any]) -> None:
    if "delta" in overrides and config.temporal_weighting == "penalty":
        tell("delta has no effect without --set temporal_weighting=log_kernel, or --preset paper.")
    for key in ("stem_branches", "contrast_rows", "memory_share"):
        if key in overrides and not config.stem_layers:
            tell("%s has no effect on a model without a stem; see stem_layers.", key)


def _rare_classes(shards: Shards, recordings: set[str], statistics: Statistics) -> list[int]:
    counts = statistics.class_rows
    if shards.segments is not None:
        actions = shards.segments["action"][shards.segments["video"].isin(recordings)]
        counts = np.bincount(actions[actions >= 0], minlength=len(counts))
    classes = shards.description.action_classes
    return [i for i, share in zip(classes, counts[classes] / counts[classes].sum(), strict=True) if share < RARE_SHARE]
