"""The examples of one `datasets.Dataset` as unbroken runs of rows, whether each example is a recording or a row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.splits import Membership, membership_kind, memberships_in, refuse_arms
from ssm_hf.formats.spool import BLOCK_VALUES, spooled
from ssm_hf.formats.tables.columns import FRAME_COLUMNS, SUBJECT_COLUMNS
from ssm_hf.formats.tables.table import name_key
from ssm_hf.shards.store import Notes

if TYPE_CHECKING:
    from datasets import Dataset, IterableDataset

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_STREAMED_ROWS_AT_ONCE = 128
USUAL_COLUMNS = {
    "label": ("labels", "label"),
    "video": ("video", "video id", "recording", "recording id", "session", "session id"),
    "subject": ("group", *SUBJECT_COLUMNS),
    "frame": ("row", *FRAME_COLUMNS),
    "time": ("seconds", "time"),
}


@dataclass(frozen=True)
class Run:
    """Rows that follow each other in time. `examples` is one recording's place in the table, or those of the rows."""

    video: str
    name: str
    group: str | None
    examples: np.ndarray
    rows: int


class DatasetRows:
    """One split. `columns` names the column of a role, where it is not called as usual."""

    def __init__(self, dataset: "Dataset", split: str, place: str, columns: Mapping[str, str], row_rate: float) -> None:
        self.split, self.place, self.row_rate = split, place, row_rate
        self.types, self._table, self._columns = dataset.features, dataset.data, columns
        if dataset.format["type"] == "custom":
            raise self.error("has a transform, which is not stored. Apply it with `map`.")
        for name in ("features", *columns.values(), self.find("label") or "labels"):
            if name not in self.types:
                raise self.error(f"has no column {quote(name)}, only {some(self.types)}.")
        depth = list_depth(self._table.schema.field("features").type)
        if depth not in (1, 2):
            raise self.error("features must be [rows, width] for each recording, or [width] for each row.")
        self.per_recording = depth == 2
        # `filter`, `select` and `shuffle` leave the table whole, and note which of its examples remain.
        self._selected = dataset._indices is not None
        self._kept = dataset._indices.column(0).to_numpy().astype(int) if self._selected else np.arange(len(dataset))

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def find(self, role: str) -> str | None:
        by_key = {name_key(name): name for name in self.types}
        return self._columns.get(role) or next((by_key[key] for key in USUAL_COLUMNS[role] if key in by_key), None)

    def runs(self, notes: Notes) -> list[Run]:
        if self.per_recording:
            return list(self._recordings())
        runs = list(self._runs_of_rows(self._positions(notes)))
        if cut := list(dict.fromkeys(run.video for run in runs if run.name != run.video)):
            notes.add(f"Rows are missing from the middle of these videos, which are cut there: {some(cut)}.")
        elif self.find("video") is None:
            notes.add(f"{self.place}: has no column `video`, so all of its rows are one recording.")
        return runs

    def memberships(self, runs: list[Run]) -> dict[str, frozenset[Membership]]:
        """What the columns beside that of the groups say of each run's animals, cage and the like."""
        memberships: dict[str, frozenset[Membership]] = {run.name: frozenset() for run in runs}
        for name in () if "subject" in self._columns else self.types:
            if not (kind := membership_kind(name)) or pa.types.is_nested(self._table.column(name).type):
                continue
            cells = self._table.column(name).take([run.examples[0] for run in runs]).cast(pa.large_string())
            cells = cells.to_pandas().fillna("")
            # The groups of rows that come from shards were settled when those were made.
            if kind == "group" and "checksum" not in self.types:
                refuse_arms(self.place, name, cells, "name the animals' column with --column subject=NAME in prepare")
            for run, cell in zip(runs, cells, strict=True) if name != self.find("subject") else ():
                memberships[run.name] |= set(memberships_in(kind, cell))
        return memberships

    def values(self, column: str, runs: list[Run]) -> pa.Array:
        """A column's value for each row of the runs, in their order."""
        values = _plain(self._table.column(column).take(np.concatenate([run.examples for run in runs])))
        if not self.per_recording:
            return values
        if not list_depth(values.type):
            raise self.error(f"{quote(column)} has one value for each recording, but each row needs its own.")
        for run, count in zip(runs, lengths(values), strict=True):
            if count != run.rows:
                raise self.error(f"{quote(run.name)} has {run.rows} rows of features, but {count} of {column}.")
        return values.flatten()

    def width(self, run: Run) -> int:
        return self.features(run, [0]).shape[1]

    def all_features(self, run: Run) -> np.ndarray:
        """Examples that are rows go through a `Spool`, since a streamed recording may be longer than memory holds."""
        if self.per_recording:
            return self.features(run)
        width = self.width(run)
        step = max(1, BLOCK_VALUES // width)
        return spooled(self.features(run, slice(start, start + step), width) for start in range(0, run.rows, step))

    def features(self, run: Run, rows: Any = slice(None), width: int | None = None) -> np.ndarray:
        """[rows, width]. Only these rows are read."""
        examples = run.examples if self.per_recording else run.examples[rows]
        together = (np.diff(examples) == 1).all()
        table = self._table.fast_slice(examples[0], len(examples)) if together else self._table.fast_gather(examples)
        values = _plain(table["features"])
        if self.per_recording:
            values = values.flatten().take(np.arange(run.rows)[rows])
        widths, numbers = lengths(values), values.flatten()
        if not (pa.types.is_floating(numbers.type) or pa.types.is_integer(numbers.type) or numbers.type == pa.bool_()):
            raise self.error(f"features must be numbers, not {numbers.type}.")
        if len(found := np.union1d(widths, [width or widths[0]])) > 1 or not found[0]:
            raise self.error(f"{quote(run.name)} has rows of {some(found)} features. Give each as many.")
        return numbers.to_numpy(zero_copy_only=False).reshape(len(widths), -1)

    @cached_property
    def _videos(self) -> pd.Series:
        """For each example of the table, kept or not."""
        videos = self._texts("video")
        if videos is None:
            numbers = np.arange(len(self._table)) if self.per_recording else np.zeros(len(self._table), int)
            return f"{self.split}_" + pd.Series(numbers).astype(str)
        if videos.iloc[self._kept].isna().any():
            raise self.error(f"some examples have no {self.find('video')}. Name each, or filter them out.")
        return videos

    @cached_property
    def _groups(self) -> pd.Series | None:
        return self._texts("subject")

    def _texts(self, role: str) -> pd.Series | None:
        if (name := self.find(role)) is None:
            return None
        if pa.types.is_nested(self._table.column(name).type):
            raise self.error(f"{quote(name)} must hold one name for each example. Remove or rename the column.")
        return self._table.column(name).cast(pa.large_string()).to_pandas()

    def _group(self, example: int) -> str | None:
        return None if self._groups is None or pd.isna(self._groups.iloc[example]) else self._groups.iloc[example]

    def _recordings(self) -> Iterator[Run]:
        for example in self._kept.tolist():
            video, rows = self._videos.iloc[example], lengths(_plain(self._table.fast_slice(example, 1)["features"]))
            if not rows[0]:
                raise self.error(f"{quote(video)} has no rows. Filter it out.")
            yield Run(video, video, self._group(example), np.array([example]), int(rows[0]))

    def _positions(self, notes: Notes) -> np.ndarray:
        """For each example of the table, where it lies in its video, in rows."""
        for role in ("time", "frame") if "time" in self._columns else ("frame", "time"):
            if (name := self.find(role)) is not None:
                positions = self._table.column(name).to_numpy()
                if positions.dtype.kind not in "iuf" or not np.isfinite(positions[self._kept]).all():
                    raise self.error(f"{quote(name)} must hold a number for each row: its frame, or its seconds.")
                return positions * (float(self.row_rate) if role == "time" else 1.0)
        mend = "Before any filter or shuffle, number the rows with add_column('row', range(len(dataset)))."
        if "unscored" in self.types and not self._selected:
            raise self.error(f"has no column `row`, so rows that were filtered out would go unnoticed. {mend}")
        positions = self._videos.groupby(self._videos).cumcount().to_numpy(float)
        if (pd.Series(positions[self._kept]).groupby(self._videos.to_numpy()[self._kept]).diff() < 0).any():
            raise self.error(f"was shuffled or sorted, and no column says the order of its rows. {mend}")
        if not self._selected:
            notes.add(f"{self.place}: has no column `row` or `seconds`, so a video's rows are taken to have no gaps.")
        return positions

    def _runs_of_rows(self, positions: np.ndarray) -> Iterator[Run]:
        for video, members in pd.Series(self._kept).groupby(self._videos.to_numpy()[self._kept]):
            examples = members.to_numpy()[np.argsort(positions[members], kind="stable")]
            steps = np.diff(positions[examples])
            if not steps.all():
                raise self.error(f"{quote(video)} has two rows for one moment. Give each recording its own `video`.")
            if len(steps) > 1 and not 0.75 <= np.median(steps) <= 1.25:
                raise self.error(
                    f"the rows of {quote(video)} mostly lie {np.median(steps):g} rows apart at {self.row_rate:g} a "
                    "second. Split and filter by whole stretches, or correct --fps and the column of rows or seconds."
                )
            pieces, group = np.split(examples, 1 + np.flatnonzero(steps > 1.5)), self._group(examples[0])
            if len(pieces) == 1:
                yield Run(video, video, group, examples, len(examples))
                continue
            # One group, so that no part of a recording is validated on after another was trained on.
            for piece in pieces:
                yield Run(video, f"{video}@{round(positions[piece[0]])}", group or video, piece, len(piece))


def on_disk(data: "Dataset | IterableDataset", folder: Path, name: object) -> "Dataset":
    """A streamed data set is read once, a recording or a few rows at a time, into a file that is then mapped."""
    from datasets import Dataset, DatasetInfo

    if isinstance(data, Dataset):
        return data
    path, examples = folder / uuid4().hex, data.with_format(None)
    if (first := next(iter(examples), None)) is None:
        return Dataset.from_dict({})
    try:
        # Each batch has its own types, since the first may show none: its lists of labels may all be empty.
        count, are_rows = 0, np.ndim(first.get("features")) == 1
        with path.open("wb") as file:
            for batch in examples.iter(_STREAMED_ROWS_AT_ONCE if are_rows else 1):
                table, count = Dataset.from_dict(batch, data.features).data.table, count + 1
                with pa.ipc.new_stream(file, table.schema) as writer:
                    writer.write_table(table)
        with pa.memory_map(str(path)) as source:
            tables = [pa.ipc.open_stream(source).read_all().replace_schema_metadata() for _ in range(count)]
        whole = pa.concat_tables(tables, promote_options="permissive")
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: its examples differ in type or shape ({error}). Make them alike.") from error
    # Without a fingerprint the library would make one from every row.
    return Dataset(whole, DatasetInfo(features=data.features), fingerprint=path.name)


def list_depth(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return 1 + list_depth(kind.value_type) if isinstance(kind, _LISTS) else 0


def lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, as lists where it was an `Array2D`."""
    return pa.concat_arrays([getattr(chunk, "storage", chunk) for chunk in column.chunks])
