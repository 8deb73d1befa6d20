"""What every processor does, and the plainest of them, which takes rows that were made already."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter

from ssm_hf.description import Extractor, Precision
from ssm_hf.errors import InputError, some
from ssm_hf.formats.arrays import read_features, require_storable, to_storage
from ssm_hf.formats.folders import find_recordings
from ssm_hf.formats.recording_format import Kind
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.spool import unload
from ssm_hf.formats.tables.timing import RATE_TOLERANCE
from ssm_hf.processing.crops import ONLY_CAGE, Crop
from ssm_hf.processing.cutting import RowCutter, RowFrames
from ssm_hf.processing.options import FeatureOptions
from ssm_hf.processing.past import Past
from ssm_hf.processing.pose.sketches import Sketches
from ssm_hf.processing.rates import RateLog
from ssm_hf.processing.recording import Frames, Recording, as_numbers, require_length, require_rate
from ssm_hf.processing.rows import Features, RowCollector, RowMaker, Rows

FEATURES_VERSION = 1
MAX_ROWS = 10_000_000
KIND_NAMES = {"video": "a video", "pose": "pose tracks", "table": "a sensor table", "features": "ready-made features"}
_OPTION_KINDS = {"keypoints": "pose", "animals": "pose", "channels": "table"}
_FRAMES_AT_ONCE = 4096
_VALUES_AT_ONCE = 75_000


@dataclass(frozen=True, kw_only=True)
class Processor(ABC):
    """Makes rows from one kind of recording. Shards and checkpoints store its fields, so all rows are made alike.

    Attributes:
        fps: Rows a second.
        streams: Width of each feature stream, in order.
        source_fps: The frames a second of the files that it was made for, which is assumed of those that hold none.
        precision: What rows are rounded to.
    """

    kind: ClassVar[Kind]
    # Whether frames are pictures, which a camera gives and a line of text cannot.
    takes_pictures: ClassVar[bool] = False
    # Whether a recording's rows take long to make.
    is_slow: ClassVar[bool] = False
    # What the Hub calls a model of such recordings.
    hub_task: ClassVar[str] = "other"
    uses_last_frame_only: ClassVar[bool] = False
    # Raised whenever a feature changes, since a checkpoint must get the rows that it was trained on. It goes on making
    # those of every earlier version.
    newest_version: ClassVar[int] = FEATURES_VERSION

    fps: float
    streams: dict[str, int]
    source_fps: float | None = None
    precision: Precision = "float16"

    @classmethod
    @abstractmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        """Decide how recordings like these become rows."""

    @abstractmethod
    def as_frame(self, frame: object, source: str) -> Any:
        """A checked copy of a frame that a user gives live."""

    @abstractmethod
    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]: ...

    @abstractmethod
    def _new_features(self) -> Features:
        """The function from frames to each feature stream [rows, width], with no past yet."""

    @property
    def width(self) -> int:
        return sum(self.streams.values())

    @property
    def usual_source_fps(self) -> float:
        """The frames a second to assume of the recordings, when they are no longer at hand."""
        return self.source_fps or self.fps

    @property
    def extractor(self) -> Extractor | None:
        """The fields as a `Description` stores them."""
        own = TypeAdapter(type(self)).dump_python(self, mode="json", exclude={"fps", "streams", "precision"})
        return {"kind": self.kind, "version": FEATURES_VERSION, **own}

    @property
    def accepts(self) -> str:
        """What a user should bring, in their words."""
        return KIND_NAMES[self.kind]

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The names of a frame's values, where they are columns that the user may choose from."""
        return ()

    @property
    def named_roles(self) -> Collection[str]:
        """The roles of --column that the recordings have a column for."""
        return ()

    @property
    def cages(self) -> dict[str, Crop | None]:
        """The parts of a frame that are each a recording of their own, by name."""
        return {ONLY_CAGE: None}

    @classmethod
    def require_croppable(cls, crops: Sequence[Crop] | None, source: object) -> None:
        if crops and not cls.takes_pictures:
            raise InputError(
                f"{source}: --crop applies only to videos, and not to {KIND_NAMES[cls.kind]}. "
                "Leave it out, and give each cage a recording of its own."
            )

    @classmethod
    def require_own_options(cls, options: FeatureOptions, source: object) -> None:
        for name, kind in _OPTION_KINDS.items():
            if getattr(options, name) and kind != cls.kind:
                raise InputError(
                    f"{source}: is {KIND_NAMES[cls.kind]}, and --{name} applies only to {KIND_NAMES[kind]}. "
                    "Leave it out."
                )

    def with_crops(self, crops: tuple[Crop, ...] | None, source: object) -> Self:
        """With these in place of the crops of the training files, which None keeps."""
        self.require_croppable(crops, source)
        return self

    def split(self, piece: Frames, source: object) -> dict[str, Frames]:
        """What each of the `cages` gets of some whole frames."""
        return {ONLY_CAGE: piece}

    def ready_made(self) -> "Processor":
        return ReadyMadeProcessor(fps=self.fps, streams=self.streams, precision=self.precision)

    def for_lines(self) -> "Processor":
        """The processor that takes lines of numbers: this one, unless a line cannot hold one of its frames."""
        return self

    def require_pictures(self, source: str) -> None:
        """Raise unless a camera's pictures can be its frames."""
        raise InputError(
            f"{source} gives video, but the model uses {KIND_NAMES[self.kind]}. "
            "Give a file of that kind, or send a line for each frame to standard input with the source '-'."
        )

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
            if fps and self.takes_pictures and not 1 / RATE_TOLERANCE <= fps / recording.fps <= RATE_TOLERANCE:
                raise InputError(
                    f"{path}: has {recording.fps:.4g} frames a second by its own times, but --fps is {fps:g}. "
                    "Leave it out."
                )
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
            self.ready_made().source_rate(fps, "The input")
            features = np.asarray(source)
            if features.dtype.kind not in "biuf" or features.shape[1:] != (self.width,) or not len(features):
                raise InputError(
                    f"The input is {features.dtype} {features.shape}, but numbers [rows, {self.width}] are needed."
                )
            return {ONLY_CAGE: Rows.ready_made(to_storage(features, "The input", self.precision), self.fps)}
        processor, max_seconds = self.for_file(Path(source)), min(max_seconds, MAX_ROWS / self.fps)
        with processor.open(Path(source), fps) as recording:
            return processor._rows_of(recording, source, only or processor.cages, thumbnails, max_seconds)

    def new_maker(self, source: object) -> RowMaker:
        cutter = RowCutter(self.fps, self.uses_last_frame_only)
        return RowMaker(cutter, self._screen, self._new_features(), source, self.precision)

    def frames(self, seconds: Sequence[float] | np.ndarray, values: Any, until_seconds: float) -> Frames:
        """Frames of this kind with their times."""
        values = np.asarray(values)
        return Frames(np.asarray(seconds, float), values, self._measured(values), until_seconds)

    def source_rate(self, fps: float | None, source: object) -> float | None:
        """The rate of frames that bring no times: `fps`, or else `source_fps`."""
        fps = self.source_fps if fps is None else fps
        if fps is not None:
            self.require_source_rate(fps, source)
        return fps

    def require_source_rate(self, source_fps: float, source: object) -> None:
        """Raise if rows would regularly pass with no new frame. The margin lets 29.97 stand for 30."""
        require_rate(source_fps, "--fps")
        if source_fps < 0.99 * self.fps:
            raise InputError(
                f"{source}: has {source_fps:g} frames a second, too few for {self.fps:g} rows a second. "
                f"Record faster, or use a model prepared with --rate {source_fps:g} or less."
            )

    def draw(self, thumbnails: Sequence[Any], colors: Sequence[str]) -> list[tuple[str, bytes]] | Sketches:
        """`Rows.thumbnails` as the media type and file of a picture each, or as stick figures in these colours."""
        return []

    @cached_property
    def _rate_log(self) -> RateLog:
        return RateLog(self.source_fps)

    def _thumbnails(self, frames: np.ndarray) -> Iterable[Any]:
        return ()

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return np.ones(len(values), bool)

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        """Mark what earlier frames show to be no measurement, such as the frames since a channel died."""
        return cut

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

    def _with_widths(self, frame: object) -> Self:
        """Find the width of each feature stream by making one row."""
        cut = RowFrames(np.zeros(1, np.int64), np.zeros(1), np.array([frame]), np.ones(1, bool))
        return replace(self, streams={name: values.shape[1] for name, values in self._new_features()(cut).items()})

    def _rows_of(
        self, recording: Recording, source: object, cages: Collection[str], with_thumbnails: bool, max_seconds: float
    ) -> dict[str, Rows]:
        thumbnails = self._thumbnails if with_thumbnails else None
        collectors = {cage: RowCollector(self.new_maker(source), thumbnails) for cage in cages}
        for piece in recording.pieces:
            require_length(source, max(piece.until_seconds, recording.stated_seconds), max_seconds)
            parts = self.split(piece, source)
            for cage, collector in collectors.items():
                collector.add(parts[cage])
        return {cage: collector.rows(recording, self.fps, source) for cage, collector in collectors.items()}


