"""Fine-tuning: what a new model takes over from a checkpoint."""

from dataclasses import dataclass
from fnmatch import fnmatch

import torch

from ssm_hf.description import Description
from ssm_hf.errors import some
from ssm_hf.modeling import SSMModel

# What a weight does, by a part of its name. The first match counts.
_ROLES = {
    "standardiser.": "scaling",
    "change.": "scaling",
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
}


@dataclass(frozen=True)
class Transfer:
    """In users' words, what was kept, what was made anew, and what the new model has no place for."""

    kept: tuple[str, ...]
    new: tuple[str, ...]
    dropped: tuple[str, ...]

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
        old, new = old.unflatten(0, (self.old_count, -1)), new.unflatten(0, (self.new_count, -1))
        if old.shape[1:] != new.shape[1:]:
            return False
        new[list(self.matches)] = old[list(self.matches.values())].to(new)
        return True


_WHOLE = _Blocks({0: 0}, 1, 1)


@torch.no_grad()
def transfer(source: SSMModel, model: SSMModel) -> Transfer:
    """Copy into `model` each weight of `source` that means the same to both.

    Classes are matched by name and horizons by their seconds, never by position.
    """
    old, new = Description.from_config(source.config), Description.from_config(model.config)
    alike = _scorer(source) == _scorer(model)
    classes = _Blocks(_match_classes(old, new) if alike else {}, len(old.classes), len(new.classes))
    horizon_counts = len(source.config.horizon_rows), len(model.config.horizon_rows)
    horizons = _Blocks(_match_horizons(source, model) if alike else {}, *horizon_counts)
    blocks = {
        "heads": _heads(horizons, classes),
        "hindsight's head": classes,
        "classifier": classes,
        "future classifier": classes,
        "horizon queries": horizons,
    }
    same_input = _same_input(old, new)
    # Wholly other classes come with other data, whose features may have the same width and quite other units.
    related = not set(_match_classes(old, new)).isdisjoint(new.action_classes)
    outdated = dict.fromkeys(("input", "hindsight's input"), not same_input)
    outdated["scaling"] = not (same_input and related and has_scaling(source))
    old_weights, new_weights = source.state_dict(), model.state_dict()
    copied: set[str] = set()
    fresh: set[str] = set()
    for name, weight in new_weights.items():
        role = role_of(name)
        usable = name in old_weights and not outdated.get(role)
        fits = usable and blocks.get(role, _WHOLE).copy(old_weights[name], weight)
        (copied if fits else fresh).add(role)

    kept: list[str] = []
    made: list[str] = []
    dropped: list[str] = []
    unused = {role_of(name) for name in old_weights.keys() - new_weights.keys()}

    def report(what: str, names: list[str], kept_ids: list[int]) -> None:
        for side, wanted in ((kept, True), (made, False)):
            if chosen := [name for i, name in enumerate(names) if (i in kept_ids) == wanted]:
                side.append(f"{what} {some(chosen)}")

    for role in ("input", "the stem", "the memory", "hindsight"):
        part = "the input layer" if role == "input" else role
        sides = [side for side, roles in ((kept, copied), (made, fresh), (dropped, unused)) if role in roles]
        for side in sides:
            side.append(part if len(sides) == 1 else f"part of {part}")
    if same_input and outdated["scaling"] and has_scaling(source):
        made.append("the input scaling")
    report("classes", list(new.classes), list(classes.matches))
    if "classifier" in copied and "future classifier" in fresh:
        made.append("the classifier for what comes next")
    seconds = [f"{value:.3g} s" for value in model.config.horizon_seconds]
    report("horizons", seconds, list(horizons.matches))
    return Transfer(tuple(kept), tuple(made), tuple(dropped))


def has_scaling(model: SSMModel) -> bool:
    return bool(model.standardiser.mean.any() or (model.standardiser.spread != 1).any())


def role_of(weight_name: str) -> str:
    return next(role for part, role in _ROLES.items() if fnmatch(weight_name, f"*{part}*"))


def _scorer(model: SSMModel) -> tuple[str, int]:
    """Which part scores the classes, and from how wide a view. A class's weights mean nothing to another."""
    return ("memory", model.config.memory_size) if model.stem is None else ("stem", model.config.hidden_size)


def _same_input(old: Description, new: Description) -> bool:
    """Whether each column means what it did. Equal widths are not enough where the features say otherwise."""
    if old.feature_size != new.feature_size:
        return False
    if len(old.streams) > 1 and len(new.streams) > 1 and list(old.streams.items()) != list(new.streams.items()):
        return False
    differences = old.feature_differences(new)
    # Version 2 only rounds the image encoder's weights, which moves each column a little. Training makes up for that.
    return differences.keys() <= {"source_fps", "version"} and set(differences.get("version", ())) <= {1, 2}


def _match_classes(old: Description, new: Description) -> dict[int, int]:
    """From new ids to old. Case and surrounding spaces do not make another class, unless both spellings exist."""
    exact = {name: i for i, name in enumerate(old.classes)}
    loose = {name.strip().casefold(): i for name, i in exact.items()}
    matches = {i: exact.get(name, loose.get(name.strip().casefold())) for i, name in enumerate(new.classes)}
    return {i: match for i, match in matches.items() if match is not None}


def _match_horizons(source: SSMModel, model: SSMModel) -> dict[int, int]:
    """From new horizons to old ones that lie within half a row of them."""
    old = source.config.horizon_seconds
    nearest = [min(range(len(old)), key=lambda i: abs(old[i] - seconds)) for seconds in model.config.horizon_seconds]
    tolerance = 0.5 / model.config.fps
    return {i: j for i, j in enumerate(nearest) if abs(old[j] - model.config.horizon_seconds[i]) < tolerance}


def _heads(horizons: _Blocks, classes: _Blocks) -> _Blocks:
    """A stem's heads score each class now, and then at each horizon."""
    times = {0: 0} | {1 + new: 1 + old for new, old in horizons.matches.items()}
    matches = {
        new_time * classes.new_count + new_class: old_time * classes.old_count + old_class
        for new_time, old_time in times.items()
        for new_class, old_class in classes.matches.items()
    }
    return _Blocks(matches, (1 + horizons.old_count) * classes.old_count, (1 + horizons.new_count) * classes.new_count)
