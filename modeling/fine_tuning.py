"""Loading a checkpoint for other data. transformers keeps each weight whose shape fits, whatever it stood for."""

from os import PathLike
from typing import Any

import torch
from torch import nn
from transformers.utils import logging

from .configuration_ssm import SSMConfig
from .embedding import Standardiser
from .hindsight import Hindsight

_HUB_ARGUMENTS = ("cache_dir", "local_files_only", "proxies", "revision", "subfolder", "token")

logger = logging.get_logger("transformers.ssm")


def stored_config(checkpoint: str | PathLike[str] | None, arguments: dict[str, Any]) -> SSMConfig | None:
    """The config that was saved with the weights, if any, given the arguments of `from_pretrained`."""
    if checkpoint is None:
        return None
    values, _ = SSMConfig.get_config_dict(checkpoint, **{k: arguments[k] for k in _HUB_ARGUMENTS if k in arguments})
    return SSMConfig.from_dict(values) if values else None


@torch.no_grad()
def reset_outdated(model: nn.Module, old: SSMConfig, new: SSMConfig) -> None:
    """Start anew the weights of an `SSMModel` that were trained under `old` and mean something else under `new`."""
    parts: dict[str, Any] = dict(model.named_children())
    memory, hindsight = parts.get("memory"), parts.get("hindsight")
    branches, both_ways = (list(parts[name].branches) if name in parts else [] for name in ("stem", "hindsight"))
    new_width, new_classes = old.input_size != new.input_size, old.id2label != new.id2label
    if new_width or new_classes:
        # Other classes come with other data, whose features may have the same width and quite other units.
        _reset("the input scaling", [each for each in model.modules() if isinstance(each, Standardiser)])
    if new_width:
        embedding = None if memory is None else memory.embedding.linear
        _reset("the input layers", [*(branch.projection for branch in branches + both_ways), embedding, hindsight])
    if new_classes or old.multi_label != new.multi_label:
        classifiers = [] if memory is None else [memory.classifier, memory.future_classifier]
        classifiers += [*(branch.heads for branch in branches), *(branch.head for branch in both_ways)]
        _reset("the classifiers", [*classifiers, hindsight])
    if old.horizon_rows != new.horizon_rows:
        # A branch's heads score the present first, which other horizons do not outdate.
        heads = [weight[: new.num_labels] for branch in branches for weight in branch.heads.parameters()]
        detection = [weight.clone() for weight in heads]
        queries = None if memory is None else memory.patterns.horizon_queries
        _reset("anticipation", [*(branch.heads for branch in branches), queries])
        for weight, kept in zip(heads, detection, strict=True):
            weight.copy_(kept)


def _reset(what: str, layers: list[nn.Linear | nn.Embedding | Standardiser | Hindsight | None]) -> None:
    logger.warning("The checkpoint was made for other data. Train the model before use, to fit anew %s.", what)
    for layer in layers:
        if layer is not None:
            layer.reset_parameters()
