"""A data set of the `datasets` library: in memory, streamed, saved to disk, or as Parquet files."""

import logging
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL
from ssm_hf.formats.splits import UNLABELLED, split_named
from ssm_hf.preparing.dataset_labels import SplitLabels, class_ids, is_background, name_classes, read_labels
from ssm_hf.preparing.dataset_rows import USUAL_COLUMNS, DatasetRows, Run, on_disk
from ssm_hf.preparing.renaming import renamed
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.shards.for_datasets import Conventions, checksums
from ssm_hf.shards.writer import LabelledRecording

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict, IterableDataset, IterableDatasetDict

logger = logging.getLogger(__name__)

AnyDataset: TypeAlias = "Dataset | DatasetDict | IterableDataset | IterableDatasetDict"
# What messages, and the cards of models, call a data set that is in memory.
IN_MEMORY = Path("dataset")


@dataclass(frozen=True, kw_only=True)
class DatasetSource(Source):
    """
    Attributes:
        like: The model that will be given the rows, whose classes and rate they take.
        shards: The description of the shards that the rows came from, if they did.
    """

    splits: Mapping[str, "Dataset"]
    like: Description | None
    shards: Description | None


@dataclass(frozen=True)
class _Split:
    rows: DatasetRows
    runs: list[Run]
    labels: SplitLabels


def holds_dataset(folder: Path) -> bool:
    """Whether `save_to_disk` or `push_to_hub` made this folder. A Parquet file may also be a sensor's table."""
    if _is_saved(folder):
        return True
    for path in (next(folder.glob(f"{'*/' * depth}*.parquet"), None) for depth in range(3)):
        with suppress(OSError, pa.ArrowException):
            if path is not None and "features" in pq.read_schema(path).names:
                return True
    return False


@contextmanager
def opened_dataset(
    data: "AnyDataset | Path", source: Source, scratch: Path, like: Description | None = None, lone_split: str = "train"
) -> Iterator[DatasetSource]:
    """Open a data set, or the folder that holds one, as `source`. If it is not split, all of it is the `lone_split`.

    What must be copied to be read is kept in a temporary folder within `scratch`.
    """
    from datasets import Dataset, IterableDataset

    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as copies:
        data = _load(data, source.path, copies) if isinstance(data, Path) else data
        given = dict(data) if isinstance(data, Mapping) else {"train": data}
        if not all(isinstance(split, Dataset | IterableDataset) for split in given.values()):
            raise InputError(
                f"The data is a {type(data).__name__}, but a folder, a Hub id, a Dataset or a DatasetDict is needed. "
                "Make one from arrays with Dataset.from_dict({'features': [...], 'labels': [...]})."
            )
        if given.pop(UNLABELLED, None) is not None:
            logger.info("%s: its split '%s' is left out.", source.path, UNLABELLED)
        given = {lone_split: given["train"]} if list(given) == ["train"] else given
        whole = {name: on_disk(split, Path(copies), source.path) for name, split in given.items()}
        if not (splits := {name: split for name, split in whole.items() if len(split)}):
            raise InputError(f"{source.path}: has no examples.")
        first, *others = (Conventions.of(given[name]) for name in splits)
        if any(other != first for other in others):
            raise InputError(f"{source.path}: its splits come from different shards, whose class ids may differ.")
        options = source.options
        if first is not None and options.recipe is None:
            # The recipe's own rate was applied, or overruled, when the shards were made.
            options = replace(options, recipe=first.recipe, rate=options.rate or options.fps or first.description.fps)
        described = first and first.description
        yield DatasetSource(
            source.path, options, source.cache, source.earlier, splits=splits, like=like, shards=described
        )


