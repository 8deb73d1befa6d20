"""Reading shards: Arrow files that are mapped in place and never loaded whole."""

import hashlib
import json
import logging
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.hub.locate import locate
from ssm_hf.processing.rows import Rows
from ssm_hf.recipes import Recipe
from ssm_hf.shards.row_labels import EVERY_CLASS, RowLabels

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
MANIFEST = "shards.json"
SEGMENTS = "segments.arrow"
SPLITS = ("train", "validation", "test", "challenge")
_DIGESTED_VALUES = 2**18

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Video:
    """One recording. Its rows are those from `offset` on in its split.

    `fingerprint` is a digest of the file that its rows were made from, if they were made from one. `spot_checked`
    says that it is labelled only where a model was least sure, which is good to learn from but no fair test.
    """

    name: str
    split: str
    offset: int
    rows: int
    group: str | None = None
    fingerprint: str = ""
    spot_checked: bool = False


@dataclass
class Notes:
    """What `prepare` clipped, left out or could not match, and facts about single videos, kept for `check`."""

    messages: list[str] = field(default_factory=list)
    videos: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, message: str) -> None:
        """Tell the user now, and keep the message with the shards."""
        logger.warning("%s", message)
        self.messages.append(message)


@dataclass(frozen=True)
class _IdLists:
    """A list of class ids per row, as Arrow lays it out."""

    offsets: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, column: pa.ListArray) -> Self:
        return cls(column.offsets.to_numpy(), column.values.to_numpy())

    def pairs(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Row numbers, counted from `start`, and their class ids."""
        offsets = self.offsets[start : stop + 1]
        return np.repeat(np.arange(stop - start), np.diff(offsets)), self.ids[offsets[0] : offsets[-1]]


@dataclass(frozen=True)
class _Batch:
    """NumPy views of one record batch, whose first row is row `offset` of its split."""

    offset: int
    features: np.ndarray
    active: _IdLists
    unscored: _IdLists
    measured: np.ndarray


class Shards:
    """A prepared data set. `Shards.open` takes a folder or a Hub id."""

    def __init__(self, path: Path, name: str, manifest: dict[str, Any]) -> None:
        self.path = path
        self.name = name
        self.description = Description.from_dict(manifest["description"])
        self.recipe = Recipe.model_validate(manifest["recipe"]) if manifest["recipe"] else None
        self.videos = tuple(Video(**video) for video in manifest["videos"])
        self.notes = Notes(**manifest["notes"])
        self._file_bytes: dict[str, list[int]] = {split: list(sizes) for split, sizes in manifest["file_bytes"].items()}
        self._has_segments = bool(manifest["has_segments"])
        self._mapped: dict[str, list[_Batch]] = {}
        self._digests: dict[str, str] = {}

    @classmethod
    def open(cls, data: "Shards | Path | str") -> "Shards":
        if isinstance(data, Shards):
            return data
        path = locate(data, "dataset")
        if not (path / MANIFEST).is_file() and (path / "model.safetensors").is_file():
            raise InputError(f"{data}: is a model, but shards are needed here. Check the order of the arguments.")
        if not (path / MANIFEST).is_file():
            raise InputError(f"{data}: holds no shards ({MANIFEST} is missing). Make them with 'ssm-hf prepare'.")
        name = path.resolve().name if path == Path(data).expanduser() else str(data)
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            version = manifest["format_version"]
            shards = cls(path.resolve(), name, manifest) if version <= FORMAT_VERSION else None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path / MANIFEST}: is cut off or damaged. Prepare or copy the shards again.") from error
        if shards is None:
            raise InputError(
                f"{data}: has shard format {version}, but this ssm-hf reads up to {FORMAT_VERSION}. Update ssm-hf."
            )
        shards._check_files()
        return shards

    def split(self, name: str) -> tuple[Video, ...]:
        """The videos of a split; none if it is absent."""
        return tuple(video for video in self.videos if video.split == name)

    def features(self, video: Video, start: int = 0, stop: int | None = None) -> np.ndarray:
        """[rows, width] in the description's precision, cut at the video's end. Usually a read-only view."""
        parts = [batch.features[first:last] for batch, first, last in self._parts(video, start, stop)]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((0, self.description.feature_size), self.description.precision), *parts])

    def targets(self, video: Video, start: int = 0, stop: int | None = None) -> np.ndarray:
        """int8 [rows, classes]: 1 where a class is active, 0 where it is not and -1 where it is unscored."""
        parts = list(self._parts(video, start, stop))
        targets = np.zeros((sum(last - first for _, first, last in parts), len(self.description.classes)), np.int8)
        rest = targets
        for batch, first, last in parts:
            rows, ids = batch.unscored.pairs(first, last)
            rest[rows, ids] = -1
            rest[rows[ids == EVERY_CLASS]] = -1
            rest[batch.active.pairs(first, last)] = 1
            rest = rest[last - first :]
        return targets

    def measured(self, video: Video) -> np.ndarray:
        """bool [rows]: whether anything was measured in each row."""
        return np.concatenate([batch.measured[first:last] for batch, first, last in self._parts(video, 0, None)])

    def rows(self, video: Video) -> Rows:
        """The video as a `Detector` takes it."""
        return replace(Rows.ready_made(self.features(video), self.description.fps), measured=self.measured(video))

    def labels(self, video: Video) -> RowLabels:
        """The same as `targets`, for a whole video and in little memory."""
        active, unscored = [], []
        for batch, first, last in self._parts(video, 0, None):
            offset = np.array([batch.offset + first - video.offset, 0])
            active.append(np.column_stack(batch.active.pairs(first, last)) + offset)
            unscored.append(np.column_stack(batch.unscored.pairs(first, last)) + offset)
        return RowLabels(video.rows, np.concatenate(active), np.concatenate(unscored))

    def class_rows(self, video: Video) -> np.ndarray:
        """int64 [classes]: in how many of the video's rows each class is active."""
        return self.labels(video).class_rows(len(self.description.classes))

    def rows_digest(self, video: Video) -> str:
        """The same for every copy of a recording. Of a long one it reads evenly spread rows."""
        if video.name not in self._digests:
            stride = 1 + video.rows * self.description.feature_size // _DIGESTED_VALUES
            rows = self.features(video)[::stride].astype(np.float32)
            self._digests[video.name] = hashlib.sha256(str(video.rows).encode() + rows.tobytes()).hexdigest()
        return self._digests[video.name]

    @cached_property
    def segments(self) -> "pd.DataFrame | None":
        """The table of annotated segments, for data sets that are scored by segment."""
        if not self._has_segments:
            return None
        try:
            return pa.ipc.open_stream((self.path / SEGMENTS).read_bytes()).read_pandas()
        except (OSError, pa.ArrowException) as error:
            raise _damaged(self.path / SEGMENTS) from error

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker maps the files itself; pickling the views would copy them."""
        return vars(self) | {"_mapped": {}}

    def __repr__(self) -> str:
        return f"Shards({self.name!r}, videos={len(self.videos)}, classes={len(self.description.classes)})"

    def _check_files(self) -> None:
        for split in SPLITS:
            for index, size in enumerate(self._file_bytes.get(split, ())):
                path = shard_path(self.path, split, index)
                if not path.is_file() or path.stat().st_size != size:
                    raise _damaged(path)

    def _parts(self, video: Video, start: int, stop: int | None) -> Iterator[tuple[_Batch, int, int]]:
        """The batches that hold these rows of the video, each with the range of its own rows."""
        if start < 0 or (stop is not None and stop < 0):
            raise IndexError(f"rows are counted from 0, not from {start} to {stop}")
        if video.split not in self._mapped:
            self._mapped[video.split] = self._map(video.split)
        batches = self._mapped[video.split]
        row, end = video.offset + start, video.offset + (video.rows if stop is None else min(stop, video.rows))
        while row < end:
            batch = batches[bisect_right(batches, row, key=lambda batch: batch.offset) - 1]
            last = min(end - batch.offset, len(batch.features))
            yield batch, row - batch.offset, last
            row = batch.offset + last

    def _map(self, split: str) -> list[_Batch]:
        batches, offset = [], 0
        for index in range(len(self._file_bytes.get(split, ()))):
            path = shard_path(self.path, split, index)
            try:
                for batch in pa.ipc.open_stream(pa.memory_map(str(path))):
                    batches.append(self._view(batch, offset))
                    offset += batch.num_rows
            except (OSError, ValueError, KeyError, pa.ArrowException) as error:
                raise _damaged(path) from error
        if any(not 0 <= video.offset <= offset - video.rows for video in self.split(split)):
            raise InputError(f"{self.path / MANIFEST}: lists rows that the {split} shards lack. Prepare them again.")
        return batches

    def _view(self, batch: pa.RecordBatch, offset: int) -> _Batch:
        batch.validate(full=True)
        features = batch["features"].flatten().to_numpy().reshape(batch.num_rows, self.description.feature_size)
        active, unscored = _IdLists.of(batch["labels"]), _IdLists.of(batch["unscored"])
        for ids, lowest in ((active.ids, 0), (unscored.ids, EVERY_CLASS)):
            if ((ids < lowest) | (ids >= len(self.description.classes))).any():
                raise ValueError("class id out of range")
        # Format 1 did not say which rows were measured.
        measured = np.asarray(batch["measured"] if "measured" in batch.schema.names else np.ones(batch.num_rows), bool)
        return _Batch(offset, features, active, unscored, measured)


def shard_path(folder: Path, split: str, index: int) -> Path:
    return folder / "data" / f"{split}-{index:05d}.arrow"


def _damaged(path: Path) -> InputError:
    return InputError(f"{path}: is missing, cut off or damaged. Prepare or copy the shards again.")
