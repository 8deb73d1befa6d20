"""Plain numeric tables: a row for each sample, a column for each channel, and perhaps a column of times."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.recording_format import RecordingFormat
from ssm_hf.formats.tables.columns import FRAME_COLUMNS, LABEL_COLUMNS
from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import Table, name_key, read_table
from ssm_hf.formats.tables.times import read_times, states_unit, time_columns

logger = logging.getLogger(__name__)

_CLOCK_UNIT_SECONDS = (1.0, 1e-3, 1e-6, 1e-9)
# A model that was given these as input would look perfect, and be useless live.
_LABELS = re.compile(f"(?:{'|'.join(LABEL_COLUMNS)}|target|subject)(?: ?id)?")
_COUNTERS = (*FRAME_COLUMNS, "index", "sample", "sample number", "sample index", "row", "unnamed 0")


@dataclass(frozen=True)
class Samples:
    """`values` is [samples, channels], NaN where missing. `seconds` starts at 0, and is None without a time column."""

    path: Path
    channels: tuple[str, ...]
    values: np.ndarray
    seconds: np.ndarray | None

    @property
    def fps(self) -> float | None:
        """The usual samples a second, by the time column. Pauses do not lower it."""
        if self.seconds is None:
            return None
        steps = np.diff(self.seconds)
        usual = steps[steps <= 2.5 * np.median(steps[steps > 0])]
        return float(f"{1 / usual.mean():.4g}")

    def arranged_as(self, channels: tuple[str, ...]) -> np.ndarray:
        """The values of these channels, in their order."""
        own, wanted = ([_channel_key(name) for name in names] for names in (self.channels, channels))
        if sorted(own) != sorted(wanted):
            raise InputError(
                f"{self.path}: has the columns {some(self.channels)}, but the model or the other files have "
                f"{some(channels)}. Give every table the same columns."
            )
        position = {name: column for column, name in enumerate(own)}
        return self.values if own == wanted else self.values[:, [position[name] for name in wanted]]


def read_samples(path: Path, fps: float | None = None) -> Samples:
    """Read a table. `fps` stands in for a time column whose unit cannot be told."""
    table = read_table(path)
    keys = [name_key(name) for name in table.header]
    clocks = time_columns(table)
    if any(table.header):
        # A column with no name is pandas' row index, or the leftover of a separator at the end of each line.
        columns = [c for c, key in enumerate(keys) if table.header[c] and c not in clocks and key not in _COUNTERS]
        if left_out := [c for c in columns if _LABELS.fullmatch(keys[c]) or _holds_only_words(table.cells[c])]:
            names = some(table.header[column] for column in left_out)
            logger.warning("%s: left out columns that hold labels or text: %s.", table.source, names)
        columns = [column for column in columns if column not in left_out]
        channels = tuple(table.header[column] for column in columns)
    else:
        columns = [column for column in range(len(keys)) if (table.cells[column] != "").any()]
        channels = tuple(f"column {number + 1}" for number in range(len(columns)))
    if not columns or len(table.cells) < 2:
        raise InputError(f"{table.source}: holds no measurements. A table needs a row for each sample.")
    if len({_channel_key(name) for name in channels}) < len(channels):
        raise InputError(f"{table.source}: several columns have the same name. Rename all but one.")

    values = table.numbers(columns, missing=True)
    _check_range(table, columns, values)
    seconds = _seconds(table, clocks[0], fps) if clocks else None
    if seconds is None:
        _require_even_rows(table)
    return Samples(path, channels, values, seconds)


def _channel_key(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())


def _holds_only_words(cells: pd.Series) -> bool:
    return not cells.str.match(r"[-+−]?[.,]?\d").any() and not cells.str.lower().isin(MISSING).all()


def _check_range(table: Table, columns: list[int], values: np.ndarray) -> None:
    """Rows are stored as float16, which raw counts can overflow and volts can vanish in."""
    limits, sizes = np.finfo(np.float16), np.abs(values)
    if (too_big := sizes > float(limits.max)).any():
        row, at = np.argwhere(too_big)[0]
        cause = f"is beyond the ±{limits.max:,.0f} that rows can hold. Use a larger unit for that column"
        raise table.cell_error(table.cells.index[row], columns[at], cause)
    largest = np.fmax.reduce(sizes)
    if tiny := [table.header[columns[at]] or at + 1 for at in np.flatnonzero((largest > 0) & (largest < limits.tiny))]:
        logger.warning("%s: the values of %s are too small to be stored well. Scale them up.", table.source, some(tiny))


def _require_even_rows(table: Table) -> None:
    """Without times, rows are counted, so a missing or repeated one would shift every later label."""
    column = table.find(*FRAME_COLUMNS)
    if column is not None:
        steps = np.diff(table.numbers([column])[:, 0])
        for row in table.cells.index[1:][(steps <= 0) | (steps != steps[0])][:1]:
            raise table.cell_error(
                row,
                column,
                "skips or repeats a frame. Give every frame one row, with NaN where it was lost, or add a column "
                "'time (s)'. Of SLEAP's exports, use the analysis .h5 file",
            )
    elif empty := table.cells.index[-1] - table.cells.index[0] + 1 - len(table.cells):
        logger.warning("%s: skipped %d empty rows. If they are lost samples, write NaN in them.", table.source, empty)


def _seconds(table: Table, column: int, fps: float | None) -> np.ndarray | None:
    has_dates = table.cells[column].str.contains(r"\d-\d").any()
    times = _date_seconds(table, column) if has_dates else read_times(table, [column])[:, 0]
    steps = np.diff(times)
    if (steps < 0).any() or not steps.any():
        row = table.cells.index[int((steps < 0).argmax()) + 1]
        raise table.cell_error(row, column, "is not later than the time before it. Sort the rows by time")
    step = float(np.median(steps[steps > 0]))
    unit = 1.0 if has_dates or states_unit(table, column) else _unit_from_steps(step, fps)
    if unit is not None:
        # Rounded, because a clock that counts from 1970 keeps only a few decimals.
        return np.round((times - times[0]) * unit, 6)
    doubt = f"{table.source}: the column {quote(table.header[column])} could hold seconds, milliseconds or frames."
    if fps is None:
        raise InputError(f"{doubt} Call it 'time (s)' or 'time (ms)', or pass --fps.")
    if (steps != 1).any():
        logger.warning("%s It is ignored, and rows are taken to come %g a second. Or call it 'time (ms)'.", doubt, fps)
    return None


def _unit_from_steps(step: float, fps: float | None) -> float | None:
    """The unit that fits a stated rate; with none stated, seconds if samples are less than 1 apart."""
    if fps is None:
        return 1.0 if step < 1 else None
    fitting = [unit for unit in _CLOCK_UNIT_SECONDS if 0.8 < step * unit * fps < 1.25]
    return fitting[0] if fitting else _unit_from_steps(step, None)


def _date_seconds(table: Table, column: int) -> np.ndarray:
    moments = pd.to_datetime(table.cells[column].str.replace(",", "."), format="ISO8601", utc=True, errors="coerce")
    if moments.isna().any():
        cause = "is not a time. Write seconds, hh:mm:ss.f or 2024-05-31 14:30:00.5"
        raise table.cell_error(moments.isna().idxmax(), column, cause)
    return (moments - moments.iloc[0]).dt.total_seconds().to_numpy()


FORMAT = RecordingFormat("table", TABLE_SUFFIXES, lambda path, options: read_samples(path, options.fps))