@dataclass(frozen=True, kw_only=True)
class ReadyMadeProcessor(Processor):
    """Takes each frame for a row."""

    kind = "features"
    uses_last_frame_only = True

    @classmethod
    def for_recordings(cls, paths: Sequence[Path], options: FeatureOptions) -> Self:
        options.choose_streams(["features"], paths[0])
        for path in paths:
            require_storable(read_features(path), path)
        # The shards' writer, which sees all rows, decides whether float16 is enough.
        streams = {"features": read_features(paths[0]).shape[1]}
        return cls(fps=cls.stated_rate(options, paths[0]), streams=streams, precision="float32")

    @classmethod
    def stated_rate(cls, options: FeatureOptions, source: object) -> float:
        cls.require_own_options(options, source)
        rate = options.fps or options.rate or options.recipe_rate
        if rate is None:
            raise InputError(f"{source}: the features do not hold their rate. Pass their rows a second with --fps.")
        if options.encoder or options.rate not in (None, rate):
            raise InputError(f"{source}: ready-made features keep their own rate. Leave out --encoder and --rate.")
        return rate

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

    def _rows_of(
        self, recording: Recording, source: object, cages: Collection[str], with_thumbnails: bool, max_seconds: float
    ) -> dict[str, Rows]:
        """A whole file can be mended, so what a stream would cut to the limit is refused."""
        require_length(source, recording.stated_seconds, max_seconds)
        return {ONLY_CAGE: Rows.ready_made(to_storage(read_features(str(source)), source, self.precision), self.fps)}

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return ~np.isnan(values).any(-1)

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        held = past.hold("row", cut.frames.astype(float))
        return replace(cut, frames=np.where(np.isnan(held), 0, held))

    def _new_features(self) -> Features:
        return lambda cut: {"features": cut.frames[cut.lasts]}
