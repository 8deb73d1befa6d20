"""Tables as people save them: any usual separator, decimal commas, titles above the header, empty rows."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.tables.numbers import parse_numbers
from ssm_hf.formats.tables.sheets import TOP_ROWS, Row, Sheet, open_sheets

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
    """

    path: Path
    header: tuple[str, ...]
    cells: pd.DataFrame
    above: tuple[tuple[str, ...], ...] = ()
    separator: str = ","
    sheet: str = ""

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

    def numbers(self, columns: Sequence[int], *, missing: bool = False) -> np.ndarray:
        """Finite float64 values [rows, columns]. With `missing`, cells that are empty or say NaN or NA give NaN."""
        if not len(columns) or self.cells.empty:
            return np.empty((len(self.cells), len(columns)))

        def refuse(position: int, cause: str) -> InputError:
            column, row = divmod(position, len(self.cells))
            return self.cell_error(self.cells.index[row], columns[column], cause)

        values = parse_numbers(pd.concat([self.cells[c] for c in columns], ignore_index=True), self.separator, refuse)
        bad = np.isinf(values) if missing else ~np.isfinite(values)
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
    table, unless that row is all numbers. Of several sheets, the first with such a header is read.
    """
    tables = read_tables(path, is_header, has_header=has_header, max_bytes=max_bytes)
    if len(tables) > 1:
        logger.warning("%s: read this sheet only, and not %s.", tables[0].source, some(t.sheet for t in tables[1:]))
    return tables[0]


def read_tables(
    path: Path | str, is_header: HeaderTest | None = None, *, has_header: bool = True, max_bytes: int = MAX_TABLE_BYTES
) -> list[Table]:
    """As `read_table`, for every sheet. If some have a header that passes `is_header`, the rest are left out."""
    path = Path(path)
    with open_sheets(path, max_bytes) as sheets:
        tops = [(sheet, top) for sheet in sheets if (top := list(islice(sheet.rows, TOP_ROWS)))]
        if not tops:
            raise InputError(f"{path}: is empty.")
        found = [(sheet, top, _find_header(top, is_header)) for sheet, top in tops]
        if any(at is not None for _, _, at in found):
            if others := [sheet.name for sheet, _, at in found if at is None]:
                logger.warning("%s: left out sheets without the expected header: %s.", path, some(others))
            found = [(sheet, top, at) for sheet, top, at in found if at is not None]
        elif has_header:
            found = [(sheet, top, _guess_header(top)) for sheet, top, _ in found]
        tables = [_build(path, sheet, top, at, max_bytes) for sheet, top, at in found]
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


def _guess_header(top: list[Row]) -> int | None:
    """The first row as wide as most are; None if it holds only numbers."""
    widths = [max(i for i, cell in enumerate(cells) if cell.strip()) for _, cells in top]
    usual = Counter(reversed(widths)).most_common(1)[0][0]
    at = next(at for at, width in enumerate(widths) if width >= usual)
    numeric = all(re.fullmatch(r"[-+\d.,]+(e[-+]?\d+)?|nan|", cell.strip().lower()) for cell in top[at][1])
    return None if numeric else at


def _build(path: Path, sheet: Sheet, top: list[Row], at: int | None, max_bytes: int) -> Table:
    header = _clean(top[at][1]) if at is not None else ("",) * max(len(cells) for _, cells in top)
    above = tuple(_clean(cells) for _, cells in top[: at or 0])
    table = Table(path, header, pd.DataFrame(), above, sheet.separator, sheet.name)
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{table.source}: has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}.")
    rows = _fitted(table, chain(top[0 if at is None else at + 1 :], sheet.rows), max_bytes)
    # Python's strings take several times the memory of Arrow's, so only a block of them exists at a time.
    blocks = [_block([], len(header))]
    while block := list(islice(rows, _CELLS_AT_ONCE // len(header))):
        blocks.append(_block(block, len(header)))
    return replace(table, cells=pd.concat(blocks))


def _fitted(table: Table, rows: Iterable[Row], max_bytes: int) -> Iterator[Row]:
    """Rows as wide as the header."""
    width = len(table.header)
    max_rows = max_bytes // (2 * width)  # Short rows under a wide header would otherwise grow without bound.
    for count, (number, cells) in enumerate(rows):
        if count == max_rows:
            raise table.error(number, f"the table has more than the {max_bytes // 2:,} cells allowed. Split it.")
        if len(cells) != width:
            if table.separator and any(map(str.strip, cells[width:])):
                raise table.error(
                    number,
                    f"has {len(cells)} cells, but the table has {width} columns. "
                    f"Put quotes around any value that holds {table.separator!r}.",
                )
            cells = cells[:width] + [""] * (width - len(cells))
            if not any(map(str.strip, cells)):
                continue
        yield number, cells


def _block(rows: list[Row], width: int) -> pd.DataFrame:
    # One long column is cleaned and then cut up, which keeps a table of thousands of columns quick.
    columns = zip(*(cells for _, cells in rows), strict=True)
    flat = pd.Series(list(chain.from_iterable(columns)), dtype="str").str.strip()
    if flat.str.startswith("'").any():
        flat = flat.str.replace(f"^'({_FORMULA})", r"\1", regex=True)
    index = pd.Index([number for number, _ in rows], dtype="int64")
    return pd.DataFrame({i: flat.array[i * len(rows) : (i + 1) * len(rows)] for i in range(width)}, index=index)
