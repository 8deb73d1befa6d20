"""What people call the columns that several kinds of table share, and which column has each role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.tables.table import Table, name_key

VIDEO_COLUMNS = tuple(
    f"{thing}{ending}"
    for thing in ("video", "file", "media file", "recording", "movie", "clip", "session", "trial")
    for ending in ("", " name", "name", " id", "id", " file", "file", " file name", " filename", " path")
)
LABEL_COLUMNS = tuple(
    f"{thing}{ending}"
    for thing in ("label", "behavior", "behaviour", "action", "activity", "class", "annotation", "event", "category")
    for ending in ("", " name", "name", "s", " label", " type")
)
SUBJECT_WORDS = ("subject", "animal", "individual", "mouse", "rat", "person", "participant", "patient")
SUBJECT_COLUMNS = tuple(f"{thing}{ending}" for thing in SUBJECT_WORDS for ending in ("", " id", "id", " name"))
RATER_COLUMNS = (
    *(
        f"{thing}{ending}"
        for thing in ("rater", "observer", "annotator", "scorer", "coder", "labeler", "labeller", "experimenter")
        for ending in ("", " id", "id", " name", "name")
    ),
    *(f"{done} by" for done in ("rated", "observed", "annotated", "scored", "coded", "labeled", "labelled")),
)
FRAME_COLUMNS = (
    "frame",
    "frames",
    *(f"frame{gap}{ending}" for ending in ("number", "no", "nr", "num", "index", "idx", "id") for gap in (" ", "")),
)
RATE_COLUMNS = ("fps", "frame rate", "framerate", "video fps")
_USUAL_NAMES = {
    "video": VIDEO_COLUMNS,
    "label": LABEL_COLUMNS,
    "subject": SUBJECT_COLUMNS,
    "rater": RATER_COLUMNS,
    "frame": FRAME_COLUMNS,
}


@dataclass(frozen=True)
class RoleTable(Table):
    """A table, with the name that --column gives for each role. Where it has no such column, the usual names hold."""

    roles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, roles: Mapping[str, str]) -> Self:
        return cls(**vars(table), roles=roles)

    def named_column(self, role: str) -> int | None:
        return self.find(self.roles[role]) if role in self.roles else None

    def column(self, role: str) -> int | None:
        if (named := self.named_column(role)) is not None:
            return named
        taken = {name_key(name) for name in self.roles.values()}
        return self.find(*(name for name in _USUAL_NAMES.get(role, ()) if name not in taken))

    def require_column(self, role: str) -> int:
        if (column := self.column(role)) is None:
            raise InputError(
                f"{self.source}: has no column called {quote(self.roles.get(role, role))} "
                f"(found {some(filter(None, self.header)) or 'no header'}). Name it with --column {role}=NAME."
            )
        return column

    def optional(self, role: str) -> pd.Series:
        column = self.column(role)
        return pd.Series("", index=self.cells.index, dtype="str") if column is None else self.cells[column]

    def videos(self) -> pd.Series:
        """Each row's video. A table with no such column is about the video that its sheet or file is named after."""
        if (column := self.column("video")) is not None:
            return self.texts(column)
        return pd.Series(self.sheet or self.path.name, index=self.cells.index, dtype="str")

    def raters(self, videos: pd.Series) -> pd.Series:
        """Each row's rater, which may be empty only for a video in which no row has one."""
        raters, column = self.optional("rater"), self.column("rater")
        if column is not None:
            self.select(videos.isin(videos[raters != ""])).texts(column)
        spellings = {name.casefold(): name for name in raters.unique()[::-1]}
        return raters.map({name: spellings[name.casefold()] for name in raters.unique()})


def with_roles(keys: list[str], roles: Mapping[str, str]) -> list[str]:
    """A row's `name_key`s and the role of each that --column names, so that it is known for a header."""
    return keys + [role for role, name in roles.items() if name_key(name) in keys]


def optional_texts(table: Table, *names: str) -> pd.Series:
    column = table.find(*names)
    return pd.Series("", index=table.cells.index, dtype="str") if column is None else table.cells[column]


def read_frames(table: Table, columns: Sequence[int], *, missing: bool = False) -> np.ndarray:
    frames = table.numbers(columns, missing=missing)
    for row, column in np.argwhere(frames % 1 > 0)[:1]:
        raise table.cell_error(table.cells.index[row], columns[column], "is not a whole number of frames")
    return frames


def require_ordered(table: Table, times: np.ndarray, start: int, end: int) -> None:
    for row in table.cells.index[times[:, 1] < times[:, 0]][:1]:
        raise table.cell_error(row, end, f"puts the end before the start, {quote(table.cells.loc[row, start])}")
