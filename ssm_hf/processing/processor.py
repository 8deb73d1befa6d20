"""What every processor does, and the plainest of them, which takes rows that were made already."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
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
from ssm_hf.errors import InputError
from ssm_hf.formats.arrays import read_features, require_storable, to_storage
from ssm_hf.formats.folders import find_recordings
from ssm_hf.formats.recording_format import Kind, ReadOptions
from ssm_hf.formats.registry import require_format
from ssm_hf.formats.tables.timing import RATE_TOLERANCE
from ssm_hf.processing.cutting import RowCutter, RowFrames
from ssm_hf.processing.pose.sketches import Sketches
from ssm_hf.processing.recording import Frames, Recording, nominal_rate, require_length, require_rate
from ssm_hf.processing.rows import Features, RowMaker, Rows

logger = logging.getLogger(__name__)

# Raised whenever a feature changes its meaning: a checkpoint must not be fed rows that it was not trained on.
FEATURES_VERSION = 1
MAX_ROWS = 10_000_000
KIND_NAMES = {"video": "a video", "pose": "pose tracks", "table": "a sensor table", "features": "ready-made features"}
_FRAMES_AT_ONCE = 4096
_VALUES_AT_ONCE = 75_000


@dataclass(frozen=True)
class FeatureOptions(ReadOptions):
    """What the user asks of the rows. Each is an option of `prepare`.

    Attributes:
        recipe_rate: The rows a second that the recipe asks for, which `rate` overrules.
        identity: Whether the labels concern one of several animals, which the rows must then tell apart.
    """

    rate: float | None = None
    recipe_rate: float | None = None
    encoder: str | None = None
    streams: Sequence[str] = ()
    identity: bool = False

    def choose_rate(self, usual: float, source_fps: float) -> float:
        return self.rate or self.recipe_rate or min(usual, source_fps)

    def choose_streams(self, possible: Sequence[str], path: Path) -> dict[str, int]:
        """The feature streams to make, with their widths still to be found."""
        chosen = dict.fromkeys((name.strip().lower() for name in self.streams or possible), 0)
        for name in chosen:
            if name not in possible:
                raise InputError(f"{path}: gives no stream {name!r}. Choose --streams from {','.join(possible)}.")
        return chosen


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
    # Whether frames are pictures: a camera gives them, a line of text cannot, and their rows are slow to make.
    takes_pictures: ClassVar[bool] = False
    uses_last_frame_only: ClassVar[bool] = False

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
    def extractor(self) -> Extractor | None:
        """The fields as a `Description` stores them."""
        own = TypeAdapter(type(self)).dump_python(self, mode="json", exclude={"fps", "streams", "precision"})
        return {"kind": self.kind, "version": FEATURES_VERSION, **own}

    @property
    def accepts(self) -> str:
        """What a user should bring, in their words."""
        return KIND_NAMES[self.kind]

    def ready_made(self) -> "Processor":
        return ReadyMadeProcessor(fps=self.fps, streams=self.streams, precision=self.precision)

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
            self._log_rate(recording, path, fps)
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
        if not isinstance(source, str | Path):
            self.ready_made().source_rate(fps, "The input")
            features = np.asarray(source)
            if features.dtype.kind not in "biuf" or features.shape[1:] != (self.width,) or not len(features):
                raise InputError(
                    f"The input is {features.dtype} {features.shape}, but numbers [rows, {self.width}] are needed."
                )
            return Rows.ready_made(to_storage(features, "The input", self.precision), self.fps)
        processor = self.for_file(Path(source))
        with processor.open(Path(source), fps) as recording:
            return processor._rows_of(recording, source, thumbnails, min(max_seconds, MAX_ROWS / self.fps))

    def new_maker(self, source: object) -> RowMaker:
        return RowMaker(RowCutter(self.fps, self.uses_last_frame_only), self._new_features(), source, self.precision)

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
    def _logged_rates(self) -> dict[str, list[float]]:
        return {}

    def _log_rate(self, recording: Recording, path: Path, given_fps: float | None) -> None:
        if recording.fps_origin:
            origin = f"by {recording.fps_origin}"
        elif given_fps:
            origin = "by --fps"
        elif recording.fps == self.source_fps:
            origin = "as in the training files; --fps gives another rate"
        else:
            origin = "by the recording"
        logged = self._logged_rates.setdefault(origin, [])
        if not any(math.isclose(recording.fps, fps, rel_tol=0.02) for fps in logged):
            logged.append(recording.fps)
            logger.info("%s: taking %g frames a second, %s.", path.name, nominal_rate(recording.fps), origin)

    def _thumbnails(self, frames: np.ndarray) -> Iterable[Any]:
        return ()

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return np.ones(len(values), bool)

    def _whole(
        self, values: np.ndarray, fps: float, seconds: np.ndarray | None = None, missing_share: float = 0.0
    ) -> AbstractContextManager[Recording]:
        return nullcontext(self._in_memory(values, fps, seconds, missing_share))

    def _in_memory(self, values: np.ndarray, fps: float, seconds: np.ndarray | None, missing_share: float) -> Recording:
        """Without `seconds`, the frames come evenly. If they start late, nothing was measured until then."""
        seconds = np.arange(len(values)) / fps if seconds is None else seconds
        frames = self.frames(seconds, values, float(seconds[-1] + 1 / fps))
        pieces = frames.split(max(_FRAMES_AT_ONCE, _VALUES_AT_ONCE // values[0].size))
        if RowCutter(self.fps).row_at(seconds[0]) > 0:
            pieces = chain([self.frames([0], np.full((1, *values.shape[1:]), np.nan), float(seconds[0]))], pieces)
        return Recording(fps, pieces, frames.until_seconds, missing_share, frame_seconds=seconds)

    def _with_widths(self, frame: object) -> Self:
        """Find the width of each feature stream by making one row."""
        cut = RowFrames(np.zeros(1, np.int64), np.zeros(1), np.array([frame]), np.ones(1, bool))
        return replace(self, streams={name: values.shape[1] for name, values in self._new_features()(cut).items()})

    def _rows_of(self, recording: Recording, source: object, with_thumbnails: bool, max_seconds: float) -> Rows:
        maker, end = self.new_maker(source), 0.0
        frame_seconds, made, thumbnails = [], [], list[Any]()
        for piece in recording.pieces:
            end = piece.until_seconds
            require_length(source, max(end, recording.stated_seconds), max_seconds)
            maker.add(piece)
            frame_seconds.append(piece.seconds)
            for rows in maker.rows_until(end):
                made.append((rows.features, rows.cut.measured, rows.cut.seconds[rows.cut.lasts]))
                thumbnails.extend(self._thumbnails(rows.cut.frames[rows.cut.lasts]) if with_thumbnails else ())
        if not made:
            raise InputError(f"{source}: lasts {end:g} s, which is less than one row of {1 / self.fps:g} s.")
        features, measured, last_seconds = map(np.concatenate, zip(*made, strict=True))
        facts = end, recording.fps, recording.missing_share, thumbnails
        times = np.concatenate(frame_seconds) if recording.frame_seconds is None else recording.frame_seconds
        return Rows(self.fps, features, measured, last_seconds, times, *facts)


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

    @staticmethod
    def stated_rate(options: FeatureOptions, source: object) -> float:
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
        return to_storage(as_numbers(frame, source, self.width), source, self.precision, saturate=True)

    def _read(self, path: Path, fps: float | None) -> AbstractContextManager[Recording]:
        rate, values = self.source_rate(fps, path), read_features(path)
        if values.shape[1] != self.width:
            raise InputError(f"{path}: rows have width {values.shape[1]}, but the model needs {self.width}.")
        return self._whole(values, rate)

    def _log_rate(self, recording: Recording, path: Path, given_fps: float | None) -> None:
        super()._log_rate(replace(recording, fps_origin="the rate of the rows"), path, given_fps)

    def _rows_of(self, recording: Recording, source: object, with_thumbnails: bool, max_seconds: float) -> Rows:
        """A whole file can be mended, so what a stream would cut to the limit is refused."""
        require_length(source, recording.stated_seconds, max_seconds)
        return Rows.ready_made(to_storage(read_features(str(source)), source, self.precision), self.fps)

    def _new_features(self) -> Features:
        return lambda cut: {"features": cut.frames[cut.lasts]}


def as_numbers(frame: object, source: str, count: int | None = None) -> np.ndarray:
    """A float64 copy of a user's frame: flat, if it must hold `count` values."""
    try:
        values = np.array(frame, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source}: a frame is not an array of numbers ({error}).") from None
    if count not in (None, values.size):
        raise InputError(f"{source}: has {values.size} values, but the model needs {count} at a time.")
    return values if count is None else values.ravel()


def require_known_rate(fps: float | None, path: Path) -> float:
    if not fps:
        raise InputError(f"{path}: does not hold its frame rate. Pass it with --fps, such as --fps 30.")
    return float(fps)
