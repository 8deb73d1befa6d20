"""Tables with a row for each frame or bin: a 0/1 column a behaviour (SimBA, DeepEthogram, BORIS), or names."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import (
    BACKGROUND_LABEL,
    UNSCORED_LABEL,
    AnnotationFormat,
    Coverage,
    Labelling,
    Segment,
    Unit,
    label_key,
)
from ssm_hf.formats.annotations.stated import TIME_OFFSET, raters_of, recordings_of, stated_playlist, time_offset
from ssm_hf.formats.tables.clocks import find_clocks
from ssm_hf.formats.tables.columns import FRAME_COLUMNS
from ssm_hf.formats.tables.table import Table, name_key
from ssm_hf.formats.tables.times import read_frames, read_times, states_unit, time_columns

logger = logging.getLogger(__name__)

MAX_CHANGES = 2_000_000

_MIN_TIMED_NAMES = 10  # Fewer times, each with a name, could be evenly spaced events by chance.
_HEADER_WORDS = (*FRAME_COLUMNS, "index", BACKGROUND_LABEL)
# What SimBA measures and may leave as 0 or 1 throughout, just before the behaviours.
_MEASURED = re.compile("^low prob detections| ([xyp]|likelihood|in zone)$")
_MARKS = {1: r"1(?:[.,]0*)?|true|yes|x", 0: r"0(?:[.,]0*)?|false|no", -1: r"-1(?:[.,]0*)?|nan|na"}
_BLANK, _OTHER = 2, 3


@dataclass(frozen=True)
class _Clock:
    """The columns that say when each row is. `index` only numbers the rows, so it counts where the others lack."""

    frame: int | None
    time: int | None
    index: int | None
    columns: frozenset[int | None]

    @property
    def unit(self) -> Unit:
        return "seconds" if self.frame is None and self.time is not None else "frames"


def is_frame_header(keys: list[str]) -> bool:
    """DeepEthogram's header has no name for the frames, but one for the background."""
    # "Frames, 9000" above a table is a fact about it, not its header.
    return not set(keys).isdisjoint(_HEADER_WORDS) and not any(key.isdigit() for key in keys)


def _has_keypoints(header: Sequence[str]) -> bool:
    return any(re.search("[_ ]x$", name, re.IGNORECASE) for name in header)


def _is_notes(texts: pd.Series) -> bool:
    return not texts.str.match(r"-?[.,]?\d").any() and _OTHER in _as_marks(texts)


def ends_in_behaviours(rows: list[list[str]]) -> bool:
    """Whether these first rows of a file of keypoints are SimBA's, with a behaviour's column last."""
    at = next((at for at, row in enumerate(rows) if _has_keypoints(row)), None)
    if at is None:
        return False
    for column, name in reversed(list(enumerate(rows[at]))):
        texts = pd.Series([row[column] for row in rows[at + 1 :] if len(row) > column], dtype="str")
        if name and not _is_notes(texts):
            return not _MEASURED.search(name_key(name)) and _OTHER not in _as_marks(texts)
    return False


