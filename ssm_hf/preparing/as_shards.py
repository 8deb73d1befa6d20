"""Shards from whatever `train` and `evaluate` are given."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.hub.locate import locate
from ssm_hf.preparing.layouts.datasets import IN_MEMORY, dataset_source, holds_dataset
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.preparing.prepare import write_source
from ssm_hf.shards.store import MANIFEST, Shards

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

DataSource: TypeAlias = "Shards | Dataset | DatasetDict | Path | str"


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
        data: Shards, a `Dataset` or a `DatasetDict`, or the folder or Hub id of one.
        fps: The rows a second of a data set.
        like: The model that will be given the rows. A data set's classes are matched to its own, at its rate.
        lone_split: What a data set without splits is for. By default "test" beside `like`, and otherwise "train".
    """
    if isinstance(data, Shards):
        return _at_rate(data, fps)
    content, name = data, IN_MEMORY
    if isinstance(data, str | Path):
        content, name = locate(data, "dataset"), Path(data)
        if (content / MANIFEST).is_file() or not holds_dataset(content):
            return _at_rate(Shards.open(data), fps)
        name = Path(content.resolve().name) if content == name.expanduser() else name
    folder, split = _TemporaryFolder(), lone_split or ("test" if like else "train")
    try:
        source = dataset_source(content, name, PrepareOptions(fps=fps), folder.path / "cache", like, split)
        write_source(source, folder.path)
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


def _at_rate(shards: Shards, fps: float | None) -> Shards:
    if fps is not None and not math.isclose(fps, shards.description.fps, rel_tol=1e-3):
        raise InputError(f"--fps {fps:g}: {shards.name} has {shards.description.fps:g} rows a second. Leave it out.")
    return shards
