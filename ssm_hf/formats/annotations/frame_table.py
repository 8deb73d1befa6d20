"""Tables with a row for each frame: a 0/1 column for each behaviour (SimBA, DeepEthogram), or one of names."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL, AnnotationFormat, Segment, Unit
from ssm_hf.formats.tables.columns import (
    FRAME_COLUMNS,
    LABEL_COLUMNS,
    SUBJECT_COLUMNS,
    VIDEO_COLUMNS,
    optional_texts,
    read_frames,
    video_names,
)
from ssm_hf.formats.tables.table import Table
from ssm_hf.formats.tables.times import read_times, time_columns

logger = logging.getLogger(__name__)

MAX_CHANGES = 2_000_000

_FRAME_COLUMNS = (*FRAME_COLUMNS, "index")
_MARKS = {1: r"1(?:[.,]0*)?|true|yes|x", 0: r"0(?:[.,]0*)?|false|no", -1: r"-1(?:[.,]0*)?|nan|na"}
_BLANK, _OTHER = 2, 3


def is_frame_header(keys: list[str]) -> bool:
    """DeepEthogram's header has no name for the frames, but one for the background."""
    # "Frames, 9000" above a table is a fact about it, not its header.
    return not set(keys).isdisjoint((*_FRAME_COLUMNS, BACKGROUND_LABEL)) and not any(key.isdigit() for key in keys)


def read_frame_table(table: Table) -> list[Segment]:
    """Runs of frames as segments. Frames that the table skips, or does not reach, are unscored.

    Each behaviour's column also gives an unscored instant, which marks no row and records that the column was there.
    """
    if any(re.fullmatch(r"\d+[.,:][\d.,:]+", name) for name in table.header):
        raise InputError(f"{table.source}: has no header. Add a first row of names, such as video, start, end, label.")
    # A column of marks called T is a behaviour.
    clocks = [column for column in time_columns(table) if not table.cells[column].isin(("0", "1", "-1", "")).all()]
    frame, time = table.find(*_FRAME_COLUMNS, "unnamed 0"), next(iter(clocks), None)
    if frame is None and not table.header[0] and any(table.header) and table.cells[0].str.isdigit().all():
        frame = 0  # pandas leaves its index unnamed.
    names = table.find(*LABEL_COLUMNS) if frame is not None else None
    taken = {frame, *clocks, names, table.find(*VIDEO_COLUMNS), table.find(*SUBJECT_COLUMNS)}
    marks = _read_marks(table, [i for i, name in enumerate(table.header) if name and i not in taken])
    if marks.columns.empty and names is None:
        raise InputError(
            f"{table.source}: has {some(map(quote, filter(None, table.header))) or 'no header'}, but annotations need "
            "the columns video, start, end and label, or a row for each frame and a 0/1 column for each behaviour."
        )
    # Some people write only the ones. Beside written zeros, a blank is a frame that nobody scored.
    only_ones = not (marks == 0).any(axis=None)
    marks = marks.replace(_BLANK, 0 if only_ones else -1)
    values = table.cells[[names]] if marks.columns.empty else marks
    if (values != values.shift()).sum().sum() > MAX_CHANGES:
        raise InputError(f"{table.source}: its labels change more than the {MAX_CHANGES:,} times allowed. Split it.")

    segments: list[Segment] = []
    groups = table.cells.groupby([video_names(table), optional_texts(table, *SUBJECT_COLUMNS)], sort=False)
    for (video, subject), cells in groups:
        part = replace(table, cells=cells)
        starts, ends = _spans(part, frame, time, keep_empty_rows=only_ones)
        rows = cells.index.tolist()
        unit: Unit = "seconds" if frame is None and time is not None else "frames"
        spans = [
            (before, after, UNSCORED_LABEL, rows[min(at, len(rows) - 1)], True)
            for at, (before, after) in enumerate(zip([0, *ends], [*starts, math.inf], strict=True))
            if after > before
        ]
        if marks.columns.empty:
            labels = cells[names].to_numpy()
            spans += [
                (starts[i], ends[j], labels[i] or BACKGROUND_LABEL, rows[i], True)
                for i, j in _runs(labels, starts, ends)
            ]
        for column in marks:
            spans.append((0, 0, table.header[column], rows[0], False))
            own = marks.loc[cells.index, column].to_numpy()
            runs = [(i, j, own[i]) for i, j in _runs(own, starts, ends)]
            spans += [(starts[i], ends[j], table.header[column], rows[i], mark == 1) for i, j, mark in runs if mark]
        segments += [
            Segment(video, float(start), float(end), label, table.source, row, subject, unit, bool(scored))
            for start, end, label, row, scored in spans
        ]
    return segments


