"""What is done to the recordings of every layout: their splits, whether their classes overlap, and their rate."""

import math
from dataclasses import replace

import numpy as np

from ssm_hf.description import Description
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.preparing.grouping import placed
from ssm_hf.preparing.source import Collection, Source
from ssm_hf.processing.saved_rows import SavedRows
from ssm_hf.shards.behaviours import not_looked_for, renamed_classes, renamed_lines
from ssm_hf.shards.editing import described_with, spelt_as_in
from ssm_hf.shards.label_table import TRUTH, first_overlap, overlaid
from ssm_hf.shards.marking import lines_of, mark_rows
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording


def settled(collection: Collection, source: Source) -> Collection:
    for step in (_with_overlap_decided, _resampled, _with_behaviour_edits, _with_added_labels, _as_labelled, placed):
        collection = step(collection, source)
    if source.options.labels_decide_overlap and not collection.description.multi_label:
        _note_lost_bouts(collection, source)
    return collection


def _with_overlap_decided(collection: Collection, source: Source) -> Collection:
    """Classes are detected independently if two ever hold at once, for longer than their times are uncertain."""
    description, recipe = collection.description, source.options.recipe
    multi_label, actions = bool(recipe and recipe.multi_label), set(description.action_names)
    for each in collection.recordings if source.options.labels_decide_overlap else ():
        by_row = (line for line in lines_of(each.name, each.labels, description) if line.label in actions)
        # One shared row is only where two bouts meet.
        if pair := first_overlap(each.lines) or first_overlap(by_row, margin_seconds=1.5 / description.fps):
            multi_label = True
            source.notes.add(
                f"Labels overlap, first {pair[0].label!r} and {pair[1].label!r} at {pair[1].start:g} s "
                f"in {each.name}; each is detected on its own."
            )
            break
    return replace(collection, description=replace(description, multi_label=multi_label))


def _resampled(collection: Collection, source: Source) -> Collection:
    description, old, new = collection.description, collection.description.fps, source.options.row_rate
    if new is None or math.isclose(new, old):
        return collection
    if new > old:
        raise InputError(f"The features have {old:g} rows a second, so {new:g} cannot be made. Pass --rate {old:g}.")
    source.notes.add(f"Reduced {old:g} rows a second to {new:g}; --rate {old:g} keeps them all.")
    recordings = [_at_lower_rate(each, description, new) for each in collection.recordings]
    return replace(collection, description=replace(description, fps=new), recordings=recordings)


def _at_lower_rate(recording: LabelledRecording, description: Description, row_rate: float) -> LabelledRecording:
    """Each new row is the last old row that has ended when it ends."""
    read, times = recording.features, recording.times(description.fps)
    assert not isinstance(read, SavedRows), "a processor makes rows at the rate that was asked for"
    count = math.floor(recording.labels.rows * row_rate / description.fps + 1e-9)
    kept = np.floor(np.arange(1, count + 1) * description.fps / row_rate + 1e-9).astype(np.int64) - 1
    labels = mark_rows(recording.lines, description.label_ids, times) if recording.lines else recording.labels
    others = [line for line in recording.lines if line.use != TRUTH]
    return replace(
        recording, features=lambda: read()[kept], labels=labels.take(kept), measured=times.measured[kept], lines=others
    )


def _with_behaviour_edits(collection: Collection, source: Source) -> Collection:
    """Those that were made to the shards that these replace."""
    old, edits = collection.description, source.earlier.behaviour_edits
    names = edits.names_of(old.action_names)
    description = renamed_classes(old, names)
    known = set(map(label_key, description.classes))
    added = [name for name in edits.added if label_key(name) not in known]
    if (description := replace(description, classes=(*description.classes, *added))) == old:
        return collection
    recordings = [
        replace(
            each,
            labels=RowLabels.unlabelled(each.labels.rows),
            lines=not_looked_for(renamed_lines(each.all_lines(old), names), added),
        )
        for each in collection.recordings
    ]
    return replace(collection, description=description, recordings=recordings)


def _with_added_labels(collection: Collection, source: Source) -> Collection:
    """Those that were added to the shards that these replace."""
    old, recordings = collection.description, []
    added = {name: spelt_as_in(old, lines) for name, lines in source.earlier.added_labels.items()}
    for each in collection.recordings:
        if each.name in added:
            lines = overlaid(each.all_lines(old), added[each.name])
            each = replace(each, labels=RowLabels.unlabelled(each.labels.rows), lines=lines)
        recordings.append(each)
    if absent := sorted(added.keys() - {each.name for each in recordings}):
        source.notes.add(f"Kept the labels that were added to these recordings, which are gone: {some(absent)}.")
    description = described_with(added, old, source.options.labels_decide_overlap)
    if new := description.classes[len(old.classes) :]:
        source.notes.add(f"Classes that only added labels have, which --rename does not change: {some(new)}.")
    return replace(collection, description=description, recordings=recordings)


def _as_labelled(collection: Collection, source: Source) -> Collection:
    """Behaviours that were labelled here keep their spelling and their order, which is that of the page's keys."""
    old, earlier, recipe = collection.description, source.earlier, source.options.recipe
    is_edited = earlier.added_labels or earlier.behaviour_edits.added
    if not is_edited or old.factors or old.classes[1:] != tuple(old.action_names) or (recipe and recipe.classes):
        return collection
    spellings = {label_key(name): name for name in (*earlier.behaviours, *source.options.rename.values())}
    names = {name: spellings.get(label_key(name), name) for name in old.action_names}
    places = {key: place for place, key in enumerate(spellings)}
    classes = old.classes[0], *sorted(names.values(), key=lambda name: places.get(label_key(name), len(places)))
    if classes == old.classes:
        return collection
    recordings = [
        replace(each, labels=RowLabels.unlabelled(each.labels.rows), lines=renamed_lines(each.all_lines(old), names))
        for each in collection.recordings
    ]
    return replace(collection, description=replace(old, classes=classes), recordings=recordings)


def _note_lost_bouts(collection: Collection, source: Source) -> None:
    """Exclusive bouts can meet within a row, which only one of them gets."""
    description, lost = collection.description, []
    for each in collection.recordings:
        labels = mark_rows(each.all_lines(description), description.label_ids, each.times(description.fps))
        _, hidden = labels.exclusive(description.background_class, description.ignored_class)
        lost += [f"{quote(description.classes[i])} at {row / description.fps:g} s in {each.name}" for row, i in hidden]
    if lost:
        source.notes.add(f"Left out bouts whose only row another class took; a higher --rate parts them: {some(lost)}.")
