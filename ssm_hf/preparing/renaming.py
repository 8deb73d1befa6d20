"""--rename for labels that come as class ids. The rule is that of annotation tables."""

from collections import Counter
from dataclasses import replace

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL, class_names
from ssm_hf.preparing.source import Collection, Source
from ssm_hf.shards.row_labels import EVERY_CLASS


def renamed(collection: Collection, source: Source) -> Collection:
    """Classes given one name are merged, and the rows of a dropped class become background."""
    description = collection.description
    if not source.options.rename:
        return collection
    new_names = class_names(source.path, Counter(description.classes), source.options.rename)
    names = [new_names[name] for name in description.classes]
    for index in (description.background_class, description.ignored_class):
        if index is not None:
            _refuse_hiding(description, names, index)
    own = None if description.background_class is None else names[description.background_class]
    plain = ("", BACKGROUND_LABEL, own)
    background = ["Background" if own in ("", BACKGROUND_LABEL, None) else own] if set(plain) & set(names) else []
    classes = list(dict.fromkeys([*background, *(name for name in names if name not in (*plain, UNSCORED_LABEL))]))
    # The writer puts the background back, in the rows that are left without a label.
    ids = [None if name in plain else EVERY_CLASS if name == UNSCORED_LABEL else classes.index(name) for name in names]
    ignored = None if description.ignored_class is None else ids[description.ignored_class]
    description = replace(
        description,
        classes=tuple(classes),
        background_class=0 if background else None,
        ignored_class=None if ignored == EVERY_CLASS else ignored,
    )
    if not description.action_classes:
        raise InputError("--rename: leaves no class to detect.")
    recordings = [replace(each, labels=each.labels.renumbered(ids)) for each in collection.recordings]
    return replace(collection, description=description, recordings=recordings)


def _refuse_hiding(description: Description, names: list[str], unscored: int) -> None:
    """Giving an unscored class an action's name would leave that action unscored, which is never what was meant."""
    old, new, actions = description.classes[unscored], names[unscored], description.action_classes
    if any(new.casefold() == names[i].casefold() == description.classes[i].casefold() for i in actions):
        raise InputError(
            f"--rename {old}={new}: {quote(old)} is not scored, and merging would leave {quote(new)} unscored too. "
            f"If that is meant, write --rename {new}={old}."
        )
