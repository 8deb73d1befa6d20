"""Opening a checkpoint, with a plain message for each way that it can be wrong."""

import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError

from ssm_hf.bars import quiet_transformers
from ssm_hf.errors import InputError
from ssm_hf.hub.locate import locate
from ssm_hf.modeling import SSMConfig, SSMModel


def load_model(model: Path | str, revision: str | None = None, device: str | None = None) -> SSMModel:
    """A checkpoint from a folder or a Hub id, in eval mode, on the GPU if there is one. Its code is never run."""
    folder = locate(model, "model", revision)
    config = _read_config(folder)
    weights = folder / "model.safetensors"
    if not weights.is_file():
        raise InputError(f"{weights}: is missing. Weights are read from safetensors only, never from a pickle.")
    try:
        with quiet_transformers():
            result: Any = SSMModel.from_pretrained(
                folder, config=config, use_safetensors=True, ignore_mismatched_sizes=True, output_loading_info=True
            )
    except SafetensorError as error:
        raise InputError(f"{weights}: is cut off or damaged. Copy or train the model again.") from error
    loaded, report = result
    # transformers would carry on with random weights in their place.
    wrong = sorted([*report["missing_keys"], *report["unexpected_keys"], *(k[0] for k in report["mismatched_keys"])])
    if wrong:
        raise InputError(
            f"{weights}: does not fit config.json (at {wrong[0]}). Keep the two files of one run together."
        )
    return loaded.to(device or torch.accelerator.current_accelerator(check_available=True) or "cpu").eval()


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
    try:
        return SSMConfig.from_dict(values)
    except (ValueError, TypeError, StrictDataclassError) as error:
        raise InputError(f"{path}: {error}") from error