def with_absent_columns_unscored(segments: list[Segment]) -> list[Segment]:
    """Nobody scored a behaviour in a video whose table lacks the column that other videos' tables have for it."""
    columns: dict[str, dict[str, Segment]] = defaultdict(dict)
    for segment in segments:
        if not segment.scored and segment.end == 0 and segment.label not in (BACKGROUND_LABEL, UNSCORED_LABEL):
            columns[segment.video][segment.label] = segment
    labels = sorted(set().union(*columns.values()))
    absent = [
        replace(next(iter(present.values())), label=label, end=math.inf)
        for present in columns.values()
        for label in labels
        if label not in present
    ]
    if absent:
        logger.warning("Unscored, for want of a column: %s.", some(f"{quote(s.label)} in {s.video}" for s in absent))
    return segments + absent


def _read_marks(table: Table, columns: list[int]) -> pd.DataFrame:
    """The columns that hold behaviours, as 1, 0, -1 or `_BLANK`."""
    # SimBA's tables hold keypoints, then features of which some happen to be 0 or 1, and last the behaviours.
    behaviours_last = any(re.search("_[xy]$", name) for name in table.header)
    marks = {}
    for column in reversed(columns):
        texts = table.cells[column].str.lower()
        tests = [texts == "", *(texts.str.fullmatch(pattern) for pattern in _MARKS.values())]
        values = np.select(tests, [_BLANK, *_MARKS], _OTHER).astype(np.int8)
        other = values == _OTHER
        if not other.any():
            marks[column] = values
        elif behaviours_last:
            break
        elif other.sum() < np.isin(values, list(_MARKS)).sum():
            raise table.cell_error(texts.index[other.argmax()], column, "should be 1, 0, or -1 for not scored")
    if not any((values != _BLANK).any() for values in marks.values()):
        marks = {}
    if marks and (others := [table.header[column] for column in columns if column not in marks]):
        logger.info("%s: these columns are not read as behaviours: %s.", table.source, some(others, 5))
    return pd.DataFrame(dict(sorted(marks.items())), index=table.cells.index)


def _spans(table: Table, frame: int | None, time: int | None, keep_empty_rows: bool) -> tuple[np.ndarray, np.ndarray]:
    """When each row starts and ends."""
    rows = table.cells.index.to_numpy()
    if frame is not None:
        column, starts = frame, read_frames(table, [frame])[:, 0]
        if starts[0] == 1:
            logger.info("%s: the first frame is number 1, so frames count from 1.", table.source)
            starts -= 1
    elif time is not None:
        column, starts = time, read_times(table, [time])[:, 0]
    elif keep_empty_rows:
        raise InputError(
            f"{table.source}: has no zeros and no frame numbers, so its empty rows are in doubt. Add either."
        )
    else:
        return np.arange(len(rows)), np.arange(len(rows)) + 1
    steps = np.diff(starts)
    for row in rows[1:][steps <= 0][:1]:
        raise table.cell_error(row, column, "is not later than the row above. Give each frame one row, in order")
    # A table may score every fifth frame, so a row lasts until the next unless the gap is unusually long.
    step = float(np.median(steps)) if len(steps) else float(frame is not None)
    if frame is not None and step > 1 and (np.abs(steps - step) > 1).sum() > len(steps) / 4:
        raise InputError(
            f"{table.source}: its frames are not evenly spaced, so how long each row lasts is in doubt. "
            "If the rows are events, give them the columns 'start frame' and 'end frame'."
        )
    following = np.append(starts[1:], math.inf)
    return starts, np.where(following - starts < 1.5 * step, following, starts + step)


def _runs(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Iterator[tuple[int, int]]:
    """The first and last position of each unbroken run of one value."""
    cuts = np.flatnonzero((values[1:] != values[:-1]) | (starts[1:] != ends[:-1])).tolist()
    return zip([0, *(cut + 1 for cut in cuts)], [*cuts, len(values) - 1], strict=True)


FORMAT = AnnotationFormat(is_frame_header, lambda table, _: read_frame_table(table), per_frame=True)
