"""Which of a tracker's points mark the arena. The still parts of an animal that sleeps or is held are no markers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ssm_hf.formats.pose.tracks import Tracks, require_points
from ssm_hf.processing.past import known_mean
from ssm_hf.processing.pose.animals import as_animals
from ssm_hf.processing.pose.bodies import positions

_SURE_LIKELIHOOD = 0.5
_STILL_SHARE = 0.1  # A marker strays less than this share of what the most mobile point does.
_ROAMING_SHARE = 0.4  # A body that roams gets this share of its usual distance to the markers from its usual place.
# Quantiles of the frames. Tracking errors stay under the first, and a resting animal's few walks reach the second.
_USUALLY, _RARELY = 0.8, 0.95
_FRAMES_LOOKED_AT = 5000


def find_markers(samples: Sequence[Tracks], animals: int) -> list[str]:
    """The keypoints that mark the arena, as every animal's track shows."""
    places = [_sure_positions(tracks, animals) for tracks in samples]
    marks = np.all([_is_marker([own[:, animal] for own in places]) for animal in range(animals)], axis=0)
    return list(compress(samples[0].skeleton.keypoints, marks))


def _is_marker(recordings: Sequence[np.ndarray]) -> np.ndarray:
    """Which points of [frames, keypoints] are mostly in view, stand still, and are left behind by those that move."""
    places = np.concatenate(recordings)
    offsets = np.concatenate([own - (_quantile(own.real, 0.5) + 1j * _quantile(own.imag, 0.5)) for own in recordings])
    in_view = (~np.isnan(places)).sum(0) > (~np.isnan(places)).any(1).sum() / 2
    for share in (_USUALLY, _RARELY):
        strays = _quantile(np.abs(offsets), share)
        still = in_view & (strays < _STILL_SHARE * np.fmax.reduce(strays[in_view], initial=0))
        if still.any() and (marks := _left_behind(places, offsets, still, must_surround=share == _RARELY)).any():
            return marks
    return np.zeros_like(in_view)


def _left_behind(places: np.ndarray, offsets: np.ndarray, still: np.ndarray, must_surround: bool) -> np.ndarray:
    """Which of the `still` points are far from the others, and stay put when those go farthest."""
    centres, travels = known_mean(places[:, ~still], -1), np.abs(known_mean(offsets[:, ~still], -1))
    distances = np.abs(places - centres[:, None])
    radii = distances[:, ~still].ravel()
    size = np.median(radii[radii > 0]) if (radii > 0).any() else 0
    reach = _quantile(travels, _RARELY)
    roams = reach > max(size, _ROAMING_SHARE * _quantile(distances[:, still].ravel(), 0.5))
    surrounded = _surround(places[:, still], centres)
    # Any one of these is also true of a tail that wags, or of paws on a wheel.
    if sum((size > 0, roams, surrounded)) < 2 or (must_surround and not surrounded):
        return np.zeros_like(still)
    goes_along = _quantile(np.abs(offsets[travels >= reach]), 0.5) > reach / 2
    return still & ~goes_along & (_quantile(distances, _USUALLY) > (2 if roams else 5) * size)


def _surround(points: np.ndarray, centres: np.ndarray) -> bool:
    """Whether the centres [frames] mostly lie in the box around the points [frames, any]."""
    offsets = (points - centres[:, None])[~np.isnan(centres)]
    sides = [(sign * part > 0).any(-1) for part in (offsets.real, offsets.imag) for sign in (1, -1)]
    return bool(np.all(sides, axis=0).mean() > 0.5)


def _sure_positions(tracks: Tracks, animals: int) -> np.ndarray:
    """[some frames, animals, keypoints] from all through the recording."""
    require_points(tracks.path, tracks.frame_count * animals * len(tracks.skeleton.keypoints))
    wanted = range(0, tracks.frame_count, -(-tracks.frame_count // _FRAMES_LOOKED_AT))
    frames = as_animals(replace(tracks, landmarks=None), animals, wanted)
    return np.where(frames[..., 2] < _SURE_LIKELIHOOD, np.nan, positions(frames)).reshape(len(frames), animals, -1)


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Over the first axis, leaving out NaN; NaN where that leaves nothing."""
    known = (~np.isnan(values)).sum(0, keepdims=True)
    return np.take_along_axis(np.sort(values, axis=0), (share * (known - 1)).round().astype(int).clip(0), 0)[0]
