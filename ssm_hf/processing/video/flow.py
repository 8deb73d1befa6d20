"""The motion features: a summary of the optical flow from one row's picture to the next."""

import numpy as np

from ssm_hf.errors import import_extra
from ssm_hf.processing.past import Past

cv2 = import_extra("cv2", "video")

_SIDE = 144
_GRID = 6
_DIRECTIONS = 8
_QUANTILES = np.array([0.5, 0.9, 0.99, 1])
_SLOW = 0.02  # In frame sides a second. Speeds are kept as they are below about this, and compressed above it.


class Flow:
    """Follows one recording or live stream."""

    def __init__(self, past: Past) -> None:
        self._estimator = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._past = past

    def __call__(self, seconds: float, rgb: np.ndarray, view: str = "") -> np.ndarray:
        """`view` names the box that the picture is of."""
        grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        before_seconds = self._past.lag(f"{view}seconds", np.array([seconds]))[0]
        before = self._past.lag(f"{view}grey", grey[None].astype(np.float32))[0]
        if not seconds > before_seconds:
            return _summary(np.zeros((_SIDE, _SIDE, 2)))
        pixels = self._estimator.calc(before.astype(np.uint8), grey, None).astype(np.float64)
        return _summary(pixels / (_SIDE * _SLOW * (seconds - before_seconds)))


def _summary(flow: np.ndarray) -> np.ndarray:
    """Each grid cell's mean velocity and speed; then, wherever in the frame it is, how the motion is directed, how
    fast it is, and its centre and spread."""
    speed = np.sqrt(flow[..., 0] ** 2 + flow[..., 1] ** 2)
    cells = np.dstack([flow, speed]).reshape(_GRID, _SIDE // _GRID, _GRID, -1, 3).mean(1).mean(2)
    sectors = np.round(np.arctan2(flow[..., 1], flow[..., 0]) * _DIRECTIONS / (2 * np.pi)).astype(int) % _DIRECTIONS
    directed = np.bincount(sectors.ravel(), speed.ravel(), _DIRECTIONS) / speed.size
    fastest = np.interp(_QUANTILES * (speed.size - 1), np.arange(speed.size), np.sort(speed, None))
    # The 1 draws a still picture's centre to the middle, where noise alone would throw it about.
    weights = np.stack([speed.sum(0), speed.sum(1)]) / (speed.sum() + 1)
    places = np.linspace(-1, 1, _SIDE)
    centre = weights @ places
    spread = np.sqrt((weights * (places - centre[:, None]) ** 2).sum(1))
    return np.concatenate([np.arcsinh(np.concatenate([cells.ravel(), directed, fastest])), centre, spread])
