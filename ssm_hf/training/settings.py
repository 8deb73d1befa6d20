"""`--set`: one flat set of keys, checked and shared out between the model's config and the training arguments."""

import difflib
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
import yaml
from pydantic import TypeAdapter, ValidationError
from transformers import PreTrainedConfig

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.modeling import SSMConfig
from ssm_hf.modeling.configuration_ssm import CHOICES, FITTED_FIELDS
from ssm_hf.processes import require_a_gpu_each
from ssm_hf.training.arguments import SSMTrainingArguments

VALIDATIONS = 8

_FROM_DATA = {f.name for f in fields(Description)} | {"feature_size", "num_labels", "trained_on", *FITTED_FIELDS}
_REFUSED = {
    **dict.fromkeys(_FROM_DATA, "comes from the data; change it with 'ssm-hf prepare'"),
    **dict.fromkeys(("output_dir", "format_version", "remove_unused_columns"), "is set by ssm-hf"),
    "architecture": "has its own option, --architecture",
    "class_weights": "is worked out from the labels; see class_balance",
    **dict.fromkeys(("save_only_model", "ignore_data_skip", "resume_from_checkpoint"), "is set by ssm-hf, to resume"),
    **dict.fromkeys(("eval_strategy", "load_best_model_at_end"), "is set by ssm-hf; see train_on_validation"),
    **dict.fromkeys(("push_to_hub", "hub_token"), "is not used; upload with 'ssm-hf publish'"),
    **dict.fromkeys(("metric_for_best_model", "greater_is_better"), "is not used; the recipe's metric picks the best"),
    **dict.fromkeys(("train_sampling_strategy", "data_seed"), "is not used; windows are drawn by --seed"),
    "per_device_eval_batch_size": "is not used; validation scores one whole video at a time",
    **dict.fromkeys(("bf16_full_eval", "fp16_full_eval"), "is not used; validation runs in float32, as predict does"),
    "include_num_input_tokens_seen": "is not used; training is counted in max_steps",
    "neftune_noise_alpha": "is not used; see input_noise",
    "label_smoothing_factor": "is not used by this model's loss",
    "num_train_epochs": "is not used; training is counted in max_steps",
    "preset": "has its own option, --preset",
    "seed": "has its own option, --seed",
}
_INHERITED = {f.name for f in fields(PreTrainedConfig)}
MODEL_KEYS = {f.name: f.type for f in fields(SSMConfig) if f.name not in _INHERITED and f.name not in _REFUSED}
TRAINING_KEYS = {f.name: f.type for f in fields(SSMTrainingArguments) if f.init and f.name not in _REFUSED}
_RANGES = {
    **dict.fromkeys(("max_steps", "per_device_train_batch_size", "gradient_accumulation_steps"), (1, math.inf)),
    **dict.fromkeys(("learning_rate", "weight_decay", "input_noise", "input_offset"), (0, math.inf)),
    **dict.fromkeys(
        ("input_mix", "class_balance", "time_stretch", "average_decay", "adam_beta1", "adam_beta2"), (0, 1)
    ),
    "memory_rows": (0, 16_384),
    "window_rows": (1, 16_384),
    **dict.fromkeys(("hidden_size", "memory_size", "projection_size", "hindsight_size"), (1, 8192)),
    **dict.fromkeys(("clusters", "em_steps", "stem_branches", "graph_layers"), (1, 64)),
    **dict.fromkeys(("attention_heads", "embedding_layers"), (1, 16)),
    **dict.fromkeys(("stem_layers", "hindsight_branches", "track_copies"), (0, 64)),
    "patience": (0, math.inf),
    **dict.fromkeys(("memory_share", "guess_share"), (0, 1)),
}
_INTERVALS = ("eval_steps", "save_steps", "logging_steps")
# What the paper and other tools call our settings. By spelling alone, "steps" would be nearest to em_steps.
_OTHER_NAMES = {
    **dict.fromkeys(("steps", "epochs", "num_epochs", "iterations"), "max_steps"),
    "lr": "learning_rate",
    "batch_size": "per_device_train_batch_size",
    "k": "clusters",
    "lambda1": "anticipation_weight",
    "lambda2": "consistency_weight",
}


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Checked settings from "KEY=VALUE" texts.

    A value is read as its field's type. Only a [list] is read as YAML, to which "no" is false and "010" is 8.
    """
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE, such as max_steps=500.")
        try:
            value = yaml.load(text, yaml.BaseLoader) if text.startswith("[") else text
        except yaml.YAMLError as error:
            raise InputError(f"--set {assignment}: write a list as [a, b].") from error
        settings[key.lower().replace("-", "_")] = value
    return check_settings(settings)


def check_settings(settings: Mapping[str, Any], source: str = "--set") -> dict[str, Any]:
    """The settings with each value in its field's type, or an error that names the first that is wrong."""
    checked = {}
    for key, value in settings.items():
        if key in _REFUSED:
            raise InputError(f"{source} {key}: {_REFUSED[key]}.")
        kind: Any = (MODEL_KEYS | TRAINING_KEYS).get(key)
        if kind is None:
            raise InputError(f"{source} {key}: no such setting. {_hint(key)}")
        if key in CHOICES and isinstance(value, str):
            value = value.lower()
        if key == "horizon_seconds" and not isinstance(value, list | tuple):
            value = str(value).split(",")
        try:
            checked[key] = TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{source} {key}={value}: {error.errors()[0]['msg']}.") from error
        least, most = _RANGES.get(key, (None, None))
        if least is not None and not (least <= checked[key] <= most and math.isfinite(checked[key])):
            bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise InputError(f"{source} {key}={value}: must be {bounds}.")
        if key in _INTERVALS and not 0 < (checked[key] or 0) < math.inf:
            raise InputError(f"{source} {key}={value}: must be above 0.")
    return checked


