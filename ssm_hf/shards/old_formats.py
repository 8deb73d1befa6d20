"""Shards of formats 1 and 2, converted as they are opened. Their files stay as they are.

Those formats have the recordings of a split in shared files, labels only by row, and no times, tracks or origins.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.description import Description
from ssm_hf.errors import damaged
from ssm_hf.formats.annotations.segment import UNSCORED_LABEL
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.label_table import BOUT, OTHER_RATER, UNSCORED, WATCHED, Line, by_recording
from ssm_hf.shards.marking import lines_of, row_spans
from ssm_hf.shards.row_labels import EVERY_CLASS, RowLabels

RATERS = "raters.json"
_USUAL_CAMERA_FPS = 30


def converted(folder: Path, manifest: dict[str, Any]) -> tuple[dict[str, Any], dict[str, list[Line]]]:
    """The manifest and the table of labels that format 3 would have."""
    description, raters = Description.from_dict(manifest["description"]), _read_raters(folder / RATERS)
    counts = {split: len(sizes) for split, sizes in manifest["file_bytes"].items()}
    files = {split: [f"data/{split}-{index:05d}.arrow" for index in range(count)] for split, count in counts.items()}
    columns = {s: pa.concat_tables(_read_labels(folder / name, description) for name in files[s]) for s in files}
    recordings, lines = [], {}
    for each in manifest["videos"]:
        name, rows = each["name"], each["rows"]
        own = columns[each["split"]].slice(each["offset"], rows)
        lines[name] = lines_of(name, RowLabels(rows, *map(_pairs, own.columns)), description)
        lines[name] += _on_row_edges(raters[name], rows, description) if name in raters else []
        chosen_by_model = each.pop("spot_checked", False)
        recordings.append(each | {"files": files[each["split"]], "chosen_by_model": chosen_by_model})
    return manifest | {"videos": recordings, "labels_decide_overlap": False}, lines


def described_by_row_column(types: dict[str, Any]) -> str:
    """Rows of format 2 that `datasets` has opened have their description here, and not in the data set's `info`."""
    return getattr(types.get("row"), "id", None) or ""


def _read_labels(path: Path, description: Description) -> pa.Table:
    try:
        with pa.memory_map(str(path)) as source:
            table = pa.ipc.open_stream(source).read_all().select(["labels", "unscored"])
        table.validate(full=True)
        for column, lowest in zip(table.columns, (0, EVERY_CLASS), strict=True):
            if not np.isin(pc.list_flatten(column), np.arange(lowest, len(description.classes))).all():
                raise ValueError("a class id is out of range")
    except (OSError, ValueError, KeyError, pa.ArrowException) as error:
        raise damaged(path) from error
    return table


def _pairs(ids_of_rows: pa.ChunkedArray) -> np.ndarray:
    return np.column_stack([pc.list_parent_indices(ids_of_rows), pc.list_flatten(ids_of_rows)]).astype(np.int64)


def _read_raters(path: Path) -> dict[str, list[Line]]:
    """A rater watched all of a recording but what is "unscored", and has an empty label if nothing was found."""
    if not path.exists():
        return {}
    try:
        table, lines = json.loads(path.read_bytes()), list[Line]()
        columns = (table[name] for name in ("video", "start", "end", "label", "rater"))
        for name, start, end, label, rater in zip(*columns, strict=True):
            kind, own = (UNSCORED, None) if label == UNSCORED_LABEL else (BOUT, label)
            lines.append(Line(name, 0, np.inf, WATCHED, None, rater, OTHER_RATER))
            lines += [Line(name, float(start), float(end), kind, own, rater, OTHER_RATER)] if label else []
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path) from error
    return by_recording(dict.fromkeys(lines))


def _on_row_edges(lines: list[Line], rows: int, description: Description) -> list[Line]:
    """The chosen rater's labels went by each row's last frame, whose time must now be guessed."""
    extractor, row_rate = description.extractor or {}, description.fps
    is_video = extractor.get("kind") == "video"
    frame_rate = extractor.get("source_fps") or (max(_USUAL_CAMERA_FPS, row_rate) if is_video else row_rate)
    times = Rows.without_features(np.ones(rows, bool), row_rate)
    last_frames = np.ceil(np.round(np.arange(1, rows + 1) * frame_rate / row_rate, 4)) - 1
    spans = row_spans(lines, replace(times, last_frame_seconds=last_frames / frame_rate))
    return [line._replace(start=a / row_rate, end=b / row_rate) for line, (a, b) in zip(lines, spans, strict=True)]
