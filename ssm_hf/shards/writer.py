"""Writing shards, one recording at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ssm_hf.bars import with_bar
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.arrays import MAX_WIDTH, rounding_loss, to_storage
from ssm_hf.processing.rows import Rows
from ssm_hf.processing.saved_rows import SavedRows, in_batches, link, read_batches
from ssm_hf.recipes import Recipe
from ssm_hf.shards.behaviours import BehaviourEdits
from ssm_hf.shards.card import CARD, dataset_card
from ssm_hf.shards.for_datasets import has_labels, write_listing, write_rows
from ssm_hf.shards.gaps import is_mostly_unscored
from ssm_hf.shards.label_table import LABELS, Line, Lines, as_file, is_labelled
from ssm_hf.shards.marking import lines_of, training_labels
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import (
    FORMAT_VERSION,
    MANIFEST,
    PRIVATE,
    SEGMENTS,
    SPLITS,
    Notes,
    Origin,
    Shards,
    StoredRecording,
)
from ssm_hf.shards.validation import choose_stable_validation, choose_validation

MAX_CLASSES = 20_000
# Of a feature's changes within recordings, float16 may round away this share.
MAX_LOST_SHARE = 0.02


@dataclass(frozen=True)
class LabelledRecording:
    """A recording to write. What is not explained here is as in `StoredRecording`.

    Attributes:
        features: Its saved rows, or what gives its [rows, width] when its turn comes, so that only one is in memory.
        labels: Those that come by row.
        measured: [rows] In which rows anything was measured, if they are not saved ones; by default in all.
        lines: The labels that come in seconds.
    """

    name: str
    features: SavedRows | Callable[[], np.ndarray]
    labels: RowLabels
    split: str = "train"
    group: str | None = None
    measured: np.ndarray | None = None
    fingerprint: str = ""
    chosen_by_model: bool = False
    lines: Sequence[Line] = ()
    origin: Origin = field(default_factory=Origin)

    def all_lines(self, description: Description) -> list[Line]:
        return [*lines_of(self.name, self.labels, description), *self.lines]

    def times(self, row_rate: float) -> Rows:
        if isinstance(self.features, SavedRows):
            return self.features.times
        measured = np.ones(self.labels.rows, bool) if self.measured is None else self.measured
        return Rows.without_features(measured, row_rate)


def write_shards(
    folder: Path,
    description: Description,
    recordings: Iterable[LabelledRecording],
    *,
    recipe: Recipe | None = None,
    notes: Notes | None = None,
    segments: pd.DataFrame | None = None,
    earlier: Mapping[str, str] | None = None,
    labels_decide_overlap: bool = False,
    spare_lines: Lines | None = None,
    behaviour_edits: BehaviourEdits | None = None,
    prepare_arguments: dict[str, Any] | None = None,
) -> Path:
    """Fill `folder`, holding out some training recordings for validation unless some are marked so already.

    Rows are stored as float32, whatever the description says, if float16 would not do for them.

    Args:
        earlier: If more recordings may follow, which must not move these between splits: the splits of those before.
        spare_lines: Labels to keep though their recordings are not among these.
    """
    notes, recordings = notes or Notes(), sorted(recordings, key=lambda each: each.name)
    _check(description, recordings)
    lines = {each.name: each.all_lines(description) for each in recordings}
    labels = {
        each.name: training_labels(lines[each.name], each.times(description.fps), description, labels_decide_overlap)
        for each in recordings
    }
    labelled = [each for each in recordings if is_labelled(lines[each.name])]
    held_out = _hold_out(labelled, labels, description, earlier, notes)
    videos = {each.name: _as_video(each, number, held_out) for number, each in enumerate(recordings)}
    if not _write_all_rows(folder, description, recordings, videos, labels):
        description = replace(description, precision="float32")
        _write_all_rows(folder, description, recordings, videos, labels)
    if segments is not None:
        _write_segments(folder, segments, videos)

    manifest = {
        "format_version": FORMAT_VERSION,
        "description": description.to_dict(),
        "recipe": recipe.to_dict() if recipe else None,
        "labels_decide_overlap": labels_decide_overlap,
        "videos": [asdict(video) for video in sorted(videos.values(), key=lambda video: SPLITS.index(video.split))],
        "notes": asdict(notes),
        "has_segments": segments is not None,
    }
    if behaviour_edits and (behaviour_edits.added or behaviour_edits.renamed):
        manifest["behaviour_edits"] = asdict(behaviour_edits)
    private = {"prepare": prepare_arguments, "origins": {each.name: asdict(each.origin) for each in recordings}}
    (folder / LABELS).write_bytes(as_file({**lines, **(spare_lines or {})}))
    for name, content in ((PRIVATE, private), (MANIFEST, manifest)):
        (folder / name).write_text(json.dumps(content, indent=1), encoding="utf-8")
    shards = Shards(folder, folder.name, manifest, lines)
    (folder / CARD).write_bytes(dataset_card(shards))
    write_listing(shards)
    return folder


def _check(description: Description, recordings: list[LabelledRecording]) -> None:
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


def _hold_out(
    labelled: Sequence[LabelledRecording],
    labels: Mapping[str, RowLabels],
    description: Description,
    earlier: Mapping[str, str] | None,
    notes: Notes,
) -> set[tuple[str, str]]:
    """The `_unit`s to move from training to validation."""
    training = [each for each in labelled if each.split == "train"]
    if not training or any(each.split == "validation" for each in labelled):
        return set()
    class_rows = np.stack([labels[each.name].class_rows(len(description.classes)) for each in training])
    in_clips = [
        each.chosen_by_model
        or is_mostly_unscored(labels[each.name].scored(), each.times(description.fps).measured, description.fps)
        for each in training
    ]
    # A recording without any class is held out only with its group.
    class_rows[in_clips] = 0
    if earlier is None:
        rows = np.array([each.labels.rows for each in training])
        held_out = choose_validation(class_rows, rows, [each.group for each in training])
    else:
        units = [each.group or each.name for each in training]
        held_out = choose_stable_validation(class_rows, units, [earlier.get(each.name) for each in training])
    if not held_out.any() and not all(in_clips):
        notes.add("There is no validation split: holding out any video or group would leave a class untaught.")
    return set(map(_unit, compress(training, held_out)))


def _unit(recording: LabelledRecording) -> tuple[str, str]:
    """Unlabelled recordings go with their group too, so that none is trained on once it has labels."""
    return ("group", recording.group) if recording.group else ("recording", recording.name)


def _as_video(recording: LabelledRecording, number: int, held_out: set[tuple[str, str]]) -> StoredRecording:
    split = "validation" if recording.split == "train" and _unit(recording) in held_out else recording.split
    key = recording.features.key if isinstance(recording.features, SavedRows) else ""
    file = f"data/{split}-{number:05d}{'-' if key else ''}{key}.arrow"
    facts = recording.group, recording.fingerprint, recording.chosen_by_model
    return StoredRecording(recording.name, split, 0, recording.labels.rows, *facts, (file,), key)


def _write_all_rows(
    folder: Path,
    description: Description,
    recordings: Sequence[LabelledRecording],
    videos: Mapping[str, StoredRecording],
    labels: Mapping[str, RowLabels],
) -> bool:
    """False if float16 does not do for them. Watching that meanwhile spares most data sets a second reading."""
    precision, losses = description.precision, np.zeros((2, description.feature_size))
    for recording in with_bar(recordings, "Writing"):
        video, own = videos[recording.name], labels[recording.name]
        if isinstance(recording.features, SavedRows):
            _write_saved_rows(folder, video, recording.features, own)
            continue
        features, shape = recording.features(), (video.rows, description.feature_size)
        if features.shape != shape:
            raise InputError(f"{video.name}: has features of shape {features.shape}, not {shape}.")
        if precision == "float16" and features.dtype != np.float16:
            if max(float(features.max()), -float(features.min())) > float(np.finfo(np.float16).max):
                return False
            losses += len(features) * rounding_loss(features, "float16")
        rounded = (to_storage(part, video.name, precision) for part in in_batches(features, precision))
        write_rows(folder / video.files[0], video, rounded, own, recording.times(description.fps).measured)
        del features, rounded  # So that two recordings are never in memory.
    signal, lost = losses
    return not (lost > MAX_LOST_SHARE * signal).any()


def _write_saved_rows(folder: Path, video: StoredRecording, saved: SavedRows, labels: RowLabels) -> None:
    if has_labels(saved.file, video, labels):
        link(saved.file, folder / video.files[0])
    else:
        write_rows(folder / video.files[0], video, read_batches(saved.file), labels, saved.times.measured)
    saved.link_times_and_tracks(folder)


def _write_segments(folder: Path, segments: pd.DataFrame, videos: Mapping[str, StoredRecording]) -> None:
    """A segment's split is its recording's, which is known only now that validation has been chosen."""
    segments = segments.assign(split=segments["video"].map({name: video.split for name, video in videos.items()}))
    table = pa.Table.from_pandas(segments.dropna(subset="split"), preserve_index=False).replace_schema_metadata()
    with (folder / SEGMENTS).open("wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
