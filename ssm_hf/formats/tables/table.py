"""Tables as people save them: any usual separator, decimal commas, titles above the header, empty rows."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.tables.header import Head, guess_head, head_of_samples
from ssm_hf.formats.tables.numbers import parse_numbers
from ssm_hf.formats.tables.sheets import TOP_ROWS, Block, Row, Sheet, open_sheets

logger = logging.getLogger(__name__)

MAX_TABLE_BYTES = 2_000_000_000
MAX_COLUMNS = 20_000
_CELLS_AT_ONCE = 500_000
# A spreadsheet runs text that starts with one of these signs, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@]"

HeaderTest = Callable[[list[str]], bool]


def name_key(name: str) -> str:
    """A column's name without case or punctuation: "Start_Time (s)" gives "start time s"."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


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
        keys = [name_key(name) for name in self.header]
        for key in map(name_key, names):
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

        values = parse_numbers(pd.concat([self.cells[c] for c in columns], ignore_index=True), self.separator, refuse)
        if not ((missing and infinite) or np.isfinite(values).all()):
            bad = (np.isinf(values) & (not infinite)) | (np.isnan(values) & (not missing))
            if bad.any():
                raise refuse(int(bad.argmax()), "is not a finite number")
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


def read_table(
    path: Path | str, is_header: HeaderTest | None = None, *, has_header: bool = True, max_bytes: int = MAX_TABLE_BYTES
) -> Table:
    """Read a CSV or TSV file, which may be gzipped, or a sheet of an xlsx workbook.

    The header is the first row whose `name_key`s pass `is_header`. Failing that it is the first row as wide as the
    table, unless that row is all numbers. Of several sheets, the only one with such a header is read.
    """
    tables = read_tables(path, is_header, has_header=has_header, max_bytes=max_bytes)
    if len(tables) > 1:
        names = some(table.sheet for table in tables)
        raise InputError(f"{path}: has several sheets ({names}), but one table is needed. Join them, or keep one.")
    return tables[0]


