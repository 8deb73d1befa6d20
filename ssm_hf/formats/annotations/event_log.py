"""Logs with a line for each start, stop and point, as EthoVision, The Observer and BORIS export them."""

import math
import re
from collections import defaultdict
from dataclasses import replace

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.annotations.segment import UNSCORED_LABEL, AnnotationFormat, Labelling, Segment, Unit, label_key
from ssm_hf.formats.annotations.stated import (
    Span,
    as_segments,
    preamble,
    raters_of,
    recordings_of,
    stated_playlist,
    stated_time,
)
from ssm_hf.formats.tables.table import Table
from ssm_hf.formats.tables.times import read_frames, read_times, states_unit, time_columns

_MARKS = {
    **dict.fromkeys(("start", "state start"), "START"),
    **dict.fromkeys(("stop", "state stop"), "STOP"),
    **dict.fromkeys(("point", "state point", "point event"), "POINT"),
}
_MARK_COLUMNS = ("event type", "behavior type", "behaviour type", "event", "status", "state", "type")
# EthoVision's other clock, "Recording time", starts with the tracking, by default a second or more into the trial.
_NOLDUS_TIMES = ("time relative sf", "time relative hmsf", "trial time")


def has_stops(table: Table) -> bool:
    """Whether some lines only end a bout, whatever the header suggests."""
    mark = _mark_column(table)
    return mark is not None and any(_MARKS.get(text.lower()) == "STOP" for text in table.cells[mark].unique())


def read_event_log(table: Table, given_unit: str | None) -> list[Labelling]:
    """A labelling for each recording and rater, and for each of an observation's logs, which may be raters too."""
    if table.column("video") is None:
        table = replace(table, roles={**table.roles, "video": "observation"})
    if (media := "".join(preamble(table, "video file"))) and table.column("video") is None:
        table = replace(table.with_column(len(table.header), media), header=(*table.header, "video"))
    recordings, logs, labellings = recordings_of(table), table.optional(table.find("event log")), []
    names_recording = table.find("observation") is None and table.column("video") is not None
    for (recording, rater, log), part in table.groups(recordings, raters_of(table, recordings), logs):
        playlist = stated_playlist(part, recording, part.cells.index[0])
        segments = _segments(part, recording, given_unit)
        labellings.append(Labelling(playlist, segments, table.source, rater, log, names_recording=names_recording))
    return labellings


def _segments(table: Table, recording: str, given_unit: str | None) -> tuple[Segment, ...]:
    label, mark = table.require_column("label"), _mark_column(table)
    mark = table.require("event") if mark is None else mark
    time, unit = _clock(table, given_unit)
    unscored = [Segment(recording, *span, UNSCORED_LABEL, table.source, 0) for span in _outside_trial(table, time)]
    # A line with neither is a comment, or EthoVision's units.
    table = table.select((table.cells[[label, mark]] != "").any(axis=1))
    return (*as_segments(table, paired(table, time, mark, label, unit), recordings_of(table), label, unit), *unscored)


def paired(table: Table, time: int, mark: int, label: int, unit: Unit) -> list[Span]:
    """Each start with the next stop of the same subject, behaviour and modifiers."""
    modifiers = [table.cells[column] for column, key in enumerate(table.keys) if key.startswith("modifier")]
    names = (each.tolist() for each in (table.optional(table.column("subject")), table.texts(label), *modifiers))
    times = (read_frames if unit == "frames" else read_times)(table, [time])[:, 0]
    marks, states = table.cells[mark].str.lower().map(_MARKS), defaultdict(list)
    table.refuse(marks.isna(), mark, "should be START, STOP or POINT")
    for seconds, row, kind, *state in zip(times.tolist(), table.cells.index, marks.tolist(), *names, strict=True):
        states[tuple(map(label_key, state))].append((seconds, row, kind))

    def unpaired(row: int, found: str, lacking: str) -> InputError:
        name = quote(table.cells.loc[row, label])
        return table.error(row, f"the {found} of {name} has no {lacking}. Add it; BORIS has 'Fix unpaired events'.")

    bouts = []
    for lines in states.values():
        begun = None
        for seconds, row, kind in sorted(lines):
            if kind == "POINT":
                bouts.append((row, seconds, seconds))
            elif begun is None:
                if kind == "STOP":
                    raise unpaired(row, "STOP", "START")
                begun = row, seconds
            elif kind == "STOP":
                bouts.append((*begun, seconds))
                begun = None
            else:
                break
        if begun is not None:
            raise unpaired(begun[0], "START", "STOP")
    return sorted(bouts)


def _mark_column(table: Table) -> int | None:
    for column, key in enumerate(table.keys):
        if key in _MARK_COLUMNS and column != table.column("label"):
            texts = table.cells[column]
            if texts[texts != ""].str.lower().isin(_MARKS).mean() >= 0.5:
                return column
    return None


def _clock(table: Table, given_unit: str | None) -> tuple[int, Unit]:
    named = (table.named_column(role) for role in ("time", "start", "frame"))
    usual = (table.find(*_NOLDUS_TIMES), *time_columns(table), table.find("start", "start s"), table.column("frame"))
    time = next((column for column in (*named, *usual) if column is not None), None)
    time = table.require_column("time") if time is None else time
    if time == table.column("frame"):
        return time, "frames"
    if states_unit(table, time) or table.keys[time] in _NOLDUS_TIMES:
        return time, "seconds"
    return time, "frames" if given_unit == "frames" else "seconds" if given_unit else "unstated"


def _outside_trial(table: Table, time: int) -> list[tuple[float, float]]:
    """EthoVision takes no events before it tracks the animal, or after the trial. Its video may last longer."""
    if time != table.find("trial time"):
        return []
    if time != table.named_column("time"):
        _require_same_start(table)
    first, length, trial_end = (
        stated_time(table, name, text) if (text := "".join(preamble(table, name)).lstrip("+ ")) else None
        for name in ("recording after", "recording duration", "trial duration")
    )
    end = trial_end if length is None else (first or 0) + length
    return [*([(0.0, first)] if first else []), *([(end, math.inf)] if end else [])]


def _require_same_start(table: Table) -> None:
    stated = ["".join(preamble(table, name)) for name in ("start time", "video start time")]
    if all(stated) and len({re.sub(r"(:\d\d)[.,]\d+", r"\1", text) for text in stated}) > 1:
        raise InputError(
            f"{table.source}: the trial starts at {quote(stated[0])} and its video at {quote(stated[1])}, so its times "
            "may not be the video's. Name a column that counts from the recording's start with --column time=NAME."
        )


FORMAT = AnnotationFormat(
    lambda keys: {"trial time", "behavior", "event"} <= set(keys), read_event_log, ("start", "time", "frame")
)
