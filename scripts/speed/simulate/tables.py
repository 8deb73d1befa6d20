"""Large tables, written in a fraction of the time that pandas takes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv


def write_csv(path: Path, header: Iterable[Sequence[str]], columns: Sequence[np.ndarray]) -> None:
    """NaN becomes an empty cell."""
    table = pa.table({str(index): pa.array(column, from_pandas=True) for index, column in enumerate(columns)})
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write("".join(",".join(names) + "\n" for names in header).encode())
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style="none"))
