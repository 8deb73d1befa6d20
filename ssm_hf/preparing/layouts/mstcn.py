"""The MS-TCN layout of Breakfast, 50 Salads and GTEA: `mapping.txt`, `groundTruth`, `splits` and `features`."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.benchmark_files import read_lines
from ssm_hf.formats.tables.table import name_key
from ssm_hf.preparing.data_info import BACKGROUND_NAMES
from ssm_hf.preparing.feature_folders import ArrayFeatures, JoinedFeatures
from ssm_hf.preparing.renaming import renamed
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.shards.row_labels import RowLabels

GROUND_TRUTH = "groundTruth"


def read_mapping(source: Path) -> tuple[str, ...]:
    """Class names in the order of their ids."""
    path = source / "mapping.txt"
    names: dict[int, str] = {}
    seen: set[str] = set()
    for number, line in read_lines(path):
        match = re.fullmatch(r"(\d{1,9})\s+(.+)", line)
        if not match:
            raise InputError(f"{path}, line {number}: {quote(line)} is not an id followed by a name.")
        if int(match[1]) in names or match[2].casefold() in seen:
            raise InputError(f"{path}, line {number}: {quote(line)} repeats an id or a name. Keep one.")
        names[int(match[1])] = match[2]
        seen.add(match[2].casefold())
    if not names:
        raise InputError(f"{path}: is empty.")
    return tuple(names[index] for index in sorted(names))


def read_fold(source: Path, fold: int) -> dict[str, str]:
    """The split of each video in one of the published folds."""
    splits: dict[str, str] = {}
    for split in ("train", "test"):
        path = source / "splits" / f"{split}.split{fold}.bundle"
        if not path.is_file():
            present = some(sorted(bundle.name for bundle in path.parent.glob(f"{split}.*.bundle")))
            raise InputError(f"{path}: no such file." + (f" Choose --fold from {present}." if present else ""))
        for number, line in read_lines(path):
            video = Path(line).name.removesuffix(".txt")
            if splits.setdefault(video, split) != split:
                raise InputError(f"{path}, line {number}: {quote(video)} is in both splits. Keep it in one.")
    return splits


def read_ground_truth(path: Path, classes: Sequence[str]) -> np.ndarray:
    """The class id of each row."""
    ids = {name.casefold(): index for index, name in enumerate(classes)}
    lines = read_lines(path)
    for number, line in lines:
        if line.casefold() not in ids:
            raise InputError(f"{path}, line {number}: {quote(line)} is not a class in mapping.txt.")
    return np.array([ids[line.casefold()] for _, line in lines], np.int64)


def _read(source: Source) -> Collection:
    folder, options = source.path, source.options
    if options.fps is None:
        raise InputError(f"{folder}: the MS-TCN layout does not hold its rate. Pass the frames a second with --fps.")
    fold = 1 if options.fold is None else options.fold
    classes, splits = read_mapping(folder), read_fold(folder, fold)
    stream = ArrayFeatures(folder / "features", transposed=True)
    features = JoinedFeatures([stream])
    recordings = []
    for video, split in splits.items():
        path = folder / GROUND_TRUTH / f"{video}.txt"
        ids = read_ground_truth(path, classes)
        rows, width = stream.shape(video)
        if len(ids) != rows:
            hint = "This layout stores features as (width, rows)" if len(ids) == width else "They must be equal"
            raise InputError(f"{path}: has {len(ids)} labels, but {stream.place(video)} has {rows} rows. {hint}.")
        labels = RowLabels(features.rows(video), np.column_stack([np.arange(rows), ids]))
        recordings.append(features.recording(video, labels, split))
    features.note_unused(splits, f"fold {fold} does not list", source.notes)
    background = next((index for index, name in enumerate(classes) if name_key(name) in BACKGROUND_NAMES), None)
    return renamed(Collection(Description(classes, options.fps, features.widths, background), recordings), source)


def _recognises(source: Source) -> bool:
    return (source.path / GROUND_TRUTH).is_dir() and not source.options.labels


LAYOUT = Layout("the MS-TCN layout", _recognises, _read, ("rename", "fold"))
