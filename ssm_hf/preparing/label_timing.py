"""Annotations on each recording's own clock, once what they state of it is found to be true."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.boris import LENGTH_TOLERANCE_SECONDS, place_on_recordings
from ssm_hf.formats.annotations.segment import UNSCORED_LABEL, Labelling, Segment
from ssm_hf.formats.annotations.stated import TIME_OFFSET
from ssm_hf.preparing.matching import file_name
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.label_table import uncovered
from ssm_hf.shards.store import Notes

_SECONDS_A_DAY = 86_400  # A spreadsheet's unit of time.
_RATE_TOLERANCE = 0.02
_SPARE_FRAMES = 3  # Players and trackers disagree about a video's last few.
_MANY_SLIPS = 5


def timed_segments(labellings: Sequence[Labelling], own: Rows, clocks: Mapping[str, Rows]) -> list[Segment]:
    """The segments of the recording whose rows are `own`, in seconds. `clocks` has the rows for each written name."""
    segments = []
    for labelling in labellings:
        seconds = {video: clocks[video].duration_seconds for video in labelling.playlist.recordings if video in clocks}
        placed = [
            _in_seconds(s, own) for s in place_on_recordings(labelling, seconds) if clocks.get(s.recording) is own
        ]
        _require_same_length(labelling, placed, own)
        segments += placed
    if {each.origin for each in labellings} == {each.origin for each in labellings if each.coverage == "bouts"}:
        between, first = uncovered(0, math.inf, sorted((s.start, s.end) for s in segments)), labellings[0]
        segments += [Segment(first.playlist.recordings[0], *span, UNSCORED_LABEL, first.source, 0) for span in between]
    return segments


def _in_seconds(segment: Segment, times: Rows) -> Segment:
    """Frame numbers go through each frame's own time, since a camera's rate may vary."""

    def time_of(frame: float) -> float:
        if (beyond := frame - len(times.frame_seconds)) >= 0:
            return times.duration_seconds + beyond * times.frame_length_seconds
        return float(times.frame_seconds[int(frame)])

    if segment.unit != "frames":
        return segment
    return replace(segment, start=time_of(segment.start), end=time_of(segment.end), unit="seconds")


def require_stated(labellings: Iterable[Labelling], clocks: Mapping[str, Rows], are_tracks: bool) -> None:
    """Compare what tables state with their recordings.

    A sensor beside a video has its own frames. So the video's count only matters to a table of frame numbers, and its
    rate also to tracks, whose own is often only what --fps says.
    """
    for labelling in labellings:
        in_frames = any(segment.unit == "frames" for segment in labelling.segments)
        for at, video in enumerate(labelling.playlist.recordings):
            if video in clocks:
                _require_length_and_rate(labelling, at, clocks[video], in_frames or are_tracks)
                if in_frames and labelling.playlist.frames:
                    _require_count(labelling, video, labelling.playlist.frames[at], clocks[video])


def _require_length_and_rate(labelling: Labelling, at: int, own: Rows, shares_frames: bool) -> None:
    playlist = labelling.playlist
    total = playlist.total_seconds if len(playlist.recordings) == 1 else None
    seconds, fps = playlist.seconds[at] if playlist.seconds else total, playlist.fps[at] if playlist.fps else None
    other_length = seconds and abs(seconds - own.duration_seconds) > LENGTH_TOLERANCE_SECONDS
    other_rate = fps and not math.isclose(fps, own.source_fps, rel_tol=_RATE_TOLERANCE)
    if other_rate and fps and seconds:
        other_rate = math.isclose(seconds * fps, own.duration_seconds * own.source_fps, rel_tol=_RATE_TOLERANCE / 2)
    if other_length or (other_rate and (seconds or shares_frames)):
        stated = " at ".join(f"{value:g} {unit}" for value, unit in ((seconds, "s"), (fps, "frames a second")) if value)
        raise InputError(
            f"{labelling.source}: states {stated} for {quote(file_name(playlist.recordings[at]))}, but its recording "
            f"lasts {own.duration_seconds:g} s at {own.source_fps:.4g} frames a second. Check --fps, and that this is "
            "the recording that was scored. If it is, and they start together, correct the table or give it times "
            "alone."
        )


def _require_count(labelling: Labelling, video: str, stated: float, own: Rows) -> None:
    frames = len(own.frame_seconds)
    slack = min(_RATE_TOLERANCE * frames, LENGTH_TOLERANCE_SECONDS * own.source_fps)
    if abs(stated - frames) > max(_SPARE_FRAMES, slack):
        raise InputError(
            f"{labelling.source}: counts {stated:,.0f} frames in {quote(file_name(video))}, but its recording has "
            f"{frames:,}, so the frame numbers are not the recording's. If it is the one that was scored, they count "
            f"{stated / own.duration_seconds:.4g} a second: divide them by that, and give them as seconds."
        )


def _require_same_length(labelling: Labelling, segments: Sequence[Segment], own: Rows) -> None:
    """A table may stop early only if it says when its rows are. Otherwise its rate may be another."""
    ends = [segment for segment in segments if segment.end == math.inf]
    if not ends:
        return
    last = max(ends, key=lambda segment: segment.start)
    beyond = last.start - own.duration_seconds
    # The last bin of time may begin at the very end.
    bin_seconds = _bin_seconds(segments, last) if labelling.coverage == "rows" else 0
    if labelling.lacks_offset:
        _refuse_hidden_offset(segments, last, beyond, bin_seconds)
    if beyond > LENGTH_TOLERANCE_SECONDS + bin_seconds or (labelling.coverage == "every frame" and -beyond > 1):
        mend = " A table without a row for each frame needs a column 'frame' or 'time (s)'."
        raise InputError(
            f"{labelling.source}: its rows last {last.start:g} s, but the recording {quote(file_name(last.recording))} "
            f"lasts {own.duration_seconds:g} s at {own.source_fps:.4g} frames a second. Check --fps, and that this is "
            f"the recording that was scored.{mend * (labelling.coverage == 'every frame')}"
        )


def _refuse_hidden_offset(segments: Sequence[Segment], last: Segment, beyond: float, bin_seconds: float) -> None:
    """BORIS starts a binary table at 0, at the first event or at the offset, and stops at the last event or the end."""
    first = max((s.end for s in segments if s.label == UNSCORED_LABEL and s.start == 0), default=0)
    starts_idle = first > 1.5 * bin_seconds and not any(s.is_action and s.start == first for s in segments)
    if beyond > LENGTH_TOLERANCE_SECONDS + bin_seconds or (starts_idle and beyond > -LENGTH_TOLERANCE_SECONDS):
        raise InputError(
            f"{last.source}: its rows run from {first:g} to {last.start:g} s, and its recording lasts "
            f"{last.start - beyond:g} s, as when the observation has a time offset. Check --fps, and state the offset "
            f"in a column {TIME_OFFSET!r}, even if it is 0."
        )


def _bin_seconds(segments: Sequence[Segment], last: Segment) -> float:
    return last.start / max(1, last.row - min(segment.row for segment in segments) + 1)


def with_absent_columns_unscored(segments: Mapping[str, list[Segment]], notes: Notes) -> dict[str, list[Segment]]:
    """Nobody scored a behaviour in a recording whose per-frame table lacks the column that others have for it."""
    columns = {name: {s.label: s for s in _column_marks(own)} for name, own in segments.items()}
    labels = sorted(set[str]().union(*columns.values()))
    absent = {
        name: [replace(next(iter(own.values())), label=label, end=math.inf) for label in labels if label not in own]
        for name, own in columns.items()
        if own
    }
    if named := [f"{quote(segment.label)} in {name}" for name, own in absent.items() for segment in own]:
        notes.add(f"Unscored, for want of a column: {some(named)}.")
    return {name: own + absent.get(name, []) for name, own in segments.items()}


def _column_marks(segments: Sequence[Segment]) -> Iterator[Segment]:
    return (s for s in segments if not s.scored and s.start == s.end and replace(s, scored=True).is_action)


def require_plausible_times(segments: Mapping[str, Sequence[Segment]], rows: Mapping[str, Rows], labels: Path) -> None:
    """A few segments past the end are a slip, and are clipped. If many are, the unit or the rate is wrong."""
    seconds = {name: entry.duration_seconds for name, entry in rows.items()}
    actions = [(segment, seconds[name]) for name, own in segments.items() for segment in own if segment.is_action]
    unstated = [(segment, length) for segment, length in actions if segment.unit == "unstated"]
    late = [(segment, length) for segment, length in unstated if segment.end > 1.5 * length]
    if len(late) > len(unstated) / 2:
        segment, length = late[0]
        raise segment.error(
            f"the unit of the times is in doubt: they are whole numbers, and {segment.end:g} would be far past the "
            f"end of {quote(segment.recording)} ({length:g} s). Pass --times frames or --times seconds, or head them "
            "'start (ms)' and 'end (ms)'."
        )
    late = [(segment, length) for segment, length in actions if segment.start >= length]
    # A rate that is too high cuts every recording short, where a battery or a tracker that stopped cuts one.
    short = [name for name, own in segments.items() if any(s.is_action and s.start >= seconds[name] for s in own)]
    if len(late) > 0.75 * len(actions) or (len(late) >= _MANY_SLIPS and len(short) > max(1, len(segments) / 2)):
        segment, length = late[0]
        raise segment.error(
            f"starts at {segment.start:g} s, after the end of {quote(segment.recording)} ({length:g} s), as do "
            f"{len(late)} of the {len(actions)} segments of {labels.name}. Check the unit of the times, and --fps. "
            "If the recordings do stop before the scoring, delete those lines."
        )
    if any(s.end for s, _ in actions) and all(s.end < 2 * length / _SECONDS_A_DAY for s, length in actions):
        raise InputError(
            f"{labels}: the times look like fractions of a day. Format those cells as time, and save again."
        )


def note_ends(name: str, segments: Sequence[Segment], clock: Rows, notes: Notes) -> None:
    """Count and name what lies past the recording's end, and a per-frame table that stops before it."""
    end, margin = clock.duration_seconds, clock.frame_length_seconds
    rows_end = len(clock.last_frame_seconds) / clock.fps
    actions = sorted((s for s in segments if s.is_action), key=lambda segment: (segment.start, segment.label))
    left_out = [segment for segment in actions if segment.start >= rows_end]
    clipped = [segment for segment in actions if segment.start < rows_end and segment.end > end + margin]
    for fate, past in (("clipped", clipped), ("left out", left_out)):
        if past:
            notes.videos.setdefault(name, {})[fate.replace(" ", "_")] = len(past)
            were = "was" if len(past) == 1 else "were"
            named = some((f"{quote(s.label)} {s.start:g} to {s.end:g} s" for s in past), 3)
            notes.add(f"{name} ends at {end:g} s, so {len(past)} of its segments {were} {fate}: {named}.")
    table_end = max((segment.start for segment in segments if segment.end == math.inf and segment.row), default=end)
    if end - table_end > LENGTH_TOLERANCE_SECONDS:
        notes.add(f"{name} lasts {end:g} s, but its per-frame table {table_end:g} s. Only what both hold is scored.")
