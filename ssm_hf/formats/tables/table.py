"""Tables as people save them: any usual separator, decimal commas, titles above the header, empty rows."""

import csv
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.remembering import remembered
from ssm_hf.formats.spool import BLOCK_VALUES, block_slices, spooled, unload
from ssm_hf.formats.tables.body import FIRST_ROWS, FORMULA, clean_row, read_body
from ssm_hf.formats.tables.columns import USUAL_NAMES, name_key
from ssm_hf.formats.tables.header import Head, guess_head, head_of_samples
from ssm_hf.formats.tables.numbers import any_numbers, plain_numbers, shows_decimal_commas
from ssm_hf.formats.tables.sheets import TEXT, Sheet, open_sheets

logger = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2_000_000_000
_LINES_AT_ONCE = 8192

HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    """A table's header and cells.

    Attributes:
        header: Column names as written; all empty where the table has no header.
        cells: Stripped text, "" where empty. Columns are positions, and the index is the file's row numbers. A long
            table that was read as `compact` keeps its columns of plain numbers as floats, which `text` spells out.
        above: The rows above the header, such as a title or more header rows.
        decimal_comma: Whether 1,800 is taken to have a decimal comma where no other cell shows it.
        sheet: The sheet's name, if several were read.
        header_row: The number of the header's last row; 0 if there is none.
        roles: The name that --column gives for each role. Where the table has no such column, the usual names hold.
        stored: The bytes of the cells, which for a long table are mapped from a temporary file.
    """

    path: Path
    header: tuple[str, ...]
    cells: pd.DataFrame
    above: tuple[tuple[str, ...], ...] = ()
    decimal_comma: bool = False
    sheet: str = ""
    header_row: int = 0
    roles: Mapping[str, str] = field(default_factory=dict)
    stored: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)

    @property
    def source(self) -> str:
        return f"{self.path}, sheet {quote(self.sheet)}" if self.sheet else str(self.path)

    @cached_property
    def keys(self) -> list[str]:
        return [name_key(name) for name in self.header]

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has, whatever its case or punctuation."""
        for key in map(name_key, names):
            if self.keys.count(key) > 1:
                raise InputError(f"{self.source}: several columns are called {quote(key)}. Rename all but one.")
            if key in self.keys:
                return self.keys.index(key)
        return None

    def require(self, *names: str) -> int:
        if (column := self.find(*names)) is None:
            raise self._lacks(names[0], "Add one")
        return column

    def named_column(self, role: str) -> int | None:
        return self.find(self.roles[role]) if role in self.roles else None

    def column(self, role: str) -> int | None:
        """The column that the user gave this role, or else the one with a usual name for it."""
        if (named := self.named_column(role)) is not None:
            return named
        taken = {name_key(name) for name in self.roles.values()}
        return self.find(*(name for name in USUAL_NAMES.get(role, ()) if name not in taken))

    def require_column(self, role: str) -> int:
        if (column := self.column(role)) is None:
            raise self._lacks(self.roles.get(role, role), f"Name it with --column {role}=NAME")
        return column

    def text(self, column: int, most_rows: int | None = None) -> pd.Series:
        """A column's cells as text, also where they are kept as numbers."""
        cells = self.cells[column].iloc[:most_rows]
        return cells if cells.dtype == "str" else cells.astype(TEXT).astype("str").fillna("").replace("nan", "")

    def texts(self, column: int) -> pd.Series:
        """A column in which every cell must be filled."""
        self.refuse(self.cells[column] == "", column, "needs a value. Fill it in, or delete the row")
        return self.cells[column]

    def optional(self, column: int | None) -> pd.Series:
        """A column's cells, or empty ones if there is no such column."""
        return pd.Series("", index=self.cells.index, dtype="str") if column is None else self.text(column)

    def first_filled(self, column: int) -> pd.Series:
        """The first cells that hold something, to tell what a column is without reading it all."""
        cells = self.text(column, FIRST_ROWS)
        cells = cells if (cells != "").any() else self.text(column)
        return cells[cells != ""].iloc[:FIRST_ROWS]

    def numbers(self, columns: Sequence[int], *, missing: bool = False, infinite: bool = False) -> np.ndarray:
        """Float64 values [rows, columns]. Only with `missing` may cells be empty or NaN, and likewise `infinite`."""
        if not len(columns) or self.cells.empty:
            return np.empty((len(self.cells), len(columns)))

        def refuse(wrong: np.ndarray, cause: str) -> None:
            for column, own in zip(columns, wrong.reshape(len(columns), -1), strict=True):
                self.refuse(own, column, cause)

        try:
            values = spooled(self._plain_numbers(columns))
        except pa.ArrowInvalid:
            texts = pd.concat(map(self.text, columns), ignore_index=True)
            values = any_numbers(texts, self.decimal_comma, refuse).reshape(len(columns), -1).T.copy()
        for rows in block_slices(values) if not (missing and infinite) else ():
            wrong = (np.isnan(values[rows]) & (not missing)) | (np.isinf(values[rows]) & (not infinite))
            for row, at in np.argwhere(wrong)[:1]:
                raise self.cell_error(self.cells.index[rows][row], columns[at], "is not a finite number")
        return values

    def select(self, rows: pd.Series | np.ndarray | slice | list[int]) -> Self:
        """The table with only these rows, given as a mask or by their positions."""
        return replace(self, cells=self.cells.iloc[np.asarray(rows) if isinstance(rows, pd.Series) else rows])

    def groups(self, *keys: pd.Series) -> Iterator[tuple[Any, Self]]:
        """Each combination of the keys' values, in order of appearance, and the table with only its rows."""
        return ((key, replace(self, cells=cells)) for key, cells in self.cells.groupby(list(keys), sort=False))

    def with_column(self, column: int, values: Any) -> Self:
        cells = self.cells.copy(deep=False)
        cells[column] = values
        return replace(self, cells=cells)

    def error(self, row: object, cause: str) -> InputError:
        return InputError(f"{self.source}, row {row}: {cause}")

    def cell_error(self, row: object, column: int, cause: str) -> InputError:
        text = self.select([self.cells.index.get_loc(row)]).text(column).iloc[0]
        name = quote(self.header[column]) if self.header[column] else column + 1
        return self.error(row, f"{quote(text) if text else 'the empty cell'} in column {name} {cause}.")

    def refuse(self, wrong: pd.Series | np.ndarray, column: int, cause: str) -> None:
        """Raise for the column's first cell that is `wrong` [rows], if any is."""
        if wrong.any():
            raise self.cell_error(self.cells.index[wrong.argmax()], column, cause)

    def _lacks(self, name: str, mend: str) -> InputError:
        found = some(filter(None, self.header)) or "no header"
        return InputError(f"{self.source}: has no column called {quote(name)} (found {found}). {mend}.")

    def _plain_numbers(self, columns: Sequence[int]) -> Iterator[np.ndarray]:
        """Some rows at a time. What they have loaded of a mapped table is given back before the next."""
        arrays, step = [pa.array(self.cells[column].array) for column in columns], BLOCK_VALUES // len(self.header)
        has_commas = shows_decimal_commas((array[:FIRST_ROWS] for array in arrays), self.decimal_comma)
        for start in range(0, len(self.cells), step):
            yield np.column_stack([plain_numbers(array[start : start + step], has_commas) for array in arrays])
            unload(self.stored)


