# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Fine-tuning: what a new model takes over from a checkpoint, and which of its parts stay as they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatch

import torch
from torch import nn

from .base import SSMPreTrainedModel
from .configuration_ssm import SSMConfig

# What a weight does, by a part of its name. The first match counts.
_ROLES = {
    "network.": "the network",
    "standardiser.": "scaling",
    "change.": "scaling",
    "hindsight.trained": "hindsight's record",
    "hindsight.*.projection.": "hindsight's input",
    ".embedding.linear.": "input",
    ".projection.": "input",
    ".heads.": "heads",
    ".head.": "hindsight's head",
    ".classifier.": "classifier",
    ".future_classifier.": "future classifier",
    ".horizon_queries.": "horizon queries",
    "hindsight.": "hindsight",
    "stem.": "the stem",
    "memory.": "the memory",
    "": "the network",
}
# The parts that can be frozen: the role of their weights, and what a `Transfer` calls them.
PARTS = {
    "input": ("input", "the input layer"),
    "stem": ("the stem", "the stem"),
    "memory": ("the memory", "the memory"),
}
_INPUTS = ("input", "hindsight's input")
_MOST_NAMES = 12


@dataclass(frozen=True)
class Transfer:
    """In users' words, what was kept, what was made anew, and what the new model has no place for."""

    kept: tuple[str, ...]
    new: tuple[str, ...]
    dropped: tuple[str, ...]

    def renewed(self, part: str) -> bool:
        """Whether any of one of the `PARTS` was made anew."""
        return any(new.endswith(PARTS[part][1]) for new in self.new)

    def __str__(self) -> str:
        text = f"Kept: {'; '.join(self.kept) or 'nothing'}. Made anew: {'; '.join(self.new) or 'nothing'}."
        return f"{text} Dropped: {'; '.join(self.dropped)}." if self.dropped else text


@dataclass(frozen=True)
class _Blocks:
    """How two weights are cut into equal blocks along their first axis, and which old block each new one takes."""

    matches: dict[int, int]
    old_count: int
    new_count: int

    def copy(self, old: torch.Tensor, new: torch.Tensor) -> bool:
        """Copy the matching blocks, if their shapes agree."""
        old = torch.atleast_1d(old).unflatten(0, (self.old_count, -1))
        new = torch.atleast_1d(new).unflatten(0, (self.new_count, -1))
        if old.shape[1:] != new.shape[1:]:
            return False
        new[list(self.matches)] = old[list(self.matches.values())].to(new)
        return True


_WHOLE = _Blocks({0: 0}, 1, 1)


@torch.no_grad()
def transfer(
    source: SSMPreTrainedModel, model: SSMPreTrainedModel, same_input: bool, columns: Mapping[int, int] | None = None
) -> Transfer:
    """Copy into `model` each weight of `source` that means the same to both.

    Classes are matched by name and horizons by their seconds, never by position.

    Args:
        same_input: Whether each feature means what it did.
        columns: Otherwise, the old place of each feature that does.
    """
    old, new = source.config, model.config
    matches, alike = _match_classes(old, new), _scorer(old) == _scorer(new)
    classes = _Blocks(matches if alike else {}, len(_classes(old)), len(_classes(new)))
    horizons = _Blocks(_match_horizons(old, new) if alike else {}, len(old.horizon_rows), len(new.horizon_rows))
    blocks = dict.fromkeys(("hindsight's head", "classifier", "future classifier"), classes)
    blocks |= {"heads": _heads(horizons, classes), "horizon queries": horizons}
    # Wholly other classes come with other data, whose features may have the same width and quite other units.
    related = bool(matches.keys() - {new.background_class, new.ignored_class})
    outdated = dict.fromkeys(_INPUTS, not same_input)
    outdated["scaling"] = not (same_input and related and source.has_scaling)
    outdated["hindsight's record"] = not same_input or len(classes.matches) < classes.new_count

    old_weights, new_weights = source.state_dict(), model.state_dict()
    copied, fresh = set[str](), set[str]()
    for name, weight in new_weights.items():
        role = _role_of(name)
        usable = name in old_weights and not outdated.get(role)
        fits = usable and blocks.get(role, _WHOLE).copy(old_weights[name], weight)
        if columns and role in _INPUTS and name in old_weights and len(old_weights[name]) == len(weight):
            fits = _copy_columns(old_weights[name], weight, columns)
        (copied if fits else fresh).add(role)

    unused = {_role_of(name) for name in old_weights.keys() - new_weights.keys()}
    kept, made, dropped = _parts_in_words(copied, fresh, unused)
    if same_input and outdated["scaling"] and source.has_scaling:
        made.append("the input scaling")
    if "classifier" in copied and "future classifier" in fresh:
        made.append("the classifier for what comes next")
    seconds = [f"{value:.3g} s" for value in new.horizon_seconds]
    for what, names, taken in (("classes", _classes(new), classes), ("horizons", seconds, horizons)):
        kept += _listed(what, [name for i, name in enumerate(names) if i in taken.matches])
        made += _listed(what, [name for i, name in enumerate(names) if i not in taken.matches])
    return Transfer(tuple(kept), tuple(made), tuple(dropped))