def read_sample_table(path: Path, most_rows: int | None = None) -> Table:
    """As `read_table`, for numbers under any preamble, with or without a header; or for about the first `most_rows`.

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
        table = _build(path, sheet, top, head_of_samples(top), MAX_TABLE_BYTES, most_rows)
    return table if len(tops) > 1 else replace(table, sheet="")


def read_tables(
    path: Path | str, is_header: HeaderTest | None = None, *, has_header: bool = True, max_bytes: int = MAX_TABLE_BYTES
) -> list[Table]:
    """As `read_table`, for every sheet. If some have a header that passes `is_header`, the rest are left out."""
    path = Path(path)
    with open_sheets(path, max_bytes) as sheets:
        found = [(sheet, top, _find_header(top, is_header)) for sheet, top in _tops(path, sheets)]
        if any(at is not None for _, _, at in found):
            if others := [sheet.name for sheet, _, at in found if at is None]:
                logger.warning("%s: left out sheets without the expected header: %s.", path, some(others))
            found = [(sheet, top, at) for sheet, top, at in found if at is not None]
        tables = [
            _build(path, sheet, top, guess_head(top) if at is None and has_header else Head.at(top, at), max_bytes)
            for sheet, top, at in found
        ]
    return tables if len(tables) > 1 else [replace(tables[0], sheet="")]


def first_rows(path: Path | str, count: int = 10) -> list[list[str]]:
    """The first rows that hold something, to tell what kind of table a file is without reading it all."""
    with open_sheets(Path(path), MAX_TABLE_BYTES) as sheets:
        rows = chain.from_iterable(sheet.rows for sheet in sheets)
        return [list(_clean(cells)) for _, cells in islice(rows, count)]


def write_table(frame: pd.DataFrame, path: Path | str, float_format: str | None = None) -> None:
    """Write a CSV file, without the index, in which no text can run as a formula. `read_table` gives the text back."""

    def protect(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

    safe = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(protect))
    header = [protect(str(name)) for name in frame.columns]
    safe.to_csv(path, index=False, header=header, float_format=float_format, encoding="utf-8", lineterminator="\n")


def _clean(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(re.sub(f"^'({_FORMULA})", r"\1", cell.strip()) for cell in cells)


def _find_header(top: list[Row], is_header: HeaderTest | None) -> int | None:
    if is_header is None:
        return None
    return next((at for at, (_, cells) in enumerate(top) if is_header([name_key(cell) for cell in cells])), None)


def _tops(path: Path, sheets: list[Sheet]) -> list[tuple[Sheet, list[Row]]]:
    tops = [(sheet, top) for sheet in sheets if (top := list(islice(sheet.rows, TOP_ROWS)))]
    if not tops:
        raise InputError(f"{path}: is empty.")
    return tops


def _build(path: Path, sheet: Sheet, top: list[Row], head: Head, max_bytes: int, most_rows: int | None = None) -> Table:
    header = _clean(head.names) or ("",) * max(len(cells) for _, cells in top[head.body :])
    above = tuple(_clean(cells) for _, cells in top[: head.above])
    header_row = top[head.body - 1][0] if head.names else 0
    table = Table(path, header, pd.DataFrame(), above, sheet.separator, sheet.name, header_row)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{table.source}: has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}.")
    rest = sheet.rest(top[-1][0], len(header)) if sheet.rest and len(top) == TOP_ROWS else iter([sheet.rows])
    numbers, parts, count = [np.empty(0, np.int64)], [], 0
    for block in _blocks(table, chain([iter(top[head.body :])], rest)):
        rows, cells = _cleaned(block, len(header))
        numbers.append(rows)
        parts.append([cells.slice(column * len(rows), len(rows)) for column in range(len(header))])
        count += len(rows)
        if 2 * count * len(header) > max_bytes:  # Short rows under a wide header would otherwise grow without bound.
            raise table.error(rows[-1], f"the table has more than the {max_bytes // 2:,} cells allowed. Split it.")
        if most_rows and count >= most_rows:
            break
    columns = (pa.chunked_array([part[column] for part in parts], pa.large_string()) for column in range(len(header)))
    texts = {at: pd.array(column, dtype="str") for at, column in enumerate(columns)}
    return replace(table, cells=pd.DataFrame(texts, index=np.concatenate(numbers), copy=False))


def _blocks(table: Table, pieces: Iterable[Block | Iterator[Row]]) -> Iterator[Block]:
    for piece in pieces:
        if isinstance(piece, Block):
            yield piece
            continue
        # Python's strings take several times the memory of Arrow's, so only a block of them exists at a time.
        fitted = _fitted(table, piece)
        while rows := list(islice(fitted, _CELLS_AT_ONCE // len(table.header))):
            cells = chain.from_iterable(zip(*(cells for _, cells in rows), strict=True))
            yield Block([number for number, _ in rows], pa.array(list(cells), pa.large_string()))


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


def _cleaned(block: Block, width: int) -> tuple[np.ndarray, pa.Array]:
    """The numbers and stripped cells of the rows that hold something."""
    # One long column is cleaned and then cut up, which keeps a table of thousands of columns quick.
    cells, text = block.cells, np.frombuffer(block.cells.buffers()[2] or b"", np.int8)
    # As signed bytes, spaces, apostrophes and all that is not ASCII come before whatever numbers are made of.
    if len(text) and text.min() <= ord("'"):
        cells = pc.utf8_trim_whitespace(cells)
        if pc.any(pc.starts_with(cells, "'")).as_py():
            cells = pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
    filled = pc.binary_length(cells[: len(block.rows)]).to_numpy() > 0
    if not filled.all():
        filled = pc.binary_length(cells).to_numpy().reshape(width, -1).any(axis=0)
    rows = np.arange(block.rows.start, block.rows.stop) if isinstance(block.rows, range) else np.array(block.rows)
    return (rows, cells) if filled.all() else (rows[filled], cells.filter(np.tile(filled, width)))
