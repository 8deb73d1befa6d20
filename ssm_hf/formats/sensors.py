"""Plain numeric tables: a row for each sample, a column for each channel, and perhaps a clock."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.recording_format import ReadOptions, RecordingFormat
from ssm_hf.formats.spool import blanked, blocks
from ssm_hf.formats.tables.clocks import Clocks, Role, find_clocks, refuse_damaged_clock
from ssm_hf.formats.tables.columns import LABEL_COLUMNS, SUBJECT_COLUMNS
from ssm_hf.formats.tables.flags import find_flags
from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.formats.tables.sheets import TABLE_SUFFIXES
from ssm_hf.formats.tables.table import Table, read_sample_table
from ssm_hf.formats.tables.timing import (
    Timing,
    rate_columns,
    rate_in_column,
    require_same_rate,
    stated_rate,
    time_samples,
    usual_step,
)

# Instruments write an overload as infinity, or as about the largest number that they can.
LARGEST_VALUE = 1e30
CLOCK_ROLES: tuple[Role, ...] = ("time", "frame")
HOW_TO_READ = "Name its measurements with --channels A,B, and its clock with --column time=NAME or frame=NAME."

# A model that was given these as input would look perfect, and be useless live.
_LABELS = re.compile(f"(?:{'|'.join((*LABEL_COLUMNS, *SUBJECT_COLUMNS))}|target)(?: ?id)?")
_MOST_LABELS = 20
_SWITCH = {"true": "1", "false": "0"}
_SOURCES = re.compile(f"(?:{'|'.join(SUBJECT_COLUMNS)}|sensor|device|track|tag|channel)(?: id| name| type)?|id")


class NoMeasurementsError(InputError):
    """A table holds notes, or nothing."""


@dataclass(frozen=True)
class Samples:
    """A sensor's recording.

    Attributes:
        values: [samples, channels], NaN where missing.
        timing: None if the samples simply follow each other, at a rate that the file does not give.
        left_out: The columns that are neither channels nor clocks.
        roles: Those of the user's names for a time or frame column that the table has.
        unnamed_columns: How many columns it has, if it has no header.
    """

    path: Path
    channels: tuple[str, ...]
    values: np.ndarray
    timing: Timing | None
    left_out: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    unnamed_columns: int = 0

    @property
    def seconds(self) -> np.ndarray | None:
        """[samples] From the recording's start."""
        if self.timing is None:
            return None
        return self.timing.seconds + self.timing.start_seconds if self.timing.keeps_zero else self.timing.seconds

    @property
    def fps(self) -> float | None:
        """The usual samples a second. Pauses do not lower it."""
        return float(f"{1 / usual_step(self.timing.seconds):.4g}") if self.timing else None


@dataclass(frozen=True)
class SampleTable:
    """A table whose channels and clocks are found, but whose samples are not timed yet."""

    table: Table
    clocks: Clocks
    stated_fps: float | None
    untimed: Samples
    start_seconds: float = 0.0

    def timed(self, fps: float | None) -> Samples:
        """`fps` is used only as far as the file leaves its times open."""
        timing = time_samples(self.table, self.clocks, self.stated_fps or fps)
        if self.stated_fps and timing and timing.origin:
            require_same_rate(self.table.source, timing.seconds, timing.origin, self.stated_fps, "it states")
        elif self.stated_fps:
            timing = timing or Timing(np.arange(len(self.untimed.values)) / self.stated_fps)
            start_seconds = timing.start_seconds + self.start_seconds
            timing = replace(timing, start_seconds=start_seconds, origin="the rate that the file states")
        return replace(self.untimed, timing=timing)


def read_samples(
    path: Path, options: ReadOptions, assumed_fps: float | None = None, most_rows: int | None = None
) -> Samples:
    """Read a table, or its first rows. It must not contradict `options.fps`, but it may `assumed_fps`."""
    samples = open_samples(path, options, most_rows).timed(options.fps or assumed_fps)
    require_given_rate(samples, options.fps)
    return samples


def require_given_rate(samples: Samples, fps: float | None) -> None:
    if fps and samples.timing and samples.timing.origin:
        require_same_rate(samples.path, samples.timing.seconds, samples.timing.origin, fps, "the rate given is")


def open_samples(path: Path, options: ReadOptions, most_rows: int | None = None) -> SampleTable:
    table, start_seconds, fps = _without_start_and_rate(read_sample_table(path, most_rows))
    if len(table.cells) < 2:
        raise NoMeasurementsError(f"{table.source}: holds no measurements. A table needs a row for each sample.")
    columns, unnamed = list(range(len(table.header))), not any(table.header)
    if unnamed:
        table, columns = _numbered(table)
    places = channel_places(table.header)
    given = {role: places[key][0] for role, name in options.columns.items() if (key := channel_key(name)) in places}
    chosen = _columns_called(table, places, options.channels)
    roles = {role: given[role] for role in CLOCK_ROLES if role in given}
    rates = [column for column in rate_columns(table) if column not in chosen]
    flags, lost = find_flags(table, (column for column in columns if column not in chosen))
    not_clocks = {*chosen, *rates, *flags, *given.values()} - {*roles.values()}
    clocks = find_clocks(table, [column for column in columns if column not in not_clocks], roles)
    _require_one_source(table, clocks, columns)

    rest = [column for column in columns if column not in clocks.columns and table.header[column]]
    table = _with_switches_as_numbers(table, chosen or rest)
    if not chosen:
        found = [c for c in rest if c not in not_clocks and _is_measurement(table, c)]
        chosen = _columns_called(table, places, [table.header[column] for column in found])
    if not chosen:
        names = some(filter(None, table.header))
        raise NoMeasurementsError(f"{table.source}: none of its columns ({names}) holds measurements. {HOW_TO_READ}")
    has_times = clocks.best is not None and clocks.best.role == "time"
    if not has_times:
        refuse_damaged_clock(table, sorted({*columns} - {*chosen} - not_clocks))
    values = blanked(table.numbers(chosen, missing=True, infinite=True), lost)
    for block in blocks(values):
        as_measured(block)
    untimed = Samples(
        path,
        tuple(table.header[column] for column in chosen),
        values,
        None,
        tuple(table.header[column] for column in sorted({*rest} - {*chosen})),
        tuple(roles),
        len(columns) * unnamed,
    )
    fps = fps or rate_in_column(table, rates, has_times) or stated_rate(table)
    return SampleTable(table, clocks, fps, untimed, start_seconds)


