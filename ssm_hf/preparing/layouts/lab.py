"""A lab's folder: videos, pose files, sensor tables or plain feature files, with annotations in tables."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.reading import Annotations, annotation_files, read_annotations
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL, UNSCORED_LABEL, Labelling, Segment, label_key
from ssm_hf.formats.annotations.stated import TIME_OFFSET
from ssm_hf.formats.folders import find_recordings
from ssm_hf.formats.registry import is_tracker_output
from ssm_hf.formats.sensors import CLOCK_ROLES
from ssm_hf.formats.tables.table import name_key
from ssm_hf.preparing.cages import by_cage
from ssm_hf.preparing.feature_folders import feature_folders
from ssm_hf.preparing.grouping import annotated_animals
from ssm_hf.preparing.lab_features import Labels, LabFolder, StoredRows, open_lab_folder
from ssm_hf.preparing.label_timing import (
    note_ends,
    require_plausible_times,
    require_stated,
    timed_segments,
    with_absent_columns_unscored,
)
from ssm_hf.preparing.marking import mark_rows
from ssm_hf.preparing.matching import file_name, match_labellings, match_names
from ssm_hf.preparing.opinions import Choice, choose_opinions
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.raters import RATER_COLUMNS
from ssm_hf.shards.store import Notes
from ssm_hf.shards.writer import LabelledVideo

logger = logging.getLogger(__name__)


def _read(source: Source) -> Collection:
    """Whatever can be wrong with the annotations alone is found before the slow work of making features."""
    options, notes, labels = source.options, source.notes, source.options.labels
    if labels is None:
        raise InputError(f"{source.path}: holds no labels in a known layout. Give its annotations with --labels.")
    annotations, folder = _open(source, labels)
    cages = [crop.name for crop in options.crop]
    annotations = replace(annotations, labellings=by_cage(annotations.labellings, folder.names, cages, labels))
    matches, labellings = _match(annotations, folder.names, labels, notes)
    choices = choose_opinions(labellings, options.rater, notes)
    chosen = {name: choices[name].chosen for name in sorted(choices)}
    listed_classes = _recipe_classes([s for own in chosen.values() for each in own for s in each.segments], options)

    processor, stored = folder.rows_of(list(chosen))
    used = {*annotations.columns, *(pair for pair in options.column if pair[0] in processor.named_roles)}
    source.require_columns(used, f"neither {labels} nor a sensor table in {source.path} has such a column")
    rows = {name: own.timing for name, own in stored.items()}
    clocks = {written: rows[name] for written, name in matches.items() if name in rows}
    require_stated((each for name in chosen for each in labellings[name]), clocks, processor.kind == "pose")
    segments = {name: timed_segments(own, rows[name], clocks) for name, own in chosen.items()}
    segments = with_absent_columns_unscored(segments, notes)
    require_plausible_times(segments, rows, labels)
    classes, class_ids = listed_classes or _found_classes(segments, labels)
    logger.info("Behaviours (%d): %s. --rename merges or drops them.", len(classes) - 1, some(classes[1:], 30))
    raters = _other_raters(choices, rows, clocks)
    if channels := folder.channels_to_keep(processor, _readings(annotations, segments, rows, clocks)):
        processor, stored = folder.rows_of(list(chosen), channels)

    videos = _marked(stored, segments, class_ids, notes)
    videos = [replace(video, spot_checked=all(each.is_spot_check for each in chosen[video.name])) for video in videos]
    _note_gaps({name: own.timing for name, own in stored.items()}, notes)
    actions = {video.name: [segment for segment in segments[video.name] if segment.is_action] for video in videos}
    _note_coverage(chosen, actions, notes)
    description = Description(classes, processor.fps, processor.streams, 0, extractor=processor.extractor)
    animals = annotated_animals(chosen) if options.subject is None else {}
    return Collection(description, videos, timed_bouts=actions, raters=raters, animals=animals)


def _open(source: Source, labels: Path) -> tuple[Annotations, LabFolder]:
    """The labels may lie among the recordings or, if nothing else is there, be columns of them."""
    options = source.options
    splits = [options.splits] if options.splits else []
    tables = (*(file for file in annotation_files(labels) if not is_tracker_output(file)), *splits)
    in_recordings = labels.samefile(source.path) and not (
        feature_folders(labels) or find_recordings(labels, None, tables)
    )
    times = "rows" if in_recordings else options.times
    annotations = read_annotations(
        labels,
        rename=options.rename,
        subject=options.subject,
        times=times,
        column=options.roles,
        label_columns=options.columns_of("label"),
        ignore=splits,
    )
    # A time or a frame may yet be a column of the recordings.
    used = {*annotations.columns, *(pair for pair in options.column if pair[0] in CLOCK_ROLES)}
    source.require_columns(used, f"{labels} has no such column, or is of a kind that needs none")
    units = {segment.unit for labelling in annotations.as_written for segment in labelling.segments}
    if options.times and units and options.times not in units:
        raise InputError(f"--times {options.times}: {labels} says itself that it is in {min(units)}. Leave it out.")
    in_recordings &= all(labelling.coverage in ("rows", "every frame") for labelling in annotations.labellings)
    return annotations, open_lab_folder(source, ignore=splits if in_recordings else tables)


def _readings(
    annotations: Annotations, segments: Labels, rows: Mapping[str, Rows], clocks: Mapping[str, Rows]
) -> Iterator[Labels]:
    """The labels that a channel might repeat: as they are taught, and as each rater wrote them of each subject."""
    yield segments
    labellings = annotations.as_written
    if labellings != annotations.labellings or len({(each.rater, each.subjects) for each in labellings}) > 1:
        yield {
            name: [
                replace(s, label=f"{s.label} {s.subject} {each.rater}") if s.is_action else s
                for each in labellings
                if any(clocks.get(video) is rows[name] for video in each.playlist.recordings)
                for s in timed_segments([each], rows[name], clocks)
            ]
            for name in segments
        }


def _with_known_offset(labelling: Labelling, recordings: Sequence[str]) -> Labelling:
    """BORIS adds a subject to the name of every binary table, so one that is called as its recording is another's."""
    is_other = labelling.names_recording or match_names([labelling.source], recordings, labelling.source)
    return replace(labelling, lacks_offset=False) if is_other else labelling


