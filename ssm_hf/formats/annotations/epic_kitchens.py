"""EPIC-Kitchens-100's annotations, from the official CSV files, RULSTM's, or both."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.benchmark_files import MAX_ANNOTATION_BYTES, NearbyFiles
from ssm_hf.formats.rulstm import FRAMES_PER_SECOND
from ssm_hf.formats.tables.table import Table, name_key, read_table
from ssm_hf.formats.tables.times import read_times, require_ordered

MAX_ID = 20_000
# A segment is predicted from nothing later than this long before its start.
GAP_SECONDS = 1.0
FACTOR_SIZES = {"verb": 97, "noun": 300}
# The official validation set is the one that papers report on, so it is our test split.
_FILES = {
    "train": ("training.csv", "EPIC_100_train.csv"),
    "test": ("validation.csv", "EPIC_100_validation.csv"),
    "challenge": ("test_timestamps.csv", "EPIC_100_test_timestamps.csv"),
}


@dataclass(frozen=True)
class EpicAnnotations:
    """The benchmark's labels. In every id here 0 is the background, so each is the published id plus 1.

    Attributes:
        classes: Action names.
        factors: Verbs and nouns, as `Description.factors` has them.
        segments: Columns id, video, split, start and end (seconds), action, verb and noun (-1 where not known), and
            the subsets unseen, tail_verb, tail_noun and tail_action.
        missing_subsets: The subsets for which no list was found.
    """

    classes: tuple[str, ...]
    factors: dict[str, dict[str, list[Any]]]
    segments: pd.DataFrame
    missing_subsets: list[str]


def has_epic_files(files: NearbyFiles) -> bool:
    rulstm = sum(name in files for name in ("training.csv", "validation.csv", "actions.csv")) > 1
    return rulstm or any(official in files for _, official in _FILES.values())


def read_epic(files: NearbyFiles, place: Path) -> EpicAnnotations:
    """Read what `files` holds; `place` names them in messages."""
    tables = {split: table for split in _FILES if (table := _read_split(files, split)) is not None}
    for split in ("train", "test"):
        if split not in tables:
            raise InputError(f"{place}: has neither {' nor '.join(_FILES[split])}. Put one of them there.")
    segments = pd.concat([table.assign(split=split) for split, table in tables.items()], ignore_index=True)
    for segment in segments["id"][segments["id"].duplicated()][:1]:
        raise InputError(f"{place}: the segment {quote(segment)} is listed twice. Keep one.")

    actions_path = files.find("actions.csv")
    actions = _read_actions(actions_path) if actions_path else _number_actions(segments)
    ids = {pair: index for index, pair in enumerate(zip(actions["verb"], actions["noun"], strict=True), 1)}
    segments["action"] = [ids.get(pair, -1) for pair in zip(segments["verb"], segments["noun"], strict=True)]
    for segment in segments["id"][(segments["action"] < 0) & (segments["split"] != "challenge")][:1]:
        raise InputError(f"{actions_path}: lacks the verb and noun of the segment {quote(segment)}.")

    names = {factor: _factor_names(files, factor, actions) for factor in FACTOR_SIZES}
    factors = {factor: {"names": names[factor], "of_class": [0, *actions[factor].tolist()]} for factor in names}
    classes = [f"{names['verb'][verb]} {names['noun'][noun]}" for verb, noun in ids]
    subsets = _subsets(files, segments)
    segments = segments.assign(**{name: False if flags is None else flags for name, flags in subsets.items()})
    missing = [name for name, flags in subsets.items() if flags is None]
    return EpicAnnotations(("Background", *classes), factors, segments, missing)


def _read_split(files: NearbyFiles, split: str) -> pd.DataFrame | None:
    """RULSTM's file is preferred: its starts are rounded down, so it never allows a later row than the official."""
    rulstm, official = _FILES[split]
    labelled = split != "challenge"
    if path := files.find(rulstm):
        table = read_table(path, has_header=False, max_bytes=MAX_ANNOTATION_BYTES)
        if len(table.header) < (7 if labelled else 4):
            wanted = "id, video, start frame, end frame" + (", verb, noun, action" if labelled else "")
            raise InputError(f"{table.source}: has {len(table.header)} columns, but RULSTM's files have {wanted}.")
        segment, video, start, end, verb, noun = range(6)
        times = table.numbers([start, end]) / FRAMES_PER_SECOND
    elif path := files.find(official):
        table = _headed(path, "narration_id")
        segment, video = map(table.require, ("narration_id", "video_id"))
        start, end = map(table.require, ("start_timestamp", "stop_timestamp"))
        verb, noun = map(table.require, ("verb_class", "noun_class")) if labelled else (0, 0)
        # Its frame numbers are at each video's own rate, so only the timestamps can be used.
        times = read_times(table, [start, end])
    else:
        return None
    if table.cells.empty:
        raise InputError(f"{table.source}: has no rows below its header.")
    require_ordered(table, times, start, end)
    columns = {"id": table.texts(segment), "video": table.texts(video), "start": times[:, 0], "end": times[:, 1]}
    labels = {"verb": _ids(table, verb), "noun": _ids(table, noun)} if labelled else {"verb": -1, "noun": -1}
    return pd.DataFrame(columns | labels)


