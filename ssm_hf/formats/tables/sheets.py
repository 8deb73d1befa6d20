"""The rows of a CSV, TSV or xlsx file as text, numbered as a spreadsheet program shows them."""

import csv
import datetime
import gzip
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from ssm_hf.errors import InputError
from ssm_hf.formats.unread import refuse_unread

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".xlsx")
MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 20_000
MAX_WORKBOOK_BYTES = 200_000_000  # Unpacked.
MAX_WORKBOOK_CELLS = 20_000_000
TOP_ROWS = 200  # The separator and the header are looked for in these.
HOURS_OR_MINUTES = "(h:mm)"  # Follows a time that a spreadsheet took for hours and minutes when it was typed.
_BLOCK_CELLS = 500_000
_FEWEST_BLOCK_ROWS = 500  # Each column of a block costs time, so a very wide table has larger blocks.
TEXT = pd.ArrowDtype(pa.large_string())  # pandas reads this type without making a Python string of each cell.
_SPACED_NUMBERS = re.compile(r" *[-+\d.e]+(?: +(?:[-+\d.e]+|nan))+\s*", re.IGNORECASE)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    """A sheet of a workbook, which has no `separator`, or a text file, which has no `name`.

    Attributes:
        top: The first rows that hold something.
        blocks: From a row's number and a width, to that row and all below it. The index has their numbers.
    """

    path: Path
    max_bytes: int
    name: str
    separator: str
    top: list[Row]
    blocks: Callable[[int, int], Iterator[pd.DataFrame]]


def open_sheets(path: Path, max_bytes: int, top_rows: int = TOP_ROWS) -> AbstractContextManager[list[Sheet]]:
    """The visible sheets of a workbook, or a text file as one sheet."""
    if not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}. A table is needed here.")
    _require_size(path, path.stat().st_size, max_bytes)
    refuse_unread([path])
    return (_open_workbook if path.suffix.lower() == ".xlsx" else _open_text)(path, max_bytes, top_rows)


def _require_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path}: holds more than the {max_bytes / 1e6:,.0f} MB allowed for this table. Split it.")


