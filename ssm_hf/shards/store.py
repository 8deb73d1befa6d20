"""Reading shards. Rows are mapped in place and never loaded whole, and their labels come from the table."""

import copy
import hashlib
import json
import logging
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ssm_hf.description import Description
from ssm_hf.errors import InputError, damaged
from ssm_hf.formats.pose.tracks import Tracks
from ssm_hf.formats.splits import SPLITS, UNLABELLED
from ssm_hf.hub.locate import locate
from ssm_hf.processing.cache import load_arrays
from ssm_hf.processing.rows import Rows
from ssm_hf.processing.saved_rows import as_rows, as_tracks, features_of, times_file, tracks_file
from ssm_hf.recipes import Recipe
from ssm_hf.shards.behaviours import BehaviourEdits
from ssm_hf.shards.label_table import OTHER_RATER, Lines, as_table, is_labelled, read_lines, without_names
from ssm_hf.shards.marking import mark_rows, training_labels
from ssm_hf.shards.old_formats import converted
from ssm_hf.shards.row_labels import RowLabels

FORMAT_VERSION = 3
MANIFEST, SEGMENTS, ETHOGRAM = "shards.json", "segments.arrow", "ethogram.png"
# What only the machine that prepared the shards may know. It is never published.
PRIVATE = "private.json"
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_DIGESTED_VALUES = 2**18
_MOST_MAPPED_FILES = 20_000  # Linux allows a process 65,530 maps.

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredRecording:
    """One recording. Its rows are those from `offset` on in its `files`.

    Attributes:
        fingerprint: A digest of the file that its rows were made from, if they were made from one.
        chosen_by_model: Whether it is labelled only where a model was least sure, which is no fair test.
        key: The name of its files of times and tracks. Ready-made rows have neither.
    """

    name: str
    split: str
    offset: int
    rows: int
    group: str | None = None
    fingerprint: str = ""
    chosen_by_model: bool = False
    files: tuple[str, ...] = ()
    key: str = ""


@dataclass(frozen=True)
class Origin:
    """Where a recording came from, as far as that is known.

    Attributes:
        path: Its file, or its folder of sensor tables.
        video: The video to play for it: itself, or the one that it was tracked in.
        cage: The name of its crop.
        columns: What else the table of splits says of it, such as its treatment.
    """

    path: str | None = None
    video: str | None = None
    cage: str = ""
    columns: dict[str, str] = field(default_factory=dict)


@dataclass
class Notes:
    """What `prepare` clipped, left out or could not match, and facts about single recordings, kept for `check`."""

    messages: list[str] = field(default_factory=list)
    videos: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, message: str) -> None:
        """Tell the user now, and keep the message with the shards."""
        logger.warning("%s", message)
        self.messages.append(message)


class _Batch(NamedTuple):
    """Views of the rows from `start` up to `stop`, counted through a recording's `files`."""

    start: int
    stop: int
    features: np.ndarray
    measured: np.ndarray


