"""The table of conditions: what was done to each recording, and which recordings are not independent."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.formats.splits import ANIMAL, MAX_SPLITS_BYTES, Membership, membership_kind, memberships_in
from ssm_hf.formats.tables.columns import VIDEO_COLUMNS, name_key
from ssm_hf.formats.tables.table import Table, read_table
from ssm_hf.formats.tables.times import read_times
from ssm_hf.preparing.matching import file_name, match_names
from ssm_hf.shards.ties import tied_together

MAX_CONDITIONS = 12
# AA, Aa and aa, or AaBb.
_GENOTYPE = re.compile(r"(?:([a-z])/?\1 ?)+", re.IGNORECASE)


@dataclass(frozen=True)
class Design:
    """
    Attributes:
        table: Has `video`, `condition`, `animal`, `unit`, and the stated `seconds` or NaN. Units are independent of
            one another: each holds all the recordings that share an animal or a group.
        by: The name of the column of conditions.
        tied_by: The names of the columns of animals and groups.
        left_out: How many recordings have only a condition, or only results.
    """

    table: pd.DataFrame
    by: str
    tied_by: tuple[str, ...] = ()
    left_out: int = 0

    @property
    def conditions(self) -> list[str]:
        """In the table's order. Each is compared with those before it."""
        return self.table["condition"].unique().tolist()

    @property
    def has_animals(self) -> bool:
        return ANIMAL in map(membership_kind, self.tied_by)

    @property
    def unit_name(self) -> str:
        if self.table["unit"].nunique() < self.table["animal"].nunique():
            return "group"
        return "animal" if self.has_animals else "recording"

    def __str__(self) -> str:
        """How the table was understood, so that a misspelt condition or a name that two animals share is seen."""
        unit, lines = self.unit_name, self.table.drop_duplicates(["condition", "unit"])
        sizes = ", ".join(f"{n:,} in {name}" for name, n in lines.groupby("condition", sort=False).size().items())
        text = f"{unit.capitalize()}s: {sizes}."
        if paired := (lines["unit"].value_counts() > 1).sum():
            text += f" Paired, as they are in more than one condition: {paired:,}."
        if unit == "group":
            text += f" A group is all recordings that share their {' or '.join(self.tied_by)}."
            text += " Rename a column that should not tie recordings together."
        elif unit == "recording":
            text += " No column is called 'animal', so each recording is taken for a different one."
        return text


def read_design(path: Path, by: str, recordings: list[str], notes: list[str]) -> Design:
    """The lines of the recordings that have results. What finds no partner is added to `notes`."""

    def is_header(keys: list[str]) -> bool:
        return name_key(by) in keys and not set(keys).isdisjoint(VIDEO_COLUMNS)

    table = read_table(path, is_header, max_bytes=MAX_SPLITS_BYTES)
    if (by_column := table.find(by)) is None:
        raise InputError(f"--by {quote(by)}: {path} has no such column. It has {some(filter(None, table.header))}.")
    if name_key(by) == "video":
        raise InputError(f"--by {quote(by)}: names the recordings. Give the column that holds their conditions.")
    video_column = table.require(*(name for name in VIDEO_COLUMNS if name != name_key(by)))
    written = table.texts(video_column)
    matches = match_names(written, recordings, path)
    if not matches:
        raise InputError(
            f"{path}: names {some(written, 4) or 'nothing'}, but the results are of {some(recordings, 4)}."
        )
    if lacking := [file_name(name) for name in written.unique() if name not in matches]:
        notes.append(
            f"Left out, as they have no results: {some(lacking)}. If one was watched and nothing happened, "
            "annotate it as background."
        )
    if unlisted := sorted(set(recordings) - set(matches.values())):
        notes.append(f"Left out, as they have no condition: {some(unlisted)}.")

    table = table.select(written.isin(matches))
    videos, conditions = table.cells[video_column].map(matches), table.texts(by_column)
    conditions = conditions.groupby(conditions.map(_condition_key)).transform("first")
    _refuse_second(table, by_column, conditions, videos)
    if not 2 <= conditions.nunique() <= MAX_CONDITIONS:
        raise InputError(
            f"--by {quote(by)}: the recordings that have results are in {some(conditions.unique(), 4)}, but 2 to "
            f"{MAX_CONDITIONS} conditions are needed."
        )
    others = (at for at in range(len(table.header)) if at not in (video_column, by_column))
    kinds = {at: kind for at in others if (kind := _kind(table, at))}
    lines = pd.DataFrame({"video": videos, "condition": conditions, "seconds": _seconds(table, by_column, videos)})
    lines = lines.groupby("video", sort=False, as_index=False).first()
    animals, units = _animals_and_units(_memberships(table, videos, kinds))
    lines = lines.assign(animal=lines["video"].map(animals), unit=lines["video"].map(units))
    return Design(lines, table.header[by_column], tuple(table.header[at] for at in kinds), len(lacking) + len(unlisted))


def _condition_key(name: str) -> str:
    """Letter case tells only genotypes apart."""
    return name if _GENOTYPE.fullmatch(name) else label_key(name)


def _refuse_second(table: Table, column: int, values: pd.Series, videos: pd.Series) -> None:
    differs = values.notna() & (values != values.groupby(videos).transform("first"))
    table.refuse(differs, column, "differs from an earlier row of the same recording. Keep one")


def _kind(table: Table, column: int) -> str | None:
    """As in a table of splits. A lab that films every animal in its one cage has grouped nothing."""
    kind, cells = membership_kind(table.header[column]), table.cells[column]
    if table.keys[column] == "id" and not cells.is_unique:
        return ANIMAL
    return kind if (cells != "").any() and (kind == ANIMAL or cells.nunique() > 1) else None


def _seconds(table: Table, by_column: int, videos: pd.Series) -> np.ndarray:
    if (column := table.find("seconds")) in (None, by_column):
        return np.full(len(table.cells), np.nan)
    seconds = read_times(table, [column], missing=True)[:, 0]
    table.refuse(seconds <= 0, column, "is no length of a recording")
    _refuse_second(table, column, pd.Series(seconds, videos.index), videos)
    return seconds


def _memberships(table: Table, videos: pd.Series, kinds: dict[int, str]) -> dict[str, set[Membership]]:
    members: dict[str, set[Membership]] = {video: set() for video in videos}
    for column, kind in kinds.items():
        for video, cell in zip(videos, table.cells[column], strict=True):
            members[video].update(memberships_in(kind, cell))
    # Taking it for an animal of its own could count one animal twice.
    for column in (column for column, kind in kinds.items() if kind == ANIMAL):
        nameless = [all(each.kind != ANIMAL for each in members[video]) for video in videos]
        table.refuse(np.array(nameless), column, "names no animal. Fill it in")
    return members


def _animals_and_units(members: dict[str, set[Membership]]) -> tuple[dict[str, str], dict[str, str]]:
    """For each recording, the name of the animals in it, and that of its unit."""
    spelt = {each: each.name for own in reversed(members.values()) for each in own}
    animals = {
        video: " + ".join(spelt[each] for each in sorted(own) if each.kind == ANIMAL) or video
        for video, own in members.items()
    }
    units: dict[str, str] = {}
    for tied in tied_together(members):
        groups = sorted({each for video in tied for each in members[video] if each.kind != ANIMAL})
        names = [f"{each.kind} {spelt[each]}" for each in groups] or sorted({animals[video] for video in tied})
        units |= dict.fromkeys(tied, ", ".join(names))
    return animals, units
