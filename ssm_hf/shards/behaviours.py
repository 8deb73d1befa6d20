"""Behaviours that are added, renamed or merged after the shards were prepared."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ssm_hf.description import Description
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.shards.label_table import UNSCORED, WATCHED, Line, uncovered


@dataclass(frozen=True)
class BehaviourEdits:
    """What `prepare --overwrite` must do again to the labels of the user's files.

    Attributes:
        added: Behaviours that those files say nothing of.
        renamed: Today's name for each earlier one.
    """

    added: Sequence[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)

    def with_renamed(self, old: str, new: str) -> "BehaviourEdits":
        added = dict.fromkeys(new if name == old else name for name in self.added)
        renamed = {first: new if name == old else name for first, name in self.renamed.items()}
        return BehaviourEdits(list(added), {old: new} | renamed)

    def names_of(self, names: Iterable[str]) -> dict[str, str]:
        """What each of these is called today."""
        renamed = {label_key(old): new for old, new in reversed(list(self.renamed.items()))}
        return {name: renamed.get(label_key(name), name) for name in names}


def not_looked_for(lines: Sequence[Line], behaviours: Sequence[str]) -> list[Line]:
    """One recording's lines, with its watched time unscored for behaviours that nobody was watching for."""
    watched = [line for line in lines if line.kind == WATCHED]
    return [*lines, *(line._replace(kind=UNSCORED, label=name) for name in behaviours for line in watched)]


def renamed_classes(description: Description, names: Mapping[str, str]) -> Description:
    """Classes that get one name are merged, in the place of the first."""
    renamed = [names.get(name, name) for name in description.label_ids]
    if renamed == list(description.label_ids):
        return description
    classes = tuple(dict.fromkeys(renamed))
    background, ignored = (
        None if index is None else classes.index(renamed[index])
        for index in (description.background_class, description.ignored_class)
    )
    return replace(description, classes=classes, background_class=background, ignored_class=ignored)


def renamed_lines(lines: Sequence[Line], names: Mapping[str, str]) -> list[Line]:
    """One recording's lines. A merged behaviour is unscored only where all of its parts were.

    Args:
        names: The new name of every behaviour, also of those that keep theirs.
    """
    renamed = []
    for line in lines:
        if line.label is None or line.label not in names:
            renamed.append(line)
            continue
        spans, new = [(line.start, line.end)], names[line.label]
        for other in (old for old in names if names[old] == new and old != line.label) if line.kind == UNSCORED else ():
            theirs = sorted((o.start, o.end) for o in lines if (o.kind, o.label, o.use) == (UNSCORED, other, line.use))
            scored = list(uncovered(line.start, line.end, theirs))
            spans = [part for span in spans for part in uncovered(*span, scored)]
        renamed += [line._replace(start=start, end=end, label=new) for start, end in spans]
    return list(dict.fromkeys(renamed))