def freeze_part(model: nn.Module, part: str) -> bool:
    """Stop training one of the `PARTS`, and say whether the model has it."""
    weights = [weight for name, weight in model.named_parameters() if _role_of(name) == PARTS[part][0]]
    for weight in weights:
        weight.requires_grad_(False)
    return bool(weights)


def _copy_columns(old: torch.Tensor, new: torch.Tensor, columns: Mapping[int, int]) -> bool:
    """Of an input layer's weights. Its bias has none, and is copied whole."""
    if old.dim() == 1:
        new.copy_(old)
    else:
        new[:, list(columns)] = old[:, list(columns.values())].to(new)
    return True


def _role_of(weight_name: str) -> str:
    return next(role for part, role in _ROLES.items() if fnmatch(weight_name, f"*{part}*"))


def _parts_in_words(*sides: set[str]) -> list[list[str]]:
    """For each set of roles, the parts that it holds, or holds part of."""
    words: list[list[str]] = [[] for _ in sides]
    for role, part in (*PARTS.values(), ("hindsight", "hindsight"), ("the network", "the network")):
        holding = [names for names, roles in zip(words, sides, strict=True) if role in roles]
        for names in holding:
            names.append(part if len(holding) == 1 else f"part of {part}")
    return words


def _listed(what: str, names: list[str]) -> list[str]:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return [f"{what} {', '.join(names[:_MOST_NAMES])}{more}"] if names else []


def _classes(config: SSMConfig) -> list[str]:
    return [str(name) for _, name in sorted((config.id2label or {}).items())]


def _scorer(config: SSMConfig) -> tuple[str, int]:
    """Which part scores the classes, and from how wide a view. A class's weights mean nothing to another."""
    return ("stem", config.hidden_size) if config.stem_layers else ("memory", config.memory_size)


def _match_classes(old: SSMConfig, new: SSMConfig) -> dict[int, int]:
    """From new ids to old. Case and surrounding spaces do not make another class, unless both spellings exist."""
    exact = {name: i for i, name in enumerate(_classes(old))}
    loose = {name.strip().casefold(): i for name, i in exact.items()}
    matches = {i: exact.get(name, loose.get(name.strip().casefold())) for i, name in enumerate(_classes(new))}
    return {i: match for i, match in matches.items() if match is not None}


def _match_horizons(old: SSMConfig, new: SSMConfig) -> dict[int, int]:
    """From new horizons to old ones that lie within half a row of them."""
    gaps = (torch.tensor(new.horizon_seconds)[:, None] - torch.tensor(old.horizon_seconds)).abs()
    return {i: int(each.argmin()) for i, each in enumerate(gaps) if each.min() < 0.5 / new.fps}


def _heads(horizons: _Blocks, classes: _Blocks) -> _Blocks:
    """A stem's heads score each class now, and then at each horizon."""
    times = {0: 0} | {1 + new: 1 + old for new, old in horizons.matches.items()}
    matches = {
        new_time * classes.new_count + new_class: old_time * classes.old_count + old_class
        for new_time, old_time in times.items()
        for new_class, old_class in classes.matches.items()
    }
    return _Blocks(matches, (1 + horizons.old_count) * classes.old_count, (1 + horizons.new_count) * classes.new_count)
