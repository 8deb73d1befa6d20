"""The table that puts recordings in splits, in groups (a person or an animal), or both."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.formats.tables.columns import SUBJECT_WORDS, VIDEO_COLUMNS, with_roles
from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.formats.tables.table import Table, name_key, read_table

MAX_SPLITS_BYTES = 50_000_000
# The last is EPIC-Kitchens' own, whose labels are secret.
SPLITS = ("train", "validation", "test", "challenge")
# What `datasets` and reports call the recordings that have no labels, whichever split they will join.
UNLABELLED = "unlabelled"
ANIMAL = "animal"
NO_GROUP = "none"
NAME_THE_GROUPS = f"name the columns that tie recordings together with --column group=NAME, or group={NO_GROUP}"

_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_SUBJECTS = "|".join((*SUBJECT_WORDS, "subj", "user", "fly", "fish", "bird", "dog", "cow", "pig", "monkey"))
_ROLES = "focal|test|stimulus|resident|intruder|partner"
_ENDINGS = "(?:id|name|number|no|nr|num|code|tag|[0-9ab]){0,2}"
_ANIMAL_COLUMN = re.compile(f"(?:id)?(?:(?:{_ROLES})?(?:{_SUBJECTS})s?|resident|intruder|partner){_ENDINGS}")
_GROUPS = (
    "group|cage|litter|pair|dyad|couple|twin|family|household|dam|mother|colony|nest|brood|clutch|tank|pen|herd|flock"
)
_GROUP_COLUMN = re.compile(f"(?:id|home)?({_GROUPS})s?{_ENDINGS}")
_ARM = re.compile(
    r"controls?|ctrl|ctl|vehicle|veh|saline|sham|placebo|drug|(?:un)?treated|treatment|experimental|baseline|healthy"
    r"|wt|wild ?type|ko|knock ?out|mutant|(?:fe)?males?"
)
_MOST_ARMS, _FEWEST_IN_ARM = 3, 4
_OTHER_NAMES = {
    "training": "train",
    "testing": "test",
    **dict.fromkeys(("val", "valid", "validate", "dev", "eval"), "validation"),
}


@dataclass(frozen=True, order=True)
class Membership:
    """An animal, or a group of another `kind`, that a recording belongs to. Those that share one stay in one split."""

    kind: str
    key: str
    name: str = field(compare=False)

    @classmethod
    def of(cls, kind: str, name: str) -> "Membership":
        """Case, spaces and the zeros that a spreadsheet drops make no difference."""
        return cls(kind, re.sub(r"^0*(\d+)(\.0)?$", r"\1", label_key(name)), name.strip())


@dataclass(frozen=True)
class Placement:
    """`columns` has what the table's other columns say of the recording, by their names."""

    split: str | None = None
    memberships: frozenset[Membership] = frozenset()
    columns: dict[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Splits:
    """Each recording's place, by its name as written. `columns` has each role and name of --column that was used."""

    places: dict[str, Placement]
    columns: frozenset[tuple[str, str]]


def split_named(name: str) -> str:
    """Our name for a split, if it is one."""
    return _OTHER_NAMES.get(name.strip().lower(), name.strip().lower())


def read_splits(path: Path | str, column: Mapping[str, str] | None = None, groups: Sequence[str] = ()) -> Splits:
    """Every column that names a group or an animal counts, and any other is only a fact about the recordings.

    `column` may name those of the video and the subject. `groups` names those of the groups, in place of the usual.
    """
    roles = {role: name for role, name in (column or {}).items() if role in ("video", "subject")}
    plain = read_table(path, lambda keys: _is_header(with_roles(keys, roles), groups), max_bytes=MAX_SPLITS_BYTES)
    table = replace(plain, roles=roles)
    videos, kinds = table.texts(table.require_column("video")), _membership_columns(table, groups)
    if table.find(*_SPLIT_COLUMNS) is None and not (kinds or groups):
        raise InputError(
            f"{table.source}: has no column called 'split' or 'group' (found {some(table.header)}). "
            "Name the animals' column with --column subject=NAME."
        )
    if videos.empty:
        raise InputError(f"{table.source}: has no rows below its header.")

    places: dict[str, Placement] = {}
    own_columns = table.column("video"), table.find(*_SPLIT_COLUMNS)
    further = {name: table.cells[at] for at, name in enumerate(table.header) if name and at not in own_columns}
    columns = videos, table.optional(table.find(*_SPLIT_COLUMNS)), *(table.cells[each] for each in kinds)
    for row, video, written, *cells in zip(videos.index, *columns, strict=True):
        old, split = places.get(video, Placement()), split_named(written)
        if split and split not in SPLITS[:-1]:
            raise table.error(row, f"the split {quote(written)} should be train, validation or test.")
        if split and old.split not in (None, split):
            raise table.error(row, f"{quote(video)} is listed above in another split. Keep one of its rows.")
        own = {each for kind, cell in zip(kinds.values(), cells, strict=True) for each in memberships_in(kind, cell)}
        facts = {name: _joined(old.columns.get(name, ""), values[row]) for name, values in further.items()}
        places[video] = Placement(split or old.split, old.memberships | own, facts)
    used = [(role, name) for role, name in roles.items() if table.named_column(role) is not None]
    return Splits(places, frozenset([*used, *(("group", name) for name in groups)]))


def _joined(earlier: str, cell: str) -> str:
    """A recording of two animals may have a row for each."""
    return " + ".join(dict.fromkeys(filter(None, [*earlier.split(" + "), *cell.split(" + ")])))


def memberships_in(kind: str, cell: str) -> list[Membership]:
    """A cell may list the animals that were recorded together."""
    names = re.split("[+,;&]", cell) if kind == ANIMAL else [cell]
    return [Membership.of(kind, name) for name in names if label_key(name) not in (*MISSING, "-")]


def membership_kind(name: str) -> str | None:
    """What a column of this name ties recordings together by, if anything: "animal", "group", "cage" and so on."""
    key = name_key(name).replace(" ", "")
    return ANIMAL if _ANIMAL_COLUMN.fullmatch(key) else group[1] if (group := _GROUP_COLUMN.fullmatch(key)) else None


def _membership_columns(table: Table, groups: Sequence[str]) -> dict[int, str]:
    """The columns of animals all name the same animals, since one may be the resident here and the intruder there."""
    named, kinds = {table.require(name) for name in groups if name != NO_GROUP}, {}
    for column, name in enumerate(table.header):
        kind, cells = membership_kind(name), table.cells[column]
        if column == table.column("video"):
            continue
        if (
            kind == ANIMAL
            or column == table.named_column("subject")
            or (name_key(name) == "id" and not cells.is_unique)
        ):
            kinds[column] = ANIMAL
        elif column in named:
            kinds[column] = kind or name
        # A lab that films every animal in its one cage has grouped nothing.
        elif kind and not groups and (kind == "group" or cells.nunique() > 1):
            refuse_arms(table.source, name, cells, NAME_THE_GROUPS)
            kinds[column] = kind
    return kinds


def refuse_arms(source: object, column: str, cells: pd.Series, mend: str) -> None:
    """A study's arms are known by their names, or by being few and large with no names that look like ids."""
    sizes = cells[cells != ""].value_counts()
    are_few = 1 < len(sizes) <= _MOST_ARMS and sizes.min() >= _FEWEST_IN_ARM
    are_ids = any(re.search(r".\d", name) for name in sizes.index)
    if any(_ARM.fullmatch(name_key(name)) for name in sizes.index) or (are_few and not are_ids):
        raise InputError(
            f"{source}: the column {quote(column)} holds {some(sizes.index, 4)}, which look like a study's arms. A "
            f"group stays in one split, so a whole arm would go untrained. Call the column 'treatment', or {mend}."
        )


def _is_header(keys: list[str], groups: Sequence[str]) -> bool:
    known = (*_SPLIT_COLUMNS, *map(name_key, groups))
    return not set(keys).isdisjoint(VIDEO_COLUMNS) and any(key in known or membership_kind(key) for key in keys)