def _match(
    annotations: Annotations, files: Sequence[str], labels: Path, notes: Notes
) -> tuple[dict[str, str], dict[str, list[Labelling]]]:
    """The recording of each written name, and the labellings of each recording."""
    matches = match_labellings(annotations.labellings, files, labels)
    written = dict.fromkeys(video for labelling in annotations.labellings for video in labelling.playlist.recordings)
    unknown = [file_name(name) for name in written if name not in matches]
    if not matches:
        raise InputError(
            f"{labels}: annotates {some(unknown, 4)}, but the recordings are {some(files, 4)}. Name them alike, as the "
            "name of each table or in a column called 'video'. --column video=NAME takes another column."
        )
    if unknown:
        notes.add(f"Left out the annotations of videos that have no recording: {some(unknown, len(unknown))}.")
    labellings = defaultdict(list)
    for labelling in annotations.labellings:
        for name in dict.fromkeys(matches[video] for video in labelling.playlist.recordings if video in matches):
            labellings[name].append(_with_known_offset(labelling, [name]) if labelling.lacks_offset else labelling)
    if binary := [name for name, own in labellings.items() if any(each.lacks_offset for each in own)]:
        notes.add(
            f"A binary table of BORIS states no time offset, so 0 is taken for {some(binary)}. "
            f"If you set one, add a column {TIME_OFFSET!r}."
        )
    if unlabelled := sorted(set(files) - set(labellings)):
        notes.add(
            f"Left out recordings that have no annotations: {some(unlabelled, len(unlabelled))}. "
            "If nothing happens in one, give it a row with only its name."
        )
    return matches, labellings


