"""Tables as people save them: any usual separator, decimal commas, titles above the header, empty rows."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.tables.header import Head, guess_head, head_of_samples
from ssm_hf.formats.tables.numbers import parse_numbers
from ssm_hf.formats.tables.sheets import TOP_ROWS, Block, Row, Sheet, open_sheets

logger = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
_CELLS_AT_ONCE = 500_000
# A spreadsheet runs text that starts with one of these signs, unless an apostrophe comes first.
_LINES_AT_ONCE = 8192
_FORMULA = r"'*\s*[=+\-@]"
_WORD = re.compile(r"[^\W_]+")

HeaderTest = Callable[[list[str]], bool]


def name_key(name: str) -> str:
    """A column's name without case or punctuation: "Start_Time (s)" gives "start time s"."""
    return " ".join(_WORD.findall(name.casefold()))


@lru_cache(maxsize=64)
def _keys(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(name_key, names))


@dataclass(frozen=True)
class Table:
    """A table's cells as text.

    Attributes:
        path: The file.
        header: Column names as written; all empty where the table has no header.
        cells: Stripped text, "" where empty. Columns are positions, and the index is the file's row numbers.
        above: The rows above the header, such as a title or more header rows.
        separator: What divides the cells; empty for a workbook.
        sheet: The sheet's name, if several were read.
        header_row: The number of the header's last row; 0 if there is none.
    """

    path: Path
    header: tuple[str, ...]
    cells: pd.DataFrame
    above: tuple[tuple[str, ...], ...] = ()
    separator: str = ","
    sheet: str = ""
    header_row: int = 0

    @property
    def source(self) -> str:
        return f"{self.path}, sheet {quote(self.sheet)}" if self.sheet else str(self.path)

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the header has, whatever its case or punctuation."""
        keys = _keys(self.header)
        for key in _keys(names):
            if keys.count(key) > 1:
                raise InputError(f"{self.source}: several columns are called {quote(key)}. Rename all but one.")
            if key in keys:
                return keys.index(key)
        return None

    def require(self, *names: str) -> int:
        """As `find`, for a column that must be there."""
        column = self.find(*names)
        if column is None:
            found = some(filter(None, self.header)) or "no header"
            raise InputError(f"{self.source}: has no column called {quote(names[0])} (found {found}). Add one.")
        return column

    def texts(self, column: int) -> pd.Series:
        """A column in which every cell must be filled."""
        empty = self.cells[column] == ""
        if empty.any():
            raise self.cell_error(empty.idxmax(), column, "needs a value. Fill it in, or delete the row")
        return self.cells[column]

    def numbers(self, columns: Sequence[int], *, missing: bool = False, infinite: bool = False) -> np.ndarray:
        """Float64 values [rows, columns], which must be finite unless `infinite`.

        With `missing`, cells that are empty or say NaN or NA give NaN.
        """
        if not len(columns) or self.cells.empty:
            return np.empty((len(self.cells), len(columns)))

        def refuse(position: int, cause: str) -> InputError:
            column, row = divmod(position, len(self.cells))
            return self.cell_error(self.cells.index[row], columns[column], cause)

        values = parse_numbers([self.cells[column] for column in columns], self.separator, refuse)
        if (position := not_allowed(values, missing, infinite)) is not None:
            raise refuse(position, "is not a finite number")
        return values.reshape(len(columns), -1).T

    def select(self, rows: pd.Series | np.ndarray) -> Self:
        """The table with only the rows where the mask is true."""
        return replace(self, cells=self.cells[rows])

    def error(self, row: object, cause: str) -> InputError:
        return InputError(f"{self.source}, row {row}: {cause}")

    def cell_error(self, row: object, column: int, cause: str) -> InputError:
        text = self.cells.loc[row, column]
        name = quote(self.header[column]) if self.header[column] else column + 1
        return self.error(row, f"{quote(text) if text else 'the empty cell'} in column {name} {cause}.")


@dataclass(frozen=True)
class Cells:
    """Some of a table's rows: their numbers, and the stripped text of each column."""

    rows: pd.Index
    columns: Mapping[int, pa.Array]

    def only(self, columns: Iterable[int]) -> "Cells":
        return Cells(self.rows, {column: self.columns[column] for column in columns})


@dataclass(frozen=True)
class OpenTable:
    """A table of which only the `head` is read, which has no cells. Its `blocks` can be read once."""

    head: Table
    blocks: Iterator[Cells]
    open_again: Callable[[], AbstractContextManager["OpenTable"]]

    def read(self) -> Table:
        return replace(self.head, cells=joined_cells(list(self.blocks), range(len(self.head.header))))

    def read_again(self, columns: Sequence[int]) -> pd.DataFrame:
        with self.open_again() as again:
            return joined_cells([cells.only(columns) for cells in again.blocks], columns)