def as_measured(values: np.ndarray) -> np.ndarray:
    """The same array, with an overload marked as missing."""
    np.copyto(values, np.nan, where=np.abs(values) > LARGEST_VALUE)
    return values


def channel_key(name: str) -> str:
    return re.sub(r"[\s_]", "", f"column {name}" if name.isdigit() else name.casefold())


def channel_places(names: Sequence[str]) -> dict[str, list[int]]:
    """The places of the names, by `channel_key`. A name is also found without its unit."""
    exact, bare = defaultdict(list), defaultdict(list)
    for place, name in enumerate(names):
        exact[channel_key(name)].append(place)
        bare[channel_key(re.sub(r" \([^()]*\)$", "", name))].append(place)
    return {**bare, **exact}


def _without_start_and_rate(table: Table) -> tuple[Table, float, float | None]:
    """Empatica's files give every column the date of its start and then its rate, in place of a header."""
    if any(table.header) or len(table.cells) < 4:
        return table, 0.0, None
    start, rate = ({table.text(column, 2).iloc[row] for column in table.cells} for row in (0, 1))
    if len(start) == len(rate) == 1 and re.fullmatch(r"1\d{9}(\.0+)? \d{1,4}(\.0+)?", f"{min(start)} {min(rate)}"):
        return table.select(slice(2, None)), float(min(start)), float(min(rate))
    return table, 0.0, None


def _numbered(table: Table) -> tuple[Table, list[int]]:
    """Name the columns by their places. Empty ones at either edge are a spreadsheet's, or a separator's leftover."""
    filled = [column for column in range(len(table.header)) if len(table.first_filled(column))]
    columns = range(filled[0], filled[-1] + 1)
    names = (f"column {c - filled[0] + 1}" if c in columns else "" for c in range(len(table.header)))
    return replace(table, header=tuple(names)), list(columns)


def _columns_called(table: Table, places: Mapping[str, list[int]], names: Sequence[str]) -> list[int]:
    if lacking := [name for name in names if channel_key(name) not in places]:
        raise InputError(
            f"{table.source}: has the columns {some(filter(None, table.header))}, but the rows need "
            f"{some(lacking)}. Give every table the same columns."
        )
    for name in names:
        if len(places[channel_key(name)]) > 1:
            raise InputError(f"{table.source}: several columns have the same name, {quote(name)}. Rename all but one.")
    return [places[channel_key(name)][0] for name in names]


def _is_measurement(table: Table, column: int) -> bool:
    """A column with any number in it is one, so that a mistyped cell is named and not passed over."""
    cells = table.first_filled(column)
    if _LABELS.fullmatch(table.keys[column]) and not _is_restless(cells):
        return False
    cells = cells[~cells.str.lower().isin(MISSING)]
    is_code = cells.nunique() == 1 and cells.iloc[:1].str.contains(r"\d.*[a-df-zA-DF-Z]|-.*-").all()
    return cells.empty or (cells.str.match(r"[-+−]?(?:[.,]?\d|(?i:inf)$)").any() and not is_code)


def _is_restless(cells: pd.Series) -> bool:
    """An actigraph calls its counts "activity". Labels take few values, and last."""
    return cells.nunique() > _MOST_LABELS and (cells != cells.shift()).mean() > 0.1


def _with_switches_as_numbers(table: Table, columns: Sequence[int]) -> Table:
    """TRUE and FALSE become 1 and 0."""
    for column in columns:
        if table.first_filled(column).iloc[:20].str.lower().isin(_SWITCH).any():
            table = table.with_column(column, table.text(column).str.lower().replace(_SWITCH))
    return table


def _require_one_source(table: Table, clocks: Clocks, columns: Sequence[int]) -> None:
    """Rows of several sensors or animals that take turns would be read as one signal that jumps."""
    if clocks.best is None:
        return
    same_time = np.diff(clocks.best.ticks[:200]) == 0
    for column in (c for c in columns if _SOURCES.fullmatch(table.keys[c])):
        cells = table.text(column, 200).to_numpy()
        turns = cells[1:] != cells[:-1]
        is_name = not re.match(r"[-+]?[\d.,]+$", cells[0])
        if len(set(cells)) <= len(cells) // 4 and (turns & (same_time | is_name)).mean() > 0.25:
            cause = "takes turns with other values. Give each sensor or animal its own file or columns"
            table.refuse(np.append(False, turns), column, cause)


FORMAT = RecordingFormat("table", TABLE_SUFFIXES, read_samples)
