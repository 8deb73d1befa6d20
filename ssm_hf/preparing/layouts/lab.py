"""A lab's folder: videos, pose files, sensor tables or plain feature files, with annotations in tables."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.boris import place_on_videos
from ssm_hf.formats.annotations.reading import Annotations, annotation_files, read_annotations
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL, Segment, label_key
from ssm_hf.formats.tables.table import name_key
from ssm_hf.preparing.lab_features import open_lab_folder
from ssm_hf.preparing.marking import in_seconds, mark_rows
from ssm_hf.preparing.matching import file_name, match_names
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.store import Notes
from ssm_hf.shards.writer import LabelledVideo

_SECONDS_A_DAY = 86_400  # A spreadsheet's unit of time.


def _read(source: Source) -> Collection:
    """Whatever can be wrong with the annotations alone is found before the slow work of making features."""
    options, notes = source.options, source.notes
    if options.labels is None:
        raise InputError(f"{source.path}: holds no labels in a known layout. Give its annotations with --labels.")
    splits = [options.splits] if options.splits else []
    annotations = read_annotations(
        options.labels, rename=options.rename, subject=options.subject, times=options.times, ignore=splits
    )
    folder = open_lab_folder(source, ignore=[*annotation_files(options.labels), *splits])
    matches = _match(annotations, folder.names, options.labels, notes)
    names = sorted(set(matches.values()))
    listed_classes = _recipe_classes(annotations, options)

    processor, stored = folder.rows_of(names)
    rows = {name: stored[name].timing for name in names}
    segments = _segments_by_video(annotations, matches, rows)
    _require_plausible_times(segments, rows, options.labels)
    classes, class_ids = listed_classes or _found_classes(segments, options.labels)

    videos = []
    for name in names:
        notes.videos[name] = {"missing_share": round(rows[name].missing_share, 4)}
        _note_ends(name, segments[name], rows[name], notes)
        labels, own = mark_rows(segments[name], class_ids, rows[name]), stored[name]
        videos.append(
            LabelledVideo(name, own.features, labels, measured=own.timing.measured, fingerprint=own.fingerprint)
        )
    _note_gaps(rows, notes)
    actions = {name: list(filter(_is_action, own)) for name, own in segments.items()}
    if empty := [name for name in names if not actions[name]]:
        notes.add(f"Annotated with no behaviour, so all of their scored time is background: {some(empty)}.")
    description = Description(classes, processor.fps, processor.streams, 0, extractor=processor.extractor)
    return Collection(description, videos, timed_bouts=actions)


def _is_action(segment: Segment) -> bool:
    return segment.scored and segment.label not in (BACKGROUND_LABEL, UNSCORED_LABEL)


def _match(annotations: Annotations, files: Sequence[str], labels: Path, notes: Notes) -> dict[str, str]:
    matches = match_names(annotations.videos, files, labels)
    unknown = [file_name(name) for name in annotations.videos if name not in matches]
    if not matches:
        raise InputError(
            f"{labels}: annotates {some(unknown, 4)}, but the recordings are {some(files, 4)}. "
            "Name them alike, in a column called 'video' or as the name of each table."
        )
    if unknown:
        notes.add(f"Left out the annotations of videos that have no recording: {some(unknown, len(unknown))}.")
    if unlabelled := sorted(set(files) - set(matches.values())):
        notes.add(
            f"Left out recordings that have no annotations: {some(unlabelled, len(unlabelled))}. "
            "If nothing happens in one, give it a row with only its name."
        )
    return matches


def _segments_by_video(
    annotations: Annotations, matches: Mapping[str, str], rows: Mapping[str, Rows]
) -> dict[str, list[Segment]]:
    """Each recording's segments, in seconds on its own clock."""
    seconds = {written: rows[name].duration_seconds for written, name in matches.items()}
    segments: dict[str, list[Segment]] = {name: [] for name in rows}
    for segment in annotations.segments:
        for placed in place_on_videos(segment, seconds):
            if placed.video in matches:
                segments[matches[placed.video]].append(in_seconds(placed, rows[matches[placed.video]]))
    return segments