def joined_cells(parts: Sequence[Cells], columns: Iterable[int]) -> pd.DataFrame:
    """As `Table.cells`."""
    joined = {at: pa.chunked_array([part.columns[at] for part in parts], pa.large_string()) for at in columns}
    index = parts[0].rows.append([part.rows for part in parts[1:]]) if parts else pd.RangeIndex(0)
    return pd.DataFrame({at: pd.array(column, dtype="str") for at, column in joined.items()}, index=index, copy=False)


def not_allowed(values: np.ndarray, missing: bool, infinite: bool) -> int | None:
    """The first place of a NaN, unless values may be `missing`, or of an infinity, unless they may be `infinite`."""
    if missing and infinite:
        return None
    bad = np.isinf(values) if missing else np.isnan(values) if infinite else ~np.isfinite(values)
    return int(bad.argmax()) if bad.any() else None


def read_table(
    path: Path | str, is_header: HeaderTest | None = None, *, has_header: bool = True, max_bytes: int = MAX_TABLE_BYTES
) -> Table:
    """Read a CSV or TSV file, which may be gzipped, or a sheet of an xlsx workbook.

    The header is the first row whose `name_key`s pass `is_header`. Failing that it is the first row as wide as the
    table, unless that row is all numbers. Of several sheets, the only one with such a header is read.
    """
    with open_table(path, is_header, has_header=has_header, max_bytes=max_bytes) as opened:
        return opened.read()


def read_tables(
    path: Path | str, is_header: HeaderTest | None = None, *, has_header: bool = True, max_bytes: int = MAX_TABLE_BYTES
) -> list[Table]:
    """As `read_table`, for every sheet. If some have a header that passes `is_header`, the rest are left out."""
    with _open_tables(Path(path), is_header, has_header, max_bytes) as tables:
        return [opened.read() for opened in tables]


@contextmanager
def open_table(
    path: Path | str, is_header: HeaderTest | None = None, *, has_header: bool = True, max_bytes: int = MAX_TABLE_BYTES
) -> Iterator[OpenTable]:
    """The table that `read_table` reads."""
    with _open_tables(Path(path), is_header, has_header, max_bytes) as tables:
        if len(tables) > 1:
            names = some(opened.head.sheet for opened in tables)
            raise InputError(f"{path}: has several sheets ({names}), but one table is needed. Join them, or keep one.")
        yield tables[0]


@contextmanager
def open_sample_table(path: Path, most_rows: int | None = None) -> Iterator[OpenTable]:
    """As `open_table`, for numbers under any preamble, with or without a header; or for about the first `most_rows`.

    Of several sheets, the only one that is long enough to hold samples is read.
    """
    with open_sheets(path, MAX_TABLE_BYTES) as sheets:
        tops = _tops(path, sheets)
        longest = max(len(top) for _, top in tops)
        long = [(sheet, top) for sheet, top in tops if 2 * len(top) > longest]
        if len(long) > 1:
            names = some(sheet.name for sheet, _ in long)
            raise InputError(f"{path}: has several sheets ({names}). Save each recording or sensor as its own file.")
        sheet, top = long[0]
        sheet = sheet if len(tops) > 1 else replace(sheet, name="")
        head, blocks = _open(path, sheet, top, head_of_samples(top), MAX_TABLE_BYTES, most_rows)
        yield OpenTable(head, blocks, partial(open_sample_table, path, most_rows))


@contextmanager
def _open_tables(
    path: Path, is_header: HeaderTest | None, has_header: bool, max_bytes: int
) -> Iterator[list[OpenTable]]:
    with open_sheets(path, max_bytes) as sheets:
        found = [(sheet, top, _find_header(top, is_header)) for sheet, top in _tops(path, sheets)]
        if any(at is not None for _, _, at in found):
            if others := [sheet.name for sheet, _, at in found if at is None]:
                logger.warning("%s: left out sheets without the expected header: %s.", path, some(others))
            found = [(sheet, top, at) for sheet, top, at in found if at is not None]
        tables, again = [], partial(open_table, path, is_header, has_header=has_header, max_bytes=max_bytes)
        for sheet, top, at in found:
            sheet = sheet if len(found) > 1 else replace(sheet, name="")
            head = guess_head(top) if at is None and has_header else Head.at(top, at)
            tables.append(OpenTable(*_open(path, sheet, top, head, max_bytes), again))
        yield tables


def first_rows(path: Path | str, count: int = 10) -> list[list[str]]:
    """The first rows that hold something, to tell what kind of table a file is without reading it all."""
    with open_sheets(Path(path), MAX_TABLE_BYTES) as sheets:
        rows = chain.from_iterable(sheet.rows for sheet in sheets)
        return [list(_clean(cells)) for _, cells in islice(rows, count)]


