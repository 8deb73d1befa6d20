"""The labels of a `datasets.Dataset`: for each row a class id or name, a list of them, or a 0 or 1 for each class."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL, class_names, label_key
from ssm_hf.formats.tables.table import name_key
from ssm_hf.preparing.data_info import BACKGROUND_NAMES
from ssm_hf.preparing.dataset_rows import DatasetRows, Run, lengths, list_depth
from ssm_hf.shards.row_labels import EVERY_CLASS, RowLabels
from ssm_hf.shards.writer import MAX_CLASSES


@dataclass(frozen=True)
class SplitLabels:
    """The labels of a split's runs, one after another.

    Attributes:
        names: What each id stands for, if the data set says.
        count: How many classes the ids are drawn from, as far as this split shows.
        free_text: Whether the names were typed row by row, and so have no order and may differ in spelling.
    """

    labels: RowLabels
    names: Sequence[str] | None
    count: int
    free_text: bool = False

    def of_runs(self, runs: list[Run], new_ids: Sequence[int | None]) -> Iterator[RowLabels]:
        labels = self.labels.renumbered(new_ids)
        for start, stop in pairwise(accumulate((run.rows for run in runs), initial=0)):
            yield labels.within(range(start, stop))

    @property
    def has_empty_rows(self) -> bool:
        empty = np.ones(self.labels.rows, bool)
        empty[self.labels.active[:, 0]] = empty[self.labels.unscored[:, 0]] = False
        return bool(empty.any())


def read_labels(rows: DatasetRows, runs: list[Run]) -> SplitLabels:
    """A row with a missing or negative label is unscored."""
    name = rows.find("label") or "labels"
    column, names = rows.values(name, runs), _listed_names(rows.types[name])
    row_of, values = _flattened(column)
    free_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    if free_text:
        encoded = values.dictionary_encode()
        names, values = encoded.dictionary.to_pylist(), encoded.indices
    ids, from_shards = _whole_numbers(values, rows), "unscored" in rows.types
    widths = np.unique(lengths(column.drop_null())) if list_depth(column.type) else np.empty(0, int)
    unscored = np.asarray(column.is_null()).copy()
    if names is None and not from_shards and len(widths) == 1 and widths[0] and ids.max(initial=0) <= 1:
        targets = np.zeros((len(column), widths[0]), np.int8)
        targets[~unscored] = ids.reshape(-1, widths[0])
        return SplitLabels(RowLabels.from_targets(targets).without(unscored), None, int(widths[0]))
    unscored[row_of[ids < 0]] = True
    active, doubtful = np.column_stack([row_of, ids])[ids >= 0], np.empty((0, 2), np.int64)
    if names is None and len(np.unique(active, axis=0)) < len(active):
        raise rows.error(f"a row of {quote(name)} lists one class twice. A recording's features are [rows, width].")
    if from_shards:
        row_of, values = _flattened(rows.values("unscored", runs))
        doubtful = np.column_stack([row_of, _whole_numbers(values, rows)])
        # Beside labels that were given names, these ids no longer say which class they mean.
        unscored[row_of[(doubtful[:, 1] == EVERY_CLASS) | (names is not None)]] = True
    labels = RowLabels(len(column), active, doubtful).without(unscored)
    count = 1 + int(max(labels.active[:, 1].max(initial=-1), labels.unscored[:, 1].max(initial=-1)))
    return SplitLabels(labels, names, count, free_text)


def name_classes(splits: Sequence[SplitLabels], known: Description | None, place: object) -> list[list[str]]:
    """The class that each id of each split stands for. Bare ids are those of `known`."""
    typed = Counter(name for split in splits if split.free_text for name in split.names or ())
    spelt = class_names(place, typed, {})
    numbered = known.classes if known else [f"LABEL_{i}" for i in range(max(split.count for split in splits))]
    named = []
    for split in splits:
        names = numbered if split.names is None else split.names
        if split.count > len(names):
            raise InputError(f"{place}: has the class id {split.count - 1}, but there are only {len(names)} classes.")
        named.append([spelt[name] or BACKGROUND_LABEL for name in names] if split.free_text else list(names))
    return named


def is_background(name: str) -> bool:
    return name_key(name) in BACKGROUND_NAMES


def class_ids(names: Sequence[str], used: np.ndarray, description: Description, place: object) -> list[int | None]:
    """Where each name stands among the description's classes, as `RowLabels.renumbered` takes it."""
    exact = {name: i for i, name in enumerate(description.classes)}
    loose = {UNSCORED_LABEL: EVERY_CLASS} | {label_key(name): i for name, i in exact.items()}
    ids = [exact.get(name, loose.get(label_key(name))) for name in names]
    if unknown := [names[i] for i in used if ids[i] is None and not is_background(names[i])]:
        raise InputError(f"{place}: has the labels {some(unknown)}, but the model knows {some(description.classes)}.")
    return ids


def _listed_names(kind: Any) -> list[str] | None:
    """The names of a `ClassLabel`, however deep in lists it lies."""
    return _listed_names(kind.feature) if hasattr(kind, "feature") else getattr(kind, "names", None)


def _flattened(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each value, and before them their rows."""
    rows = np.arange(len(column))
    return (np.repeat(rows, lengths(column)), column.flatten()) if list_depth(column.type) else (rows, column)


def _whole_numbers(values: pa.Array, rows: DatasetRows) -> np.ndarray:
    try:
        numbers = np.nan_to_num(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), nan=-1)
    except pa.ArrowException:
        raise rows.error(f"a row's labels must be class ids or names, not {values.type}.") from None
    if len(wrong := numbers[(numbers % 1 > 0) | (numbers >= MAX_CLASSES)]):
        raise rows.error(f"has the label {wrong[0]:g}. Use names, or whole numbers below {MAX_CLASSES:,}.")
    return numbers.clip(min=-1).astype(np.int64)
