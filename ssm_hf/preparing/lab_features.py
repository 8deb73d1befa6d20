"""The rows of a lab's recordings. They are kept on disk, so one at a time is in memory and slow work can go on."""

import hashlib
import json
import logging
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ssm_hf.bars import with_bar
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import Segment
from ssm_hf.formats.arrays import map_array, write_array
from ssm_hf.formats.folders import MOST_FILES_NAMED, find_recordings, recording_name, unused_files
from ssm_hf.formats.registry import require_format
from ssm_hf.outputs import output_file
from ssm_hf.preparing.feature_folders import array_files, feature_folders, open_features
from ssm_hf.preparing.label_copies import label_copies
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.preparing.source import Source
from ssm_hf.processing.cache import content_digest, stamp
from ssm_hf.processing.crops import ONLY_CAGE, name_cages
from ssm_hf.processing.kinds import choose_processor, processor_type
from ssm_hf.processing.processor import KIND_NAMES, Processor, ReadyMadeProcessor
from ssm_hf.processing.recording import Frames
from ssm_hf.processing.rows import Rows

logger = logging.getLogger(__name__)

Labels = Mapping[str, Sequence[Segment]]


@dataclass(frozen=True)
class StoredRows:
    """One recording's rows. `timing` has all but their `features`, which are read when they are called for."""

    timing: Rows
    features: Callable[[], np.ndarray]
    fingerprint: str = ""


class RecordingFiles:
    """A folder with a video, pose file, sensor table or .npy file for each recording. A video may hold several."""

    def __init__(self, source: Source, ignore: Sequence[Path]) -> None:
        paths = find_recordings(source.path, ignore=tuple(ignore))
        if not paths:
            raise InputError(f"{source.path}: holds no videos, pose files, sensor tables or .npy features.")
        logger.info("%s: %d recordings, each %s.", source.path, len(paths), KIND_NAMES[require_format(paths[0]).kind])
        if unused := unused_files(source.path, paths, tuple(ignore)):
            source.notes.add(f"Left out, as of another kind or in a subfolder: {some(unused, MOST_FILES_NAMED)}.")
        if (recipe := source.options.recipe) and recipe.streams and not source.options.streams:
            source.notes.add(
                "The recipe's streams apply only to folders of ready-made features. Choose with --streams."
            )
        processor_type(paths[0]).require_croppable(source.options.crop, paths[0])
        cages = [crop.name for crop in source.options.crop] or [ONLY_CAGE]
        self._places = name_cages((path, cage) for path in paths for cage in cages)
        self._paths = {name: path for name, (path, _) in self._places.items()}
        self._options, self._cache, self._notes = source.options, source.cache, source.notes
        self.names = list(self._paths)

    def rows_of(self, names: Sequence[str], channels: tuple[str, ...] = ()) -> tuple[Processor, dict[str, StoredRows]]:
        options = replace(self._options.features, channels=channels or self._options.channels)
        paths = list(dict.fromkeys(self._paths[name] for name in names))
        processor = choose_processor(paths, options)
        entries = {name: self._cache / f"{self._key(*self._places[name], processor)}.rows.npz" for name in names}
        todo: dict[Path, dict[str, Path]] = defaultdict(dict)
        for name, entry in entries.items():
            # Other rows take seconds, and also depend on files beside theirs, such as the one that gives their rate.
            if not (processor.is_slow and entry.exists()):
                path, cage = self._places[name]
                todo[path][cage] = entry
        if made := len(paths) - len(todo):
            logger.info("Resuming: the features of %d of %d recordings are made already.", made, len(paths))
        for count, path in enumerate(with_bar(list(todo), "Making features")):
            # A log file shows no bar, and a video takes long enough to want a sign of life.
            if processor.is_slow and not sys.stderr.isatty():
                logger.info("Making features of %s (%d of %d).", recording_name(path), made + count + 1, len(paths))
            for cage, rows in processor.process_cages(path, self._options.fps, only=todo[path]).items():
                _store(rows, todo[path][cage])
        contents = {path: _content_digests(path) for path in paths}
        return processor, {
            name: _stored(entry, _fingerprint(contents[self._paths[name]], self._places[name][1]))
            for name, entry in entries.items()
        }

    def channels_to_keep(self, processor: Processor, readings: Iterable[Labels]) -> tuple[str, ...]:
        """The channels less those that repeat any of these labels; none if all may stay, or the user chose them."""
        channels = processor.channel_names
        if self._options.channels or not channels:
            return ()

        def pieces(name: str) -> Iterator[Frames]:
            with processor.open(self._paths[name], self._options.fps) as recording:
                yield from recording.pieces

        places = set[int]()
        for segments in readings:
            # The last recording comes first because it is still at hand.
            places.update(label_copies((partial(pieces, name), segments[name]) for name in reversed(list(segments))))
        copies = [channels[at] for at in sorted(places)]
        if not copies:
            return ()
        cause = f"{some(map(quote, copies))} repeat{'s' * (len(copies) == 1)} the labels"
        mend = f"To keep a real sensor or a simulated signal, pass --channels {shlex.quote(','.join(channels))}."
        if len(copies) == len(channels):
            raise InputError(f"{self._paths[next(iter(segments))]}: {cause}, and there is no other channel. {mend}")
        self._notes.add(f"Not taken as input: {cause}. {mend}")
        return tuple(name for name in channels if name not in copies)

    def _key(self, path: Path, cage: str, processor: Processor) -> str:
        """Changes if the file does, or the way that its rows are made."""
        facts = [str(path.resolve()), stamp(path), cage, asdict(processor), self._options.fps]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