def read_tables(
    path: Path | str,
    is_header: HeaderTest | None = None,
    *,
    has_header: bool = True,
    compact: bool = False,
    max_bytes: int = MAX_TABLE_BYTES,
) -> list[Table]:
    """Read a CSV or TSV file, which may be gzipped, or the sheets of an xlsx workbook.

    The header is the first row whose `name_key`s pass `is_header`, and if some sheets have one, the rest are left out.
    Failing that it is the first row as wide as the table, unless that row is all numbers.
    """
    with open_sheets(path := Path(path), max_bytes) as sheets:
        found = [(sheet, _find_header(sheet, is_header)) for sheet in _filled(path, sheets)]
        if headed := [(sheet, at) for sheet, at in found if at is not None]:
            if others := [sheet.name for sheet, at in found if at is None]:
                logger.warning("%s: left out sheets without the expected header: %s.", path, some(others))
            heads = [(sheet, Head.at(sheet.top, at)) for sheet, at in headed]
        else:
            heads = [(sheet, guess_head(sheet.top) if has_header else Head([], 0, 0)) for sheet, _ in found]
        return [_read(sheet, head, len(heads) > 1, compact) for sheet, head in heads]


def read_table(path: Path | str, is_header: HeaderTest | None = None, **options: Any) -> Table:
    """The only one of `read_tables`."""
    tables = read_tables(path, is_header, **options)
    if len(tables) > 1:
        names = some(table.sheet for table in tables)
        raise InputError(f"{path}: has several sheets ({names}), but one table is needed. Join them, or keep one.")
    return tables[0]


