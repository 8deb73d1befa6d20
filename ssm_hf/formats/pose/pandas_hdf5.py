"""A pandas table of numbers with several levels of column names, from HDF5. pandas itself would run its pickles."""

import math
import pickletools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ssm_hf.formats.pose.tracks import require_points
from ssm_hf.formats.spool import BLOCK_VALUES, block_slices
from ssm_hf.formats.tables.body import Batch, stored_cells
from ssm_hf.formats.tables.table import Table

Name = tuple[str, ...]
_Block = tuple[list[Name], Any]  # Some columns, and the dataset [rows, columns] that holds them.


def read_data_frame(path: Path, group: Any) -> Table:
    """From the table or the fixed layout, as in its CSV: the index first, and a header row for each level."""
    for dataset in group.values():
        if hasattr(dataset, "dtype"):
            require_points(path, math.prod(dataset.shape) * dataset.dtype.itemsize // 32)
    names, index, blocks = _table(group) if "table" in group else _fixed(group)
    if index.dtype.kind not in "iu":
        raise ValueError("its rows are not numbered frames; labelled pictures are not tracks")
    if len(set(names)) != len(names):
        raise ValueError("two columns have one name")
    if any(len(values) != len(index) for _, values in blocks):
        raise ValueError("its columns differ in length")

    def batch(rows: slice) -> Batch:
        parts = (zip(own, values[rows].reshape(-1, len(own)).T, strict=True) for own, values in blocks)
        by_name = {name: column for part in parts for name, column in part}
        columns = [column.astype(np.float64) for column in (index[rows], *(by_name[name] for name in names))]
        return pd.RangeIndex(rows.start, rows.stop) + 1, pa.record_batch(columns, [""] * len(columns))

    cells, stored = stored_cells(map(batch, block_slices(index, max(1, BLOCK_VALUES // len(names)))), 1 + len(names))
    *above, header = (("", *level) for level in zip(*names, strict=True))
    return Table(path, header, cells, tuple(above), stored=stored)


def _table(group: Any) -> tuple[list[Name], np.ndarray, list[_Block]]:
    table = group["table"]
    fields = [field for field in table.dtype.names if field.startswith("values_block_")]
    blocks = [(_names_in_pickle(table.attrs[f"{field}_kind"]), table.fields(field)) for field in fields]
    return _names_in_pickle(group.attrs["non_index_axes"]), table.fields("index")[()], blocks


def _fixed(group: Any) -> tuple[list[Name], np.ndarray, list[_Block]]:
    def names(axis: str) -> list[Name]:
        levels = (
            _texts(group[f"{axis}_level{level}"][()])[group[f"{axis}_label{level}"][()]].tolist()
            for level in range(group.attrs[f"{axis}_nlevels"])
        )
        return list(zip(*levels, strict=True))

    blocks = [(names(f"block{i}_items"), group[f"block{i}_values"]) for i in range(group.attrs["nblocks"])]
    return names("axis0"), group["axis1"][()] if "axis1" in group else np.empty(0), blocks


def _texts(names: np.ndarray) -> np.ndarray:
    """Individuals may be named by numbers."""
    return names.astype(str) if names.dtype.kind in "iuf" else np.char.decode(names, "utf-8")


def _names_in_pickle(pickled: bytes) -> list[Name]:
    """The tuples of text and whole numbers in a pickle, read off its opcodes. None of them is carried out."""
    names, texts, remembered = [], list[str](), dict[object, object]()
    last = None
    for opcode, argument, _ in pickletools.genops(bytes(pickled)):
        if opcode.name.endswith("PUT"):
            remembered[argument] = last
        elif opcode.name in ("UNICODE", "STRING", "INT", "LONG", "GET"):
            last = remembered[argument] if opcode.name == "GET" else argument
            texts.append(str(last))
        elif opcode.name == "MARK":
            texts = []
        elif opcode.name == "TUPLE" and texts:
            names.append(tuple(texts))
            texts = []
        elif opcode.name not in ("LIST", "APPEND", "TUPLE", "STOP"):
            raise ValueError("its column names are not plain text")
    return names
