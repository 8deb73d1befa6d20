"""The two kinds of folder that a lab brings, each read as recordings that have rows and no labels yet."""

import logging
import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, some
from ssm_hf.formats.folders import MOST_FILES_NAMED, find_recordings, recording_name, unused_files, video_beside
from ssm_hf.formats.registry import require_format
from ssm_hf.preparing.feature_folders import array_files, feature_folders, open_features
from ssm_hf.preparing.source import Source
from ssm_hf.processing.cache import fingerprint
from ssm_hf.processing.crops import ONLY_CAGE, cage_name, name_cages
from ssm_hf.processing.frame_processor import TooFewFrames
from ssm_hf.processing.kinds import choose_processor
from ssm_hf.processing.options import KIND_NAMES, require_croppable
from ssm_hf.processing.processor import Processor, ReadyMadeProcessor
from ssm_hf.processing.rates import nominal_rate
from ssm_hf.processing.saved_rows import SavedRows
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Origin
from ssm_hf.shards.writer import LabelledRecording
from ssm_hf.teamwork import require_no_failures

logger = logging.getLogger(__name__)


class RecordingFiles:
    """A folder with a video, pose file, sensor table or .npy file for each recording. A video may hold several.

    Attributes:
        paths: The file of each recording, by its name.
    """

    def __init__(self, source: Source, paths: Sequence[Path]) -> None:
        self._options, self._cache, self._team = source.options, source.cache, source.team
        self._slowest_rate, kind = math.inf, require_format(paths[0]).kind
        logger.info("%s: %d recordings, each %s.", source.path, len(paths), KIND_NAMES[kind])
        require_croppable(kind, source.options.crop, paths[0])
        cages = [crop.name for crop in source.options.crop] or [ONLY_CAGE]
        self.paths = {name: path for name, (path, _) in name_cages((p, c) for p in paths for c in cages).items()}

    def processor_for(self, paths: Sequence[Path], channels: tuple[str, ...] = ()) -> Processor:
        options = replace(self._options.features, channels=channels or self._options.channels)
        return choose_processor(paths, replace(options, slowest_rate=self._slowest_rate))

    def slow_down(self, frame_rate: float) -> bool:
        """Have later processors suit a recording of this rate, and say so, unless the user chose the rows' rate."""
        options = self._options.features
        if options.rate or options.recipe_rate or nominal_rate(frame_rate) >= self._slowest_rate:
            return False
        self._slowest_rate = nominal_rate(frame_rate)
        logger.info("A recording has only %g frames a second, so all get that many rows.", self._slowest_rate)
        return True

    def make_rows(self, needed: Sequence[Path], processor: Processor) -> None:
        """Make the rows of every file for `read` to find, with the whole team. A bad file stops no other."""

        def make(path: Path) -> None:
            with suppress(TooFewFrames):  # `read` will say so, and a lower rate may follow.
                self._saved_rows(path, processor)

        if isinstance(processor, ReadyMadeProcessor) or not (processor.is_slow or self._team.has_others):
            return
        # The largest first, so that no process is left with a long one at the end.
        paths = sorted(set(self.paths.values()), key=lambda path: (-path.stat().st_size, path))
        failures = {paths[place]: text for place, text in self._team.share(paths, make, "Making features").items()}
        require_no_failures((failures[path] for path in needed if path in failures), len(failures) < len(paths))

    def read(self, path: Path, processor: Processor) -> list[LabelledRecording]:
        """The recordings of one file. This depends on no other file, and what it saves outlives a failure."""
        if isinstance(processor, ReadyMadeProcessor):
            # These take no time to read again, and shards may hold them less exactly than their files do.
            rows = len(processor.process(path).features)
            return [_recording(path, ONLY_CAGE, lambda: processor.process(path).features, rows)]
        saved = self._saved_rows(path, processor)
        return [_recording(path, cage, own, len(own.times.measured)) for cage, own in saved.items()]

    def _saved_rows(self, path: Path, processor: Processor) -> dict[str, SavedRows]:
        keys = processor.row_keys(path, self._options.fps)
        saved = {cage: found for cage, key in keys.items() if (found := self._cache.find(key, processor.is_slow))}
        lacking = [cage for cage in keys if cage not in saved]
        # Opening a video checks it against the options, and takes no time. To open a table is to read it.
        if lacking or processor.takes_pictures:
            with processor.open(path, self._options.fps) as recording:
                # A log file shows no bar, and a video takes long enough to want a sign of life.
                if lacking and processor.is_slow and not sys.stderr.isatty():
                    logger.info("Making features of %s.", recording_name(path))
                made = processor.rows_of(recording, path, lacking) if lacking else {}
                saved |= {cage: self._cache.add(keys[cage], rows, recording.tracks) for cage, rows in made.items()}
        return saved


class FeatureFolders:
    """A folder of ready-made features for each feature group, such as `rgb/<name>.npy` and `flow/<name>.npy`."""

    def __init__(self, source: Source) -> None:
        options = source.options
        options.features.require_kind("features", source.path)
        self._row_rate = options.features.rate_of_ready_made_rows(source.path)
        self._features = open_features(source.path, options.streams, options.recipe, self._row_rate)
        self.paths = {name: source.path / name for name in sorted(self._features.names)}
        logger.info("%s: %d recordings, each ready-made features.", source.path, len(self.paths))

    def processor_for(self, paths: Sequence[Path], channels: tuple[str, ...] = ()) -> Processor:
        return ReadyMadeProcessor(fps=self._row_rate, streams=self._features.widths)

    def slow_down(self, frame_rate: float) -> bool:
        return False

    def make_rows(self, needed: Sequence[Path], processor: Processor) -> None:
        pass

    def read(self, path: Path, processor: Processor) -> list[LabelledRecording]:
        return [self._features.recording(path.name, RowLabels.unlabelled(self._features.rows(path.name)))]


LabFolder = RecordingFiles | FeatureFolders


def open_lab_folder(source: Source, ignore: Sequence[Path]) -> LabFolder:
    """Subfolders are feature groups if they hold the same names or are in --streams; else they only sort the files."""
    folders = feature_folders(source.path)
    copies = Counter(path.name for folder in folders for path in array_files(source.path / folder))
    if max(copies.values(), default=0) > 1 or not set(folders).isdisjoint(source.options.streams):
        return FeatureFolders(source)
    if not (paths := find_recordings(source.path, ignore=tuple(ignore))):
        raise InputError(f"{source.path}: holds no videos, pose files, sensor tables or .npy features.")
    if unused := unused_files(source.path, paths, tuple(ignore)):
        source.notes.add(f"Left out, as of another kind or in a subfolder: {some(unused, MOST_FILES_NAMED)}.")
    if (recipe := source.options.recipe) and recipe.streams and not source.options.streams:
        source.notes.add("The recipe's streams apply only to folders of ready-made features. Choose with --streams.")
    return RecordingFiles(source, paths)


def _recording(path: Path, cage: str, features: SavedRows | Callable[[], np.ndarray], rows: int) -> LabelledRecording:
    name, video = cage_name(recording_name(path), cage), video_beside(path)
    origin = Origin(str(path.absolute()), str(video.absolute()) if video else None, cage)
    return LabelledRecording(
        name, features, RowLabels.unlabelled(rows), fingerprint=fingerprint(path, cage), origin=origin
    )
