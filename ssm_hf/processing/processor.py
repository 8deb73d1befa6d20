"""What a processor does with files: finding them, opening them, and making a whole recording's rows."""

import math
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ssm_hf.errors import InputError, some
from ssm_hf.formats.arrays import read_features, require_storable, to_storage
from ssm_hf.formats.folders import find_recordings
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.spool import unload
from ssm_hf.processing.cache import content_digests, key_of, stamp
from ssm_hf.processing.crops import ONLY_CAGE
from ssm_hf.processing.cutting import RowCutter, RowFrames
from ssm_hf.processing.frame_processor import FrameProcessor
from ssm_hf.processing.options import KIND_NAMES, FeatureOptions
from ssm_hf.processing.past import Past
from ssm_hf.processing.rates import RateLog
from ssm_hf.processing.recording import Frames, Recording, as_numbers, require_length, require_rate
from ssm_hf.processing.rows import Features, RowCollector, Rows
from ssm_hf.processing.saved_rows import cache_rows, cached_rows

MAX_ROWS = 10_000_000
_FRAMES_AT_ONCE = 4096
_VALUES_AT_ONCE = 75_000


@dataclass(frozen=True, kw_only=True)
class Processor(FrameProcessor):
    """Makes rows from one kind of recording."""

    # Whether a recording's rows take so long to make that every command looks for them in the user's cache.
    is_slow: ClassVar[bool] = False
    # Whether a pose file's tracks, which shards keep, are all that its rows are made from.
    needs_only_tracks: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        """Decide how recordings like these become rows."""

    @abstractmethod
    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]: ...

    @property
    def accepts(self) -> str:
        """What a user should bring, in their words."""
        return KIND_NAMES[self.kind]

    def ready_made(self) -> "Processor":
        return ReadyMadeProcessor(fps=self.fps, streams=self.streams, precision=self.precision)

    def for_lines(self) -> "Processor":
        """The processor that takes lines of numbers: this one, unless a line cannot hold one of its frames."""
        return self.ready_made() if self.takes_pictures else self

    def for_file(self, path: Path) -> "Processor":
        """The processor that reads this file: this one, unless the file holds rows that were made already."""
        kind = require_format(path).kind
        if kind not in (self.kind, ReadyMadeProcessor.kind):
            raise InputError(
                f"{path}: is {KIND_NAMES[kind]}, but the model or the other files use {KIND_NAMES[self.kind]}."
            )
        return self if kind == self.kind else self.ready_made()

    def find(self, source: Path, ignore: tuple[Path, ...] = ()) -> list[Path]:
        """One file, or a folder's recordings of this kind or, failing those, its ready-made rows."""
        if not source.is_dir():
            require_format(source)
            return [source]
        paths = find_recordings(source, self.kind, ignore) or find_recordings(source, ReadyMadeProcessor.kind, ignore)
        if not paths:
            raise InputError(f"{source}: holds no file that the model can use. It takes {KIND_NAMES[self.kind]}.")
        return paths

    @contextmanager
    def open(self, path: Path, fps: float | None = None) -> Iterator[Recording]:
        """Open a file of this kind. `fps` is its rate if it holds none; by default `source_fps`.

        The rate that is taken is logged, unless an earlier file had the same.
        """
        require_rate(fps, "--fps")
        with self._read(path, fps) as recording:
            self.require_source_rate(recording.fps, path)
            self._rate_log.add(recording, path, fps)
            yield recording

    def process(
        self,
        source: Path | str | ArrayLike,
        fps: float | None = None,
        *,
        thumbnails: bool = False,
        max_seconds: float = math.inf,
    ) -> Rows:
        """The rows of a recording, or of a .npy file or an array [rows, width] that holds them ready-made."""
        if isinstance(source, str | Path) and len(cages := self.for_file(Path(source)).cages) > 1:
            raise InputError(
                f"{source}: has several cages for this model ({some(cages)}), and only one can be taken here. "
                "Use predict, which takes them all."
            )
        (rows,) = self.process_cages(source, fps, thumbnails=thumbnails, max_seconds=max_seconds).values()
        return rows

    def process_cages(
        self,
        source: Path | str | ArrayLike,
        fps: float | None = None,
        *,
        only: Collection[str] = (),
        thumbnails: bool = False,
        max_seconds: float = math.inf,
    ) -> dict[str, Rows]:
        """As `process`, for each of its cages or `only` some. The file is read once."""
        if not isinstance(source, str | Path):
            return {ONLY_CAGE: self._rows_of_array(np.asarray(source), fps)}
        path = Path(source)
        processor, max_seconds = self.for_file(path), min(max_seconds, MAX_ROWS / self.fps)
        cages = only or processor.cages
        with processor.open(path, fps) as recording:
            if isinstance(processor, ReadyMadeProcessor):
                # A whole file can be mended, so what a live stream would cut to the limit is refused.
                require_length(path, recording.stated_seconds, max_seconds)
                return {ONLY_CAGE: Rows.ready_made(to_storage(read_features(path), path, self.precision), self.fps)}
            # The demo, which asks for thumbnails, must keep nothing of a visitor's file.
            if processor.is_slow and not thumbnails:
                return processor._through_cache(recording, path, fps, cages, max_seconds)
            return processor.rows_of(recording, path, cages, thumbnails, max_seconds)

    def rows_of(
        self,
        recording: Recording,
        path: Path,
        cages: Collection[str],
        thumbnails: bool = False,
        max_seconds: float = math.inf,
    ) -> dict[str, Rows]:
        """The rows of some cages of a recording that is open."""
        make_thumbnails, max_seconds = self._thumbnails if thumbnails else None, min(max_seconds, MAX_ROWS / self.fps)
        collectors = {cage: RowCollector(self.new_maker(path), make_thumbnails) for cage in cages}
        with self._in_batches(recording.pieces) as pieces:
            for piece in pieces:
                require_length(path, max(piece.until_seconds, recording.stated_seconds), max_seconds)
                parts = self.split(piece, path)
                for cage, collector in collectors.items():
                    collector.add(parts[cage])
        return {cage: collector.rows(recording, self.fps, path) for cage, collector in collectors.items()}

    def row_keys(self, path: Path, fps: float | None) -> dict[str, str]:
        """For each cage, a name that changes with everything that shapes its rows, and not with the file's own name."""
        facts = content_digests(path), path.suffix.lower(), self._other_inputs(path, fps)
        return {cage: key_of(facts, crop and crop.box) for cage, crop in self.cages.items()}

    def _in_batches(self, pieces: Iterable[Frames]) -> AbstractContextManager[Iterable[Frames]]:
        """The pieces in which a whole recording is made into rows the quickest."""
        return nullcontext(pieces)

    def _other_inputs(self, path: Path, fps: float | None) -> list[object]:
        """All that shapes a file's rows, apart from its content and the crop."""
        return [self.kind, asdict(self), fps]

    def _through_cache(
        self, recording: Recording, path: Path, fps: float | None, cages: Collection[str], max_seconds: float
    ) -> dict[str, Rows]:
        keys, stamped = self.row_keys(path, fps), stamp(path)
        rows = {cage: found for cage in cages if (found := cached_rows(keys[cage]))}
        for found in rows.values():
            require_length(path, found.duration_seconds, max_seconds)
        if lacking := [cage for cage in cages if cage not in rows]:
            rows |= self.rows_of(recording, path, lacking, max_seconds=max_seconds)
            with suppress(OSError, InputError):  # The file or the encoder may have changed meanwhile, or be gone.
                for cage in lacking if (self.row_keys(path, fps), stamp(path)) == (keys, stamped) else ():
                    cache_rows(keys[cage], rows[cage])
        return {cage: rows[cage] for cage in cages}

    def _rows_of_array(self, features: np.ndarray, fps: float | None) -> Rows:
        self.ready_made().source_rate(fps, "The input")
        if features.dtype.kind not in "biuf" or features.shape[1:] != (self.width,) or not len(features):
            raise InputError(
                f"The input is {features.dtype} {features.shape}, but numbers [rows, {self.width}] are needed."
            )
        return Rows.ready_made(to_storage(features, "The input", self.precision), self.fps)

    @cached_property
    def _rate_log(self) -> RateLog:
        return RateLog(self.source_fps)

    def _in_memory(self, values: np.ndarray, fps: float, seconds: np.ndarray | None, missing_share: float) -> Recording:
        """Without `seconds`, the frames come evenly. If they start late, nothing was measured until then."""
        seconds = np.arange(len(values)) / fps if seconds is None else seconds
        end_seconds = float(seconds[-1] + 1 / fps)
        pieces = self._in_pieces(Frames(seconds, values, np.broadcast_to(True, len(values)), end_seconds))
        if RowCutter(self.fps).row_at(seconds[0]) > 0:
            pieces = chain([self.frames([0], np.full((1, *values.shape[1:]), np.nan), float(seconds[0]))], pieces)
        return Recording(fps, pieces, end_seconds, missing_share, frame_seconds=seconds)

    def _in_pieces(self, whole: Frames) -> Iterator[Frames]:
        """What was measured is found piece by piece, so that a mapped array is never loaded whole."""
        for piece in whole.split(max(_FRAMES_AT_ONCE, _VALUES_AT_ONCE // whole.values[0].size)):
            yield self.frames(piece.seconds, piece.values, piece.until_seconds)
            unload(whole.values)


@dataclass(frozen=True, kw_only=True)
class ReadyMadeProcessor(Processor):
    """Takes each frame for a row."""

    kind = "features"
    uses_last_frame_only = True

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        options.choose_feature_groups(["features"], paths[0])
        for path in paths:
            require_storable(read_features(path), path)
        # The shards' writer, which sees all rows, decides whether float16 is enough.
        widths = {"features": read_features(paths[0]).shape[1]}
        return cls(fps=options.rate_of_ready_made_rows(paths[0]), streams=widths, precision="float32")

    @property
    def extractor(self) -> None:
        return None

    @property
    def accepts(self) -> str:
        return f"a .npy file of {self.width} numbers a row at {self.fps:g} rows a second"

    def source_rate(self, fps: float | None, source: object) -> float:
        if fps is not None and not math.isclose(fps, self.fps, rel_tol=1e-3):
            raise InputError(f"{source}: --fps is {fps:g}, but ready-made rows must come at {self.fps:g} a second.")
        return self.fps

    def as_frame(self, frame: object, source: str) -> np.ndarray:
        return as_numbers(frame, source, self.width)

    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]:
        rate, values = self.source_rate(fps, path), read_features(path)
        if values.shape[1] != self.width:
            raise InputError(f"{path}: rows have width {values.shape[1]}, but the model needs {self.width}.")
        return nullcontext(replace(self._in_memory(values, rate, None, 0.0), fps_origin="the rate of the rows"))

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values).any(-1)

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        held = past.hold("row", cut.frames.astype(float))
        return replace(cut, frames=np.where(np.isnan(held), 0, held))

    def _new_features(self, past: Past) -> Features:
        return lambda cut: {"features": cut.frames[cut.lasts]}