def _block_rows(path: Path, width: int) -> int:
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    return max(_BLOCK_CELLS // width, _FEWEST_BLOCK_ROWS)


@contextmanager
def _open_text(path: Path, max_bytes: int, top_rows: int) -> Iterator[list[Sheet]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = _Text(path, file, max_bytes)
            separator = _separator(list(islice(text, TOP_ROWS)))
            rows = (row for row in _text_rows(text.rewound(), separator) if any(map(str.strip, row[1])))
            yield [
                Sheet(
                    path, max_bytes, "", separator, list(islice(rows, top_rows)), partial(_text_blocks, text, separator)
                )
            ]
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: is cut off or is not a gzip file ({error}). Copy it again.") from None


@dataclass
class _Text:
    """A text file that is read within the limits, and with each accent spelled in one way."""

    path: Path
    file: IO[str]
    max_bytes: int
    characters: int = 0
    has_open_quotes: bool = False  # Whether some line ended within quotes.

    def rewound(self) -> "_Text":
        self.file.seek(0)
        return _Text(self.path, self.file, self.max_bytes)

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def read(self, characters: int = 0) -> str:
        """So many characters, and then the rest of the line."""
        text, line = self.file.read(characters), self.file.readline(MAX_LINE_CHARACTERS)
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"{self.path}: has a line of over {MAX_LINE_CHARACTERS:,} characters. Is it a table?")
        text += line
        self.characters += len(text)
        self.has_open_quotes |= '"' in text and any(each.count('"') % 2 for each in text.split("\n"))
        _require_size(self.path, self.characters, self.max_bytes)
        return unicodedata.normalize("NFC", text)


def _separator(lines: list[str]) -> str:
    """The one that splits most lines alike. Semicolons come before commas, which beside them are decimal marks.

    The sniffers of `csv` and DuckDB are misled by decimal commas, or by short rows and titles. CleverCSV's is
    not, but it takes longer than reading a short file does.
    """
    if sum(bool(_SPACED_NUMBERS.fullmatch(line)) for line in lines) > len(lines) / 2:
        return " "
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    counts = {separator: Counter(line.count(separator) for line in unquoted) for separator in "\t;,|"}
    return max(counts, key=lambda s: max((alike for count, alike in counts[s].items() if count), default=s == ","))


def _text_rows(text: _Text, separator: str) -> Iterator[Row]:
    """Rows of any length, as a preamble has them."""
    number, reader = 0, csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise InputError(f"{text.path}, row {number + 1}: a quote is misplaced or never closed ({error}).") from None


def _text_blocks(text: _Text, separator: str, row: int, width: int) -> Iterator[pd.DataFrame]:
    """Where a row is longer than `width`, the blocks from there on are as wide as the longest."""
    # pandas would take the surplus of a first row for an index, and its `skiprows` miscounts rows with quotes.
    width = max([width, *(len(cells) for _, cells in islice(_text_rows(text.rewound(), separator), row - 1, row))])
    deque(islice(_text_rows(text.rewound(), separator), row - 1), maxlen=0)
    source = _Text(text.path, text.file, text.max_bytes)
    blocks = pd.read_csv(
        source,
        sep=separator,
        names=range(width),
        chunksize=_block_rows(text.path, width),
        low_memory=False,  # The blocks are small already.
        dtype=TEXT,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    try:
        for block in blocks:
            yield block.set_axis(pd.RangeIndex(row, row := row + len(block)))
    except pd.errors.ParserError as error:
        if (longest := _longest_row(text, separator, row)) <= width:
            raise InputError(f"{text.path}: is not a table ({str(error).strip()}).") from None
        yield from _text_blocks(text, separator, row, longest)
    if source.has_open_quotes:  # pandas lets a stray quote swallow the rows up to the next.
        _longest_row(text, separator, row)


def _longest_row(text: _Text, separator: str, first_row: int) -> int:
    """Goes through the whole file, and so names the row of any misplaced quote."""
    rows = _text_rows(text.rewound(), separator)
    return max((len(cells) for number, cells in rows if number >= first_row), default=0)


@contextmanager
def _open_workbook(path: Path, max_bytes: int, top_rows: int) -> Iterator[list[Sheet]]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions that are not read.
        with _workbook_errors(path):
            unpacked_bytes = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            _require_size(path, unpacked_bytes, min(max_bytes, MAX_WORKBOOK_BYTES))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        tops = ((s, list(islice(_workbook_rows(path, s), top_rows))) for s in book if s.sheet_state == "visible")
        yield [Sheet(path, max_bytes, s.title, "", top, partial(_workbook_blocks, path, s)) for s, top in tops]


@contextmanager
def _workbook_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of zipfile, zlib and its XML parser through.
        raise InputError(f"{path}: is not a whole .xlsx workbook ({error}). Save it again.") from None


def _workbook_rows(path: Path, sheet: Any) -> Iterator[Row]:
    with _workbook_errors(path):
        sheet.reset_dimensions()  # Some programs state the wrong size, and openpyxl would stop there.
        count = 0
        for number, row in enumerate(sheet.iter_rows(), 1):
            count += max(len(row), 1)
            if count > MAX_WORKBOOK_CELLS:
                raise InputError(f"{path}: a sheet spans more than the {MAX_WORKBOOK_CELLS:,} cells allowed. Use CSV.")
            cells = ["" if cell.value is None else _cell_text(cell.value, cell.number_format) for cell in row]
            if any(map(str.strip, cells)):
                yield number, cells


def _workbook_blocks(path: Path, sheet: Any, row: int, width: int) -> Iterator[pd.DataFrame]:
    rows = ((number, (cells + [""] * width)[:width]) for number, cells in _workbook_rows(path, sheet) if number >= row)
    while block := dict(islice(rows, _block_rows(path, width))):
        yield pd.DataFrame(list(block.values()), list(block), dtype=TEXT)


def _cell_text(value: object, number_format: str) -> str:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        clock = f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}"
        shows_seconds = "s" in number_format.lower()
        return f"{clock}:{seconds:09.6f}" if shows_seconds or seconds or not minutes else f"{clock} {HOURS_OR_MINUTES}"
    if isinstance(value, int) and re.fullmatch("00+", number_format):
        return str(value).zfill(len(number_format))
    return unicodedata.normalize("NFC", str(value))