def read_frame_table(table: Table, times: str | None = None) -> list[Labelling]:
    """Runs of frames as segments. Frames that the table skips, or does not reach, are unscored.

    Each behaviour's column also gives an unscored instant, which marks no row and records that the column was there.
    `times` is "rows" for a table that is its own recording, whose reader times the rows.
    """
    _refuse_other_tables(table)
    is_recording = times == "rows"
    clock = replace(_find_clock(table), time=None) if is_recording else _with_unnamed_clock(table, _find_clock(table))
    values, names = _read_values(table, clock, is_recording), table.column("label")
    if (values != values.shift()).sum().sum() > MAX_CHANGES:
        raise InputError(f"{table.source}: its labels change more than the {MAX_CHANGES:,} times allowed. Split it.")
    if not is_recording:
        _name_unread(table, [*_other_columns(table, clock), names], values)

    names_recording = table.column("video") is not None
    lacks_offset = table.header[0] == "time" and names not in values and time_offset(table) is None
    recordings, source, labellings = recordings_of(table), table.source, []
    topics = frozenset(label_key(table.header[column]) for column in values if column != names) - {BACKGROUND_LABEL}
    coverage: Coverage = "every frame" if clock.frame is None and clock.time is None else "rows"
    for (recording, rater), rated in table.groups(recordings, raters_of(table, recordings)):
        segments: list[Segment] = []
        for (subject,), part in rated.groups(rated.optional(table.column("subject"))):
            segments += [
                Segment(recording, float(start), float(end), label, source, int(row), subject, clock.unit, bool(scored))
                for start, end, label, row, scored in _labelled_spans(part, clock, values.loc[part.cells.index], names)
            ]
        playlist = stated_playlist(table, recording, rated.cells.index[0])
        playlist = replace(playlist, fps=playlist.fps or _rate_by_times(part, clock))
        labelling = Labelling(playlist, tuple(segments), source, rater, coverage=coverage, topics=topics)
        labellings.append(replace(labelling, names_recording=names_recording, lacks_offset=lacks_offset))
    return labellings


def _refuse_other_tables(table: Table) -> None:
    """This format is tried last, and so is given the tables that no other knows."""
    if any(re.fullmatch(r"\d+[.,:][\d.,:]+", name) for name in table.header):
        raise InputError(f"{table.source}: has no header. Add a first row of names, such as video, start, end, label.")
    has_ranges = (table.cells[column].str.contains('"ranges"').any() for column in table.cells)
    if table.find("annotation id") is not None and any(has_ranges):
        raise InputError(
            f"{table.source}: is Label Studio's export, which counts frames at the frameRate of its labelling setup, "
            "not at the video's, and does not say which that was. Write its ranges as a table of video, start, end and "
            "label, in seconds: (start - 1) / frameRate and end / frameRate."
        )


def _other_columns(table: Table, clock: _Clock) -> list[int]:
    taken = {*clock.columns, *map(table.column, ("video", "subject", "rater", "label"))}
    return [column for column, name in enumerate(table.header) if name and column not in taken]


def _read_values(table: Table, clock: _Clock, is_recording: bool) -> pd.DataFrame:
    """Each behaviour's column as 1, 0 or -1, or else the one column of labels' names."""
    names = table.column("label")
    by_name = table.named_column("label") is not None or (is_recording and names is not None)
    marks = _read_marks(table, [] if by_name else _other_columns(table, clock))
    named = names is not None and (clock.unit == "frames" or len(table.cells) >= _MIN_TIMED_NAMES)
    timed = is_recording or (clock.frame, clock.time, clock.index) != (None, None, None)
    if marks.columns.empty and not (named and (timed or len(table.header) == 1)):
        raise InputError(
            f"{table.source}: has {some(map(quote, filter(None, table.header))) or 'no header'}, but annotations need "
            "the columns video, start, end and label, or a row for each frame and a 0/1 column for each behaviour. "
            "Say which column is which with --column, such as --column start=NAME --column end=NAME."
        )
    # Some people write only the ones. Beside written zeros, a blank is a frame that nobody scored.
    only_ones = not (marks == 0).any(axis=None)
    if only_ones and not timed and (len(marks.columns) or np.ptp(table.cells.index) >= len(table.cells)):
        raise InputError(
            f"{table.source}: has no zeros and no frame numbers, so its empty rows are in doubt. Add either."
        )
    return table.cells[[names]] if marks.columns.empty else marks.replace(_BLANK, 0 if only_ones else -1)


