"""The cells below a table's header. Those of a long table go through a temporary file, a block at a time."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ssm_hf.errors import InputError
from ssm_hf.formats.spool import Spool, unload
from ssm_hf.formats.tables.numbers import plain_numbers, shows_decimal_commas
from ssm_hf.formats.tables.sheets import Sheet

# A spreadsheet runs text that starts with one of these signs, unless an apostrophe comes first.
FORMULA = r"'*\s*[=+\-@]"
FIRST_ROWS = 2000  # Enough to tell what a column holds.
_LONG_CELLS = 400_000
_LARGEST_FLOAT = 2e12  # A larger number may be a date and time with no marks in it, and so stays text.


Batch = tuple[pd.Index, pa.RecordBatch]  # Some rows' numbers, and their cells.
Cells = tuple[pd.DataFrame, np.ndarray]  # `Table.cells` and `Table.stored`.


def read_body(sheet: Sheet, row: int, width: int, compact: bool, most_rows: int | None) -> Cells:
    """From this row on, under a header of `width` columns: all rows, or about the first `most_rows`."""
    with suppress(pa.ArrowInvalid):  # Further down, a column of numbers may hold other text.
        return stored_cells(_batches(sheet, row, width, compact, most_rows), width)
    return stored_cells(_batches(sheet, row, width, False, most_rows), width)


def _batches(sheet: Sheet, row: int, width: int, compact: bool, most_rows: int | None) -> Iterator[Batch]:
    """Without empty rows. In a long table that is to be `compact`, the first block shows which columns are floats."""
    floats, count = None, 0
    for block in sheet.blocks(row, width):
        columns = [pa.array(cells.array) for _, cells in block.items()]
        if floats is None:
            floats = _plain_columns(columns[:width]) if compact and block.size >= _LONG_CELLS else set()
        columns = [cells if at in floats else _cleaned(cells) for at, cells in enumerate(columns)]
        filled = np.array([np.asarray(pc.binary_length(cells)) > 0 for cells in columns])
        for at in np.flatnonzero(filled[width:].any(axis=0))[:1]:
            raise InputError(
                f"{sheet.path}, row {block.index[at]}: has {1 + filled[:, at].nonzero()[0][-1]} cells, but the table "
                f"has {width} columns. Put quotes around any value that holds {sheet.separator!r}."
            )
        for at in floats:
            columns[at] = pa.array(plain_numbers(columns[at]))
        batch, kept = pa.record_batch(columns[:width], [""] * width), filled.any(axis=0)
        yield (block.index, batch) if kept.all() else (block.index[kept], batch.filter(kept))
        count += kept.sum()
        if 2 * count * len(columns) > sheet.max_bytes:  # Short rows under a wide header would grow without bound.
            raise InputError(f"{sheet.path}: has more than the {sheet.max_bytes // 2:,} cells allowed. Split it.")
        if most_rows and count >= most_rows:
            break


def stored_cells(batches: Iterable[Batch], width: int) -> Cells:
    spool, indexes, schema = Spool(), list[pd.Index](), pa.schema([("", pa.large_string())] * width)
    for index, batch in batches:
        spool.add(np.frombuffer(batch.serialize(), np.uint8))
        indexes.append(index)
        schema = batch.schema
    stored, mapped = spool.array(), []
    for message in pa.ipc.MessageReader.open_stream(pa.py_buffer(stored)):
        mapped.append(pa.ipc.read_record_batch(message, schema))
        unload(stored)
    cells = {
        at: pd.array(column, pd.ArrowDtype(column.type) if pa.types.is_floating(column.type) else "str")
        for at, column in enumerate(pa.Table.from_batches(mapped, schema).columns)
    }
    return pd.DataFrame(cells, pd.RangeIndex(0).append(indexes), copy=False), stored


def clean_row(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(re.sub(f"^'({FORMULA})", r"\1", cell) if "'" in cell else cell for cell in map(str.strip, cells))


def _cleaned(cells: pa.Array) -> pa.Array:
    """Without spaces around them, and without the apostrophes that `write_table` adds."""
    cells = pc.utf8_trim_whitespace(cells)
    is_protected = pc.any(pc.starts_with(cells, "'")).as_py()
    return pc.replace_substring_regex(cells, f"^'({FORMULA})", r"\1") if is_protected else cells


def _plain_columns(columns: list[pa.Array]) -> set[int]:
    """Floats take less room and time than their text. Beside decimal commas, though, 1.230 may be a whole number."""
    plain = set[int]()
    for at, cells in enumerate([] if shows_decimal_commas(columns, decimal_comma=True) else columns):
        with suppress(pa.ArrowInvalid):
            # This is false for a column that starts empty, which may be one of notes.
            if np.fmax.reduce(np.abs(plain_numbers(cells[:FIRST_ROWS]))) <= _LARGEST_FLOAT:
                plain.add(at)
    return plain
