"""BORIS's two exports, old and new: aggregated events, and tabular events with a row for each START and STOP."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.event_log import paired
from ssm_hf.formats.annotations.segment import NO_SUBJECT, AnnotationFormat, Labelling, Playlist, Segment
from ssm_hf.formats.annotations.stated import (
    Span,
    as_segments,
    first_cell,
    preamble,
    raters_of,
    stated_time,
    time_offset,
)
from ssm_hf.formats.tables.columns import RATER_COLUMNS
from ssm_hf.formats.tables.table import Table, name_key
from ssm_hf.formats.tables.times import read_times, require_ordered

logger = logging.getLogger(__name__)

_NO_MEDIA = ("", "na", "n/a", "nan", "none", "not found", "live")
_MEDIA_COLUMNS = ("media file name", "media file path", "media file")
_STATE_OFFSET = "add a column 'Time offset (s)', or export again from a current BORIS."
_OWN_ID = "Give each video that has its own clock a table or an 'Observation id' of its own."
LENGTH_TOLERANCE_SECONDS = 1.0


def is_boris_header(keys: list[str]) -> bool:
    names = set(keys)
    tabular = "time" in names and bool(names & {"status", "behavior type"})
    return "behavior" in names and (tabular or {"observation id", "start s", "stop s"} <= names)


def read_boris(table: Table) -> list[Labelling]:
    """Events without the observation's time offset. `place_on_recordings` puts them on each recording's clock."""
    table = replace(table, decimal_comma=True)  # BORIS writes no marks between thousands.
    has_offset = time_offset(table) is not None
    if not has_offset:
        logger.warning("%s: states no time offset, so 0 is taken. If you set one, %s", table.source, _STATE_OFFSET)
    observations = table.optional(table.find("observation id"))
    # Where nothing says that the recordings were played one after another, each has its own clock.
    if not (any(observations) or _listed_media(table) or preamble(table, "observation id")):
        observations = table.optional(table.column("video"))
    labellings = []
    for _, part in table.groups(observations, raters_of(table, observations)):
        labellings.append(_read_observation(part))
        if not has_offset:
            _refuse_hidden_offset(labellings[-1], part)
    return labellings


def _refuse_hidden_offset(labelling: Labelling, table: Table) -> None:
    """BORIS scores only while the media play, so a later time shows an offset. So do frames that all lag alike."""
    length = labelling.playlist.total_seconds or sum(labelling.playlist.seconds or (np.inf,))
    for late in (segment for segment in labelling.segments if segment.end > length + LENGTH_TOLERANCE_SECONDS):
        raise late.error(
            f"ends at {late.end:g} s, but the media last {length:g} s, so the observation has a time offset that this "
            f"export lacks. To state it, {_STATE_OFFSET}"
        )
    frames = pd.to_numeric(table.optional(table.find("image index start", "image index")), errors="coerce").dropna()
    if len(frames) > 1 and len(labelling.playlist.recordings) == 1 and labelling.playlist.fps:
        times = read_times(replace(table, cells=table.cells.loc[frames.index]), [table.require("start s", "time")])
        frame_seconds = 1 / labelling.playlist.fps[0]
        lags = times[:, 0] - frames.to_numpy() * frame_seconds
        if np.ptp(lags) < 2 * frame_seconds and abs(lags.mean()) > 4 * frame_seconds:
            raise InputError(
                f"{table.source}: the times of {quote(labelling.part)} are all {lags.mean():.2f} s from those of their "
                f"frames, so the observation has a time offset that this export lacks. To state it, {_STATE_OFFSET}"
            )


def _read_observation(table: Table) -> Labelling:
    if table.find("start s") is not None:
        events = _aggregated(table)
    else:
        columns = table.require("time"), table.require("status", "behavior type"), table.require("behavior")
        events = paired(table, *columns, "seconds")
    offset = time_offset(table) or 0.0
    media = _media(table, events) if table.named_column("video") is None else None
    name = next(filter(None, [first_cell(table, "observation id"), *preamble(table, "observation id")]), "")
    playlist = media or Playlist((_only_recording(table, name),))
    label = table.require("behavior") if table.named_column("label") is None else table.require_column("label")
    recordings = _recording_of_rows(table, media) if media else pd.Series(playlist.recordings[0], table.cells.index)
    spans = ((row, round(start - offset, 6), round(end - offset, 6)) for row, start, end in events)
    segments = as_segments(table, spans, recordings, label, "seconds")
    segments = [segment if segment.subject else replace(segment, subject=NO_SUBJECT) for segment in segments]
    # An old export lists the observation's variables above its header.
    variables = (name_key(table.roles["rater"]),) if "rater" in table.roles else RATER_COLUMNS
    rater = table.optional(table.column("rater")).iloc[0] or next(iter(preamble(table, *variables)), "")
    return Labelling(playlist, tuple(segments), table.source, rater, name, names_recording=media is not None)


def _recording_of_rows(table: Table, playlist: Playlist) -> pd.Series:
    """The one of the playlist's recordings that each line names, or else the first."""
    listed = {PureWindowsPath(recording).name: recording for recording in playlist.recordings}
    named = table.optional(table.find(*_MEDIA_COLUMNS))
    named = named[~named.str.casefold().isin(_NO_MEDIA) & ~named.str.contains(";")]
    recordings = named.map({name: listed.get(PureWindowsPath(name).name) for name in named.unique()})
    for row in recordings.index[recordings.isna()][:1]:
        raise table.error(row, f"names {quote(named[row])}, but its observation is of {some(listed)}. {_OWN_ID}")
    return recordings.reindex(table.cells.index, fill_value=playlist.recordings[0])


