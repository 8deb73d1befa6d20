"""The lots in which `predict` shares out its recordings, and keeps their results until all are done."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ssm_hf.formats.folders import video_beside
from ssm_hf.inference.batching import MAX_RECORDINGS
from ssm_hf.outputs import list_files
from ssm_hf.processing.cache import key_of, stamp
from ssm_hf.processing.saved_rows import link

_LOT_BYTES = 4e6
_TABLES = "tables"


@dataclass(frozen=True)
class Lot:
    """Some files, and the `folder` that their results have once they are whole."""

    paths: tuple[Path, ...]
    size: int
    folder: Path

    @contextmanager
    def writing(self) -> Iterator[Path]:
        stage = self.folder.with_suffix(".partial")
        shutil.rmtree(stage, ignore_errors=True)
        (stage / _TABLES).mkdir(parents=True)
        try:
            yield stage
            stage.rename(self.folder)
        finally:
            shutil.rmtree(stage, ignore_errors=True)

    def save_tables(self, stage: Path, parts: Sequence[Mapping[str, pd.DataFrame]]) -> None:
        for name, table in _joined(parts).items():
            table.to_feather(stage / _TABLES / name)


def in_lots(paths: Sequence[Path], are_slow: bool, work: Path, settings: object) -> list[Lot]:
    """Short recordings share a call of the model. Which do so does not depend on how many processes there are."""
    groups: list[dict[Path, int]] = []
    for path in paths:
        size = sum(file.stat().st_size for file in _files(path))
        if not groups or are_slow or len(groups[-1]) == MAX_RECORDINGS or sum(groups[-1].values()) + size > _LOT_BYTES:
            groups.append({})
        groups[-1][path] = size
    key = key_of(settings)
    return [Lot(tuple(own), sum(own.values()), work / key_of(key, list(map(_state, own)))) for own in groups]


def gather(lots: Iterable[Lot], folder: Path) -> dict[str, pd.DataFrame]:
    """Put the lots' files in one folder, and return their tables."""
    parts = []
    for lot in lots:
        parts.append({path.name: pd.read_feather(path) for path in (lot.folder / _TABLES).iterdir()})
        for name in list_files(lot.folder):
            if not name.startswith(f"{_TABLES}/"):
                link(lot.folder / name, folder / name)
    return _joined(parts)


def _joined(parts: Sequence[Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    return {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}


def _files(path: Path) -> list[Path]:
    return sorted(path.iterdir()) if path.is_dir() else [path]


def _state(path: Path) -> list[object]:
    """Changes with a recording or its video. Machines that share a folder may number its files differently."""
    return [(file.name, str(stamp(file)[1:3])) for file in (*_files(path), video_beside(path) or path)]