def _marked(
    stored: Mapping[str, StoredRows], segments: Mapping[str, list[Segment]], class_ids: Mapping[str, int], notes: Notes
) -> list[LabelledVideo]:
    videos, unscored = [], []
    for name, own in stored.items():
        labels = mark_rows(segments[name], class_ids, own.timing)
        if not len(labels.with_background(0).active):
            unscored.append(name)
            continue
        notes.videos[name] = {"missing_share": round(own.timing.missing_share, 4)}
        note_ends(name, segments[name], own.timing, notes)
        videos.append(
            LabelledVideo(name, own.features, labels, measured=own.timing.measured, fingerprint=own.fingerprint)
        )
    if unscored:
        notes.add(f"Left out recordings in which nothing is scored: {some(unscored)}.")
    return videos


def _other_raters(choices: Mapping[str, Choice], rows: Mapping[str, Rows], clocks: Mapping[str, Rows]) -> pd.DataFrame:
    lines = []
    for name, choice in sorted(choices.items()):
        for rater in sorted({opinion.name for opinion in choice.others}):
            labellings = [opinion.labelling for opinion in choice.others if opinion.name == rater]
            end = rows[name].duration_seconds
            bouts = [
                (name, rater, s.start, min(s.end, end), s.label if s.is_action else UNSCORED_LABEL)
                for s in timed_segments(labellings, rows[name], clocks)
                if s.start < end and s.label != BACKGROUND_LABEL and (s.is_action or s.end > s.start)
            ]
            lines += bouts or [(name, rater, 0.0, 0.0, "")]
    return pd.DataFrame(lines, columns=list(RATER_COLUMNS))


def _recipe_classes(
    segments: Sequence[Segment], options: PrepareOptions
) -> tuple[tuple[str, ...], dict[str, int]] | None:
    """The classes that the recipe lists, if it does, and the id of each label."""
    if options.recipe is None or not options.recipe.classes:
        return None
    classes = (BACKGROUND_LABEL, *(name for name in options.recipe.classes if label_key(name) != BACKGROUND_LABEL))
    known = {label_key(name_key(name)): index for index, name in enumerate(classes)}
    ids = {label: known.get(label_key(name_key(label)), 0) for label in {s.label for s in segments}}
    for segment in segments:
        if segment.is_action and not ids[segment.label]:
            raise segment.error(
                f"{quote(segment.label)} is not among the classes of the recipe {options.recipe.name} "
                f"({some(classes[1:])}). Map it with --rename OLD=NEW, or drop it with --rename OLD=."
            )
    return classes, {label: index for label, index in ids.items() if index}


def _found_classes(segments: Mapping[str, Sequence[Segment]], labels: Path) -> tuple[tuple[str, ...], dict[str, int]]:
    actions = sorted({s.label for own in segments.values() for s in own if s.is_action}, key=str.casefold)
    if not actions:
        raise InputError(f"{labels}: leaves no behaviour to detect in these recordings. Check --rename and --subject.")
    return (BACKGROUND_LABEL, *actions), {label: index for index, label in enumerate(actions, 1)}


def _note_coverage(
    chosen: Mapping[str, Sequence[Labelling]], actions: Mapping[str, list[Segment]], notes: Notes
) -> None:
    if checked := [name for name, own in chosen.items() if own[0].coverage == "bouts"]:
        notes.add(f"Only the labelled stretches are scored in: {some(checked)}.")
    if empty := [name for name, own in actions.items() if not own]:
        notes.add(f"Annotated with no behaviour, so all of their scored time is background: {some(empty)}.")


def _note_gaps(rows: Mapping[str, Rows], notes: Notes) -> None:
    seconds = {name: in_gaps(own.measured, own.fps).sum() / own.fps for name, own in rows.items()}
    if gappy := [f"{name} ({gap:g} s)" for name, gap in seconds.items() if gap]:
        notes.add(f"Time in which nothing was measured is unscored: {some(gappy)}.")


_OPTIONS = (
    "labels",
    "streams",
    "encoder",
    "features_version",
    "rename",
    "subject",
    "times",
    "rater",
    "column",
    "channels",
    "keypoints",
    "animals",
    "crop",
)
LAYOUT = Layout("a folder of recordings", lambda _: True, _read, _OPTIONS, grows=True)
