"""Ready-made feature groups: choosing among a folder's alternatives, and joining them side by side."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, some
from ssm_hf.formats.arrays import file_to_storage, read_features
from ssm_hf.formats.rulstm import LmdbFeatures, is_lmdb
from ssm_hf.recipes import Recipe
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Notes
from ssm_hf.shards.writer import LabelledRecording

logger = logging.getLogger(__name__)

_KINDS = ("rgb", "flow", "obj")  # the order in which every published model joins them


@dataclass(frozen=True)
class ArrayFeatures:
    """A folder with one `<name>.npy` for each recording."""

    path: Path
    transposed: bool = False

    def videos(self) -> set[str]:
        return {path.stem for path in array_files(self.path)}

    def place(self, name: str) -> str:
        return str(self.path / f"{name}.npy")

    def shape(self, name: str) -> tuple[int, ...]:
        return self.read(name).shape

    def read(self, name: str) -> np.ndarray:
        return read_features(self.place(name), self.transposed)


@dataclass(frozen=True)
class JoinedFeatures:
    """Several feature groups of the same recordings, read as one array for each."""

    groups: Sequence[ArrayFeatures | LmdbFeatures]

    @cached_property
    def names(self) -> set[str]:
        """The recordings that any group holds."""
        return set().union(*(group.videos() for group in self.groups))

    @cached_property
    def widths(self) -> dict[str, int]:
        widths = {}
        for group in self.groups:
            if not (names := group.videos()):
                raise InputError(f"{group.path}: holds no features.")
            widths[group.path.name] = group.shape(min(names))[1]
        return widths

    @property
    def path(self) -> Path:
        return self.groups[0].path

    def described(self, description: Description) -> Description:
        return replace(description, streams=self.widths)

    @property
    def from_frames(self) -> bool:
        """Whether rows are picked from frames of a known rate, and so can be made at any rate."""
        return any(isinstance(group, LmdbFeatures) for group in self.groups)

    def rows(self, name: str) -> int:
        """A recording's length, after checking from the files' headers that its groups fit together."""
        first, lengths = self.groups[0], []
        for group, width in zip(self.groups, self.widths.values(), strict=True):
            rows, found = group.shape(name)
            if found != width:
                other = group.place(min(group.videos()))
                raise InputError(f"{group.place(name)}: has width {found}, but {other} has {width}. They must agree.")
            lengths.append(rows)
            # Flow has one frame fewer than RGB, which can be the frame that completes a row.
            if abs(rows - lengths[0]) > (1 if self.from_frames else 0):
                raise InputError(
                    f"{group.place(name)}: has {rows} rows, but {first.place(name)} has {lengths[0]}. "
                    "Streams that are joined must have the same length."
                )
        return min(lengths)

    def read(self, name: str) -> np.ndarray:
        """[rows, the sum of the widths], not yet rounded to float16."""
        rows = self.rows(name)
        return np.hstack([file_to_storage(s.read(name)[:rows], s.place(name)) for s in self.groups])

    def recording(
        self, name: str, labels: RowLabels, split: str = "train", group: str | None = None
    ) -> LabelledRecording:
        return LabelledRecording(name, partial(self.read, name), labels, split, group)

    def note_unused(self, used: Iterable[str], reason: str, notes: Notes) -> None:
        if unused := sorted(self.names - set(used)):
            notes.add(f"Left out {len(unused)} videos that {reason}: {some(unused)}.")


def array_files(folder: Path) -> list[Path]:
    """The folder's .npy files, less the hidden twins that macOS puts in archives."""
    return sorted(folder.glob("[!.]*.npy"))


def feature_folders(source: Path) -> list[str]:
    """Names of the folders in `source` that hold features."""
    folders = [path for path in sorted(source.glob("[!.]*/")) if not path.name.endswith("_perframe")]
    return [path.name for path in folders if is_lmdb(path) or any(path.glob("[!.]*.npy"))]


def open_features(source: Path, wanted: Sequence[str], recipe: Recipe | None, lmdb_rate: float) -> JoinedFeatures:
    """The feature groups that the user, or else the recipe, names; or else all, where they are not alternatives."""
    if is_lmdb(source):
        return JoinedFeatures([LmdbFeatures(source.resolve(), lmdb_rate)])
    present = feature_folders(source)
    if not present and not wanted and array_files(source):
        return JoinedFeatures([ArrayFeatures(source.resolve())])
    if not present:
        raise InputError(f"{source}: has no folder of features. Put each stream's <video>.npy files in its own folder.")
    names = _expand(wanted, present, recipe)
    if missing := [name for name in names if name not in present]:
        raise InputError(f"{source}: has no stream {some(missing)}. Give --streams from: {some(present)}.")
    names = names or _recipe_default(present, recipe) or _only_choice(source, present)
    paths = [source / name for name in sorted(names, key=_kind)]
    return JoinedFeatures([LmdbFeatures(path, lmdb_rate) if is_lmdb(path) else ArrayFeatures(path) for path in paths])


def _expand(names: Sequence[str], present: list[str], recipe: Recipe | None) -> list[str]:
    """Folder names for names that may be in another letter case, or be a recipe's short ones."""
    meanings = {name.casefold(): folders for name, folders in recipe.stream_names.items()} if recipe else {}
    meanings |= {name.casefold(): (name,) for name in present}
    expanded = [(name,) if name in present else meanings.get(name.casefold(), (name,)) for name in names]
    return list(dict.fromkeys(folder for folders in expanded for folder in folders))


def _recipe_default(present: list[str], recipe: Recipe | None) -> list[str]:
    names = _expand(recipe.streams, present, recipe) if recipe else []
    if missing := [name for name in names if name not in present]:
        logger.warning("The recipe also uses %s, which the source lacks; going on without.", some(missing))
    return [name for name in names if name in present]


def _only_choice(source: Path, present: list[str]) -> list[str]:
    kinds = {_kind(name) for name in present}
    if len(present) > 1 and (len(kinds) < len(present) or len(_KINDS) in kinds):
        raise InputError(f"{source}: holds the streams {some(present)}. Name those to use with --streams A,B.")
    return present


def _kind(name: str) -> int:
    return next((rank for rank, kind in enumerate(_KINDS) if name.casefold().startswith(kind)), len(_KINDS))
