"""What moves in front of a fixed camera. The empty scene is learnt as it is seen, from earlier pictures alone."""

import numpy as np

from ssm_hf.errors import import_extra
from ssm_hf.processing.past import Past

cv2 = import_extra("cv2", "video")

_SIDE = 320
_LEAST_LEVELS, _NOISE_MULTIPLE = 20, 6
# How long the scene takes to absorb a faint change, and a plain one, which may be an animal that freezes.
_FAINT_SECONDS, _PLAIN_SECONDS = 20.0, 1200.0
# With more of the picture changed than this, the light was switched or the camera moved.
_MOST_CHANGED = 0.5
# This brightens the shadows, where an animal differs from its surroundings by few levels.
_BRIGHTER = np.interp(np.arange(256), [0, 60, 255], [0, 90, 255]).round().astype(np.uint8)
_SQUARE = np.ones((3, 3), np.uint8)


class Foreground:
    """Compares each picture, scaled down, with the empty scene."""

    def __init__(self, past: Past) -> None:
        self._past = past

    def __call__(self, rgb: np.ndarray, elapsed_seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """For the scaled picture: the contrast of what is in front of the scene, and which pixels have just changed."""
        scale = min(1, _SIDE / max(rgb.shape))
        size = tuple(max(1, round(side * scale)) for side in rgb.shape[1::-1])
        picture = cv2.GaussianBlur(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), (3, 3), 0)
        picture = cv2.LUT(picture, _BRIGHTER)
        before, scene = self._past.swap("picture", picture), self._past.get("scene")
        if scene is None or before is None or before.shape != picture.shape:
            before, scene = picture, picture.astype(np.float32)
        # A camera changes its exposure as the subject moves.
        scene = scene * np.float32(np.median((picture[::8, ::8] + 8.0) / (scene[::8, ::8] + 8.0)))
        expected = cv2.convertScaleAbs(scene)
        difference = _difference(picture, expected)
        least = max(_LEAST_LEVELS, _NOISE_MULTIPLE * float(np.quantile(difference[::4, ::4], 0.25)))
        mask = difference > least
        if mask.mean() > _MOST_CHANGED or least > 3 * _LEAST_LEVELS:
            self._past.swap("scene", picture.astype(np.float32))
            return np.zeros_like(difference), np.zeros_like(mask)
        uncovered = _uncovered(mask, picture, expected)
        scene[uncovered], mask = picture[uncovered], mask & ~uncovered
        near = cv2.dilate(mask.view(np.uint8), _SQUARE)
        for where, seconds in ((1 - near, _FAINT_SECONDS), (near, _PLAIN_SECONDS)):
            cv2.accumulateWeighted(picture, scene, -np.expm1(-elapsed_seconds / seconds), where)
        self._past.swap("scene", scene)
        return difference * mask, _difference(picture, before) > least


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return cv2.max(cv2.max(red, green), blue)


def _uncovered(mask: np.ndarray, picture: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """The parts of the mask that are the place where a subject was at the start, and not where one is.

    Their outline is in the scene, and not in the picture.
    """
    now, then = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (picture, scene))
    edges = np.subtract(*(cv2.morphologyEx(each, cv2.MORPH_GRADIENT, _SQUARE) for each in (now, then)), dtype=np.int16)
    uncovered = np.zeros_like(mask)
    # A dark animal and the light floor that it leaves often touch, so the two signs are judged apart.
    for part in (mask & (now > then), mask & (now <= then)):
        count, labels = cv2.connectedComponents(part.view(np.uint8))
        outline = part & ~cv2.erode(part.view(np.uint8), _SQUARE).view(bool)
        sharper = np.bincount(labels[outline], edges[outline], count)
        uncovered[part] = sharper[labels[part]] < 0
    return uncovered
