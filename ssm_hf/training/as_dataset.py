"""Whole recordings as a `DatasetDict`, for the stock `Trainer` or a loop of one's own."""

import uuid
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import ClassLabel, Dataset, DatasetDict, DatasetInfo, Features, List, Value

from ssm_hf.description import Description
from ssm_hf.modeling import SSMConfig
from ssm_hf.modeling.losses import UNSCORED
from ssm_hf.preparing.as_shards import DataSource, as_shards
from ssm_hf.shards.row_labels import EVERY_CLASS
from ssm_hf.shards.store import SPLITS, Shards, StoredRecording


def as_dataset(data: DataSource, config: SSMConfig | None = None, *, fps: float | None = None) -> DatasetDict:
    """One example for each recording, with `video`, `group`, `features` [rows, width] and `labels`.

    Labels are class ids [rows], or where classes overlap a 0 or 1 for each [rows, classes]; -1 is unscored.

    Args:
        data: Whatever `train` takes. The features of shards stay in their files.
        config: The model that will be given the examples. Labels get its class ids, or the mismatch is named.
        fps: The rows a second of a `Dataset`, if there is no `config` to say.
    """
    like = None if config is None else Description.from_config(config)
    shards = as_shards(data, fps=fps, like=like, lone_split="train")
    if like is not None:
        like.require_match(shards.description, "that was given", shards.name)
    by_id = not shards.description.multi_label and all(
        _has_one_label_a_row(shards, recording) for recording in shards.videos
    )
    return DatasetDict(
        {name: _split(shards, recordings, by_id) for name in SPLITS if (recordings := shards.split(name))}
    )


def _has_one_label_a_row(shards: Shards, recording: StoredRecording) -> bool:
    labels = shards.labels(recording)
    rows = np.concatenate([labels.active[:, 0], labels.unscored[:, 0]])
    return len(np.unique(rows)) == len(rows) == recording.rows and bool((labels.unscored[:, 1] == EVERY_CLASS).all())


def _split(shards: Shards, recordings: tuple[StoredRecording, ...], by_id: bool) -> Dataset:
    description = shards.description
    label: Any = ClassLabel(names=list(description.classes)) if by_id else List(Value("int8"), len(description.classes))
    row = List(Value(str(shards.features(recordings[0], 0, 1).dtype)), description.feature_size)
    types = Features({"video": Value("string"), "group": Value("string"), "features": List(row), "labels": List(label)})
    batches = []
    for recording in recordings:
        labels = _ids(shards, recording) if by_id else shards.targets(recording)
        columns = [[recording.name], [recording.group], _one_example(shards.features(recording)), _one_example(labels)]
        batches.append(pa.record_batch(columns, schema=types.arrow_schema))
    # Without a fingerprint the library would make one from every row.
    return Dataset(pa.Table.from_batches(batches), DatasetInfo(features=types), fingerprint=uuid.uuid4().hex)


def _ids(shards: Shards, recording: StoredRecording) -> np.ndarray:
    ids, (rows, classes) = np.full(recording.rows, UNSCORED), shards.labels(recording).active.T
    ids[rows] = classes
    return ids


def _one_example(rows: np.ndarray) -> pa.ListArray:
    values = rows if rows.ndim == 1 else pa.FixedSizeListArray.from_arrays(rows.reshape(-1), rows.shape[1])
    return pa.ListArray.from_arrays([0, len(rows)], values)
