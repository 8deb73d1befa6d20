"""What a processor does with frames. A file and a live source both go through this, so they give the same rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import TypeAdapter

from ssm_hf.description import Extractor, Precision
from ssm_hf.errors import InputError, OptionError
from ssm_hf.formats.recording_format import Kind
from ssm_hf.processing.crops import ONLY_CAGE, Crop
from ssm_hf.processing.cutting import RowCutter, RowFrames
from ssm_hf.processing.options import KIND_NAMES, require_croppable
from ssm_hf.processing.past import Past
from ssm_hf.processing.pose.sketches import Sketches
from ssm_hf.processing.recording import Frames, require_rate
from ssm_hf.processing.rows import Features, RowMaker


class TooFewFrames(OptionError):
    def __init__(self, source: str, frame_rate: float, row_rate: float) -> None:
        super().__init__(
            f"{source}: has {frame_rate:g} frames a second, too few for {row_rate:g} rows a second.",
            "--rate",
            f"Record faster, or use a model prepared with --rate {frame_rate:g} or less.",
        )
        self.frame_rate, self.args = frame_rate, (source, frame_rate, row_rate)


@dataclass(frozen=True, kw_only=True)
class FrameProcessor(ABC):
    """Makes rows from one kind of frames. Shards and checkpoints store its fields, so all rows are made alike.

    Attributes:
        fps: Rows a second.
        streams: The width of each feature group, in order.
        source_fps: The frames a second of the files that it was made for, which is assumed of those that hold none.
        precision: What rows are rounded to.
        version: Of its features. A checkpoint must get the rows that it was trained on, so all versions can be made.
    """

    kind: ClassVar[Kind]
    newest_version: ClassVar[int] = 1
    # Whether frames are pictures, which a camera gives and a line of text cannot.
    takes_pictures: ClassVar[bool] = False
    uses_last_frame_only: ClassVar[bool] = False
    # What the Hub calls a model of such recordings.
    hub_task: ClassVar[str] = "other"

    fps: float
    streams: dict[str, int]
    source_fps: float | None = None
    precision: Precision = "float16"
    version: int = 1

    @abstractmethod
    def as_frame(self, frame: object, source: str) -> Any:
        """A checked copy of a frame that a user gives live."""

    @abstractmethod
    def _new_features(self, past: Past) -> Features:
        """The function from frames to each feature group [rows, width], which remembers in this `past`."""

    @property
    def width(self) -> int:
        return sum(self.streams.values())

    @property
    def extractor(self) -> Extractor | None:
        """The fields as a `Description` stores them."""
        own = TypeAdapter(type(self)).dump_python(self, mode="json", exclude={"fps", "streams", "precision"})
        return {"kind": self.kind, **own}

    @property
    def cages(self) -> dict[str, Crop | None]:
        """The parts of a frame that are each a recording of their own, by name."""
        return {ONLY_CAGE: None}

    def with_crops(self, crops: tuple[Crop, ...] | None, source: object) -> Self:
        """With these in place of the crops of the training files, which None keeps."""
        require_croppable(self.kind, crops, source)
        return self

    def with_keypoints(self, renamed: Mapping[str, str], source: object) -> Self:
        """For files that have these names for the points."""
        if renamed:
            raise InputError(f"{source}: --keypoints applies only to pose tracks, and not to {KIND_NAMES[self.kind]}.")
        return self

    def split(self, piece: Frames, source: object) -> dict[str, Frames]:
        """What each of the `cages` gets of some whole frames."""
        return {ONLY_CAGE: piece}

    def require_pictures(self, source: str) -> None:
        """Raise unless a camera's pictures can be its frames."""
        if not self.takes_pictures:
            raise InputError(
                f"{source} gives video, but the model uses {KIND_NAMES[self.kind]}. "
                "Give a file of that kind, or send a line for each frame to standard input with the source '-'."
            )

    def new_maker(self, source: object) -> RowMaker:
        cutter, past = RowCutter(self.fps, self.uses_last_frame_only), Past()
        return RowMaker(cutter, self._screen, self._new_features(past), past, source, self.precision)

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
            raise TooFewFrames(str(source), source_fps, self.fps)

    def draw(self, thumbnails: Sequence[Any], colors: Sequence[str]) -> list[tuple[str, bytes]] | Sketches:
        """`Rows.thumbnails` as the media type and file of a picture each, or as stick figures in these colours."""
        return []

    def _thumbnails(self, frames: np.ndarray) -> Iterable[Any]:
        return ()

    def _measured(self, values: np.ndarray) -> np.ndarray:
        return np.ones(len(values), bool)

    def _screen(self, cut: RowFrames, past: Past) -> RowFrames:
        """Mark what earlier frames show to be no measurement, such as the frames since a channel died."""
        return cut

    def _with_widths(self, frame: object) -> Self:
        """Find the width of each feature group by making one row."""
        cut = RowFrames(np.zeros(1, np.int64), np.zeros(1), np.array([frame]), np.ones(1, bool))
        groups = self._new_features(Past())(self._screen(cut, Past()))
        return replace(self, streams={name: values.shape[1] for name, values in groups.items()})
