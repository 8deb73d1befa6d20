"""Adding and correcting labels in shards, with no feature made again."""

import json
import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

import pandas as pd

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, is_unscored, label_key
from ssm_hf.outputs import add_to_record, locked, replace_file
from ssm_hf.processing.saved_rows import read_batches
from ssm_hf.shards.card import CARD, dataset_card
from ssm_hf.shards.for_datasets import has_labels, is_withdrawn, withdraw_listing, write_listing, write_rows
from ssm_hf.shards.label_table import (
    BOUT,
    LABELS,
    SPOT_CHECK,
    TRUTH,
    UNSCORED,
    WATCHED,
    Line,
    Lines,
    as_file,
    by_recording,
    first_overlap,
    overlaid,
)
from ssm_hf.shards.store import ETHOGRAM, MANIFEST, PRIVATE, Shards, StoredRecording

_COLUMNS = ["video", "start", "end", "label"]


def add_labels(data: Shards | Path | str, table: pd.DataFrame, *, rater: str = "", spot_check: bool = False) -> Shards:
    """Say what happens in some stretches, in place of what was said of them before. Returns the shards, opened anew.

    `prepare --overwrite` keeps these labels, and they hold over those of the user's files.

    Args:
        data: Shards that were prepared on this machine, or their folder.
        table: Has `video`, `start` and `end` in seconds, and `label`: a behaviour, which may be new; "background" for
            time that was watched and has none; or "unscored". Behaviours that overlap go in one table.
        rater: Who labelled them.
        spot_check: Keep these labels apart from the others, and never train on their time.
    """
    folder = editable(data).path
    if isinstance(data, Shards):
        data.close()
    with locked(folder):
        old = Shards.open(folder)
        added = new_lines(table, old, rater, spot_check)
        new = with_added(old, added)
        changes_all = is_withdrawn(folder) or new.description.multi_label != old.description.multi_label
        save_labels(old, new)
        renew_copies(new, None if changes_all else added)
    return new


def editable(data: Shards | Path | str) -> Shards:
    shards = Shards.open(data)
    if not (shards.path / PRIVATE).exists():
        raise InputError(f"{data}: is from the Hub or an earlier ssm-hf, so its labels are fixed. Prepare it again.")
    return shards


def new_lines(table: pd.DataFrame, shards: Shards, rater: str, spot_check: bool) -> Lines:
    """Of a table as `add_labels` takes it."""
    lines = _new_lines(table, shards, rater, SPOT_CHECK if spot_check else TRUTH)
    return by_recording(spelt_as_in(shards.description, lines))


def with_added(shards: Shards, added: Lines) -> Shards:
    lines = {**shards.lines, **{name: overlaid(shards.lines.get(name, ()), own) for name, own in added.items()}}
    return shards.relabelled(described_with(added, shards.description, shards.labels_decide_overlap), lines)


def save_labels(old: Shards, new: Shards) -> None:
    """Call it with the folder locked. `datasets` refuses the folder from now until `renew_copies`."""
    folder, before, after = new.path, old.description, new.description
    if not is_withdrawn(folder):
        withdraw_listing(folder)
    (folder / ETHOGRAM).unlink(missing_ok=True)
    # Wherever a kill falls, the manifest has every class that the table names.
    leaving = [name for name in before.classes if name not in after.classes]
    both = replace(after, classes=(*after.classes, *leaving), multi_label=before.multi_label or after.multi_label)
    if both != before or new.behaviour_edits != old.behaviour_edits:
        _describe(new, both)
    replace_file(folder / LABELS, as_file(new.lines), synced=True)
    if both != after:
        _describe(new, after)
    _renew_card(old, new)


def renew_copies(shards: Shards, names: Container[str] | None = None) -> None:
    """Bring the labels that lie beside the rows, for `datasets`, up to date: of these recordings, or of all."""
    for recording in shards.recordings:
        if names is None or recording.name in names:
            _copy_labels_to_rows(shards, recording)
    write_listing(shards)


def spelt_as_in(description: Description, lines: Iterable[Line]) -> list[Line]:
    """Labels that differ only in case or spaces are one class, under the name that came first."""
    names = {label_key(name): name for name in description.label_ids}
    return [
        line._replace(label=names.setdefault(label_key(line.label), line.label))
        if line.label and line.label not in description.label_ids
        else line
        for line in lines
    ]


def described_with(added: Lines, description: Description, labels_decide_overlap: bool) -> Description:
    """With the classes that only the added lines have, after the others, and with overlap if they bring it."""
    labels = dict.fromkeys(line.label for own in added.values() for line in own)
    new = [label for label in labels if label is not None and label not in description.label_ids]
    if new and description.factors:
        raise InputError(f"{quote(new[0])}: is no class of this data set, whose classes are fixed.")
    overlaps = labels_decide_overlap and any(map(first_overlap, added.values()))
    return replace(description, classes=(*description.classes, *new), multi_label=description.multi_label or overlaps)


def _new_lines(table: pd.DataFrame, shards: Shards, rater: str, use: str) -> Iterator[Line]:
    if lacking := [name for name in _COLUMNS if name not in table]:
        raise InputError(f"The table of labels has no column {quote(lacking[0])}. It needs {', '.join(_COLUMNS)}.")
    description, rows = shards.description, {recording.name: recording.rows for recording in shards.recordings}
    background = description.background_class
    plain = {BACKGROUND_LABEL} if background is None else {BACKGROUND_LABEL, label_key(description.classes[background])}
    times = table[["start", "end"]].apply(pd.to_numeric, errors="coerce").to_numpy(float).tolist()
    for name, (start, end), label in zip(table["video"].astype(str), times, table["label"], strict=True):
        if name not in rows:
            raise InputError(f"{shards.name}: has no recording {quote(name)}. Correct the table's column 'video'.")
        # The last row that the recording does not fill was left out.
        if not (0 <= start <= end < math.inf and start < (rows[name] + 1) / description.fps):
            raise InputError(f"{name}: {start:g} to {end:g} is no stretch of it. Give its start and end in seconds.")
        if not isinstance(label, str) or not label.strip():
            raise InputError(f"{name}: {start:g} to {end:g} s has no label. If nothing happens, call it background.")
        line = Line(name, start, end, UNSCORED if is_unscored(label) else WATCHED, None, rater, use, True)
        if end > start:
            yield line
        if line.kind == WATCHED and label_key(label) not in plain:
            yield line._replace(kind=BOUT, label=" ".join(label.split()))


def _describe(shards: Shards, description: Description) -> None:
    manifest = json.loads((shards.path / MANIFEST).read_bytes())
    manifest |= {"description": description.to_dict(), "behaviour_edits": asdict(shards.behaviour_edits)}
    replace_file(shards.path / MANIFEST, json.dumps(manifest, indent=1).encode(), synced=True)


def _copy_labels_to_rows(shards: Shards, recording: StoredRecording) -> None:
    file, labels, measured = shards.path / recording.files[0], shards.labels(recording), shards.measured(recording)
    shards.close()
    if not has_labels(file, recording, labels):
        write_rows(file, recording, read_batches(file), labels, measured)


def _renew_card(old: Shards, new: Shards) -> None:
    """Unless the user has edited it."""
    path, before, after = new.path / CARD, dataset_card(old), dataset_card(new)
    if before != after and path.exists() and path.read_bytes() == before:
        replace_file(path, after)
        add_to_record(path)