def _name_unread(table: Table, columns: list[int | None], values: pd.DataFrame) -> None:
    read = {name_key(name) for name in table.roles.values()}
    unread = [table.header[column] for column in columns if column is not None and column not in values]
    if unread := [name for name in unread if name_key(name) not in read]:
        rule = "--column label=NAME reads one"
        if _has_keypoints(table.header):
            unread, rule = unread[::-1], "Beside keypoints, only the 0/1 columns at the end are"
        logger.info("%s: not read as behaviours: %s. %s.", table.source, some(unread, 5), rule)


def _find_clock(table: Table) -> _Clock:
    # A column of marks called T is a behaviour.
    times = [column for column in time_columns(table) if not table.cells[column].isin(("0", "1", "-1", "")).all()]
    frame, index, time = table.column("frame"), table.find("index", "unnamed 0"), table.named_column("time")
    if index is None and not table.header[0] and any(table.header) and table.cells[0].str.isdigit().all():
        index = 0  # pandas leaves its index unnamed.
    columns = frozenset({frame, index, time, *times, table.find(TIME_OFFSET)})
    if time is not None and table.named_column("frame") is None:
        frame = None
    return _Clock(frame, next(iter(times), None) if time is None else time, index, columns)


def _with_unnamed_clock(table: Table, clock: _Clock) -> _Clock:
    """A column of any name that rises as a clock does must not be passed over, and the rows be counted instead."""
    if (clock.frame, clock.time) != (None, None) or _has_keypoints(table.header):
        return clock
    unmarked = [
        column for column in _other_columns(table, clock) if _OTHER in _as_marks(table.cells[column].iloc[:100])
    ]
    found = find_clocks(table, unmarked, {}).best
    if found is None:
        return clock
    clock = replace(clock, columns=clock.columns | {found.column})
    if found.role == "time" and states_unit(table, found.column):
        return replace(clock, time=found.column)
    if found.ticks[0] in (0, 1) and (np.diff(found.ticks) == 1).all():
        return clock
    name = table.header[found.column]
    raise InputError(
        f"{table.source}: the column {quote(name)} seems to say when each row is. Pass --column frame={name} if it "
        f"counts frames, or --column time={name} if it holds seconds."
    )


def _rate_by_times(table: Table, clock: _Clock) -> tuple[float] | None:
    """Frames may come with times that show their rate, if their unit and spelling are known."""
    if clock.frame is None or clock.time is None:
        return None
    ends = table.select([0, -1])
    try:
        frames, seconds = np.ptp(read_frames(ends, [clock.frame])), np.ptp(read_times(ends, [clock.time]))
    except InputError:
        return None
    is_known = states_unit(ends, clock.time) or seconds < frames
    return (float(frames / seconds),) if is_known and seconds >= 1 else None


def _labelled_spans(
    table: Table, clock: _Clock, values: pd.DataFrame, names: int | None
) -> Iterator[tuple[float, float, str, int, bool]]:
    """The start, end, label and row of each run, and whether it was scored."""
    starts, ends = _spans(table, clock, must_be_even=clock.unit == "frames" or names in values)
    rows, befores, afters = table.cells.index.to_numpy(), np.append(0, ends), np.append(starts, math.inf)
    for at in np.flatnonzero(afters > befores):
        yield befores[at], afters[at], UNSCORED_LABEL, rows[min(at, len(rows) - 1)], True
    for column in values:
        own, name = values[column].to_numpy(), table.header[column]
        if column != names:
            yield 0, 0, name, rows[0], False
        for first, last in _runs(own, starts, ends):
            if ends[last] == 0 < ends[-1]:
                continue  # The time offset puts it before the recording.
            if column == names:
                label = UNSCORED_LABEL if own[first] in ("-1", "-1.0") else own[first] or BACKGROUND_LABEL
                yield starts[first], ends[last], label, rows[first], True
            elif own[first]:
                yield starts[first], ends[last], name, rows[first], own[first] == 1


