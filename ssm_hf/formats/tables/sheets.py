"""The rows of a CSV, TSV or xlsx file as text, numbered as a spreadsheet program shows them."""

import csv
import datetime
import gzip
import io
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ssm_hf.errors import InputError
from ssm_hf.formats.unread import refuse_unread

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".xlsx")
MAX_LINE_CHARACTERS = 1_000_000
MAX_WORKBOOK_BYTES = 200_000_000  # Unpacked.
MAX_WORKBOOK_CELLS = 20_000_000
TOP_ROWS = 200  # The separator and the header are looked for in these.
HOURS_OR_MINUTES = "(h:mm)"  # Follows a time that a spreadsheet took for hours and minutes when it was typed.
_PIECE_CHARACTERS = 2_000_000
_PIECE_COLUMNS = 1000  # Each column of a piece costs time, so a wider table has larger pieces.
_SPACED_NUMBERS = re.compile(r" *[-+\d.e]+(?: +(?:[-+\d.e]+|nan))+\s*", re.IGNORECASE)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Block:
    """Rows of equal width, with their numbers."""

    rows: range | list[int]
    columns: list[pa.Array]


@dataclass(frozen=True)
class Sheet:
    """Rows that hold something. `separator` is empty for a workbook, and `name` for a text file.

    Once `TOP_ROWS` of a text file's `rows` are taken, `rest(last row taken, width)` gives the others much faster.
    """

    name: str
    separator: str
    rows: Iterator[Row]
    rest: Callable[[int, int], Iterator[Block | Iterator[Row]]] | None = None


@contextmanager
def open_sheets(path: Path, max_bytes: int) -> Iterator[list[Sheet]]:
    """The visible sheets of a workbook, or a text file as one sheet. Rows are read as they are asked for."""
    if not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}. A table is needed here.")
    _require_size(path, path.stat().st_size, max_bytes)
    refuse_unread([path])
    with (_open_workbook if path.suffix.lower() == ".xlsx" else _open_text)(path, max_bytes) as sheets:
        yield sheets


def _require_size(path: Path, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise InputError(f"{path}: holds more than the {max_bytes / 1e6:,.0f} MB allowed for this table. Split it.")


@contextmanager
def _open_text(path: Path, max_bytes: int) -> Iterator[list[Sheet]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        text = _Text(path, file, max_bytes)
        lines = iter(text.read, "")
        top = list(islice(lines, TOP_ROWS))
        # Semicolons come before commas, which in such files are decimal marks.
        unquoted = [re.sub(r'"[^"]*"', "", line) if '"' in line else line for line in top]
        separator = max("\t;,|", key=partial(_rows_split_alike, unquoted))
        if sum(bool(_SPACED_NUMBERS.fullmatch(line)) for line in top) > len(top) / 2:
            separator = " "
        yield [Sheet("", separator, _text_rows(path, chain(top, lines), separator), partial(_rest, text, separator))]


class _Text:
    """A text file that is read within the limits."""

    def __init__(self, path: Path, file: IO[str], max_bytes: int) -> None:
        self.path, self._file, self._max_bytes, self._size = path, file, max_bytes, 0

    def read(self, characters: int = 0) -> str:
        """So many characters, and then the rest of the line."""
        try:
            text, line = self._file.read(characters), self._file.readline(MAX_LINE_CHARACTERS)
        except UnicodeDecodeError:
            raise InputError(f"{self.path}: is not UTF-8 text. Save it as 'CSV UTF-8' or as .xlsx.") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.path}: is cut off or is not a gzip file ({error}). Copy it again.") from None
        self._size += len(text) + len(line)
        _require_size(self.path, self._size, self._max_bytes)
        if len(line) == MAX_LINE_CHARACTERS:
            raise InputError(f"{self.path}: has a line of over {MAX_LINE_CHARACTERS:,} characters. Is it a table?")
        return unicodedata.normalize("NFC", text + line)


def _rest(text: _Text, separator: str, row: int, width: int) -> Iterator[Block | Iterator[Row]]:
    """Arrow splits each piece of the file that is regular, and Python's forgiving reader the others."""
    while piece := text.read(_PIECE_CHARACTERS * (1 + width // _PIECE_COLUMNS)):
        columns = _regular_columns(piece, separator, width)
        if columns is not None:
            count = len(columns[0])
            yield Block(range(row + 1, row + 1 + count), columns)
        else:
            lines = io.StringIO(piece, newline="").readlines()
            count = len(lines)
            # A quoted cell may go on in the next piece.
            yield _text_rows(text.path, chain(lines, iter(text.read, "") if '"' in piece else ()), separator, row)
        row += count


def _regular_columns(piece: str, separator: str, width: int) -> list[pa.Array] | None:
    """None unless all rows are equally wide, and no quote hides a separator or a line's end."""
    first = re.search(r"[^\r\n]+", piece)
    count = first[0].count(separator) + 1 if first else 0  # One more than `width` if a separator ends each line.
    if not width <= count <= width + 1 or (separator == " " and re.search(r"  |(?:^|[\r\n]) ", piece)):
        return None
    data, names = piece.encode(), [str(column) for column in range(count)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if any(pc.max(pc.binary_length(extra)).as_py() for extra in table.columns[width:]):
        return None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns[:width]
    ]
    if '"' not in piece:
        return columns
    cells = pa.chunked_array(columns)
    simple = pc.all(pc.match_substring_regex(cells, '^(?: *"[^"]*"|[^"]*)$')).as_py()
    return [pc.utf8_trim(column, ' "') for column in columns] if simple else None


def _rows_split_alike(lines: list[str], separator: str) -> int:
    """How many lines the separator cuts into the same number of cells."""
    counts = Counter([line.count(separator) for line in lines])
    return max((alike for separators, alike in counts.items() if separators), default=int(separator == ","))


def _text_rows(path: Path, lines: Iterator[str], separator: str, after_row: int = 0) -> Iterator[Row]:
    number = after_row
    try:
        # Strict, because a quote that is never closed would otherwise swallow the rows after it.
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        for number, cells in enumerate(reader, after_row + 1):
            if any(map(str.strip, cells)):
                yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: a quote is misplaced or never closed ({error}).") from None


@contextmanager
def _open_workbook(path: Path, max_bytes: int) -> Iterator[list[Sheet]]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions that are not read.
        with _workbook_errors(path):
            unpacked_bytes = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            _require_size(path, unpacked_bytes, min(max_bytes, MAX_WORKBOOK_BYTES))
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        yield [Sheet(s.title, "", _workbook_rows(path, s)) for s in book.worksheets if s.sheet_state == "visible"]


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