def place_on_recordings(labelling: Labelling, seconds: Mapping[str, float]) -> Iterator[Segment]:
    """Each segment on the clock of each recording that it touches. `seconds` has the lengths of those at hand."""
    recordings = labelling.playlist.recordings
    if len(recordings) == 1:
        yield from labelling.segments
        return
    starts = _recording_starts(labelling, seconds)
    for segment in labelling.segments:
        if segment.start + LENGTH_TOLERANCE_SECONDS < (begins := starts[recordings.index(segment.recording)]) < np.inf:
            raise segment.error(
                f"is at {segment.start:g} s in {quote(segment.recording)}, which begins {begins:g} s into its "
                f"observation. {_OWN_ID}"
            )
        for recording, start, end in zip(recordings, starts, [*starts[1:], np.inf], strict=True):
            if segment.start < end and (segment.end > start or segment.start >= start):
                first, last = max(segment.start, start) - start, min(segment.end, end) - start
                yield replace(segment, recording=recording, start=first, end=last)


def _recording_starts(labelling: Labelling, seconds: Mapping[str, float]) -> list[float]:
    playlist, observation = labelling.playlist, f"{labelling.source}: the observation {quote(labelling.part)}"
    fix = "or export again from a current BORIS, which lists every length."
    lengths = list(playlist.seconds or (seconds.get(recording, np.inf) for recording in playlist.recordings))
    starts = list(accumulate(lengths[:-1], initial=0.0))
    if any(start == np.inf and name in seconds for name, start in zip(playlist.recordings, starts, strict=True)):
        absent = playlist.recordings[lengths.index(np.inf)]
        raise InputError(
            f"{observation} runs on from {quote(absent)}, whose length is unknown. "
            f"Put that recording in the folder, {fix}"
        )
    total = playlist.total_seconds
    if total and LENGTH_TOLERANCE_SECONDS * len(lengths) < abs(total - sum(lengths)) < np.inf:
        raise InputError(
            f"{observation} lasts {total:g} s, but its recordings ({some(playlist.recordings)}) "
            f"last {sum(lengths):g} s, so where each starts is unknown. Check --fps, {fix}"
        )
    return starts


def _aggregated(table: Table) -> list[Span]:
    start, stop = table.require("start s"), table.require("stop s")
    point = table.optional(table.find("behavior type")).str.upper() == "POINT"
    times = read_times(table.with_column(stop, table.cells[stop].mask(point, table.cells[start])), [start, stop])
    require_ordered(table, times, start, stop)
    return list(zip(table.cells.index, *times.T.tolist(), strict=True))


def _stated(table: Table, *names: str) -> tuple[float, ...]:
    """The numbers that a column gives for the first player's media; none if any is unknown."""
    texts = [text.strip() for text in first_cell(table, *names).split("|")[0].split(";")]
    if any(text.casefold() in _NO_MEDIA for text in texts):
        return ()
    numbers = tuple(stated_time(table, names[0], text) for text in texts)
    return numbers if all(numbers) else ()


def _listed_media(table: Table) -> list[str]:
    """The media of the first player. Other players run beside it, with offsets that no export holds."""
    source = re.match(r"player #1:\s*([^|]+)", first_cell(table, "source"), re.IGNORECASE)
    return [recording.strip() for recording in source[1].split(";")] if source else preamble(table, "player 1")


def _media(table: Table, events: list[Span]) -> Playlist | None:
    if not (recordings := _listed_media(table)):
        in_order = [row for row, _, _ in sorted(events, key=lambda event: event[1])]
        named = table.optional(table.find(*_MEDIA_COLUMNS)).loc[in_order].unique()
        recordings = list(dict.fromkeys(recording for name in named for recording in name.split(";")))
    if not (recordings := [recording for recording in recordings if recording.casefold() not in _NO_MEDIA]):
        return None
    lengths, rates = _stated(table, "Media duration (s)", "Total length"), _stated(table, "FPS", "FPS (frame/s)")
    if any(preamble(table, "player 2")):
        lengths = ()  # The total is that of the player that runs longest.
    seconds, fps = (numbers if len(numbers) == len(recordings) else None for numbers in (lengths, rates))
    return Playlist(tuple(recordings), seconds, None if seconds else sum(lengths) or None, fps)


def _only_recording(table: Table, observation: str) -> str:
    """A live observation has no media, so it must be named after its recording, or have a column that is."""
    recordings = [name for name in table.optional(table.column("video")).unique() if name.casefold() not in _NO_MEDIA]
    if len(recordings) > 1:
        raise InputError(f"{table.source}: the observation {quote(observation)} names {some(recordings)}. {_OWN_ID}")
    return next(filter(None, (*recordings, observation, table.sheet)), table.path.name)


FORMAT = AnnotationFormat(is_boris_header, lambda table, _: read_boris(table))
