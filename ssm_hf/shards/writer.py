"""Writing shards, one video at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ssm_hf.bars import with_bar
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.arrays import MAX_WIDTH, rounding_loss, to_storage
from ssm_hf.recipes import Recipe
from ssm_hf.shards.card import dataset_card
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.origin import Origin
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import FORMAT_VERSION, MANIFEST, SEGMENTS, SPLITS, Notes, Video, shard_path
from ssm_hf.shards.validation import choose_stable_validation, choose_validation

if TYPE_CHECKING:
    import pandas as pd

BATCH_BYTES = 64 << 20
FILE_BYTES = 1 << 30
MAX_CLASSES = 20_000
# Of a feature's changes within recordings, float16 may round away this share.
MAX_LOST_SHARE = 0.02


@dataclass(frozen=True)
class LabelledVideo:
    """A video to write. `features` gives its [rows, width] when its turn comes, so only one is in memory.

    `measured` [rows] says in which rows anything was measured; by default in all. The last two are as in `Video`.
    """

    name: str
    features: Callable[[], np.ndarray]
    labels: RowLabels
    split: str = "train"
    group: str | None = None
    measured: np.ndarray | None = None
    fingerprint: str = ""
    spot_checked: bool = False


def write_shards(
    folder: Path,
    description: Description,
    recordings: Iterable[LabelledVideo],
    *,
    recipe: Recipe | None = None,
    notes: Notes | None = None,
    segments: "pd.DataFrame | None" = None,
    grows: bool = False,
    earlier: Mapping[str, str] | None = None,
) -> Path:
    """Fill `folder`, holding out some training videos for validation unless some are marked so already.

    Rows are stored as float32, whatever the description says, if float16 would not do for them.
    The manifest is written last, so an interrupted folder does not open. `grows` says that more recordings may
    follow, which must not move these between splits; `earlier` has the splits of those that were there before.
    """
    notes = notes or Notes()
    marked = [replace(r, labels=_complete_labels(r, description)) for r in recordings]
    _check(description, marked)
    marked = _with_validation(
        description, sorted(marked, key=lambda recording: recording.name), notes, grows, earlier or {}
    )

    (folder / "data").mkdir(parents=True, exist_ok=True)
    try:
        file_bytes = _write_rows(folder, Origin(description, recipe), marked)
    except _TooCoarseError:
        description = replace(description, precision="float32")
        file_bytes = _write_rows(folder, Origin(description, recipe), marked)
    videos = []
    for split in SPLITS:
        if members := [recording for recording in marked if recording.split == split]:
            offsets = np.cumsum([0] + [recording.labels.rows for recording in members]).tolist()
            videos += [
                Video(r.name, split, at, r.labels.rows, r.group, r.fingerprint, r.spot_checked)
                for r, at in zip(members, offsets, strict=False)
            ]
    if segments is not None:
        _write_segments(folder, segments, videos)

    (folder / "README.md").write_text(dataset_card(description, videos), encoding="utf-8")
    manifest = {
        "format_version": FORMAT_VERSION,
        "description": description.to_dict(),
        "recipe": recipe.to_dict() if recipe else None,
        "videos": [asdict(video) for video in videos],
        "notes": asdict(notes),
        "file_bytes": file_bytes,
        "has_segments": segments is not None,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    return folder


def _complete_labels(video: LabelledVideo, description: Description) -> RowLabels:
    labels = video.labels if video.measured is None else video.labels.without(in_gaps(video.measured, description.fps))
    return labels.with_background(description.background_class)


def _check(description: Description, recordings: list[LabelledVideo]) -> None:
    if not recordings:
        raise InputError("There is no video to write.")
    if len(description.classes) > MAX_CLASSES:
        raise InputError(f"There are {len(description.classes):,} classes; the limit is {MAX_CLASSES:,}.")
    if description.feature_size > MAX_WIDTH:
        raise InputError(f"The streams give {description.feature_size:,} values a row; the limit is {MAX_WIDTH:,}.")
    names = Counter(recording.name for recording in recordings)
    for recording in recordings:
        if names[recording.name] > 1:
            raise InputError(f"{recording.name}: two videos have this name. A video belongs to one split, once.")
        if recording.split not in SPLITS:
            raise InputError(f"{recording.name}: unknown split '{recording.split}'. Use train, validation or test.")
        if not recording.labels.rows:
            raise InputError(f"{recording.name}: is too short to give one row. Leave it out.")


def _with_validation(
    description: Description, recordings: list[LabelledVideo], notes: Notes, grows: bool, earlier: Mapping[str, str]
) -> list[LabelledVideo]:
    training = [recording for recording in recordings if recording.split == "train"]
    if not training or any(recording.split == "validation" for recording in recordings):
        return recordings
    class_rows = np.stack([recording.labels.class_rows(len(description.classes)) for recording in training])
    # A video without any class is held out only with its group.
    class_rows[[recording.spot_checked for recording in training]] = 0
    if grows:
        units = [r.group or r.name for r in training]
        held_out = choose_stable_validation(class_rows, units, [earlier.get(r.name) for r in training])
    else:
        rows = np.array([recording.labels.rows for recording in training])
        held_out = choose_validation(class_rows, rows, [recording.group for recording in training])
    if not held_out.any():
        notes.add("There is no validation split: holding out any video or group would leave a class untaught.")
    names = {recording.name for recording, held in zip(training, held_out, strict=True) if held}
    return [replace(r, split="validation") if r.name in names else r for r in recordings]


class _TooCoarseError(Exception):
    """float16 does not do for the rows."""


class _Float16Check:
    """Watches the rows as they are written, which spares most data sets a second reading."""

    def __init__(self, description: Description) -> None:
        self._description, self._totals = description, np.zeros((2, description.feature_size))

    def add(self, features: np.ndarray) -> None:
        if self._description.precision != "float16" or features.dtype == np.float16:
            return
        # A processor has chosen the precision of its rows itself.
        is_made = self._description.extractor is not None and features.dtype == np.float32
        if is_made or max(float(features.max()), -float(features.min())) > float(np.finfo(np.float16).max):
            raise _TooCoarseError
        self._totals += len(features) * rounding_loss(features, "float16")

    def finish(self) -> None:
        signal, lost = self._totals
        if (lost > MAX_LOST_SHARE * signal).any():
            raise _TooCoarseError


def _write_rows(folder: Path, origin: Origin, recordings: list[LabelledVideo]) -> dict[str, list[int]]:
    """The size of each file of each split."""
    check, file_bytes = _Float16Check(origin.description), {}
    for split in SPLITS:
        if members := [recording for recording in recordings if recording.split == split]:
            file_bytes[split] = _write_split(folder, split, _batches(origin, split, members, check))
    check.finish()
    return file_bytes


def _batches(
    origin: Origin, split: str, recordings: list[LabelledVideo], check: _Float16Check
) -> Iterator[pa.RecordBatch]:
    description, width = origin.description, origin.description.feature_size
    step = max(1, BATCH_BYTES // (np.dtype(description.precision).itemsize * width))
    for recording in with_bar(recordings, f"Writing {split}"):
        features, labels = recording.features(), recording.labels
        if features.shape != (labels.rows, width):
            raise InputError(f"{recording.name}: has features of shape {features.shape}, not {(labels.rows, width)}.")
        check.add(features)
        for start in range(0, labels.rows, step):
            yield _batch(origin, recording, features, start, min(start + step, labels.rows))


def _batch(origin: Origin, recording: LabelledVideo, features: np.ndarray, start: int, stop: int) -> pa.RecordBatch:
    stored = to_storage(features[start:stop], recording.name, origin.description.precision)
    batch = pa.record_batch(
        {
            "video": pa.repeat(recording.name, stop - start),
            "features": pa.FixedSizeListArray.from_arrays(stored.reshape(-1), stored.shape[1]),
            "labels": _id_lists(recording.labels.active, start, stop),
            "unscored": _id_lists(recording.labels.unscored, start, stop),
            "measured": np.ones(stop - start, bool) if recording.measured is None else recording.measured[start:stop],
        }
    )
    return origin.added_to(batch, start, recording.group)


def _id_lists(pairs: np.ndarray, start: int, stop: int) -> pa.ListArray:
    offsets = np.searchsorted(pairs[:, 0], np.arange(start, stop + 1))
    ids = pairs[offsets[0] : offsets[-1], 1]
    return pa.ListArray.from_arrays((offsets - offsets[0]).astype(np.int32), ids.astype(np.int32))


def _write_split(folder: Path, split: str, batches: Iterator[pa.RecordBatch]) -> list[int]:
    """Write files of about `FILE_BYTES` each, and return their sizes."""
    sizes: list[int] = []
    while (batch := next(batches, None)) is not None:
        path = shard_path(folder, split, len(sizes))
        with path.open("wb") as file, pa.ipc.new_stream(file, batch.schema) as writer:
            while batch is not None:
                writer.write_batch(batch)
                del batch  # So that two are never in memory.
                batch = next(batches, None) if file.tell() < FILE_BYTES else None
        sizes.append(path.stat().st_size)
    return sizes


def _write_segments(folder: Path, segments: "pd.DataFrame", videos: list[Video]) -> None:
    """A segment's split is its video's, which is known only now that validation has been chosen."""
    segments = segments.assign(split=segments["video"].map({video.name: video.split for video in videos}))
    table = pa.Table.from_pandas(segments.dropna(subset="split"), preserve_index=False).replace_schema_metadata()
    with (folder / SEGMENTS).open("wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