def _is_saved(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or all(
        (folder / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def _load(folder: Path, name: Path, cache: str) -> AnyDataset:
    """The library runs no script that comes with a data set."""
    from datasets import load_dataset, load_from_disk
    from datasets.exceptions import DatasetsError

    place = str(folder.absolute())
    try:
        return load_from_disk(place) if _is_saved(folder) else load_dataset(place, cache_dir=cache)
    except (DatasetsError, OSError, ValueError, KeyError, TypeError, IndexError, RuntimeError) as error:
        raise InputError(f"{name}: cannot be opened as a data set: {error.__cause__ or error}") from error


def _read(source: Source) -> Collection:
    assert isinstance(source, DatasetSource)
    known = source.shards or source.like
    row_rate = source.options.fps or (known.fps if known else None)
    if row_rate is None:
        raise InputError(f"{source.path}: a data set does not hold its rate. Pass its rows a second with --fps.")
    columns = {role: name for role, name in source.options.roles.items() if role in USUAL_COLUMNS}
    source.require_columns(columns.items(), f"a data set has one column each for {', '.join(USUAL_COLUMNS)}")
    splits = [_read_split(source, name, columns, row_rate) for name in source.splits]
    seen = Counter(video for split in splits for video in {run.video for run in split.runs})
    if twice := [video for video, count in seen.items() if count > 1]:
        raise InputError(f"{source.path}: {quote(twice[0])} is in two splits. Split by video, and not by row.")

    names = name_classes([split.labels for split in splits], known, source.path)
    description = _with_classes(_of_features(source, splits, row_rate), source, splits, names)
    recordings = []
    for split, own in zip(splits, names, strict=True):
        ids = class_ids(own, np.unique(split.labels.labels.active[:, 1]), description, source.path)
        parts = zip(split.runs, split.labels.of_runs(split.runs, ids), _measured(split), strict=True)
        recordings += [
            LabelledRecording(
                run.name, partial(split.rows.all_features, run), labels, split.rows.split, run.group, measured
            )
            for run, labels, measured in parts
        ]
    memberships = {name: own for split in splits for name, own in split.rows.memberships(split.runs).items()}
    return renamed(Collection(description, recordings, animals=memberships), source)


def _read_split(source: DatasetSource, name: str, columns: Mapping[str, str], row_rate: float) -> _Split:
    split, place = split_named(str(name)), f"{source.path}[{str(name)!r}]"
    rows = DatasetRows(source.splits[name], split, place, columns, row_rate)
    runs = rows.runs(source.notes)
    return _Split(rows, runs, read_labels(rows, runs))


def _measured(split: _Split) -> Sequence[np.ndarray | None]:
    if "measured" not in split.rows.types:
        return [None] * len(split.runs)
    measured = np.asarray(split.rows.values("measured", split.runs), bool)
    return np.split(measured, np.cumsum([run.rows for run in split.runs[:-1]], dtype=int))


def _of_features(source: DatasetSource, splits: list[_Split], row_rate: float) -> Description:
    """A description with no classes yet. A model must not make its rows by an extractor that these were not made by."""
    width = splits[0].rows.width(splits[0].runs[0])
    plain, like = Description((), row_rate, {"features": width}), source.like
    if (shards := source.shards) is not None:
        if math.isclose(row_rate, shards.fps) and all(map(_has_its_features, splits)):
            return shards
        source.notes.add("The features are no longer those of their shards, so a model of them takes only arrays.")
        return replace(plain, credit=shards.credit, precision=shards.precision)
    if like is not None and like.feature_size == width:
        return replace(plain, streams=like.streams, precision=like.precision)
    return plain


def _has_its_features(split: _Split) -> bool:
    if "checksum" not in split.rows.types:
        return False
    stored, start = np.asarray(split.rows.values("checksum", split.runs)), 0
    for run in split.runs:
        some_rows = np.unique(np.linspace(0, run.rows - 1, 16, dtype=int))
        if checksums(split.rows.features(run, some_rows)) != stored[start + some_rows].tolist():
            return False
        start += run.rows
    return True


def _with_classes(
    description: Description, source: DatasetSource, splits: list[_Split], names: list[list[str]]
) -> Description:
    numbered = all(split.labels.names is None for split in splits)
    known = source.like or (source.shards if numbered else None)
    if known is not None:
        fields = ("classes", "background_class", "ignored_class", "factors")
        return replace(description, **{field: getattr(known, field) for field in fields})
    classes = list(dict.fromkeys(name for own in names for name in own))
    if any(split.labels.free_text for split in splits):
        classes = sorted(set(classes) - {UNSCORED_LABEL}, key=lambda name: (not is_background(name), name))
    # Rows without a label must teach something, or the model would find an action in each of them.
    if not any(map(is_background, classes)) and any(split.labels.has_empty_rows for split in splits):
        classes.append(BACKGROUND_LABEL)
    background = next((i for i, name in enumerate(classes) if is_background(name)), None)
    if background is None:
        source.notes.add("No class is called background, so each is an action to detect.")
    return replace(description, classes=tuple(classes), background_class=background, ignored_class=None, factors={})


LAYOUT = Layout(
    "a Hugging Face data set", lambda source: isinstance(source, DatasetSource), _read, ("rename", "column"), grows=True
)