class Shards:
    """A prepared data set, with the labels that it had when it was opened. `Shards.open` takes a folder or a Hub id.

    Attributes:
        recordings: All of them.
        videos: Those that have labels, or are a challenge's. Only these are in a `split`.
        unlabelled: The others, each with the split that it will join once it has labels.
        lines: The table of labels, by recording.
        labels_decide_overlap: Whether classes are exclusive, in each row too, for as long as no bouts overlap.
    """

    def __init__(self, path: Path, name: str, manifest: dict[str, Any], lines: Lines) -> None:
        self.path, self.name = path, name
        self.recipe = Recipe.model_validate(manifest["recipe"]) if manifest["recipe"] else None
        self.notes = Notes(**manifest["notes"])
        self.labels_decide_overlap = bool(manifest["labels_decide_overlap"])
        self.recordings = tuple(
            StoredRecording(**each | {"files": tuple(each["files"])}) for each in manifest["videos"]
        )
        edits = BehaviourEdits(**manifest.get("behaviour_edits", {}))
        self._take_labels(Description.from_dict(manifest["description"]), lines, edits)
        self._has_segments = bool(manifest["has_segments"])
        self._mapped: dict[tuple[str, ...], list[_Batch]] = {}
        self._labels: dict[str, RowLabels] = {}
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
            if (version := manifest["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{data}: has shard format {version}, but this ssm-hf reads up to {FORMAT_VERSION}. Update ssm-hf."
                )
            contents = (manifest, read_lines(path)) if version == FORMAT_VERSION else converted(path, manifest)
            shards = cls(path.resolve(), name, *contents)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise damaged(path / MANIFEST) from error
        for file in {file for recording in shards.recordings for file in recording.files}:
            _require_whole(path / file)
        return shards

    def relabelled(self, description: Description, lines: Lines, edits: BehaviourEdits | None = None) -> "Shards":
        """The same rows with other labels. Nothing is written."""
        new = copy.copy(self)
        new._take_labels(description, lines, edits or self.behaviour_edits)
        vars(new).pop("_nameless_lines", None)
        known = dict(self._labels) if description == self.description else {}
        new._labels = {name: own for name, own in known.items() if lines.get(name) is self.lines.get(name)}
        return new

    def split(self, name: str) -> tuple[StoredRecording, ...]:
        """The labelled recordings of a split; none if it is absent."""
        return tuple(recording for recording in self.videos if recording.split == name)

    @property
    def parts(self) -> dict[str, tuple[StoredRecording, ...]]:
        """Every recording, under the name of its split or else `UNLABELLED`."""
        parts = {split: self.split(split) for split in SPLITS} | {UNLABELLED: self.unlabelled}
        return {name: members for name, members in parts.items() if members}

    def features(self, recording: StoredRecording, start: int = 0, stop: int | None = None) -> np.ndarray:
        """[rows, width] in the description's precision, cut at the recording's end. Usually a read-only view."""
        parts = [batch.features[rows] for batch, rows in self._pieces(recording, start, stop)]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((0, self.description.feature_size), self.description.precision), *parts])

    def targets(self, recording: StoredRecording, start: int = 0, stop: int | None = None) -> np.ndarray:
        """int8 [rows, classes]: 1 where a class is active, 0 where it is not and -1 where it is unscored."""
        return self.labels(recording).targets(len(self.description.classes), _rows_of(recording, start, stop))

    def labels(self, recording: StoredRecording) -> RowLabels:
        """The same as `targets`, for a whole recording and in little memory."""
        if recording.name not in self._labels:
            lines, one_a_row = self.lines.get(recording.name, ()), self.labels_decide_overlap
            self._labels[recording.name] = training_labels(lines, self.times(recording), self.description, one_a_row)
        return self._labels[recording.name]

    def class_rows(self, recording: StoredRecording) -> np.ndarray:
        """int64 [classes]: in how many of the recording's rows each class is active."""
        return self.labels(recording).class_rows(len(self.description.classes))

    def other_raters(self, recording: StoredRecording) -> dict[str, RowLabels]:
        """The labels that each other rater gave its rows, under a number in place of the rater's name."""
        lines = self._nameless_lines.get(recording.name, ())
        raters, ids = sorted({line.rater for line in lines if line.use == OTHER_RATER}), self.description.label_ids
        return {
            rater: mark_rows((line for line in lines if line.rater == rater), ids, self.times(recording), OTHER_RATER)
            for rater in raters
        }

    def measured(self, recording: StoredRecording) -> np.ndarray:
        """bool [rows]: whether anything was measured in each row."""
        return np.concatenate([batch.measured[rows] for batch, rows in self._pieces(recording, 0, None)])

    def rows(self, recording: StoredRecording) -> Rows:
        """The recording as a `Detector` takes it."""
        rows = replace(
            Rows.ready_made(self.features(recording), self.description.fps), measured=self.measured(recording)
        )
        times = self.times(recording)
        return replace(rows, missing_share=times.missing_share, unseen_seconds=times.unseen_seconds)

    def times(self, recording: StoredRecording) -> Rows:
        """The time of each of its frames and rows, without the features. Ready-made rows are a frame each."""
        if not recording.key:
            return Rows.without_features(self.measured(recording), self.description.fps)
        return as_rows(load_arrays(self.path / times_file(recording.key)))

    def has_tracks(self, recording: StoredRecording) -> bool:
        return (self.path / tracks_file(recording.key)).exists()

    def tracks(self, recording: StoredRecording) -> Tracks | None:
        """A pose recording's tracks as they were read. Published shards have them only if that was asked for."""
        path = self.path / tracks_file(recording.key)
        return as_tracks(load_arrays(path), path) if path.exists() else None

    def origin(self, recording: StoredRecording) -> Origin:
        return Origin(**self._private.get("origins", {}).get(recording.name, {}))

    @property
    def prepare_arguments(self) -> dict[str, Any] | None:
        """What makes these shards again, as `prepare(out=FOLDER, **arguments)`, if they were made here from files."""
        return self._private.get("prepare")

    @property
    def label_table(self) -> pd.DataFrame:
        """All the `lines`."""
        return as_table(self.lines).to_pandas()

    def rows_digest(self, recording: StoredRecording) -> str:
        """The same for every copy of a recording. Of a long one it reads evenly spread rows."""
        if recording.name not in self._digests:
            stride = 1 + recording.rows * self.description.feature_size // _DIGESTED_VALUES
            rows = self.features(recording)[::stride].astype(np.float32)
            self._digests[recording.name] = hashlib.sha256(str(recording.rows).encode() + rows.tobytes()).hexdigest()
        return self._digests[recording.name]

    @cached_property
    def segments(self) -> pd.DataFrame | None:
        """The table of annotated segments, for data sets that are scored by segment."""
        if not self._has_segments:
            return None
        try:
            return pa.ipc.open_stream((self.path / SEGMENTS).read_bytes()).read_pandas()
        except (OSError, pa.ArrowException) as error:
            raise damaged(self.path / SEGMENTS) from error

    def close(self) -> None:
        """Let go of the files until they are next read. Windows replaces no file that is mapped."""
        self._mapped.clear()

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker maps the files itself; pickling the views would copy them."""
        return vars(self) | {"_mapped": {}}

    def __repr__(self) -> str:
        return f"Shards({self.name!r}, videos={len(self.videos)}, classes={len(self.description.classes)})"

    def _take_labels(self, description: Description, lines: Lines, edits: BehaviourEdits) -> None:
        self.description, self.lines, self.behaviour_edits = description, lines, edits
        in_use = {v.name for v in self.recordings if v.split == "challenge" or is_labelled(lines.get(v.name, ()))}
        self.videos = tuple(each for each in self.recordings if each.name in in_use)
        self.unlabelled = tuple(each for each in self.recordings if each.name not in in_use)

    @cached_property
    def _nameless_lines(self) -> Lines:
        return without_names(self.lines)

    @cached_property
    def _private(self) -> dict[str, Any]:
        try:
            return json.loads((self.path / PRIVATE).read_bytes()) if (self.path / PRIVATE).exists() else {}
        except ValueError as error:
            raise damaged(self.path / PRIVATE) from error

    def _pieces(self, recording: StoredRecording, start: int, stop: int | None) -> Iterator[tuple[_Batch, slice]]:
        """The batches that hold these rows of the recording, each with the range of its own rows."""
        rows, batches = _rows_of(recording, start, stop), self._batches(recording.files)
        if not batches or not 0 <= recording.offset <= batches[-1].stop - recording.rows:
            raise InputError(
                f"{self.path / MANIFEST}: lists rows that the {recording.split} shards lack. Prepare again."
            )
        row, end = recording.offset + rows.start, recording.offset + rows.stop
        while row < end:
            batch = batches[bisect_right(batches, row, key=lambda batch: batch.stop)]
            yield batch, slice(row - batch.start, end - batch.start)
            row = batch.stop

    def _batches(self, files: tuple[str, ...]) -> list[_Batch]:
        if (batches := self._mapped.get(files)) is None:
            if len(self._mapped) >= _MOST_MAPPED_FILES:
                self.close()
            batches = list(_map([self.path / file for file in files], self.description.feature_size))
            self._mapped[files] = batches
        return batches


def _map(paths: Iterable[Path], width: int) -> Iterator[_Batch]:
    stop = 0
    for path in paths:
        try:
            with pa.memory_map(str(path)) as source:
                for batch in pa.ipc.open_stream(source):
                    start, stop, features = stop, stop + len(batch), features_of(batch).reshape(len(batch), width)
                    measured = batch["measured"] if "measured" in batch.schema.names else np.ones(len(batch))
                    yield _Batch(start, stop, features, np.asarray(measured, bool))
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            raise damaged(path) from error


def _rows_of(recording: StoredRecording, start: int, stop: int | None) -> range:
    if start < 0 or (stop is not None and stop < 0):
        raise IndexError(f"rows are counted from 0, not from {start} to {stop}")
    return range(recording.rows)[start:stop]


def _require_whole(path: Path) -> None:
    try:
        with path.open("rb") as file:
            file.seek(-len(_END_OF_STREAM), os.SEEK_END)
            if file.read() == _END_OF_STREAM:
                return
    except OSError:
        pass
    raise damaged(path)
