"""A table with millions of rows. Columns of plain numbers become numbers as they are read, and their text is let go."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ssm_hf.errors import InputError
from ssm_hf.formats.spool import Spool, block_slices, spooled, taken
from ssm_hf.formats.tables.numbers import PlainNumbers, are_certain
from ssm_hf.formats.tables.table import Cells, OpenTable, Table, joined_cells, not_allowed

FIRST_ROWS = 2000


@dataclass(frozen=True)
class _Parsed:
    """Some columns as `values` [rows, any], with each one's place in those and the decimal marks that it shows."""

    values: np.ndarray
    places: Mapping[int, int]
    marks: Mapping[int, set[str]]
    read_text: Callable[[Sequence[int]], pd.DataFrame]


@dataclass(frozen=True)
class LongTable:
    """Gives what a `Table` would. Text that was let go is read again where a number is in doubt, or for a message.

    Attributes:
        top: The header, and more than `FIRST_ROWS` rows if there are so many.
        kept: Every row of the columns that stayed text.
    """

    top: Table
    kept: pd.DataFrame
    parsed: _Parsed | None = field(default=None, repr=False)

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(table, table.cells)

    @classmethod
    def read(cls, opened: OpenTable, numbers: Iterable[int] | None = None, texts: Iterable[int] = ()) -> Self:
        """Name the columns that are needed as `numbers` and as `texts`, or leave it to the first rows to tell."""
        if not opened.head.separator:  # A workbook is too slow to read twice.
            return cls.of(opened.read())
        first: list[Cells] = []
        for cells in opened.blocks:
            first.append(cells)
            if sum(len(each.rows) for each in first[:-1]) > 2 * FIRST_ROWS:
                break
        else:
            return cls.of(replace(opened.head, cells=joined_cells(first, range(len(opened.head.header)))))
        top = replace(opened.head, cells=joined_cells(first[:-1], range(len(opened.head.header))))
        if numbers is None:
            numbers = [column for column in top.cells if _holds_numbers(top, column)]
            texts = sorted(set(top.cells) - set(numbers))
        return cls(top, *_parse(opened, chain(first, opened.blocks), sorted(set(numbers)), list(texts)))

    @property
    def header(self) -> tuple[str, ...]:
        return self.top.header

    @property
    def source(self) -> str:
        return self.top.source

    @property
    def rows(self) -> pd.Index:
        """The file's row numbers."""
        return self.kept.index

    def text(self, *columns: int) -> Table:
        """Every row of at least these columns."""
        lacking = [column for column in dict.fromkeys(columns) if column not in self.kept]
        if not lacking or self.parsed is None:
            return replace(self.top, cells=self.kept)
        return replace(self.top, cells=self.kept.join(self.parsed.read_text(lacking)))

    def filled_cells(self, column: int) -> pd.Series:
        """The first cells that hold something, to tell what a column is without reading it all."""
        cells = self.top.cells[column].iloc[:FIRST_ROWS]
        if not (filled := cells != "").any():
            cells = self.text(column).cells[column]
            filled = cells != ""
        return cells if filled.all() and len(cells) <= FIRST_ROWS else cells[filled].iloc[:FIRST_ROWS]

    def numbers(self, columns: Sequence[int], *, missing: bool = False, infinite: bool = False) -> np.ndarray:
        """As `Table.numbers`."""
        return spooled(self.number_blocks(columns, missing=missing, infinite=infinite))

    def number_blocks(
        self, columns: Sequence[int], *, missing: bool = False, infinite: bool = False
    ) -> Iterator[np.ndarray]:
        """The `numbers`, some rows at a time."""
        parsed, others = self.parsed, self._beside_parsed(columns)
        if parsed is None or others is None:
            values = self.text(*columns).numbers(columns, missing=missing, infinite=infinite)
            yield from (values[rows] for rows in block_slices(values))
            return
        places = [parsed.places.get(column, 0) for column in columns]
        for rows in block_slices(parsed.values):
            values = parsed.values[rows].take(places, axis=1)
            for at, own in others.items():
                values[:, at] = own[rows]
            if not_allowed(values, missing, infinite) is not None:
                self.text(*columns).numbers(columns, missing=missing, infinite=infinite)  # Names the cell.
            yield values

    def cell_error(self, position: int | np.integer, column: int, cause: str) -> InputError:
        return self.text(column).cell_error(self.rows[position], column, cause)

    def select(self, rows: np.ndarray) -> Self:
        """The table with only the rows where the mask is true."""
        if rows.all():
            return self
        parsed = self.parsed and replace(self.parsed, values=taken(self.parsed.values, np.flatnonzero(rows)))
        return replace(self, top=self.top.select(rows[: len(self.top.cells)]), kept=self.kept[rows], parsed=parsed)

    def with_text(self, column: int, cells: pd.Series) -> Self:
        """With other cells in a column that holds no plain numbers."""
        top, kept = self.top.cells.copy(deep=False), self.kept.copy(deep=False)
        top[column], kept[column] = cells.iloc[: len(top)], cells
        return replace(self, top=replace(self.top, cells=top), kept=kept)

    def _beside_parsed(self, columns: Sequence[int]) -> dict[int, np.ndarray] | None:
        """The numbers of the columns that stayed text, by position. None if all must be read from their text."""
        if self.parsed is None or not (parsed := self.parsed.places.keys() & columns):
            return None
        others, marks = {}, set[str]().union(*(self.parsed.marks[column] for column in parsed))
        for at, column in enumerate(columns):
            if column not in parsed:
                reader = PlainNumbers()
                if column not in self.kept or (values := reader.read(pa.array(self.kept[column]))) is None:
                    return None
                others[at], marks = values, marks | reader.marks
        return others if are_certain(marks, self.top.separator) else None


def _holds_numbers(table: Table, column: int) -> bool:
    cells = table.cells[column].iloc[:FIRST_ROWS]
    return bool((cells != "").any()) and PlainNumbers().read(pa.array(cells)) is not None


def _parse(
    opened: OpenTable, blocks: Iterable[Cells], numbers: list[int], texts: list[int]
) -> tuple[pd.DataFrame, _Parsed]:
    readers, places = {column: PlainNumbers() for column in numbers}, {c: at for at, c in enumerate(numbers)}
    spool, kept = Spool(), []
    for cells in blocks:
        values = np.empty((len(numbers), len(cells.rows)))
        for column, at in list(places.items()):
            if (own := readers[column].read(cells.columns[column])) is None:
                del places[column]
            else:
                values[at] = own
        spool.add(values.T)
        kept.append(cells.only(texts))
    marks = {column: readers[column].marks for column in places}
    return joined_cells(kept, texts), _Parsed(spool.array(), places, marks, opened.read_again)
