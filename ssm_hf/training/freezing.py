"""Keeping parts of a model as they are while the rest is trained."""

from collections.abc import Iterable

from ssm_hf.errors import InputError
from ssm_hf.modeling import SSMModel
from ssm_hf.preparing.options import parse_names
from ssm_hf.training.transfer import Transfer, role_of

# The role of each part's weights, and what a `Transfer` calls it.
PARTS = {
    "input": ("input", "the input layer"),
    "stem": ("the stem", "the stem"),
    "memory": ("the memory", "the memory"),
}


def freeze(model: SSMModel, parts: str | Iterable[str]) -> None:
    """Stop training the "input" layer, the "stem" or the "memory". What scores the classes is part of none."""
    roles = {PARTS[part][0] for part in parse_parts(parts)}
    for name, weight in model.named_parameters():
        if role_of(name) in roles:
            weight.requires_grad_(False)


def freeze_kept(model: SSMModel, parts: Iterable[str], taken: Transfer | None) -> None:
    """`freeze`, unless a part would stay random for good."""
    for part in parts:
        if taken is None:
            raise InputError(f"--freeze {part}: would keep its first, random weights. Name a checkpoint with --from.")
        if any(new.endswith(PARTS[part][1]) for new in taken.new):
            raise InputError(f"--freeze {part}: that of the checkpoint does not fit, so it must be trained anew.")
        freeze(model, part)


def parse_parts(parts: str | Iterable[str] | None) -> list[str]:
    """From "A,B" or a list."""
    names = sorted({name.lower() for name in parse_names(parts)})
    if unknown := [name for name in names if name not in PARTS]:
        raise InputError(f"--freeze {unknown[0]}: no such part. Choose from {', '.join(PARTS)}.")
    return names
