"""What `datasets.load_dataset` finds in shards: rows with a copy of their labels, and a file that lists the splits."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa

from ssm_hf.description import Description
from ssm_hf.formats.splits import UNLABELLED
from ssm_hf.formats.spool import blocks
from ssm_hf.outputs import replace_file
from ssm_hf.processing.saved_rows import as_column, write_batches
from ssm_hf.recipes import Recipe
from ssm_hf.shards.label_table import LABELS
from ssm_hf.shards.old_formats import described_by_row_column
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards, StoredRecording

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset

# `datasets` reads this as it does the header of a card. The card itself is the user's to edit.
LISTING = ".huggingface.yaml"
_UNFINISHED = "labels-are-being-changed--close-the-labeller-or-repeat-prepare-with-overwrite"


class Conventions(NamedTuple):
    """Those of the shards that a data set's rows came from. Its `info.description` keeps them through `filter`."""

    description: Description
    recipe: Recipe | None

    @classmethod
    def of(cls, dataset: "Dataset | IterableDataset") -> Self | None:
        try:
            values = json.loads(described_by_row_column(dataset.features or {}) or dataset.info.description)
            recipe = Recipe.model_validate(values["recipe"]) if values["recipe"] else None
            return cls(Description.from_dict(values["description"]), recipe)
        except (ValueError, KeyError, TypeError):
            return None


def write_listing(shards: Shards) -> None:
    """Call it once the rows have the labels of the table."""
    splits = {name: [recording.files[0] for recording in members] for name, members in shards.parts.items()}
    # A pattern spares the Hub a request for each file.
    for split in splits.keys() - {UNLABELLED, *(recording.split for recording in shards.unlabelled)}:
        splits[split] = [f"data/{split}-*.arrow"]
    described = {
        "description": shards.description.to_dict(),
        "recipe": shards.recipe and shards.recipe.to_dict(),
        # `datasets` knows its cached copy by this too, and not only by the files' times, which some disks round.
        "labels": hashlib.sha256((shards.path / LABELS).read_bytes()).hexdigest(),
    }
    _write(shards.path, splits, json.dumps(described))


def withdraw_listing(folder: Path) -> None:
    """Until `write_listing`, `load_dataset` fails, and so cannot give labels that are out of date."""
    _write(folder, {"train": [_UNFINISHED]}, "")


def is_withdrawn(folder: Path) -> bool:
    return (folder / LISTING).exists() and _UNFINISHED.partition("--")[0].encode() in (folder / LISTING).read_bytes()


def _write(folder: Path, splits: dict[str, list[str]], described: str) -> None:
    files = [{"split": split, "path": paths} for split, paths in splits.items()]
    listing = {"configs": [{"config_name": "default", "data_files": files}], "dataset_info": {"description": described}}
    replace_file(
        folder / LISTING, json.dumps(listing, indent=1).encode()
    )  # JSON is YAML too, and far quicker to write.


def write_rows(
    file: Path, recording: StoredRecording, features: Iterable[np.ndarray], labels: RowLabels, measured: np.ndarray
) -> None:
    """`features` come a batch at a time."""

    def batches() -> Iterator[pa.RecordBatch]:
        stop = 0
        for part in features:
            rows, stop = np.arange(stop, stop + len(part)), stop + len(part)
            columns = {
                "video": pa.repeat(recording.name, len(rows)),
                "features": as_column(part),
                "labels": _id_lists(labels.active, rows),
                "unscored": _id_lists(labels.unscored, rows),
                "measured": measured[rows],
                "row": rows,
                "group": pa.repeat(pa.scalar(recording.group, pa.string()), len(rows)),
                "checksum": pa.array(checksums(part), pa.int64()),
            }
            yield pa.record_batch(columns, metadata=_digest(recording, labels))
            del part, columns  # So that two are never in memory.

    write_batches(file, batches())


def has_labels(file: Path, recording: StoredRecording, labels: RowLabels) -> bool:
    """Whether `write_rows` would write this file of the recording's features as it is."""
    with pa.OSFile(str(file)) as source:
        return pa.ipc.open_stream(source).schema.metadata == _digest(recording, labels)


def checksums(features: np.ndarray) -> list[int]:
    """One for each row. While they hold, the rows are those that the description's extractor makes."""
    return [zlib.crc32(row) for block in blocks(features) for row in np.ascontiguousarray(block, np.float32)]


def _digest(recording: StoredRecording, labels: RowLabels) -> dict[bytes, bytes]:
    text = json.dumps([recording.name, recording.group, len(labels.active)]).encode()
    return {b"labels": hashlib.sha256(text + labels.active.tobytes() + labels.unscored.tobytes()).hexdigest().encode()}


def _id_lists(pairs: np.ndarray, rows: np.ndarray) -> pa.ListArray:
    offsets = np.searchsorted(pairs[:, 0], np.append(rows, rows[-1] + 1))
    ids = pairs[offsets[0] : offsets[-1], 1]
    return pa.ListArray.from_arrays((offsets - offsets[0]).astype(np.int32), ids.astype(np.int32))
