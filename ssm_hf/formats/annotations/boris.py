"""BORIS's two exports, old and new: aggregated events, and tabular events with a row for each START and STOP."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import NO_SUBJECT, AnnotationFormat, Playlist, Segment, label_key
from ssm_hf.formats.tables.columns import optional_texts, require_ordered, video_names
from ssm_hf.formats.tables.table import Table, name_key
from ssm_hf.formats.tables.times import read_times

logger = logging.getLogger(__name__)

_NO_MEDIA = ("", "NA", "Not found")
_LENGTH_TOLERANCE_SECONDS = 1.0


def is_boris_header(keys: list[str]) -> bool:
    names = set(keys)
    tabular = "time" in names and bool(names & {"status", "behavior type"})
    return "behavior" in names and (tabular or {"observation id", "start s", "stop s"} <= names)


def read_boris(table: Table) -> list[Segment]:
    """Events with the observation's time offset taken off. `place_on_videos` puts them on each video's own clock."""
    if table.find("time offset s") is None and not _preamble(table, "time offset s"):
        logger.warning(
            "%s: this export does not hold the observation's time offset, so it is taken as 0.", table.source
        )
    # BORIS writes no thousands marks, so 1,800 has a decimal comma, as it does between semicolons.
    table = replace(table, separator=";")
    segments = []
    for _, cells in table.cells.groupby(optional_texts(table, "observation id"), sort=False):
        observation = replace(table, cells=cells)
        events = _aggregated(observation) if table.find("start s") is not None else _paired(observation)
        offset = _time_offset(observation)
        playlist = _playlist(observation, events)
        labels = observation.texts(table.require("behavior")).to_dict()
        subjects = optional_texts(observation, "subject").to_dict()
        for row, start, end in events:
            times = round(start - offset, 6), round(end - offset, 6)
            subject = subjects[row] or NO_SUBJECT
            segments.append(
                Segment(playlist.videos[0], *times, labels[row], table.source, row, subject, playlist=playlist)
            )
    return segments


def place_on_videos(segment: Segment, seconds: Mapping[str, float]) -> Iterator[Segment]:
    """The segment on the clock of each video that it touches. `seconds` has the lengths of the recordings at hand."""
    playlist = segment.playlist
    if playlist is None:
        yield segment
        return
    starts = _video_starts(segment, playlist, seconds)
    for video, start, end in zip(playlist.videos, starts, [*starts[1:], np.inf], strict=True):
        if segment.start < end and (segment.end > start or segment.start >= start):
            first, last = max(segment.start, start) - start, min(segment.end, end) - start
            yield replace(segment, video=video, start=first, end=last, playlist=None)


def _video_starts(segment: Segment, playlist: Playlist, seconds: Mapping[str, float]) -> list[float]:
    fix = "or export again from a current BORIS, which lists every length."
    lengths = list(playlist.seconds or (seconds.get(video, np.inf) for video in playlist.videos))
    starts = list(accumulate(lengths[:-1], initial=0.0))
    if any(start == np.inf and video in seconds for video, start in zip(playlist.videos, starts, strict=True)):
        absent = playlist.videos[lengths.index(np.inf)]
        raise segment.error(
            f"this observation's times run on from {quote(absent)}, whose length is unknown. "
            f"Put that recording in the folder, {fix}"
        )
    if playlist.total_seconds is not None and sum(lengths) < np.inf:
        short = playlist.total_seconds - sum(lengths)
        if (abs(short) if len(lengths) > 1 else short) > _LENGTH_TOLERANCE_SECONDS * len(lengths):
            raise segment.error(
                f"this observation lasts {playlist.total_seconds:g} s, but its recordings ({some(playlist.videos)}) "
                f"last {sum(lengths):g} s, so where each starts is unknown. Check --fps, {fix}"
            )
    return starts


def _aggregated(table: Table) -> list[tuple[int, float, float]]:
    start, stop = table.require("start s"), table.require("stop s")
    point = optional_texts(table, "behavior type").str.upper() == "POINT"
    cells = table.cells.copy()
    cells[stop] = cells[stop].mask(point, cells[start])
    times = read_times(replace(table, cells=cells), [start, stop])
    require_ordered(table, times, start, stop)
    return [(row, first, last) for row, (first, last) in zip(cells.index, times.tolist(), strict=True)]


def _paired(table: Table) -> list[tuple[int, float, float]]:
    """Each START with the next STOP of the same subject, behaviour and modifiers."""
    status, behaviour = table.require("status", "behavior type"), table.require("behavior")
    keys = [name_key(name) for name in table.header]
    columns = [behaviour, *(i for i, key in enumerate(keys) if key == "subject" or key.startswith("modifier"))]
    times = read_times(table, [table.require("time")])[:, 0]
    rows = zip(times.tolist(), table.cells.index, table.cells[status].str.upper(), strict=True)
    states = defaultdict(list)
    for row, names in zip(rows, table.cells[columns].itertuples(index=False), strict=True):
        states[tuple(map(label_key, names))].append(row)

    def unpaired(row: int, found: str, lacking: str) -> InputError:
        name = quote(table.cells.loc[row, behaviour])
        return table.error(row, f"the {found} of {name} has no {lacking}. Use 'Fix unpaired events' in BORIS.")

    events = []
    for state in states.values():
        begun = None
        for time, row, mark in sorted(state):
            if mark == "POINT":
                events.append((row, time, time))
            elif mark not in ("START", "STOP"):
                raise table.cell_error(row, status, "should be START, STOP or POINT")
            elif begun is None:
                if mark == "STOP":
                    raise unpaired(row, "STOP", "START")
                begun = row, time
            elif mark == "STOP":
                events.append((*begun, time))
                begun = None
            else:
                break
        if begun is not None:
            raise unpaired(begun[0], "START", "STOP")
    return sorted(events)


def _preamble(table: Table, key: str) -> list[str]:
    """What the rows above an old export's header give for `key`."""
    return [(*row, "")[1] for row in table.above if name_key(row[0]) == key]