def write_table(frame: pd.DataFrame, path: Path | str, decimals: int | None = None) -> None:
    """Write a CSV file, without the index, in which no text can run as a formula. `read_table` gives the text back.

    With `decimals`, every float has that many, and Arrow writes the lines ten times as fast as pandas would.
    """

    def protect(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

    safe, header = frame.set_axis(range(frame.shape[1]), axis=1), [protect(str(name)) for name in frame.columns]
    for place, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe[place] = safe[place].map(protect)
    if decimals is None:
        safe.to_csv(path, index=False, header=header, encoding="utf-8", lineterminator="\n")
        return
    columns = [pa.array(column, from_pandas=True) for _, column in safe.items()]
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(header)
        file.flush()
        for batch in pa.table(columns, list(map(str, safe))).to_batches(_LINES_AT_ONCE):
            fixed = [c.cast(pa.decimal128(38, decimals)) if pa.types.is_floating(c.type) else c for c in batch.columns]
            options = pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(pa.table(fixed, batch.schema.names), file.buffer, options)


def _clean(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(re.sub(f"^'({_FORMULA})", r"\1", cell) if "'" in cell else cell for cell in map(str.strip, cells))


def _find_header(top: list[Row], is_header: HeaderTest | None) -> int | None:
    if is_header is None:
        return None
    return next((at for at, (_, cells) in enumerate(top) if is_header([name_key(cell) for cell in cells])), None)


def _tops(path: Path, sheets: list[Sheet]) -> list[tuple[Sheet, list[Row]]]:
    tops = [(sheet, top) for sheet in sheets if (top := list(islice(sheet.rows, TOP_ROWS)))]
    if not tops:
        raise InputError(f"{path}: is empty.")
    return tops


def _open(
    path: Path, sheet: Sheet, top: list[Row], head: Head, max_bytes: int, most_rows: int | None = None
) -> tuple[Table, Iterator[Cells]]:
    header = _clean(head.names) or ("",) * max(len(cells) for _, cells in top[head.body :])
    above = tuple(_clean(cells) for _, cells in top[: head.above])
    header_row = top[head.body - 1][0] if head.names else 0
    table = Table(path, header, pd.DataFrame(), above, sheet.separator, sheet.name, header_row)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{table.source}: has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}.")
    rest = sheet.rest(top[-1][0], len(header)) if sheet.rest and len(top) == TOP_ROWS else iter([sheet.rows])
    return table, _cells(table, _blocks(table, chain([iter(top[head.body :])], rest)), max_bytes, most_rows)


def _cells(table: Table, blocks: Iterable[Block], max_bytes: int, most_rows: int | None) -> Iterator[Cells]:
    width, count = len(table.header), 0
    for block in blocks:
        rows, columns = _cleaned(block)
        count += len(rows)
        if 2 * count * width > max_bytes:  # Short rows under a wide header would otherwise grow without bound.
            raise table.error(rows[-1], f"the table has more than the {max_bytes // 2:,} cells allowed. Split it.")
        if len(rows):
            index = pd.RangeIndex(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else pd.Index(rows)
            yield Cells(index, dict(enumerate(columns)))
        if most_rows and count >= most_rows:
            break


def _blocks(table: Table, pieces: Iterable[Block | Iterator[Row]]) -> Iterator[Block]:
    for piece in pieces:
        if isinstance(piece, Block):
            yield piece
            continue
        # Python's strings take several times the memory of Arrow's, so only a block of them exists at a time.
        fitted = _fitted(table, piece)
        while rows := list(islice(fitted, _CELLS_AT_ONCE // len(table.header))):
            columns = zip(*(cells for _, cells in rows), strict=True)
            yield Block([number for number, _ in rows], [pa.array(cells, pa.large_string()) for cells in columns])


def _fitted(table: Table, rows: Iterable[Row]) -> Iterator[Row]:
    """Rows as wide as the header."""
    width = len(table.header)
    for number, cells in rows:
        if len(cells) != width:
            if table.separator and any(map(str.strip, cells[width:])):
                raise table.error(
                    number,
                    f"has {len(cells)} cells, but the table has {width} columns. "
                    f"Put quotes around any value that holds {table.separator!r}.",
                )
            cells = cells[:width] + [""] * (width - len(cells))
        yield number, cells


def _cleaned(block: Block) -> tuple[np.ndarray, list[pa.Array]]:
    """The numbers and stripped columns of the rows that hold something."""
    columns = list(map(_stripped, block.columns))
    rows = np.arange(block.rows.start, block.rows.stop) if isinstance(block.rows, range) else np.array(block.rows)
    filled = np.zeros(len(rows), bool)
    for column in columns:
        filled |= pc.binary_length(column).to_numpy() > 0
        if filled.all():
            return rows, columns
    return rows[filled], [column.filter(filled) for column in columns]


def _stripped(cells: pa.Array) -> pa.Array:
    text = np.frombuffer(cells.buffers()[2] or b"", np.int8)
    # As signed bytes, spaces, apostrophes and all that is not ASCII come before whatever numbers are made of.
    if not len(text) or text.min() > ord("'"):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1") if ord("'") in text else cells
