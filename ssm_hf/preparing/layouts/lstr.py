"""The LSTR layout: `data_info.json`, and a `target_perframe/<video>.npy` beside the folders of features."""

from pathlib import Path

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.arrays import map_array
from ssm_hf.formats.tables.table import name_key
from ssm_hf.preparing.data_info import INFO, optional_info
from ssm_hf.preparing.feature_folders import JoinedFeatures, array_files, open_features
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.preparing.renaming import renamed
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.recipes import load_recipe, recipe_names
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Notes

TARGETS = "target_perframe"


def read_targets(path: Path, classes: int) -> np.ndarray:
    """int8 [rows, classes] of 1, 0 and, where a class was not scored, -1."""
    stored = map_array(path)
    if stored.shape[1] != classes:
        raise InputError(f"{path}: has {stored.shape[1]} columns, but there are {classes} classes. Give one for each.")
    with np.errstate(invalid="ignore"):
        targets = stored.astype(np.int8)
    wrong = (targets != stored) | (targets < -1) | (targets > 1)
    if wrong.any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise InputError(f"{path}: row {row}, column {column} is {stored[row, column]:g}, but a target is 0 or 1.")
    return targets


def _recognises(source: Source) -> bool:
    """Also a folder that was meant to be one, so that the error can say what it lacks."""
    folder = source.path
    meant = (folder / TARGETS).is_dir() or (folder / INFO).is_file() or bool(_lstr_folders_near(folder))
    return meant and not source.options.labels


def read_lstr(source: Source) -> Collection:
    folder, options, notes = source.path, source.options, source.notes
    if not (folder / TARGETS).is_dir():
        if nearby := _lstr_folders_near(folder):
            raise InputError(
                f"{folder}: has no {TARGETS}. Give the folder that has, beside the streams: {some(nearby)}."
            )
        raise InputError(
            f"{folder / TARGETS}: no such folder. Put the targets there, or give annotations with --labels."
        )
    info = optional_info(folder, options.recipe.data_set if options.recipe else None)
    if info is None:
        raise InputError(f"{folder}: has {TARGETS} but no {INFO}, which names the classes and splits. Put it there.")
    row_rate = options.fps or info.fps or (options.recipe.rate if options.recipe else None)
    if row_rate is None:
        raise InputError(f"{info.path}: does not give fps. Pass the rows a second with --fps.")
    features = open_features(folder, options.streams, options.recipe, row_rate)
    splits = info.splits()
    if options.fps and info.fps and options.fps != info.fps:
        notes.add(
            f"--fps says that the features have {row_rate:g} rows a second, where {INFO} says {info.fps:g}. "
            "No row is dropped for it; that is what --rate does."
        )
    suggest_recipe(info.name, options, notes)
    recordings = [
        features.recording(
            video,
            stored_labels(folder, video, len(info.class_names), features),
            split,
            info.groups.get(video),
        )
        for video, split in splits.items()
    ]
    features.note_unused(splits, f"{INFO} does not list", notes)
    if info.background_class is None and "background_index" not in info.model_fields_set:
        notes.add(
            f"No class is called Background, so {quote(info.class_names[0])} is scored like the rest. "
            f'If it is the background, add "background_index": 0 to {INFO}.'
        )
    description = Description(
        info.class_names, row_rate, features.widths, info.background_class, info.ignored_class, credit=info.credit
    )
    return renamed(Collection(description, recordings), source)


def stored_labels(source: Path, video: str, classes: int, features: JoinedFeatures) -> RowLabels:
    """The video's `target_perframe` file, which must be as long as its features."""
    path, rows = source / TARGETS / f"{video}.npy", features.rows(video)
    targets = read_targets(path, classes)
    if len(targets) != rows:
        raise InputError(
            f"{path}: has {len(targets)} rows, but {features.groups[0].place(video)} has {rows}. "
            "Features and targets must have the same length."
        )
    return RowLabels.from_targets(targets)


def suggest_recipe(data_set: str, options: PrepareOptions, notes: Notes) -> None:
    """Without its recipe a benchmark gets other horizons, and sigmoids where published work has a softmax."""
    for recipe in map(load_recipe, () if options.recipe else recipe_names()):
        if recipe.data_set and name_key(recipe.data_set) == name_key(data_set):
            notes.add(f"This is {data_set}. For scores that compare with published ones, add --recipe {recipe.name}.")


def _lstr_folders_near(source: Path) -> list[Path]:
    """The data sets one level down, as in the peers' `data` folder; or the one that `source` is a stream of."""
    above = [source.resolve().parent] if array_files(source) else []
    return [folder for folder in (*sorted(source.glob("[!.]*/")), *above) if (folder / TARGETS).is_dir()]


LAYOUT = Layout("the LSTR layout", _recognises, read_lstr, ("labels", "streams", "rename"))
