"""Boxes that stay on the subjects of a video, from the past alone.

A box is a square: the x and y of its centre, and its side, as shares of the picture's longer side.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from ssm_hf.errors import import_extra
from ssm_hf.processing.past import Past, known_mean
from ssm_hf.processing.video.foreground import Foreground
from ssm_hf.processing.video.shapes import SHAPE_WIDTH, measure_shape

cv2 = import_extra("cv2", "video")

_LEAST_SIDE = 1 / 8
# A box's side, in square roots of a subject's usual area, and at least in the subject's own extent.
_AREA_SIDES, _EXTENTS = 3.2, 1.15
_REACHES = 3.0  # The same for tracks, in distances from an animal's centre to its farthest keypoint.
# A part of the foreground is a subject from this many pixels, and this share of a subject's usual area.
_LEAST_PIXELS, _LEAST_SHARE = 12, 0.1
# Above the median, since a subject that has hardly moved yet shows only as slivers.
_USUAL_QUANTILE, _LOG_AREAS = 0.7, np.linspace(2, 12, 301)
# For how long a box stays where nothing shows, while another has a subject.
_HOLDING_SECONDS = 10.0


@dataclass(frozen=True)
class Subjects:
    """Those of one picture. Each keeps its place from one picture to the next, and an empty place is NaN.

    Attributes:
        boxes: [places, 3]
        shapes: [places, SHAPE_WIDTH] NaN also where a box is held, with nothing to see in it.
    """

    boxes: np.ndarray
    shapes: np.ndarray


class Follower:
    """Finds at most `places` subjects in each picture of one recording or live stream."""

    def __init__(self, places: int, past: Past) -> None:
        self._places, self._past, self._foreground = places, past, Foreground(past)

    def __call__(self, seconds: float, rgb: np.ndarray) -> Subjects:
        last_seconds = self._past.swap("followed seconds", np.array(seconds))
        contrast, moved = self._foreground(rgb, 0.0 if last_seconds is None else seconds - float(last_seconds))
        found = np.array(list(self._find(contrast, moved))).reshape(-1, 3 + SHAPE_WIDTH)
        old = self._past.get("boxes")
        old = np.full((self._places, 4), np.nan) if old is None else old
        boxes, shapes = old.copy(), np.full((self._places, SHAPE_WIDTH), np.nan)
        # An empty place is further than any box, so that it is taken only by a further subject.
        distances = np.nan_to_num(np.linalg.norm(old[:, None, :2] - found[:, :2], axis=-1), nan=2)
        places, chosen = linear_sum_assignment(distances)
        boxes[places, :3], boxes[places, 3], shapes[places] = found[chosen, :3], seconds, found[chosen, 3:]
        for place in np.flatnonzero(np.isnan(shapes[:, 0]) & ~np.isnan(old[:, 0])):
            x, y, side = old[place, :3] * max(moved.shape)
            if moved[
                max(0, int(y - side / 2)) : int(y + side / 2), max(0, int(x - side / 2)) : int(x + side / 2)
            ].any():
                boxes[place, 3] = seconds
            has_joined = (np.abs(found[:, :2] - old[place, :2]).max(1) < found[:, 2] / 2).any()
            if has_joined or (len(found) and seconds - boxes[place, 3] > _HOLDING_SECONDS):
                boxes[place] = np.nan
        self._past.swap("boxes", boxes)
        return Subjects(boxes[:, :3], shapes)

    def _find(self, contrast: np.ndarray, moved: np.ndarray) -> Iterator[np.ndarray]:
        """The box and shape of each subject, from the largest down. A part in a larger one's box belongs to that."""
        side = max(contrast.shape)
        _, labels, facts, centres = cv2.connectedComponentsWithStats((contrast > 0).view(np.uint8))
        areas = facts[1:, cv2.CC_STAT_AREA].astype(float)
        if areas.max(initial=0) < _LEAST_PIXELS:
            return
        usual = self._usual_area(areas.max())
        least = max(_LEAST_PIXELS, _LEAST_SHARE * min(usual, areas.max()))
        parts = [part for part in 1 + np.argsort(-areas, kind="stable") if areas[part - 1] >= least]
        for _ in range(self._places):
            if not parts:
                return
            least_side = max(_LEAST_SIDE * side, _AREA_SIDES * np.sqrt(usual))
            own = [part for part in parts if np.abs(centres[part] - centres[parts[0]]).max() < least_side / 2]
            parts = [part for part in parts if part not in own]
            low, high = facts[own, :2].min(0), (facts[own, :2] + facts[own, 2:4]).max(0)
            region = np.s_[low[1] : high[1], low[0] : high[0]]
            body = contrast[region] * np.isin(labels[region], own)
            centre = np.average(centres[own] + 0.5, 0, areas[np.array(own) - 1])
            extent = 2 * np.maximum(centre - low, high - centre).max()
            box = np.array([*centre, min(side, max(least_side, _EXTENTS * extent))]) / side
            yield np.concatenate([box, measure_shape(body, moved[region], usual, side)])

    def _usual_area(self, largest: float) -> float:
        """A quantile of the largest parts so far. A mean would remember a hand in the cage for minutes."""
        counts = self._past.get("areas")
        counts = np.histogram(np.log(largest), _LOG_AREAS)[0] + (0 if counts is None else counts)
        self._past.swap("areas", counts)
        return float(np.exp(np.interp(_USUAL_QUANTILE * counts.sum(), np.append(0, counts.cumsum()), _LOG_AREAS)))


def boxes_on_tracks(bodies: np.ndarray, past: Past) -> np.ndarray:
    """[rows, animals, 3] from keypoints [rows, animals, keypoints] as x + iy. That of a lost animal stays put."""
    centres = known_mean(bodies, -1)
    offsets = bodies - centres[..., None]
    # Stray points would make a box's size flicker, so it is that of the animals' usual reach.
    reach = past.mean("reach", known_mean(np.fmax.reduce(np.abs(offsets), -1), -1))
    sides = np.broadcast_to(np.clip(_REACHES * reach, _LEAST_SIDE, 1)[:, None], centres.shape)
    boxes = np.dstack([centres.real, centres.imag, sides]).clip(0, 1)
    return past.hold("boxes", np.where(np.isnan(centres)[..., None], np.nan, boxes))


def cut_out(rgb: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The pixels in a box. Beyond the picture they repeat its edge, so that the subject stays in the middle."""
    x, y, side = box * max(rgb.shape[:2])
    return cv2.getRectSubPix(rgb, (max(2, round(side)),) * 2, (x - 0.5, y - 0.5))