def _hint(key: str) -> str:
    near = difflib.get_close_matches(key, [*MODEL_KEYS, *TRAINING_KEYS], n=1)
    meant = _OTHER_NAMES.get(key) or next(iter(near), None)
    return f"Did you mean {meant}?" if meant else "The keys are the fields of SSMConfig and TrainingArguments."


@contextmanager
def explaining_setup_errors(settings: Mapping[str, Any]) -> Iterator[None]:
    """Name the settings that went to transformers unchecked, if it then cannot set training up."""
    ours = {*MODEL_KEYS, *SSMTrainingArguments.__annotations__, "max_steps", "learning_rate"}
    try:
        yield
    except (ValueError, TypeError, KeyError, ImportError, RuntimeError) as error:
        suspects = [f"{key}={value}" for key, value in settings.items() if key not in ours]
        if isinstance(error, InputError) or not suspects:
            raise
        raise InputError(f"--set {', '.join(suspects)}: training cannot start: {error}") from error


def build_config(description: Description, preset: str, settings: Mapping[str, Any]) -> SSMConfig:
    chosen = {key: value for key, value in settings.items() if key in MODEL_KEYS}
    try:
        return SSMConfig(preset=preset, **description.config_fields(), **chosen)
    except ValueError as error:
        raise InputError(f"The model cannot be built: {error}.") from error


def build_arguments(folder: Path, seed: int, settings: Mapping[str, Any]) -> SSMTrainingArguments:
    steps = math.ceil(settings["max_steps"] / VALIDATIONS)
    accelerated = torch.accelerator.is_available()
    standing = {
        **dict.fromkeys(_INTERVALS, steps),
        # Two, so that one is whole whenever the run is killed.
        "save_total_limit": 2,
        "logging_nan_inf_filter": False,
        "disable_tqdm": False,
        "report_to": "none",
        "remove_unused_columns": False,
        "train_sampling_strategy": "sequential",
        "ddp_find_unused_parameters": False,
        # Without this, processes launched together on CPUs each train alone.
        "use_cpu": not accelerated,
        "dataloader_pin_memory": accelerated,
    }
    chosen = {key: value for key, value in settings.items() if key in TRAINING_KEYS}
    if "optim" in chosen and not chosen.get("decoupled_weight_decay", True):
        raise InputError("--set optim: would give way to the paper's Adam. Add --set decoupled_weight_decay=true.")
    if not chosen.get("use_cpu"):
        require_a_gpu_each()
    try:
        return SSMTrainingArguments(output_dir=str(folder), seed=seed, **standing | chosen)
    except (ValueError, TypeError, ImportError) as error:
        raise InputError(f"--set: {error}") from error