def _read_actions(path: Path) -> pd.DataFrame:
    table = _headed(path, "verb")
    actions = pd.DataFrame({name: _ids(table, table.require(name)) for name in ("id", "verb", "noun")})
    actions["name"] = table.texts(table.require("action")).to_numpy()
    actions = actions.sort_values("id")
    if actions["id"].tolist() != list(range(1, len(actions) + 1)) or actions.duplicated(["verb", "noun"]).any():
        raise InputError(f"{path}: must number its verb-noun pairs 0, 1, 2 and so on, each once.")
    return actions


def _number_actions(segments: pd.DataFrame) -> pd.DataFrame:
    """RULSTM's numbering, which the peers share: all annotated pairs, in the string order of "verb_noun"."""
    pairs = segments.loc[segments["verb"] > 0, ["verb", "noun"]].drop_duplicates().itertuples(index=False)
    return pd.DataFrame(sorted(pairs, key=lambda pair: f"{pair[0] - 1}_{pair[1] - 1}"), columns=["verb", "noun"])


def _factor_names(files: NearbyFiles, factor: str, actions: pd.DataFrame) -> list[str]:
    """From the official list, or else from RULSTM's action names, which are a one-word verb and a noun."""
    names: dict[int, str] = {}
    if path := files.find(f"EPIC_100_{factor}_classes.csv"):
        table = _headed(path, "key")
        names = dict(zip(_ids(table, table.require("id")), table.texts(table.require("key")), strict=True))
    elif "name" in actions:
        words = [name.partition(" ")[0 if factor == "verb" else 2] for name in actions["name"]]
        names = dict(zip(actions[factor], words, strict=True))
    size = max(FACTOR_SIZES[factor], *actions[factor], *names)
    return ["Background", *(names.get(index) or f"{factor}_{index - 1}" for index in range(1, size + 1))]


def _subsets(files: NearbyFiles, segments: pd.DataFrame) -> dict[str, pd.Series | None]:
    """The official lists name classes and participants. RULSTM's name validation segments, which show those."""
    participants = segments["video"].str.split("_").str[0]

    def members(values: pd.Series, official: str, column: str, rulstm: str) -> pd.Series | None:
        if path := files.find(official):
            table = _headed(path, column)
            at = table.require(column)
            return values.isin(table.texts(at) if column == "participant_id" else _ids(table, at))
        if path := files.find(rulstm):
            listed = segments["id"].isin(read_table(path, has_header=False, max_bytes=MAX_ANNOTATION_BYTES).texts(0))
            return listed | (values.isin(values[listed]) & (segments["split"] != "test"))
        return None

    lists = "EPIC_100_unseen_participant_ids_validation.csv", "participant_id", "validation_unseen_participants_ids.csv"
    verbs = members(segments["verb"], "EPIC_100_tail_verbs.csv", "verb", "validation_tail_verbs_ids.csv")
    nouns = members(segments["noun"], "EPIC_100_tail_nouns.csv", "noun", "validation_tail_nouns_ids.csv")
    actions = None if verbs is None or nouns is None else verbs | nouns
    return {"unseen": members(participants, *lists), "tail_verb": verbs, "tail_noun": nouns, "tail_action": actions}


def _headed(path: Path, column: str) -> Table:
    return read_table(path, lambda keys: name_key(column) in keys, max_bytes=MAX_ANNOTATION_BYTES)


def _ids(table: Table, column: int) -> np.ndarray:
    """A column of published ids, plus 1."""
    ids = table.numbers([column])[:, 0]
    table.refuse(
        (ids % 1 != 0) | (ids < 0) | (ids >= MAX_ID), column, f"is not a whole number from 0 to {MAX_ID - 1:,}"
    )
    return ids.astype(np.int64) + 1
