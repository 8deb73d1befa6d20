"""Starting a run from a checkpoint, with some of its parts kept as they are."""

from collections.abc import Iterable
from itertools import accumulate

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.modeling import SSMPreTrainedModel
from ssm_hf.modeling.fine_tuning import PARTS, Transfer, freeze_part, transfer
from ssm_hf.preparing.options import parse_names
from ssm_hf.processing.pose.renaming import GivenKeypoints, parse_keypoints
from ssm_hf.shards.remade import in_skeleton_of
from ssm_hf.shards.store import Shards


def shards_to_tune_on(shards: Shards, source: SSMPreTrainedModel | None, keypoints: GivenKeypoints) -> Shards:
    renamed = parse_keypoints(keypoints)
    if source is None and renamed:
        raise InputError("--keypoints: gives the data's names for a checkpoint's points. Name one with --from.")
    return shards if source is None else in_skeleton_of(Description.from_config(source.config), shards, renamed)


def take_over(source: SSMPreTrainedModel, model: SSMPreTrainedModel) -> Transfer:
    """Copy into `model` each weight of `source` that means the same to both."""
    old, new = (Description.from_config(each.config) for each in (source, model))
    same_input = _same_input(old, new)
    return transfer(source, model, same_input, None if same_input else _shared_columns(old, new))


def freeze(model: SSMPreTrainedModel, parts: str | Iterable[str]) -> None:
    """Stop training the "input" layer, the "stem" or the "memory". What scores the classes is part of none."""
    for part in parse_parts(parts):
        if not freeze_part(model, part):
            raise InputError(f"--freeze {part}: this model has no such part.")


def freeze_kept(model: SSMPreTrainedModel, parts: Iterable[str], taken: Transfer | None) -> None:
    """`freeze`, unless a part would stay random for good."""
    for part in parts:
        if taken is None:
            raise InputError(f"--freeze {part}: would keep its first, random weights. Name a checkpoint with --from.")
        if taken.renewed(part):
            raise InputError(f"--freeze {part}: that of the checkpoint does not fit, so it must be trained anew.")
        freeze(model, part)


def parse_parts(parts: str | Iterable[str] | None) -> list[str]:
    """From "A,B" or a list."""
    names = sorted({name.lower() for name in parse_names(parts)})
    if unknown := [name for name in names if name not in PARTS]:
        raise InputError(f"--freeze {unknown[0]}: no such part. Choose from {', '.join(PARTS)}.")
    return names


def _same_input(old: Description, new: Description) -> bool:
    """Whether each column means what it did. Equal widths are not enough where the features say otherwise."""
    if old.feature_size != new.feature_size:
        return False
    if len(old.streams) > 1 and len(new.streams) > 1 and list(old.streams.items()) != list(new.streams.items()):
        return False
    return _made_alike(old, new)


def _made_alike(old: Description, new: Description) -> bool:
    differences = old.feature_differences(new)
    # From version to version each column measures nearly the same. Training makes up for the rest.
    return differences.keys() <= {"source_fps", "version", "pixels"}


def _shared_columns(old: Description, new: Description) -> dict[int, int]:
    """From new columns to old, where features that were made alike differ only in which groups they have."""
    if not (old.extractor and new.extractor and _made_alike(old, new)):
        return {}
    old_starts, new_starts = (
        dict(zip(each.streams, accumulate(each.streams.values(), initial=0), strict=False)) for each in (old, new)
    )
    shared = old.streams.items() & new.streams.items()
    return {new_starts[name] + i: old_starts[name] + i for name, width in shared for i in range(width)}
