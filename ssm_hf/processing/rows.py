"""From frames to rows, for a whole file and for a live source alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ssm_hf.description import Precision
from ssm_hf.errors import InputError
from ssm_hf.formats.arrays import to_storage
from ssm_hf.formats.spool import Spool
from ssm_hf.processing.cutting import RowCutter, RowFrames
from ssm_hf.processing.past import Past
from ssm_hf.processing.recording import Frames, Recording

MAX_GAP_SECONDS = 3600
_ROWS_AT_ONCE = 256

# Whatever one of these remembers must be in the `Past` that it was made with, or a saved stream would lack it.
Features = Callable[[RowFrames], dict[str, np.ndarray]]
# Comes before the features, and marks the values and rows that were not measured.
Screen = Callable[[RowFrames, Past], RowFrames]


@dataclass(frozen=True)
class MadeRows:
    """Consecutive rows, from number `first_row`: their `features` [rows, width], and the frames they were made from."""

    first_row: int
    features: np.ndarray
    cut: RowFrames


@dataclass(frozen=True)
class Rows:
    """A whole recording's rows. A last row that the recording does not fill is left out.

    Attributes:
        fps: Rows a second.
        features: [rows, width]
        measured: [rows] Whether the row's own time was measured, with no channel dead and no partner long lost.
        last_frame_seconds: [rows] The time of each row's last frame, whose labels the row takes.
        frame_seconds: [frames] The time of every frame, for labels that are given as frame numbers.
        duration_seconds: The recording's length.
        source_fps: Its frames a second.
        missing_share: The share of its points or values that are missing.
        thumbnails: Where asked for, what the processor needs to draw each row's last frame.
        frame_step: As in `Recording`.
        unseen_seconds, boxes: As in `RowFrames`.
    """

    fps: float
    features: np.ndarray
    measured: np.ndarray
    last_frame_seconds: np.ndarray
    frame_seconds: np.ndarray
    duration_seconds: float
    source_fps: float
    missing_share: float = 0.0
    thumbnails: Sequence[Any] = ()
    frame_step: float = 1.0
    unseen_seconds: np.ndarray | None = None
    boxes: np.ndarray | None = None

    @property
    def frame_length_seconds(self) -> float:
        return self.duration_seconds / len(self.frame_seconds)

    @classmethod
    def ready_made(cls, features: np.ndarray, fps: float) -> Self:
        seconds = np.arange(len(features)) / fps
        return cls(fps, features, np.ones(len(features), bool), seconds, seconds, len(features) / fps, fps)

    @classmethod
    def without_features(cls, measured: np.ndarray, fps: float) -> Self:
        """The times of ready-made rows."""
        return replace(cls.ready_made(np.empty((len(measured), 0)), fps), measured=measured)


class RowMaker:
    """One recording's or live source's rows: `add` frames in any amounts, then take the rows that are over.

    A value beyond what the `precision` holds is cut to its limit, so that one bad frame does not end a stream.
    """

    def __init__(
        self, cutter: RowCutter, screen: Screen, features: Features, past: Past, source: object, precision: Precision
    ) -> None:
        self._cutter, self._screen, self._features = cutter, screen, features
        self._source, self._precision = source, precision
        self._past = past
        self._newest_seconds: float | None = None

    def add(self, piece: Frames) -> None:
        seconds = piece.seconds
        steps = np.diff(seconds, prepend=seconds[0] if self._newest_seconds is None else self._newest_seconds)
        wrong = ~((seconds >= 0) & (steps >= 0) & (steps <= MAX_GAP_SECONDS))
        if wrong.any():
            raise InputError(
                f"{self._source}: the frame at {seconds[wrong.argmax()]:g} s does not follow the one before it. Times "
                f"must rise from 0, in steps of at most {MAX_GAP_SECONDS} s; split a recording at longer pauses."
            )
        self._newest_seconds = float(seconds[-1])
        self._cutter.add(piece)

    @property
    def state(self) -> dict[str, np.ndarray]:
        """All that it remembers. Assign it to another maker of the same processor to go on from here."""
        newest = {} if self._newest_seconds is None else {"newest_seconds": np.array(self._newest_seconds)}
        return newest | self._cutter.state | {f"past {name}": kept for name, kept in self._past.state.items()}

    @state.setter
    def state(self, state: dict[str, np.ndarray]) -> None:
        self._newest_seconds = float(state["newest_seconds"]) if "newest_seconds" in state else None
        self._cutter.state = state
        self._past.state = {key.removeprefix("past "): kept for key, kept in state.items() if key.startswith("past ")}

    def skip_to(self, seconds: float) -> None:
        """Give up the rows that end by this time."""
        self._cutter.skip_to(seconds)
        self._newest_seconds = max(seconds, self._newest_seconds or 0)

    def rows_until(self, seconds: float) -> Iterator[MadeRows]:
        """The rows that end by this time. No frame from before it may be added afterwards."""
        while cut := self._cutter.cut(seconds, _ROWS_AT_ONCE):
            cut = self._screen(cut, self._past)
            features = np.concatenate(list(self._features(cut).values()), axis=1)
            first_row = self._cutter.next_row - len(features)
            yield MadeRows(first_row, to_storage(features, self._source, self._precision, saturate=True), cut)


class RowCollector:
    """Gathers a whole recording's rows. `thumbnails` gives what is kept of each row's last frame, to draw it."""

    def __init__(self, maker: RowMaker, thumbnails: Callable[[np.ndarray], Iterable[Any]] | None) -> None:
        self._maker, self._make_thumbnails = maker, thumbnails
        self._features, self._made = Spool(), list[tuple[np.ndarray, np.ndarray]]()
        self._optional: dict[str, list[np.ndarray]] = {"unseen_seconds": [], "boxes": []}
        self._frame_seconds, self._thumbnails, self._end_seconds = list[np.ndarray](), list[Any](), 0.0

    def add(self, piece: Frames) -> None:
        self._maker.add(piece)
        self._frame_seconds.append(piece.seconds)
        self._end_seconds = piece.until_seconds
        for rows in self._maker.rows_until(piece.until_seconds):
            cut = rows.cut
            self._features.add(rows.features)
            self._made.append((cut.measured, cut.seconds[cut.lasts]))
            for name, parts in self._optional.items():
                if (values := getattr(cut, name)) is not None:
                    parts.append(values.astype(np.float32))
            if self._make_thumbnails:
                self._thumbnails.extend(self._make_thumbnails(cut.frames[cut.lasts]))

    def rows(self, recording: Recording, row_rate: float, source: object) -> Rows:
        if not self._made:
            raise InputError(f"{source}: lasts {self._end_seconds:g} s, less than one row of {1 / row_rate:g} s.")
        measured, last_seconds = map(np.concatenate, zip(*self._made, strict=True))
        times = np.concatenate(self._frame_seconds) if recording.frame_seconds is None else recording.frame_seconds
        optional: dict[str, Any] = {name: np.concatenate(parts) for name, parts in self._optional.items() if parts}
        facts = self._end_seconds, recording.fps, recording.missing_share, tuple(self._thumbnails)
        return Rows(
            row_rate, self._features.array(), measured, last_seconds, times, *facts, recording.frame_step, **optional
        )
