"""Opening a checkpoint, with a plain message for each way that it can be wrong."""

import json
import pkgutil
import sys
from pathlib import Path
from typing import TypeAlias

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError, safe_open

from ssm_hf.bars import quiet_transformers
from ssm_hf.errors import InputError
from ssm_hf.hub.locate import WEIGHTS_INDEX, locate, weight_files
from ssm_hf.modeling import SSMConfig, SSMModel, SSMPreTrainedModel
from ssm_hf.modeling.base import imported_class

Architecture: TypeAlias = type[torch.nn.Module] | str


def load_model(
    model: Path | str, revision: str | None = None, device: str | None = None, architecture: Architecture | None = None
) -> SSMPreTrainedModel:
    """A checkpoint from a folder or a Hub id, in eval mode, on the GPU if there is one. Its code is never run."""
    place = choose_device(device)
    folder = locate(model, "model", revision)
    config = _read_config(folder)
    own = _own_class(folder, config, architecture)
    files = [folder / name for name in weight_files(folder)]
    for path in files:
        _require_whole(path)
    weights = files[0] if len(files) == 1 else folder / WEIGHTS_INDEX
    try:
        with quiet_transformers():
            loaded, report = SSMModel.from_pretrained(
                folder,
                config=config,
                architecture=own,
                # The type that the model was trained and checked in, and one that every GPU has.
                dtype=torch.float32,
                use_safetensors=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    except (SafetensorError, KeyError) as error:
        raise _damaged(weights) from error
    # transformers would carry on with random weights in their place.
    wrong = sorted([*report["missing_keys"], *report["unexpected_keys"], *(k[0] for k in report["mismatched_keys"])])
    if wrong:
        raise InputError(
            f"{weights}: does not fit config.json (at {wrong[0]}). Keep the two files of one run together."
        )
    return loaded.to(place).eval()


def find_architecture(architecture: Architecture | None) -> type[torch.nn.Module] | None:
    """The class that a user gave, or named as "module:Class". The module may be a file in the working folder."""
    found: object = architecture
    if isinstance(architecture, str):
        sys.path += [""] * ("" not in sys.path)
        try:
            found = pkgutil.resolve_name(architecture.replace(".py:", ":"))
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"--architecture {architecture}: {error}. Write module:Class.") from error
    if found is None or (isinstance(found, type) and issubclass(found, torch.nn.Module)):
        return found
    given = architecture if isinstance(architecture, str) else type(architecture).__name__
    raise InputError(f"--architecture {given}: must be a subclass of torch.nn.Module: the class itself, not a model.")


def _own_class(folder: Path, config: SSMConfig, given: Architecture | None) -> type[torch.nn.Module] | None:
    """A checkpoint of our own model is ours, whatever class is given: it may be the start of a subclass."""
    try:
        return (find_architecture(given) or imported_class(config.architecture)) if config.architecture else None
    except LookupError as error:
        raise InputError(f"{folder}: {error}") from error


def choose_device(device: str | torch.device | None) -> torch.device:
    """The device of this name, or by default the GPU if there is one, Apple's included."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        return gpu or torch.device("cpu")
    names = ["cpu"]
    if gpu is not None:
        names += [gpu.type, *(f"{gpu.type}:{index}" for index in range(torch.accelerator.device_count()))]
    name = str(device).strip().lower()
    if name not in (*names, "cpu:0"):
        raise InputError(f"--device {device}: PyTorch finds no such device here. Choose from {', '.join(names)}.")
    return torch.device(name)


def _require_whole(weights: Path) -> None:
    if not weights.is_file():
        raise InputError(f"{weights}: is missing. Weights are read from safetensors only, never from a pickle.")
    try:
        with safe_open(weights, "pt"):
            pass
    except SafetensorError as error:
        raise _damaged(weights) from error


def _damaged(weights: Path) -> InputError:
    return InputError(f"{weights}: is cut off or damaged. Copy or train the model again.")


def _read_config(folder: Path) -> SSMConfig:
    path = folder / "config.json"
    if not path.is_file():
        raise InputError(f"{folder}: holds no model (config.json is missing). Give a folder made by 'ssm-hf train'.")
    try:
        values = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path}: is not valid JSON ({error}). Mend it, or copy the model again.") from error
    if not isinstance(values, dict) or values.get("model_type") != SSMConfig.model_type:
        raise InputError(f"{path}: describes no SSM. Give a folder made by 'ssm-hf train'.")
    version = values.get("format_version")
    if isinstance(version, int) and version > SSMConfig.format_version:
        raise InputError(
            f"{folder}: has checkpoint format {version}, but this ssm-hf reads up to {SSMConfig.format_version}. "
            "Update ssm-hf."
        )
    # This key would have transformers open another file than those that are checked here.
    values.pop("transformers_weights", None)
    try:
        return SSMConfig.from_dict(values)
    except (ValueError, TypeError, StrictDataclassError) as error:
        raise InputError(f"{path}: {error}") from error
