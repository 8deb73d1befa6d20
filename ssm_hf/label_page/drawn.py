"""What the page draws from numbers: stick figures and signals. It fetches them some frames at a time."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.pose.sketches import Canvas, find_bones, seen_places
from ssm_hf.processing.pose.upright import AS_HEIGHT
from ssm_hf.processing.recording import Recording
from ssm_hf.shards.store import Shards, StoredRecording

MAX_CHANNELS = 16
# Bright, to stand out on a video, and paler than the behaviours' colours.
ANIMAL_COLORS = ("#7df3ff", "#ffe873", "#ff9de1", "#a5ff8f", "#ffffff", "#ffb98a")
_FRAMES_LOOKED_AT = 5000


class StickFigures:
    """Keypoints [frames, points, values] on a video of this size, or alone. 3D ones are seen from above and aside."""

    def __init__(self, frames: np.ndarray, processor: PoseProcessor, video_size: tuple[int, int] | None) -> None:
        self._frames, self._skeleton, self._up = frames, processor.skeleton, processor.height_axis
        self._is_on_video = bool(video_size) and not self._up
        views = self._views(frames[:: 1 + len(frames) // _FRAMES_LOOKED_AT])
        self._canvases = [Canvas(video_size)] if video_size and self._is_on_video else list(map(Canvas.around, views))
        self._bones = find_bones(views[0], self._skeleton)

    def describe(self) -> dict[str, Any]:
        colors = [ANIMAL_COLORS[animal % len(ANIMAL_COLORS)] for animal in range(self._skeleton.animals)]
        shared = {"skeleton": asdict(self._skeleton), "bones": self._bones, "colors": colors}
        return {"figures": [shared | {"size": canvas.size} for canvas in self._canvases], "onVideo": self._is_on_video}

    def __getitem__(self, frames: slice) -> np.ndarray:
        """[frames, views, points, (x, y)], NaN where a point is not seen."""
        views = zip(self._canvases, self._views(self._frames[frames]), strict=True)
        return np.stack([canvas.place(places) for canvas, places in views], 1)

    def _views(self, frames: np.ndarray) -> list[np.ndarray]:
        if not self._up:
            return [seen_places(frames)]
        across, along, _, height = AS_HEIGHT[self._up]
        # A picture's y points down, and so does the y of the trackers that take it for the height.
        side = seen_places(frames, (across, height)) * (1, 1 if self._up == "y" else -1)
        return [seen_places(frames, (across, along)), side]


@dataclass(frozen=True)
class Signals:
    """The lowest and the highest value [frames, channels] that some channels have during each frame."""

    names: Sequence[str]
    lows: np.ndarray
    highs: np.ndarray
    left_out: int

    def describe(self) -> dict[str, Any]:
        step = 1 + len(self.lows) // _FRAMES_LOOKED_AT
        with warnings.catch_warnings(action="ignore"):  # A channel may have no value at all.
            lows, highs = np.nanpercentile(self.lows[::step], 0.2, 0), np.nanpercentile(self.highs[::step], 99.8, 0)
        ranges = zip(self.names, np.nan_to_num(lows).tolist(), np.nan_to_num(highs).tolist(), strict=True)
        return {"channels": list(ranges), "leftOut": self.left_out}

    def __getitem__(self, frames: slice) -> np.ndarray:
        return np.stack([self.lows[frames], self.highs[frames]], -1)


def sensor_signals(recording: Recording, channels: Sequence[str], starts: np.ndarray) -> Signals:
    """Of frames that start at these times, and that may each hold several samples."""
    shown = _spread(len(channels))
    lows, highs = np.full((2, len(starts), len(shown)), np.nan, np.float32)
    for piece in recording.pieces:
        frames, firsts = np.unique(starts.searchsorted(piece.seconds + 1e-9, "right") - 1, return_index=True)
        for extremes, choose in ((lows, np.fmin), (highs, np.fmax)):
            extremes[frames] = choose(extremes[frames], choose.reduceat(piece.values[:, shown], firsts))
    return Signals([channels[place] for place in shown], lows, highs, len(channels) - len(shown))


def row_signals(shards: Shards, recording: StoredRecording) -> Signals:
    """Some of the features, where there is nothing else to show."""
    names = [f"{group} {place + 1}" for group, width in shards.description.streams.items() for place in range(width)]
    shown = _spread(len(names))
    values = shards.features(recording)[:, shown].astype(np.float32)
    return Signals([names[place] for place in shown], values, values, len(names) - len(shown))


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, MAX_CHANNELS)).round().astype(int)
