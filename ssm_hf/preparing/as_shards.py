"""Shards from whatever `train` and `evaluate` are given."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.hub.locate import locate
from ssm_hf.preparing.layouts.datasets import IN_MEMORY, AnyDataset, holds_dataset, opened_dataset
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.preparing.prepare import write_source
from ssm_hf.preparing.source import Source
from ssm_hf.processing.saved_rows import RowCache
from ssm_hf.shards.remade import in_version_of
from ssm_hf.shards.store import MANIFEST, Shards

DataSource: TypeAlias = "Shards | AnyDataset | Path | str"


class _TemporaryFolder:
    """Removed when nothing refers to it any more, or as Python exits. A worker's pickled copy removes nothing."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="ssm-hf-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def as_shards(
    data: DataSource, *, fps: float | None = None, like: Description | None = None, lone_split: str | None = None
) -> Shards:
    """Open shards, or make temporary ones from a data set. Those last as long as the result or a copy of it.

    Args:
        data: Shards or a Hugging Face data set, which may be streamed; or the folder or Hub id of either.
        fps: The rows a second of a data set.
        like: The model that will be given the rows. A data set's classes are matched to its own, at its rate, and
            shards give the version of the features that it was trained on.
        lone_split: What a data set without splits is for. By default "test" beside `like`, and otherwise "train".
    """
    content, name = data, IN_MEMORY
    if isinstance(data, str | Path):
        content, name = locate(data, "dataset"), Path(data)
        name = Path(content.resolve().name) if content == name.expanduser() else name
        if (content / MANIFEST).is_file() or not holds_dataset(content):
            content = Shards.open(data)
    if isinstance(content, Shards):
        shards = content if like is None else in_version_of(like, content)
    else:
        shards = _temporary_shards(content, name, fps, like, lone_split or ("test" if like else "train"))
    if fps is not None and not math.isclose(fps, shards.description.fps, rel_tol=1e-3):
        raise InputError(f"--fps {fps:g}: {shards.name} has {shards.description.fps:g} rows a second. Leave it out.")
    if not shards.videos:
        raise InputError(f"{shards.name}: has no labels. Prepare it again with --labels and --overwrite.")
    return shards


def _temporary_shards(
    data: "AnyDataset | Path", name: Path, fps: float | None, like: Description | None, lone_split: str
) -> Shards:
    folder = _TemporaryFolder()
    try:
        source = Source(name, PrepareOptions(fps=fps), RowCache(folder.path))
        with opened_dataset(data, source, folder.path, like, lone_split) as opened:
            write_source(opened, folder.path)
    except BaseException:
        shutil.rmtree(folder.path, ignore_errors=True)
        raise
    shards = Shards.open(folder.path)
    vars(shards).update(name=name.as_posix(), _temporary=folder)
    return shards


@contextmanager
def removing_afterwards(shards: Shards, data: DataSource) -> Iterator[None]:
    """Remove the shards at once if they were made from `data`, where a cycle of references would keep them."""
    try:
        yield
    finally:
        if not isinstance(data, Shards) and hasattr(shards, "_temporary"):
            shutil.rmtree(shards.path, ignore_errors=True)