class FeatureFolders:
    """A folder of ready-made features for each stream, such as `rgb/<video>.npy` and `flow/<video>.npy`."""

    def __init__(self, source: Path, options: PrepareOptions) -> None:
        ReadyMadeProcessor.require_croppable(options.crop, source)
        options.refuse(KIND_NAMES["features"], "features_version")
        self._rate = ReadyMadeProcessor.stated_rate(options.features, source)
        self._streams = open_features(source, options.streams, options.recipe, self._rate)
        self.names = sorted(self._streams.videos)
        logger.info("%s: %d recordings, each ready-made features.", source, len(self.names))

    def channels_to_keep(self, processor: Processor, readings: Iterable[Labels]) -> tuple[str, ...]:
        return ()

    def rows_of(self, names: Sequence[str], channels: tuple[str, ...] = ()) -> tuple[Processor, dict[str, StoredRows]]:
        counts = {name: self._streams.rows(name) for name in names}
        return ReadyMadeProcessor(fps=self._rate, streams=self._streams.widths), {
            name: StoredRows(Rows.ready_made(np.empty((rows, 0)), self._rate), partial(self._streams.read, name))
            for name, rows in counts.items()
        }


LabFolder = RecordingFiles | FeatureFolders


def open_lab_folder(source: Source, ignore: Sequence[Path]) -> LabFolder:
    """Subfolders are streams if they hold the same videos or are named in --streams; else they only sort the files."""
    folders = feature_folders(source.path)
    copies = Counter(path.name for folder in folders for path in array_files(source.path / folder))
    if max(copies.values(), default=0) > 1 or not set(folders).isdisjoint(source.options.streams):
        return FeatureFolders(source.path, source.options)
    return RecordingFiles(source, ignore)


def _store(rows: Rows, entry: Path) -> None:
    """The features go in a file that can be mapped. The entry comes last, and shows that both are whole."""
    with output_file(entry.with_suffix(".npy"), overwrite=True) as stage:
        write_array(stage, rows.features)
    with output_file(entry, overwrite=True) as stage:
        np.savez(stage, **{name: value for name, value in vars(rows).items() if name != "features"})


def _stored(entry: Path, fingerprint: str) -> StoredRows:
    with np.load(entry) as arrays:
        timing = {name: arrays[name][()] for name in arrays}
    rows = Rows(features=np.empty((len(timing["measured"]), 0)), **timing)
    return StoredRows(rows, partial(map_array, entry.with_suffix(".npy")), fingerprint)


def _content_digests(recording: Path) -> bytes:
    paths = sorted(recording.iterdir()) if recording.is_dir() else [recording]
    return bytes.fromhex("".join(content_digest(path) for path in paths if path.is_file()))


def _fingerprint(content_digests: bytes, cage: str) -> str:
    """Of the content, so that a renamed copy is known, and a name cannot be guessed from it.

    A cage counts by its name and not its box, because a box that was moved a little shows the same animals.
    """
    return hashlib.sha256(content_digests + cage.casefold().encode()).hexdigest()[:16]
