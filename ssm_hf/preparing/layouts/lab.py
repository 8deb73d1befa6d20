"""A lab's folder: videos, pose files, sensor tables or plain feature files, with or without annotations in tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ssm_hf.bars import with_bar
from ssm_hf.description import Description
from ssm_hf.errors import InputError, some
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL
from ssm_hf.preparing.lab_annotations import LabAnnotations
from ssm_hf.preparing.lab_folders import LabFolder, open_lab_folder
from ssm_hf.preparing.label_copies import channels_to_keep
from ssm_hf.preparing.source import Collection, Layout, Source
from ssm_hf.processing.frame_processor import TooFewFrames
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.sensors import SensorProcessor
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.store import Notes
from ssm_hf.shards.writer import LabelledRecording

logger = logging.getLogger(__name__)

_ABOUT_LABELS = ("rename", "subject", "times", "rater")


def _read(source: Source) -> Collection:
    return _without_labels(source) if source.options.labels is None else _with_labels(source, source.options.labels)


def _without_labels(source: Source) -> Collection:
    source.options.refuse("recordings without --labels", *_ABOUT_LABELS)
    folder = open_lab_folder(source, ignore=[source.options.splits] if source.options.splits else [])
    paths = list(dict.fromkeys(folder.paths.values()))
    processor = folder.processor_for(paths)
    source.require_columns(_clock_columns(source, processor), f"no sensor table in {source.path} has such a column")
    if not source.earlier.added_labels:
        logger.warning("No labels were given. Make some with 'ssm-hf label', or give annotations with --labels.")
    folder.make_rows(paths, processor)
    processor, recordings = _read_files(folder, paths, processor)
    return _collected(recordings, (BACKGROUND_LABEL,), processor, source.notes)


def _with_labels(source: Source, labels: Path) -> Collection:
    """Whatever can be wrong with the annotations alone is found before the slow work of making features.

    How rows are made is decided from the labelled recordings, so that no other file in the folder can change it.
    """
    annotations = LabAnnotations(source, labels)
    folder = annotations.folder
    paths = list(dict.fromkeys(folder.paths[name] for name in annotations.chosen))
    processor = folder.processor_for(paths)
    used = {*annotations.columns, *_clock_columns(source, processor)}
    source.require_columns(used, f"neither {labels} nor a sensor table in {source.path} has such a column")
    folder.make_rows(paths, processor)
    processor, recordings = _read_files(folder, paths, processor)
    annotations.place({name: each.times(processor.fps) for name, each in recordings.items()}, processor.kind == "pose")
    if channels := channels_to_keep(processor, folder.paths, annotations.readings(), source):
        processor, recordings = _read_files(folder, paths, folder.processor_for(paths, channels))
    recordings = {name: annotations.labelling(each) for name, each in recordings.items()}
    annotations.note_coverage(recordings)
    others = [path for name, path in folder.paths.items() if name not in recordings]
    recordings |= _read_unlabelled(folder, list(dict.fromkeys(others)), processor, source.notes)
    if recipe := source.options.recipe:
        recordings |= {name: replace(each, split="test") for name, each in recordings.items() if recipe.tests_on(name)}
    return replace(_collected(recordings, annotations.classes, processor, source.notes), animals=annotations.animals)


def _clock_columns(source: Source, processor: Processor) -> list[tuple[str, str]]:
    roles = processor.columns if isinstance(processor, SensorProcessor) else {}
    return [(role, name) for role, name in source.options.column if role in roles]


def _read_files(
    folder: LabFolder, paths: Sequence[Path], processor: Processor
) -> tuple[Processor, dict[str, LabelledRecording]]:
    """Only reading a table shows how often it has a sample. If a later one is slower, all start again at its rate."""
    recordings: dict[str, LabelledRecording] = {}
    for path in with_bar(paths, "Making features"):
        try:
            own = folder.read(path, processor)
            times = own[0].times(processor.fps)
            rate, refusal = times.source_fps / times.frame_step, None
        except TooFewFrames as error:
            rate, refusal = error.frame_rate, error
        if rate < 0.99 * processor.fps and folder.slow_down(rate):
            return _read_files(folder, paths, folder.processor_for(paths))
        if refusal:
            raise refusal
        recordings |= {each.name: each for each in own}
    return processor, recordings


def _read_unlabelled(
    folder: LabFolder, paths: Sequence[Path], processor: Processor, notes: Notes
) -> dict[str, LabelledRecording]:
    """A file that nobody annotated may be no recording at all, so one that does not fit stops nothing."""
    recordings, unread = [], []
    for path in with_bar(paths, "Making features of the unlabelled"):
        try:
            recordings += folder.read(path, processor)
        except InputError as error:
            logger.warning("%s", error)
            unread.append(path.name)
    if unread:
        notes.add(f"Left out files that have no annotations, and cannot be read as the others are: {some(unread)}.")
    return {each.name: each for each in recordings}


def _collected(
    recordings: Mapping[str, LabelledRecording], classes: tuple[str, ...], processor: Processor, notes: Notes
) -> Collection:
    gappy = []
    for name, recording in recordings.items():
        times = recording.times(processor.fps)
        notes.videos[name] = {"missing_share": round(times.missing_share, 4)} | notes.videos.get(name, {})
        if gap_rows := in_gaps(times.measured, times.fps).sum():
            gappy.append(f"{name} ({gap_rows / times.fps:g} s)")
    if gappy:
        notes.add(f"Time in which nothing was measured is unscored: {some(gappy)}.")
    # Of ready-made features the writer, which sees all rows, decides whether float16 is enough.
    extractor, precision = processor.extractor, processor.precision if processor.extractor else "float16"
    description = Description(classes, processor.fps, processor.streams, 0, extractor=extractor, precision=precision)
    return Collection(description, list(recordings.values()))


_OPTIONS = (
    "labels",
    "streams",
    "encoder",
    "follow",
    "column",
    "channels",
    "keypoints",
    "animals",
    "crop",
    *_ABOUT_LABELS,
)
LAYOUT = Layout("a folder of recordings", lambda _: True, _read, _OPTIONS, grows=True)
