"""Ready-made feature streams: choosing among a folder's alternatives, and joining them side by side."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, some
from ssm_hf.formats.arrays import file_to_storage, read_features
from ssm_hf.formats.rulstm import LmdbFeatures, is_lmdb
from ssm_hf.recipes import Recipe

logger = logging.getLogger(__name__)

_KINDS = ("rgb", "flow", "obj")  # the order in which every published model joins them


@dataclass(frozen=True)
class ArrayFeatures:
    """A folder with one `<video>.npy` for each video."""

    path: Path
    transposed: bool = False

    def videos(self) -> set[str]:
        return {path.stem for path in array_files(self.path)}

    def place(self, video: str) -> str:
        return str(self.path / f"{video}.npy")

    def shape(self, video: str) -> tuple[int, ...]:
        return self.read(video).shape

    def read(self, video: str) -> np.ndarray:
        return read_features(self.place(video), self.transposed)


@dataclass(frozen=True)
class JoinedFeatures:
    """Several streams of the same videos, read as one array per video."""

    streams: Sequence[ArrayFeatures | LmdbFeatures]

    @cached_property
    def videos(self) -> set[str]:
        """The videos that any stream holds."""
        return set().union(*(stream.videos() for stream in self.streams))

    @cached_property
    def widths(self) -> dict[str, int]:
        widths = {}
        for stream in self.streams:
            if not (videos := stream.videos()):
                raise InputError(f"{stream.path}: holds no features.")
            widths[stream.path.name] = stream.shape(min(videos))[1]
        return widths

    @property
    def from_frames(self) -> bool:
        """Whether rows are picked from frames of a known rate, and so can be made at any rate."""
        return any(isinstance(stream, LmdbFeatures) for stream in self.streams)

    def rows(self, video: str) -> int:
        """The video's length, after checking from the files' headers that its streams fit together."""
        first, lengths = self.streams[0], []
        for stream, width in zip(self.streams, self.widths.values(), strict=True):
            rows, found = stream.shape(video)
            if found != width:
                other = stream.place(min(stream.videos()))
                raise InputError(f"{stream.place(video)}: has width {found}, but {other} has {width}. They must agree.")
            lengths.append(rows)
            # Flow has one frame fewer than RGB, which can be the frame that completes a row.
            if abs(rows - lengths[0]) > (1 if self.from_frames else 0):
                raise InputError(
                    f"{stream.place(video)}: has {rows} rows, but {first.place(video)} has {lengths[0]}. "
                    "Streams that are joined must have the same length."
                )
        return min(lengths)

    def read(self, video: str) -> np.ndarray:
        """[rows, the sum of the widths], not yet rounded to float16."""
        rows = self.rows(video)
        return np.hstack([file_to_storage(s.read(video)[:rows], s.place(video)) for s in self.streams])


def array_files(folder: Path) -> list[Path]:
    """The folder's .npy files, less the hidden twins that macOS puts in archives."""
    return sorted(folder.glob("[!.]*.npy"))


def feature_folders(source: Path) -> list[str]:
    """Names of the folders in `source` that hold features."""
    folders = [path for path in sorted(source.glob("[!.]*/")) if not path.name.endswith("_perframe")]
    return [path.name for path in folders if is_lmdb(path) or any(path.glob("[!.]*.npy"))]


def open_features(source: Path, wanted: Sequence[str], recipe: Recipe | None, lmdb_rate: float) -> JoinedFeatures:
    """The streams that the user, or else the recipe, names; or else all, where they are not alternatives."""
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