def _as_marks(texts: pd.Series) -> np.ndarray:
    """1, 0, -1, `_BLANK` or `_OTHER` for each cell."""
    codes, distinct = pd.factorize(texts)
    texts = pd.Series(distinct).str.lower()
    tests = [texts == "", *(texts.str.fullmatch(pattern) for pattern in _MARKS.values())]
    return np.select(tests, [_BLANK, *_MARKS], _OTHER).astype(np.int8)[codes]


def _read_marks(table: Table, columns: list[int]) -> pd.DataFrame:
    """The columns that hold behaviours, as 1, 0, -1 or `_BLANK`."""
    # SimBA's tables hold keypoints, then features of which some happen to be 0 or 1, and last the behaviours.
    behaviours_last = _has_keypoints(table.header)
    marks = {}
    for column in reversed(columns):
        texts, name = table.cells[column], table.header[column]
        if name.startswith("Probability_") and name.removeprefix("Probability_") in table.header:
            continue
        values = _as_marks(texts)
        other = values == _OTHER
        mostly_marks = other.sum() < np.isin(values, list(_MARKS)).sum()
        if behaviours_last and ((other.any() and not _is_notes(texts)) or _MEASURED.search(name_key(name))):
            break
        if not other.any() or (mostly_marks and _counts_events(table, texts, other)):
            marks[column] = np.where(other, 1, values)
        elif mostly_marks:
            table.refuse(other, column, "should be 1, 0, or -1 for not scored")
    if not any((values != _BLANK).any() for values in marks.values()):
        marks = {}
    return pd.DataFrame(dict(sorted(marks.items())), index=table.cells.index)


def _counts_events(table: Table, texts: pd.Series, other: np.ndarray) -> bool:
    """BORIS counts the point events in each bin of time. Codes of classes, unlike counts, last from row to row."""
    is_whole = texts[other].str.fullmatch(r"\d+(?:[.,]0*)?").all()
    return bool(time_columns(table) and is_whole and (texts == texts.shift())[other].mean() < 0.5)


def _spans(table: Table, clock: _Clock, must_be_even: bool) -> tuple[np.ndarray, np.ndarray]:
    """When each row starts and ends."""
    column = next((each for each in (clock.frame, clock.time, clock.index) if each is not None), None)
    if column is None:
        return np.arange(len(table.cells)), np.arange(len(table.cells)) + 1
    in_frames = clock.unit == "frames"
    starts = (read_frames if in_frames else read_times)(table, [column])[:, 0]
    steps = np.diff(starts)
    cause = "is not later than the row above. Give each frame one row, in order"
    table.refuse(np.append(False, steps <= 0), column, cause)
    if in_frames and starts[0] == 1:
        logger.info("%s: the first frame is number 1, so frames count from 1.", table.source)
        starts -= 1
    # A table may score every fifth frame, so a row lasts until the next unless the gap is unusually long.
    step = float(np.median(steps)) if len(steps) else float(in_frames)
    uneven = (np.abs(steps - step) > (1 if in_frames else step / 3)).sum() > len(steps) / 4
    if must_be_even and uneven and (step > 1 or not in_frames):
        raise InputError(
            f"{table.source}: its rows are not evenly spaced, so how long each lasts is in doubt. If they are events, "
            f"give them a start and an end, or for points pass --column start={table.header[column]} and the same end."
        )
    following = np.append(starts[1:], math.inf)
    spans = np.array([starts, np.where(following - starts < 1.5 * step, following, starts + step)])
    if not in_frames and (offset := time_offset(table)):
        spans = (spans - offset).round(6).clip(min=0)
    return spans[0], spans[1]


def _runs(values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Iterator[tuple[int, int]]:
    """The first and last position of each unbroken run of one value."""
    cuts = np.flatnonzero((values[1:] != values[:-1]) | (starts[1:] != ends[:-1])).tolist()
    return zip([0, *(cut + 1 for cut in cuts)], [*cuts, len(values) - 1], strict=True)


FORMAT = AnnotationFormat(is_frame_header, read_frame_table, ("time", "frame"), per_frame=True)
