"""What a layout is given, what it gives back, and how it makes itself known."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.benchmark_files import NearbyFiles
from ssm_hf.formats.folders import find_recordings
from ssm_hf.formats.rulstm import is_lmdb
from ssm_hf.formats.splits import Membership, Splits, read_splits
from ssm_hf.preparing.feature_folders import array_files, feature_folders
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.processing.saved_rows import RowCache
from ssm_hf.shards.behaviours import BehaviourEdits
from ssm_hf.shards.label_table import LABELS, Lines, by_recording, read_lines
from ssm_hf.shards.store import MANIFEST, Notes, Shards, StoredRecording
from ssm_hf.shards.writer import LabelledRecording
from ssm_hf.teamwork import Team


@dataclass(frozen=True)
class Earlier:
    """What must outlive the shards that are replaced.

    Attributes:
        splits: Those of the recordings that had labels.
        added_labels: The lines that `add_labels` has put there.
        behaviours: Their names, in order.
    """

    recordings: Sequence[StoredRecording] = ()
    splits: Mapping[str, str] = field(default_factory=dict)
    added_labels: Lines = field(default_factory=dict)
    behaviour_edits: BehaviourEdits = field(default_factory=BehaviourEdits)
    behaviours: Sequence[str] = ()

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """Damaged shards may be replaced, but not a table of labels that cannot be read: it may be the only copy."""
        lines = read_lines(folder) if (folder / LABELS).exists() else {}
        added = by_recording(line for own in lines.values() for line in own if line.added)
        edits = BehaviourEdits()
        with suppress(OSError, ValueError, KeyError, TypeError):
            edits = BehaviourEdits(**json.loads((folder / MANIFEST).read_bytes())["behaviour_edits"])
        with suppress(InputError):
            if folder.is_dir():
                shards = Shards.open(folder)
                splits = {each.name: each.split for each in shards.videos}
                return cls(shards.recordings, splits, added, edits, shards.description.action_names)
        return cls(added_labels=added, behaviour_edits=edits)


@dataclass(frozen=True)
class Source:
    """The folder to prepare. `cache` is for the rows that a processor makes."""

    path: Path
    options: PrepareOptions
    cache: RowCache
    earlier: Earlier = field(default_factory=Earlier)
    notes: Notes = field(default_factory=Notes)
    team: Team = field(default_factory=Team)

    @cached_property
    def has_features(self) -> bool:
        return bool(feature_folders(self.path) or self.has_lmdb or array_files(self.path))

    @cached_property
    def has_lmdb(self) -> bool:
        return any(is_lmdb(self.path / name) for name in (".", *feature_folders(self.path)))

    @cached_property
    def splits_table(self) -> Splits | None:
        options = self.options
        return read_splits(options.splits, options.roles, options.columns_of("group")) if options.splits else None

    def require_columns(self, used: Iterable[tuple[str, str]], cause: str) -> None:
        """Refuse a --column that is neither among these roles and names nor of the table of splits."""
        used = {*used, *(self.splits_table.columns if self.splits_table else ())}
        for role, name in self.options.column:
            if (role, name) not in used:
                cause = "groups come from a table given with --splits" if role == "group" else cause
                raise InputError(f"--column {role}={name}: {cause}. Correct it, or leave it out.")

    def benchmark_files(self, names: str, recognises: Callable[[NearbyFiles], bool]) -> NearbyFiles | None:
        """A benchmark's annotation files, if they are the labels or lie with its features.

        Labels that are one file, with a name that matches the pattern `names`, stand for their folder.
        """
        labels = self.options.labels
        if not (self.has_features or labels):
            return None
        if labels is not None and labels.is_file():
            if not re.fullmatch(names, labels.name.casefold()):
                return None
            labels = labels.parent
        if not recognises(NearbyFiles(labels or self.path)):
            return None
        has_rows = self.has_features or find_recordings(self.path, "video")
        return NearbyFiles(labels or self.path, self.path) if has_rows else None


@dataclass(frozen=True)
class Collection:
    """Everything that a source holds.

    Attributes:
        segments: The table of a data set that is scored by segment.
        animals: The animals in each recording, where its annotations name them.
    """

    description: Description
    recordings: Sequence[LabelledRecording]
    segments: pd.DataFrame | None = None
    animals: Mapping[str, frozenset[Membership]] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """A way in which a folder holds features or recordings, and their labels.

    Attributes:
        name: For messages.
        options: The options that it gives a meaning, beside --recipe, --splits, --fps and --rate. With "column" it
            calls `require_columns` itself.
        recipe: The recipe that goes with it if the user names none.
        grows: Whether users add recordings to it over time, as they do not to a published data set.
    """

    name: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Collection]
    options: tuple[str, ...]
    recipe: str | None = None
    grows: bool = False
