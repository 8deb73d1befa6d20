"""Edits to the labels of shards, each on disk before it returns, and the way back from them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, is_unscored, label_key
from ssm_hf.outputs import locked
from ssm_hf.shards.behaviours import not_looked_for, renamed_classes, renamed_lines
from ssm_hf.shards.editing import described_with, editable, new_lines, renew_copies, save_labels, with_added
from ssm_hf.shards.for_datasets import is_withdrawn
from ssm_hf.shards.label_table import LABELS, Line, Lines, joined_spans, taken_back
from ssm_hf.shards.store import MANIFEST, Shards

WAIT_SECONDS = 10
MOST_UNDONE = 1000


@dataclass(frozen=True)
class _Edit:
    """The lines that an edit `added`, all that their recordings had `before`, and the classes before and after."""

    added: Lines
    before: Lines
    descriptions: tuple[Description, Description]


class Editor:
    """Safe for several threads, and beside other processes, whose edits it takes in."""

    def __init__(self, data: Shards | Path | str) -> None:
        self._shards, self._lock = editable(data), threading.RLock()
        self._stamp: object = None
        self._history: list[_Edit] = []

    @property
    def shards(self) -> Shards:
        with self._lock, suppress(FileNotFoundError):  # `prepare` takes a moment to swap its folder in.
            if (stamp := self._stamp_now()) != self._stamp:
                self._shards, self._stamp = Shards.open(self._shards.path), stamp
        return self._shards

    def add(self, table: pd.DataFrame, rater: str, spot_check: bool) -> None:
        with self._editing() as old:
            if added := new_lines(table, old, rater, spot_check):
                self._save(new := with_added(old, added))
                before = {name: old.lines.get(name, ()) for name in added}
                self._history = [*self._history, _Edit(added, before, (old.description, new.description))]
                del self._history[:-MOST_UNDONE]

    def undo(self) -> list[tuple[str, float, float]]:
        """Only the last edit's own time is restored, so what others have said elsewhere since then stays."""
        with self._editing() as old:
            if not self._history:
                return []
            edit, lines = self._history[-1], dict(old.lines)
            for name, added in edit.added.items():
                lines[name] = taken_back(old.lines.get(name, ()), added, edit.before[name])
            description, after = edit.descriptions
            if after != old.description or after == description:
                description, needed = old.description, {name: lines[name] for name in edit.added}
            else:
                needed = lines
            needed = {name: [line for line in own if line.added] for name, own in needed.items()}
            self._save(old.relabelled(described_with(needed, description, old.labels_decide_overlap), lines))
            self._history.pop()
        spans = {name: joined_spans(own) or [(x.start, x.end) for x in own] for name, own in edit.added.items()}
        return [(name, *span) for name, own in spans.items() for span in own]

    def add_behaviour(self, name: str) -> None:
        with self._editing() as old:
            name, description, edits = _checked_name(name, old), old.description, old.behaviour_edits
            if name not in description.classes:
                new = old.relabelled(
                    replace(description, classes=(*description.classes, name)),
                    old.lines,
                    replace(edits, added=[*edits.added, name]),
                )
                self._save_changed(new, lambda lines: not_looked_for(lines, [name]))

    def rename(self, old_name: str, new_name: str) -> None:
        with self._editing() as old:
            old_name = behaviour_called(old_name, old.description)
            if (name := _checked_name(new_name, old)) == old_name:
                name = " ".join(new_name.split())
            names = {each: each for each in old.description.action_names} | {old_name: name}
            edits = old.behaviour_edits.with_renamed(old_name, name)
            new = old.relabelled(renamed_classes(old.description, names), old.lines, edits)
            self._save_changed(new, lambda lines: renamed_lines(lines, names))

    def close(self) -> None:
        with self._editing() as shards:
            if is_withdrawn(shards.path):
                renew_copies(shards)

    @contextmanager
    def _editing(self) -> Iterator[Shards]:
        with locked(self._shards.path, WAIT_SECONDS), self._lock:
            yield self.shards

    def _save(self, new: Shards) -> None:
        save_labels(self._shards, new)
        self._shards, self._stamp = new, self._stamp_now()

    def _save_changed(self, shards: Shards, change: Callable[[Sequence[Line]], list[Line]]) -> None:
        """The change also reaches the lines that an undo would bring back."""

        def changed(lines: Lines) -> Lines:
            return {name: change(own) for name, own in lines.items()}

        self._save(shards.relabelled(shards.description, changed(shards.lines)))
        self._history = [replace(e, added=changed(e.added), before=changed(e.before)) for e in self._history]

    def _stamp_now(self) -> object:
        stats = ((self._shards.path / name).stat() for name in (LABELS, MANIFEST))
        return [(stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats]


def behaviour_called(name: str, description: Description) -> str:
    """The behaviour of this name, in any letter case."""
    for behaviour in description.action_names:
        if label_key(behaviour) == label_key(name):
            return behaviour
    raise InputError(f"{quote(name)}: is no behaviour here. There are: {some(description.action_names) or 'none'}.")


def _checked_name(name: str, shards: Shards) -> str:
    """As it is spelt already, if some behaviour has it."""
    description = shards.description
    with suppress(InputError):
        name = behaviour_called(name, description)
    if description.factors or shards.segments is not None:
        raise InputError(f"{shards.name}: is a data set whose classes are fixed.")
    reserved = {"", BACKGROUND_LABEL, *map(label_key, set(description.classes) - set(description.action_names))}
    if label_key(name) in reserved or is_unscored(name):
        raise InputError(f"{quote(name)}: cannot be the name of a behaviour. Choose another.")
    return " ".join(name.split())