def _first_time(table: Table, name: str, text: str) -> float:
    cell = replace(table, header=(name,), cells=pd.DataFrame({0: [text]}, index=table.cells.index[:1], dtype="str"))
    return float(read_times(cell, [0])[0, 0])


def _first(table: Table, *names: str) -> str:
    return str(optional_texts(table, *names).iloc[0])


def _time_offset(table: Table) -> float:
    in_column = table.find("time offset s") is not None
    texts = [_first(table, "time offset s")] if in_column else _preamble(table, "time offset s")
    return _first_time(table, "Time offset (s)", texts[0]) if texts else 0.0


def _playlist(table: Table, events: list[tuple[int, float, float]]) -> Playlist:
    """The media of the first player. Other players run beside it, with offsets that no export holds."""
    source = re.match(r"player #1:\s*([^|]+)", _first(table, "source"), re.IGNORECASE)
    if source:
        videos = tuple(video.strip() for video in source[1].split(";"))
        lengths = _first(table, "media duration s").split("|")[0].split(";")
        if len(videos) == 1 or len(lengths) != len(videos) or set(lengths) & set(_NO_MEDIA):
            return Playlist(videos)
        return Playlist(videos, tuple(_first_time(table, "Media duration (s)", text.strip()) for text in lengths))
    if listed := _preamble(table, "player 1"):
        return Playlist(tuple(listed))

    media = optional_texts(table, "media file name", "media file path", "media file").to_dict()
    named = (media[row] for row, _, _ in sorted(events, key=lambda event: event[1]))
    videos = tuple(dict.fromkeys(video for name in named if name not in _NO_MEDIA for video in name.split(";")))
    if videos:
        total = _first(table, "total length", "media duration s")
        parts = [] if total in _NO_MEDIA else total.split("|")[0].split(";")
        return Playlist(videos, total_seconds=sum(_first_time(table, "Total length", p) for p in parts) or None)
    # A live observation has no media, so it must be named after its recording.
    names = [_first(table, "observation id"), *_preamble(table, "observation id")]
    if any(names):
        return Playlist((next(filter(None, names)),))
    if video_names(table).nunique() > 1:
        raise InputError(f"{table.source}: START and STOP rows of several videos need a column 'Observation id'.")
    return Playlist((video_names(table).iloc[0],))


FORMAT = AnnotationFormat(is_boris_header, lambda table, _: read_boris(table))
