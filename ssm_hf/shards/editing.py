"""Adding and correcting labels in shards, with no feature made again."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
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
    folder = (data if isinstance(data, Shards) else Shards.open(data)).path
    if not (folder / PRIVATE).exists():
        raise InputError(f"{data}: is from the Hub or an earlier ssm-hf, so its labels are fixed. Prepare it again.")
    if isinstance(data, Shards):
        data.close()
    with locked(folder):
        old = Shards.open(folder)
        use = SPOT_CHECK if spot_check else TRUTH
        added = by_recording(spelt_as_in(old.description, _new_lines(table, old, rater, use)))
        description = described_with(added, old.description, old.labels_decide_overlap)
        lines = {**old.lines, **{name: overlaid(old.lines.get(name, ()), own) for name, own in added.items()}}
        changes_all = is_withdrawn(folder) or description.multi_label != old.description.multi_label

        withdraw_listing(folder)
        (folder / ETHOGRAM).unlink(missing_ok=True)
        if description != old.description:
            manifest = json.loads((folder / MANIFEST).read_bytes()) | {"description": description.to_dict()}
            replace_file(folder / MANIFEST, json.dumps(manifest, indent=1).encode())
        replace_file(folder / LABELS, as_file(lines))
        new = Shards.open(folder)
        for recording in new.recordings:
            if changes_all or recording.name in added:
                _copy_labels_to_rows(new, recording)
        write_listing(new)
        _renew_card(old, new)
    return new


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
