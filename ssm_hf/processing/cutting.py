"""Cutting timestamped frames into rows. Row i at rate r holds the frames from i/r up to, not including, (i+1)/r."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ssm_hf.formats.video import Picture
from ssm_hf.processing.recording import Frames, paired

_TOLERANCE_SECONDS = 1e-6  # A frame on a boundary belongs to the later row, however its time was rounded.


@dataclass(frozen=True)
class RowFrames:
    """The frames of some consecutive rows. A row in which none arrived repeats the last one before it.

    Attributes:
        starts: [rows] Where each row starts in `frames`.
        seconds: [frames] When each frame was taken.
        frames: [frames, ...]
        measured: [rows] Whether anything was measured in the row's own time.
        unseen_seconds: [rows, keypoints] Of pose: for how long no animal has shown each. Infinite if none ever has.
        boxes, shapes: [rows, places, ...] Of a video whose subjects are followed, as in `Subjects`.
    """

    starts: np.ndarray
    seconds: np.ndarray
    frames: np.ndarray
    measured: np.ndarray
    unseen_seconds: np.ndarray | None = None
    boxes: np.ndarray | None = None
    shapes: np.ndarray | None = None

    @cached_property
    def lasts(self) -> np.ndarray:
        """[rows] Where each row's last frame is."""
        return np.append(self.starts[1:], len(self.frames)) - 1

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each row's mean of values [frames, ...], leaving out NaN; NaN where that leaves nothing."""
        known = ~np.isnan(values)
        if known.all():
            return (np.add.reduceat(values, self.starts).T / (self.lasts + 1 - self.starts)).T
        counts = np.add.reduceat(known, self.starts, dtype=np.int64)
        return np.add.reduceat(np.where(known, values, 0), self.starts) / np.where(counts, counts, np.nan)


class RowCutter:
    """Keeps frames until their row is over. The rows do not depend on how many frames arrive at a time."""

    def __init__(self, row_rate: float, last_frame_only: bool = False) -> None:
        self._row_rate = row_rate
        self.next_row = 0
        self._last_frame_only = last_frame_only
        self._kept: Frames | None = None

    @property
    def state(self) -> dict[str, np.ndarray]:
        state = {"next_row": np.array(self.next_row)}
        if (kept := self._kept) is None:
            return state
        state |= {"seconds": kept.seconds, "measured": kept.measured, "until_seconds": np.array(kept.until_seconds)}
        if kept.values.dtype.names:
            # Of a row that is under way, only the last frame's picture can yet be used.
            return state | {"points": kept.values["points"], "picture": kept.values["picture"][-1].rgb()}
        if kept.values.dtype == object:
            return state | {f"picture {place}": picture.rgb() for place, picture in enumerate(kept.values)}
        return state | {"values": kept.values}

    @state.setter
    def state(self, state: dict[str, np.ndarray]) -> None:
        self.next_row, self._kept = int(state["next_row"]), None
        if (seconds := state.get("seconds")) is not None:
            values = state.get("values")
            if "points" in state:
                values = np.stack([paired(points, Picture(state["picture"])) for points in state["points"]])
            elif values is None:
                values = np.array([Picture(state[f"picture {place}"]) for place in range(len(seconds))])
            self._kept = Frames(seconds, values, state["measured"], float(state["until_seconds"]))

    def row_at(self, seconds: np.ndarray | float) -> np.ndarray:
        return np.floor((np.asarray(seconds) + _TOLERANCE_SECONDS) * self._row_rate).astype(np.int64)

    def add(self, piece: Frames) -> None:
        """Take the next frames, in order of time. The first row is that of the first frame."""
        if self._kept is None:
            self.skip_to(piece.seconds[0])
        self._kept = piece if self._kept is None else Frames.joined([self._kept, piece])
        if self._last_frame_only:
            self._kept = self._kept[np.append(np.diff(self.row_at(self._kept.seconds)) > 0, True)]

    def skip_to(self, seconds: float) -> None:
        """Give up the rows that end by this time."""
        self.next_row = max(self.next_row, int(self.row_at(seconds)))

    def cut(self, until_seconds: float, most: int) -> RowFrames | None:
        """At most `most` of the rows that end by this time, or None if there are no more."""
        rows = np.arange(self.next_row, min(int(self.row_at(until_seconds)), self.next_row + most))
        if self._kept is None or not len(rows):
            return None
        frame_rows = self.row_at(self._kept.seconds)
        stops = np.searchsorted(frame_rows, rows, side="right")
        firsts = np.minimum(np.searchsorted(frame_rows, rows), stops - 1)
        counts = stops - firsts
        starts = np.cumsum(counts) - counts
        chosen = np.arange(counts.sum()) + np.repeat(firsts - starts, counts)
        is_unbroken = len(chosen) == stops[-1] - firsts[0]
        taken, own = self._kept[slice(firsts[0], stops[-1]) if is_unbroken else chosen], frame_rows[firsts] == rows
        cut = RowFrames(starts, taken.seconds, taken.values, own & np.logical_or.reduceat(taken.measured, starts))
        self.next_row += len(rows)
        self._kept = self._kept[stops[-1] - 1 :]
        return cut