def read_sample_table(path: Path, most_rows: int | None = None) -> Table:
    """Numbers under any preamble, with or without a header: all rows, or about the first `most_rows`.

    Of several sheets, the only one that is long enough to hold samples is read.
    """
    with open_sheets(path, MAX_TABLE_BYTES) as sheets:
        sheets = _filled(path, sheets)
        long = [sheet for sheet in sheets if 2 * len(sheet.top) > max(len(each.top) for each in sheets)]
        if len(long) > 1:
            names = some(sheet.name for sheet in long)
            raise InputError(f"{path}: has several sheets ({names}). Save each recording or sensor as its own file.")
        return _read(long[0], head_of_samples(long[0].top), len(sheets) > 1, compact=True, most_rows=most_rows)


@remembered(most=2)
def first_rows(path: Path | str, count: int = 10) -> list[list[str]]:
    """The first rows that hold something, to tell what kind of table a file is without reading it all."""
    with open_sheets(Path(path), MAX_TABLE_BYTES, count) as sheets:
        return [list(clean_row(cells)) for sheet in sheets for _, cells in sheet.top][:count]


def write_table(frame: pd.DataFrame, path: Path | str, decimals: int | None = None) -> None:
    """Write a CSV file, without the index, in which no text can run as a formula. `read_table` gives the text back."""

    def protect(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value

    def spelled(cells: pd.Series) -> np.ndarray:
        if decimals is not None and pd.api.types.is_float_dtype(cells):  # Arrow spells them several times as fast.
            return np.asarray(pa.array(cells).cast(pa.decimal128(38, decimals)).cast(pa.string()))
        safe = cells if pd.api.types.is_numeric_dtype(cells) else cells.map(protect)
        return safe.astype("str").to_numpy(na_value="")

    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(protect(str(name)) for name in frame.columns)
        for start in range(0, len(frame), _LINES_AT_ONCE):
            columns = (spelled(cells) for _, cells in frame.iloc[start : start + _LINES_AT_ONCE].items())
            writer.writerows(zip(*columns, strict=True))


def _filled(path: Path, sheets: list[Sheet]) -> list[Sheet]:
    if not any(sheet.top for sheet in sheets):
        raise InputError(f"{path}: is empty.")
    return [sheet for sheet in sheets if sheet.top]


def _find_header(sheet: Sheet, is_header: HeaderTest | None) -> int | None:
    rows = ([name_key(cell) for cell in cells] for _, cells in sheet.top)
    return next((at for at, keys in enumerate(rows) if is_header(keys)), None) if is_header else None


def _read(sheet: Sheet, head: Head, is_one_of_many: bool, compact: bool, most_rows: int | None = None) -> Table:
    body = sheet.top[head.body :]
    header = clean_row(head.names) or ("",) * max(len(cells) for _, cells in body)
    cells, stored = read_body(sheet, body[0][0] if body else sheet.top[-1][0] + 1, len(header), compact, most_rows)
    return Table(
        sheet.path,
        header,
        cells,
        above=tuple(clean_row(cells) for _, cells in sheet.top[: head.above]),
        decimal_comma=sheet.separator == ";",
        sheet=sheet.name if is_one_of_many else "",
        header_row=sheet.top[head.body - 1][0] if head.names else 0,
        stored=stored,
    )
