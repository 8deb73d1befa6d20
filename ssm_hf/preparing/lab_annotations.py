"""A lab's annotations, from its tables to each recording's lines in the table of labels."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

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
from ssm_hf.preparing.lab_folders import LabFolder, open_lab_folder
from ssm_hf.preparing.label_timing import (
    note_ends,
    require_plausible_times,
    require_stated,
    timed_segments,
    with_absent_columns_unscored,
)
from ssm_hf.preparing.matching import file_name, match_labellings, match_names
from ssm_hf.preparing.raters import choose_raters
from ssm_hf.preparing.source import Source
from ssm_hf.processing.rows import Rows
from ssm_hf.recipes import Recipe
from ssm_hf.shards.label_table import BOUT, OTHER_RATER, TRUTH, UNSCORED, WATCHED, Line, is_labelled, uncovered
from ssm_hf.shards.marking import mark_rows
from ssm_hf.shards.store import Notes
from ssm_hf.shards.writer import LabelledRecording

logger = logging.getLogger(__name__)


class LabAnnotations:
    """Reads them and matches them to the recordings. Once those have been read too, `place` puts them on their clocks.

    Attributes:
        chosen: For each recording that has any, the labellings to learn from.
        columns: The roles and names of --column that the tables have.
        animals: The animals in each recording, where the tables name them.
    """

    def __init__(self, source: Source, labels: Path) -> None:
        options, self._notes, self._path = source.options, source.notes, labels
        tables, self.folder = _open(source, labels)
        names, cages = list(self.folder.paths), [crop.name for crop in options.crop]
        self._tables = replace(tables, labellings=by_cage(tables.labellings, names, cages, labels))
        self._matches, self._labellings = _match(self._tables, names, labels, source.notes)
        self._choices = choose_raters(self._labellings, options.rater, source.notes)
        self.chosen = {name: self._choices[name].chosen for name in sorted(self._choices)}
        self.columns = tables.columns
        self.animals = annotated_animals(self.chosen) if options.subject is None else {}
        segments = [segment for own in self.chosen.values() for each in own for segment in each.segments]
        self.classes, self._class_of = _recipe_classes(segments, options.recipe)

    def place(self, times: Mapping[str, Rows], are_tracks: bool) -> None:
        self._times = {name: times[name] for name in self.chosen}
        self._clocks = {written: times[name] for written, name in self._matches.items() if name in self.chosen}
        require_stated((each for name in self.chosen for each in self._labellings[name]), self._clocks, are_tracks)
        segments = {name: timed_segments(own, times[name], self._clocks) for name, own in self.chosen.items()}
        self._segments = with_absent_columns_unscored(segments, self._notes)
        require_plausible_times(self._segments, times, self._path)
        self.classes = self.classes or _found_classes(self._segments, self._path)
        behaviours = self.classes[1:]
        logger.info("Behaviours (%d): %s. --rename merges or drops them.", len(behaviours), some(behaviours, 30))

    def readings(self) -> Iterator[Mapping[str, Sequence[Segment]]]:
        """The labels that a channel might repeat: as they are taught, and as each rater wrote them of each subject."""
        yield self._segments
        labellings = self._tables.as_written
        if labellings != self._tables.labellings or len({(each.rater, each.subjects) for each in labellings}) > 1:
            yield {
                name: [
                    replace(s, label=f"{s.label} {s.subject} {each.rater}") if s.is_action else s
                    for each in labellings
                    if any(self._clocks.get(written) is times for written in each.playlist.recordings)
                    for s in timed_segments([each], times, self._clocks)
                ]
                for name, times in self._times.items()
            }

    def labelling(self, recording: LabelledRecording) -> LabelledRecording:
        """The recording with its lines, if any of its rows is scored."""
        if (name := recording.name) not in self.chosen:
            return recording
        times, choice = self._times[name], self._choices[name]
        raters = "+".join(dict.fromkeys(each.rater for each in choice.chosen if each.rater))
        lines = self._lines(name, self._segments[name], raters, TRUTH)
        if not len(
            mark_rows(lines, {label: i for i, label in enumerate(self.classes)}, times).with_background(0).active
        ):
            return recording
        note_ends(name, self._segments[name], times, self._notes)
        for rater in sorted({each.name for each in choice.others}):
            labellings = [each.labelling for each in choice.others if each.name == rater]
            lines += self._lines(name, timed_segments(labellings, times, self._clocks), rater, OTHER_RATER)
        return replace(recording, lines=lines, chosen_by_model=all(each.is_spot_check for each in choice.chosen))

    def note_coverage(self, recordings: Mapping[str, LabelledRecording]) -> None:
        scored = [name for name in self.chosen if is_labelled(recordings[name].lines)]
        if unscored := sorted(set(self.chosen) - set(scored)):
            self._notes.add(f"Kept without labels, since nothing in them is scored: {some(unscored)}.")
        if checked := [name for name in scored if self.chosen[name][0].coverage == "bouts"]:
            self._notes.add(f"Only the labelled stretches are scored in: {some(checked)}.")
        if empty := [name for name in scored if not any(segment.is_action for segment in self._segments[name])]:
            self._notes.add(f"Annotated with no behaviour, so all of their scored time is background: {some(empty)}.")

    def _lines(self, name: str, segments: Sequence[Segment], rater: str, use: str) -> list[Line]:
        """An annotation table speaks of the whole recording, but for what it calls unscored."""
        end, unscored = self._times[name].duration_seconds, (s for s in segments if s.label == UNSCORED_LABEL)
        watched = uncovered(0, end, sorted((s.start, s.end) for s in unscored if s.end > s.start))
        lines = [Line(name, start, stop, WATCHED, None, rater, use) for start, stop in watched]
        for s in (s for s in segments if s.label not in (UNSCORED_LABEL, BACKGROUND_LABEL)):
            label = self._class_of.get(s.label, s.label)
            if s.scored:
                lines.append(Line(name, s.start, s.end, BOUT, label, rater, use))
            elif s.start < min(s.end, end):
                lines.append(Line(name, s.start, min(s.end, end), UNSCORED, label, rater, use))
        return sorted(lines, key=lambda line: (line.start, line.end, line.label or ""))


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
            f"Kept without labels, since they have no annotations: {some(unlabelled, len(unlabelled))}. "
            "If nothing happens in one, give it a row with only its name."
        )
    return matches, labellings


def _recipe_classes(segments: Sequence[Segment], recipe: Recipe | None) -> tuple[tuple[str, ...], dict[str, str]]:
    """The classes that the recipe lists, if it does, and the class of each label as it is written."""
    if recipe is None or not recipe.classes:
        return (), {}
    actions = [name for name in recipe.classes if label_key(name) != BACKGROUND_LABEL]
    known = {label_key(name_key(name)): name for name in actions}
    class_of = {label: own for label in {s.label for s in segments} if (own := known.get(label_key(name_key(label))))}
    for segment in segments:
        if segment.is_action and segment.label not in class_of:
            raise segment.error(
                f"{quote(segment.label)} is not among the classes of the recipe {recipe.name} "
                f"({some(actions)}). Map it with --rename OLD=NEW, or drop it with --rename OLD=."
            )
    return (BACKGROUND_LABEL, *actions), class_of


def _found_classes(segments: Mapping[str, Sequence[Segment]], labels: Path) -> tuple[str, ...]:
    actions = sorted({s.label for own in segments.values() for s in own if s.is_action}, key=str.casefold)
    if not actions:
        raise InputError(f"{labels}: leaves no behaviour to detect in these recordings. Check --rename and --subject.")
    return (BACKGROUND_LABEL, *actions)
