"""The table that puts videos in splits, in groups (a person or an animal), or both."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.formats.tables.columns import SUBJECT_WORDS, VIDEO_COLUMNS, RoleTable, optional_texts, with_roles
from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.formats.tables.table import name_key, read_table

MAX_SPLITS_BYTES = 50_000_000
ANIMAL = "animal"

_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_SUBJECTS = "|".join((*SUBJECT_WORDS, "subj", "user", "fly", "fish", "bird", "dog", "cow", "pig", "monkey"))
_ROLES = "focal|test|stimulus|resident|intruder|partner"
_ENDINGS = "(?:id|name|number|no|nr|num|code|tag|[0-9ab]){0,2}"
_ANIMAL_COLUMN = re.compile(f"(?:id)?(?:(?:{_ROLES})?(?:{_SUBJECTS})s?|resident|intruder|partner){_ENDINGS}")
_GROUP_COLUMN = re.compile(f"group{_ENDINGS}")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "validate", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, order=True)
class Bond:
    """Something that videos share, and that keeps them in one split: an animal, or a group of another `kind`."""

    kind: str
    key: str
    name: str = field(compare=False)

    @classmethod
    def of(cls, kind: str, name: str) -> "Bond":
        """Case, spaces and the zeros that a spreadsheet drops make no difference."""
        return cls(kind, re.sub(r"^0*(\d+)(\.0)?$", r"\1", label_key(name)), name.strip())


@dataclass(frozen=True)
class Placement:
    split: str | None = None
    bonds: frozenset[Bond] = frozenset()


@dataclass(frozen=True)
class Splits:
    """Each video's place, by its name as written. `roles` are those of --column that the table has a column for."""

    places: dict[str, Placement]
    roles: frozenset[str]


def read_splits(path: Path | str, column: Mapping[str, str] | None = None) -> Splits:
    """Every column that names a group or an animal counts. `column` may name those of the video and the subject."""
    roles = {role: name for role, name in (column or {}).items() if role in ("video", "subject")}
    plain = read_table(path, lambda keys: _is_header(with_roles(keys, roles)), max_bytes=MAX_SPLITS_BYTES)
    table = RoleTable.of(plain, roles)
    videos, kinds = table.texts(table.require_column("video")), _bond_columns(table)
    if table.find(*_SPLIT_COLUMNS) is None and not kinds:
        raise InputError(
            f"{table.source}: has no column called 'split' or 'group' (found {some(table.header)}). "
            "Name the animals' column with --column subject=NAME."
        )
    if videos.empty:
        raise InputError(f"{table.source}: has no rows below its header.")

    places: dict[str, Placement] = {}
    columns = videos, optional_texts(table, *_SPLIT_COLUMNS), *(table.cells[each] for each in kinds)
    for row, video, split, *cells in zip(videos.index, *columns, strict=True):
        if split and split.lower() not in _SPLITS:
            raise table.error(row, f"the split {quote(split)} should be train, validation or test.")
        old, split = places.get(video, Placement()), _SPLITS.get(split.lower())
        if split and old.split not in (None, split):
            raise table.error(row, f"{quote(video)} is listed above in another split. Keep one of its rows.")
        bonds = {bond for kind, cell in zip(kinds.values(), cells, strict=True) for bond in _bonds(kind, cell)}
        places[video] = Placement(split or old.split, old.bonds | bonds)
    return Splits(places, frozenset(role for role in roles if table.named_column(role) is not None))


def _bonds(kind: str, cell: str) -> list[Bond]:
    """A cell may list the animals that were recorded together."""
    names = re.split("[+,;&]", cell) if kind == ANIMAL else [cell]
    return [Bond.of(kind, name) for name in names if label_key(name) not in (*MISSING, "-")]


def _kind(key: str) -> str | None:
    key = key.replace(" ", "")
    return ANIMAL if _ANIMAL_COLUMN.fullmatch(key) else "group" if _GROUP_COLUMN.fullmatch(key) else None


def _bond_columns(table: RoleTable) -> dict[int, str]:
    """The columns of animals all name the same animals, since one may be the resident here and the intruder there."""
    kinds = {}
    for column, key in enumerate(map(name_key, table.header)):
        is_animal = column == table.named_column("subject") or (key == "id" and not table.cells[column].is_unique)
        if (kind := ANIMAL if is_animal else _kind(key)) and column != table.column("video"):
            kinds[column] = kind
    return kinds


def _is_header(keys: list[str]) -> bool:
    return not set(keys).isdisjoint(VIDEO_COLUMNS) and any(key in _SPLIT_COLUMNS or _kind(key) for key in keys)
