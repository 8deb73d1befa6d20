"""The same animals as another tracker or camera would have given them, so that a model learns the animals alone."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ssm_hf.formats.pose.tracks import LIKELIHOOD, coordinates
from ssm_hf.formats.tables.times import name_words
from ssm_hf.processing.past import known_mean
from ssm_hf.processing.pose.bodies import MIN_LIKELIHOOD, is_seen
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.recording import Frames

# How often each disturbance is applied to a stretch of frames.
CHANCES = {"doubt": 0.4, "loss": 0.3, "filling": 0.4, "smoothing": 0.25, "noise": 0.7, "rate": 0.5, "mirror": 0.5}
# In sizes of a body, which is the usual distance of a keypoint from its animal's centre.
MOST_NOISE = 0.1
_MOST_SMOOTHING_SECONDS, _LOSS_SECONDS = 0.25, (0.1, 10.0)
_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def names_a_side(name: str) -> bool:
    """A mirror would turn a behaviour with such a name into another."""
    return bool(re.search(r"left|right|ipsi|contra|clockwise|\b(l|r|c?cw)\b", name_words(name)))


class Disturber:
    """Disturbs each stretch of frames in a way of its own."""

    def __init__(self, processor: PoseProcessor, mirrors: bool, rng: np.random.Generator) -> None:
        self._skeleton, self._row_rate, self._rng = processor.skeleton, processor.fps, rng
        self._chances = CHANCES | ({} if mirrors else {"mirror": 0.0})
        self._is_mirrored = self._happens("mirror")

    def __call__(self, piece: Frames) -> Frames:
        rng, values = self._rng, piece.values.astype(float)
        frame_rate = len(values) / (piece.until_seconds - piece.seconds[0])
        if self._happens("doubt"):
            # Some trackers give no likelihood, and some pipelines drop all that is less than sure.
            values[..., LIKELIHOOD] = np.nan if rng.random() < 0.3 else values[..., LIKELIHOOD] * rng.uniform(0.15, 1)
        axes = coordinates(values)
        places = np.where(is_seen(values)[..., None], values[..., axes], np.nan)
        size = self._body_size(places)
        if self._happens("loss"):
            places[self._losses(places.shape[:2], frame_rate)] = np.nan
        table = pd.DataFrame(places.reshape(len(places), -1))
        if self._happens("filling"):
            most = None if rng.random() < 0.7 else round(frame_rate * rng.uniform(0.3, 3)) + 1
            table = (
                table.interpolate(limit=most, limit_direction="both")
                if rng.random() < 0.75
                else table.ffill(limit=most)
            )
        if self._happens("smoothing"):
            frames = 1 + round(frame_rate * rng.uniform(0, _MOST_SMOOTHING_SECONDS))
            table = table.rolling(frames, min_periods=1, center=True).mean().where(table.notna())
        places = table.to_numpy(copy=True).reshape(places.shape)
        if self._happens("noise"):
            places += size * rng.uniform(0, MOST_NOISE) * rng.standard_normal(places.shape)
        values[..., axes] = places
        # What was doubted is gone by now, and what was filled in counts.
        values[..., LIKELIHOOD] = np.maximum(values[..., LIKELIHOOD], MIN_LIKELIHOOD)
        piece = replace(piece, values=self._mirrored(values) if self._is_mirrored else values)
        step = int(rng.integers(1, max(1, frame_rate / self._row_rate + 0.01) + 1)) if self._happens("rate") else 1
        return piece[::step]

    def _happens(self, disturbance: str) -> bool:
        return self._rng.random() < self._chances[disturbance]

    def _body_size(self, places: np.ndarray) -> float:
        """An animal of one point has no size, so its usual step stands in."""
        skeleton, some = self._skeleton, slice(None, None, 10)
        bodies = places[:, : skeleton.animals * len(skeleton.keypoints)]
        bodies = bodies.reshape(len(places), skeleton.animals, -1, places.shape[-1])
        if len(skeleton.keypoints) > 1:
            offsets = bodies[some] - known_mean(bodies[some], 2)[:, :, None]
        else:
            offsets = np.diff(bodies, axis=0)
        return float(np.nan_to_num(known_mean(np.linalg.norm(offsets, axis=-1).ravel(), 0)))

    def _losses(self, shape: tuple[int, ...], frame_rate: float) -> np.ndarray:
        """[frames, points] Runs of one length, in which a tracker misses a point."""
        frames = 1 + round(frame_rate * np.exp(self._rng.uniform(*np.log(_LOSS_SECONDS))))
        lost = self._rng.random((shape[0] // frames + 1, shape[1])) < self._rng.uniform(0, 0.2)
        return lost.repeat(frames, 0)[: shape[0]]

    def _mirrored(self, values: np.ndarray) -> np.ndarray:
        """A tracker of the mirrored video would call each left point the right one.

        The coordinates stay. Of the features only the place in the arena would change, on which a label may depend.
        """
        skeleton, count = self._skeleton, len(self._skeleton.keypoints)
        words = [name_words(name) for name in skeleton.keypoints]
        others = [re.sub(r"left|right|\b[lr]\b", lambda side: _SIDES[side[0]], name) for name in words]
        swap = np.array([words.index(other) if other in words else i for i, other in enumerate(others)])
        order = (np.arange(skeleton.animals)[:, None] * count + swap).ravel()
        values[:, : len(order)] = values[:, order]
        return values
