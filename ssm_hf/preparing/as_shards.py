"""Shards from whatever `train` and `evaluate` are given."""

from pathlib import Path
from typing import TypeAlias

from ssm_hf.description import Description
from ssm_hf.shards.store import Shards

DataSource: TypeAlias = Shards | Path | str


def as_shards(data: DataSource, *, fps: float | None = None, like: Description | None = None) -> Shards:
    return Shards.open(data)
