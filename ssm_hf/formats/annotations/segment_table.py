"""Segment tables: a row for each bout, with a recording, a start, an end and a label under any usual header."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import (
    AND,
    BACKGROUND_LABEL,
    AnnotationFormat,
    Labelling,
    Playlist,
    Segment,
    Unit,
    is_unscored,
    label_key,
)
from ssm_hf.formats.annotations.stated import as_segments, raters_of, recordings_of, stated_playlist
from ssm_hf.formats.tables.table import Table, name_key
from ssm_hf.formats.tables.times import UNIT_WORDS, read_frames, read_times, require_ordered, stated_units, states_unit

logger = logging.getLogger(__name__)

_START = "start|starts|begin|onset|from|first"
_END = "end|ends|stop|offset|finish|to|until|last"
_DURATION = "duration|dur|length"
_MAX_RATERS = 10


def is_segment_header(keys: list[str]) -> bool:
    return bool(_time_columns(keys, _START)) and bool(_time_columns(keys, f"{_END}|{_DURATION}"))


def read_segment_table(table: Table, given_unit: str | None = None) -> list[Labelling]:
    """A row that names only a recording says that it was watched and nothing happened.

    One that has no times and the label "unscored" says that only the recording's other rows were scored. So it is in
    all of a table that `predict` wrote to be checked, where a row that is still without a label says nothing.
    """
    start, end, _ = _choose_times(table)
    label = table.require_column("label")
    # Sheets that were pasted together repeat their header.
    table = table.select(table.cells[start].str.lower() != table.header[start].lower())
    to_check = table.find("guess") is not None or "to check" in name_key(table.path.stem)
    if to_check:
        table = table.select(table.cells[label] != "")
    recordings, labels = recordings_of(table), table.cells[label]
    raters = raters_of(table, recordings)
    timeless = (table.cells[[start, end]] == "").all(axis=1)
    partly = timeless & labels.isin([name for name in labels[timeless].unique() if is_unscored(name)])
    timed = table.select(~partly & ~(timeless & (labels == "")))

    keys = dict(zip(recordings.index, zip(recordings.tolist(), raters.tolist(), strict=True), strict=True))
    scored: dict[tuple[str, str], list[Segment]] = {key: [] for key in keys.values()}
    bouts = _read_bouts(timed, given_unit) if len(timed.cells) else []
    for bout in bouts:
        scored[keys[bout.row]] += [replace(bout, label=name) for name in bout.label.split(AND)] if to_check else [bout]
    _refuse_unnamed_raters(timed, bouts, raters)
    partial = {keys[row] for row in partly.index[partly]}
    return [
        Labelling(
            stated_playlist(timed, recording, segments[0].row) if segments else Playlist((recording,)),
            tuple(segments),
            table.source,
            rater,
            coverage="bouts" if to_check or (recording, rater) in partial else "whole",
            names_recording=table.column("video") is not None,
            is_spot_check=to_check,
        )
        for (recording, rater), segments in scored.items()
    ]


def _read_bouts(table: Table, given_unit: str | None) -> list[Segment]:
    start, end, is_duration = _choose_times(table)
    recordings, label = recordings_of(table), table.require_column("label")
    stated = states_unit(table, start) or states_unit(table, end)
    in_frames = _counts_frames(table.header[start]) or (given_unit == "frames" and not stated)
    times = (read_frames if in_frames else read_times)(table, [start, end], missing=True)
    table.refuse(np.isnan(times[:, 0]), start, "is not a time")
    if is_duration:
        times[:, 1] += times[:, 0]
    _end_points(table, times, table.texts(label), end)
    require_ordered(table, times, start, end)
    if in_frames and not is_duration:
        times[:, 1] += _end_frames_count(table, recordings, times)

    unit: Unit = "frames" if in_frames else "seconds" if stated or given_unit or (times % 1).any() else "unstated"
    return as_segments(table, zip(recordings.index, *times.T.tolist(), strict=True), recordings, label, unit)


def _refuse_unnamed_raters(table: Table, bouts: Sequence[Segment], raters: pd.Series) -> None:
    """Many bouts that repeat one another, and that some column tells apart, are two opinions or two subjects."""
    facts = [(bout.start, bout.end, bout.recording, bout.subject, label_key(bout.label)) for bout in bouts]
    spans = pd.DataFrame(facts, table.cells.index, ["start", "end", "video", "subject", "label"]).assign(rater=raters)
    spans = spans[spans["label"] != BACKGROUND_LABEL].sort_values("start")

    def repeats(values: pd.Series | str) -> int:
        ends = spans.assign(by=values).groupby(["video", "subject", "label", "rater", "by"])["end"].shift()
        return int((spans["start"] < ends - 0.1).sum())

    if spans.empty or (count := repeats("")) <= len(spans) / 5:
        return
    times = _time_columns(table.keys, f"{_START}|{_END}|{_DURATION}")
    for column, name in enumerate(table.header):
        cells = table.cells[column]
        # A model's bouts have a score, and those that a person pasted below them have none.
        values = cells if cells.nunique() <= min(_MAX_RATERS, max(2, len(cells) / 2)) else cells == ""
        if column not in (*times, *_choose_times(table)[:2]) and repeats(values) <= count / 10:
            raise InputError(
                f"{table.source}: {count} bouts overlap another of their label, and the column {quote(name)} tells "
                "them apart, as if they were two opinions. Give each a file, or name a column with "
                "--column rater=NAME or --column subject=NAME."
            )


def _time_columns(keys: Sequence[str], words: str) -> list[int]:
    filler = f"(?:time|timestamp|t|bout|event|segment|frames?|in|at|number|num|no|index|idx|f|{UNIT_WORDS})"
    pattern = f"{filler}{{0,2}}(?:{words}){filler}{{0,5}}"
    return [i for i, key in enumerate(keys) if re.fullmatch(pattern, key.replace(" ", ""))]


def _counts_frames(name: str) -> bool:
    return bool(re.search("frame|idx|index", name.lower()))


def _choose_times(table: Table) -> tuple[int, int, bool]:
    """The columns of the start and of the end or duration. Times are preferred to frames, and ends to durations."""
    keys = table.keys
    found = [_time_columns(keys, words) for words in (_START, _END, _DURATION)]
    if (named := table.named_column("start")) is not None:
        found[0] = [named]
    if (named := table.named_column("end")) is not None:
        found[1:] = [[], [named]] if re.search(rf"\b({_DURATION})\b", keys[named]) else [[named], []]
    for frames in (False, True):
        starts, ends, durations = ([i for i in each if _counts_frames(keys[i]) == frames] for each in found)
        if starts and (ends or durations):
            start, end = _only(table, starts), _only(table, ends or durations)
            units = [stated_units(table.header[column]) for column in (start, end)]
            if not all(units) and any(len(unit) == 1 and unit != [1.0] for unit in units):
                names = f"{quote(table.header[start])} and {quote(table.header[end])}"
                raise InputError(f"{table.source}: only one of {names} gives its unit. Put a unit in both names.")
            return start, end, not ends
    raise InputError(f"{table.source}: the start and the end must both be times or both be frames. Rename one.")


def _only(table: Table, columns: list[int]) -> int:
    """The one column meant. The same time in several units is no conflict."""
    units = [tuple(stated_units(table.header[column])) for column in columns]
    if len(set(units)) < len(units):
        names = some(quote(table.header[column]) for column in columns)
        raise InputError(f"{table.source}: the columns {names} could each be meant. Choose with --column ROLE=NAME.")
    return columns[units.index((1.0,)) if (1.0,) in units else 0]


def _end_points(table: Table, times: np.ndarray, labels: pd.Series, end: int) -> None:
    """Make points of the rows with no end, unless their label elsewhere lasts, which suggests a forgotten end."""
    endless = np.isnan(times[:, 1])
    if not endless.any():
        return
    keys = labels.map(label_key)
    for row in labels.index[endless & keys.isin(keys[times[:, 1] > times[:, 0]])][:1]:
        cause = f"gives no end, though other {quote(labels[row])} rows have one. For a point, repeat the start"
        raise table.cell_error(row, end, cause)
    times[endless, 1] = times[endless, 0]


def _end_frames_count(table: Table, recordings: pd.Series, frames: np.ndarray) -> bool:
    """Whether the end frame is part of its bout, as shown by bouts that follow one another: 0-9, 10-19."""
    lasting = frames[:, 1] > frames[:, 0]
    starts = set(zip(recordings[lasting], frames[lasting, 0], strict=True))
    ends = list(zip(recordings[lasting], frames[lasting, 1], strict=True))
    inclusive = sum((recording, end + 1) in starts for recording, end in ends) > sum(end in starts for end in ends)
    logger.info(
        "%s: frames count from 0, and a bout %s its end frame.",
        table.source,
        "includes" if inclusive else "stops before",
    )
    return inclusive


FORMAT = AnnotationFormat(is_segment_header, read_segment_table, ("start", "end"), needs_label_column=True)