def _require_plausible_times(segments: Mapping[str, Sequence[Segment]], rows: Mapping[str, Rows], labels: Path) -> None:
    """A few segments past the end are a slip, and are clipped. If most are, the unit or the rate is wrong."""
    seconds = {name: entry.duration_seconds for name, entry in rows.items()}
    actions = [(segment, seconds[name]) for name, own in segments.items() for segment in own if _is_action(segment)]
    unstated = [(segment, length) for segment, length in actions if segment.unit == "unstated"]
    late = [(segment, length) for segment, length in unstated if segment.end > 1.5 * length]
    if len(late) > len(unstated) / 2:
        segment, length = late[0]
        raise segment.error(
            f"the unit of the times is in doubt: they are whole numbers, and {segment.end:g} would be far past the "
            f"end of {quote(segment.video)} ({length:g} s). Pass --times frames or --times seconds, or head them "
            "'start (ms)' and 'end (ms)'."
        )
    late = [(segment, length) for segment, length in actions if segment.start >= length]
    if len(late) > 0.75 * len(actions):
        segment, length = late[0]
        raise segment.error(
            f"starts at {segment.start:g} s, after the end of {quote(segment.video)} ({length:g} s), as do "
            f"{len(late)} of the {len(actions)} segments of {labels.name}. Check the unit of the times, and --fps."
        )
    if any(s.end for s, _ in actions) and all(s.end < 2 * length / _SECONDS_A_DAY for s, length in actions):
        raise InputError(
            f"{labels}: the times look like fractions of a day. Format those cells as time, and save again."
        )


def _recipe_classes(annotations: Annotations, options: PrepareOptions) -> tuple[tuple[str, ...], dict[str, int]] | None:
    """The classes that the recipe lists, if it does, and the id of each label."""
    if options.recipe is None or not options.recipe.classes:
        return None
    classes = (BACKGROUND_LABEL, *(name for name in options.recipe.classes if label_key(name) != BACKGROUND_LABEL))
    known = {label_key(name_key(name)): index for index, name in enumerate(classes)}
    ids = {label: known.get(label_key(name_key(label)), 0) for label in {s.label for s in annotations.segments}}
    for segment in annotations.segments:
        if _is_action(segment) and not ids[segment.label]:
            raise segment.error(
                f"{quote(segment.label)} is not among the classes of the recipe {options.recipe.name} "
                f"({some(classes[1:])}). Map it with --rename OLD=NEW, or drop it with --rename OLD=."
            )
    return classes, {label: index for label, index in ids.items() if index}


def _found_classes(segments: Mapping[str, Sequence[Segment]], labels: Path) -> tuple[tuple[str, ...], dict[str, int]]:
    actions = sorted({s.label for own in segments.values() for s in own if _is_action(s)}, key=str.casefold)
    if not actions:
        raise InputError(f"{labels}: leaves no behaviour to detect in these recordings. Check --rename and --subject.")
    return (BACKGROUND_LABEL, *actions), {label: index for index, label in enumerate(actions, 1)}


def _note_ends(name: str, segments: Sequence[Segment], clock: Rows, notes: Notes) -> None:
    """Count and name what lies past the recording's end, and a per-frame table that stops before it."""
    end, margin = clock.duration_seconds, clock.frame_length_seconds
    rows_end = len(clock.last_frame_seconds) / clock.fps
    actions = sorted(filter(_is_action, segments), key=lambda segment: (segment.start, segment.label))
    left_out = [segment for segment in actions if segment.start >= rows_end]
    clipped = [segment for segment in actions if segment.start < rows_end and segment.end > end + margin]
    for fate, past in (("clipped", clipped), ("left out", left_out)):
        if past:
            notes.videos[name][fate.replace(" ", "_")] = len(past)
            named = some((f"{quote(s.label)} {s.start:g} to {s.end:g} s" for s in past), 3)
            notes.add(f"{name} ends at {end:g} s, so {len(past)} of its segments {_were(past)} {fate}: {named}.")
    table_end = max((segment.start for segment in segments if segment.end == math.inf), default=end)
    if abs(table_end - end) > 1:
        notes.add(f"{name} lasts {end:g} s, but its per-frame table {table_end:g} s. Only what both hold is scored.")


def _note_gaps(rows: Mapping[str, Rows], notes: Notes) -> None:
    seconds = {name: in_gaps(own.measured, own.fps).sum() / own.fps for name, own in rows.items()}
    if gappy := [f"{name} ({gap:g} s)" for name, gap in seconds.items() if gap]:
        notes.add(f"Time in which nothing was measured is unscored: {some(gappy)}.")


def _were(things: Sequence[object]) -> str:
    return "was" if len(things) == 1 else "were"


_OPTIONS = (
    "labels",
    "streams",
    "encoder",
    "rename",
    "subject",
    "times",
    "rater",
    "column",
    "channels",
    "keypoints",
    "animals",
)
LAYOUT = Layout("a folder of recordings", lambda _: True, _read, _OPTIONS, grows=True)
