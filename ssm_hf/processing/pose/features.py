"""Causal features of any skeleton and any number of animals.

Each is measured per animal and then reduced to its least and greatest value over the animals, so it stays the same when
a tracker swaps their identities. Only the feature group "identity" tells them apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ssm_hf.formats.pose.tracks import Skeleton
from ssm_hf.processing.cutting import RowFrames
from ssm_hf.processing.past import Past, known_mean
from ssm_hf.processing.pose.animals import place_listed_animals
from ssm_hf.processing.pose.bodies import Bodies, direction, locate_bodies
from ssm_hf.processing.pose.upright import AS_HEIGHT, Axis

# Big skeletons are thinned to these many keypoints, which bounds the width.
_SINGLE_POINTS, _PAIRED_POINTS, _SOCIAL_POINTS, _LANDMARKS, _IDENTITIES, _BODY_POINTS = 24, 8, 6, 12, 4, 12
_TRAVEL_SECONDS = 0.5
# By version: over how many seconds a step is measured, and below how many body sizes a second all speeds look alike.
# A tracker's jitter is a small, quick movement, which version 2 sees less of.
_STEP_SECONDS, _SLOW = {1: 0.0, 2: 0.2}, {1: 0.1, 2: 0.6}
_pairs = cache(np.triu_indices)


def pose_feature_groups(skeleton: Skeleton, is_3d: bool) -> list[str]:
    """Those that this skeleton can give."""
    possible = {
        "posture": len(skeleton.keypoints) > 1,
        "motion": True,
        "social": skeleton.animals > 1,
        "visibility": True,
        "place": True,
        "body": is_3d,
        "identity": skeleton.animals > 1,
    }
    return [name for name, given in possible.items() if given]


class PoseFeatures:
    """Turns the frames [points, values] of one recording or live stream into rows."""

    def __init__(
        self,
        skeleton: Skeleton,
        row_rate: float,
        feature_groups: Sequence[str],
        height_axis: Axis,
        version: int,
        past: Past,
    ) -> None:
        self._skeleton, self._feature_groups, self._height_axis = skeleton, feature_groups, height_axis
        self._step_rows = max(1, round(_STEP_SECONDS[version] * row_rate))
        self._travel_rows = max(2, round(_TRAVEL_SECONDS * row_rate))
        self._log_speed = partial(_log_speed, slow=_SLOW[version])
        self._past = past

    def __call__(self, cut: RowFrames) -> dict[str, np.ndarray]:
        frames = cut.frames[..., AS_HEIGHT[self._height_axis]] if self._height_axis else cut.frames
        cut = replace(cut, frames=place_listed_animals(frames, self._skeleton, self._past))
        bodies = locate_bodies(cut, self._skeleton, self._past)
        step, travel = (self._velocities(bodies, rows)[0] for rows in (self._step_rows, self._travel_rows))
        each = {
            "posture": _posture(bodies),
            "motion": self._motion(bodies, step, travel),
            "visibility": _visibility(bodies),
            "place": self._place(bodies),
        }
        if self._skeleton.animals > 1:
            each["social"] = _social(bodies, known_mean(travel, -1), self._log_speed)
        if bodies.heights is not None:
            each["body"] = self._body(bodies, bodies.heights)
        groups = {name: _over_animals(values) for name, values in each.items()}
        if "identity" in self._feature_groups:
            groups["identity"] = _identity(each)
        # What cannot be measured now keeps its last value.
        held = {name: self._past.hold(name, groups[name]) for name in self._feature_groups}
        return {name: values if np.isfinite(values).all() else np.nan_to_num(values) for name, values in held.items()}

    def _velocities(self, bodies: Bodies, rows: int, use: str = "") -> tuple[np.ndarray, np.ndarray]:
        """[rows, animals, keypoints] in body sizes a second, over so many rows: along the floor, and upwards."""
        before = self._past.lag(f"{use}points {rows}", bodies.points, rows)
        before_seconds = self._past.lag(f"{use}seen {rows}", bodies.seen_seconds, rows)
        # Each animal is compared with the nearest earlier body, so that swapped identities do not look like a leap.
        gaps = known_mean(np.abs(bodies.points[:, :, None] - before[:, None]), -1)
        same = np.arange(len(gaps))[:, None], _nearest(gaps)
        seconds, moved = bodies.seen_seconds - before_seconds[same], bodies.points - before[same]
        per_second, heights = 1 / np.where(seconds > 0, seconds, np.nan), bodies.heights
        risen = (
            np.zeros_like(seconds)
            if heights is None
            else heights - self._past.lag(f"{use}heights {rows}", heights, rows)[same]
        )
        return bodies.in_sizes(moved) * per_second, bodies.in_sizes(risen) * per_second

    def _body(self, bodies: Bodies, heights: np.ndarray) -> np.ndarray:
        """Where each point is and goes in the body's own frame, with left and right alike."""
        middle, turn = known_mean(heights, -1), bodies.headings.conj()[..., None]
        raised = bodies.in_sizes(middle - self._past.mean("height", known_mean(middle, -1))[:, None])
        offsets = bodies.in_sizes(bodies.points - bodies.centres[..., None]) * turn
        moves, rises = self._velocities(bodies, 1, "body ")
        own = offsets, bodies.in_sizes(heights - middle[..., None]), moves * turn, rises
        places, up, moves, rises = (_thin(values, _BODY_POINTS) for values in own)
        first, second = _pairs(places.shape[-1], 1)
        distances = np.hypot(np.abs(places[..., first] - places[..., second]), up[..., first] - up[..., second])
        speeds = np.hypot(np.abs(moves), rises)
        linear = raised, up, places.real, np.abs(places.imag), moves.real, rises
        return _join(*map(np.arcsinh, linear), _log_speed(speeds, _SLOW[1]), _log_distance(distances))

    def _motion(self, bodies: Bodies, step: np.ndarray, travel: np.ndarray) -> np.ndarray:
        offsets = bodies.in_sizes(bodies.points - bodies.centres[..., None])
        columns = []
        for velocities in (step, travel):
            whole = known_mean(velocities, -1)
            own = velocities - whole[..., None]
            ahead = whole * bodies.headings.conj()
            turning = known_mean((own * offsets.conj()).imag, -1)
            speeds = [known_mean(np.abs(velocities), -1), known_mean(np.abs(own), -1), whole, turning, ahead.imag]
            columns += [*map(self._log_speed, speeds), np.arcsinh(ahead.real)]
        return _join(*columns, *map(self._log_speed, (known_mean(step - travel, -1), _thin(step, _SINGLE_POINTS))))

    def _place(self, bodies: Bodies) -> np.ndarray:
        # Measured from where the animals have been on average, so that moving the camera changes nothing.
        middle = self._past.mean("middle", known_mean(bodies.centres, -1))
        place = bodies.in_sizes(bodies.centres - middle[:, None])
        outward = (direction(place) * bodies.headings.conj()).real
        to_landmarks = bodies.in_sizes(_thin(bodies.landmarks, _LANDMARKS)[:, None] - bodies.points[..., :1])
        # In a picture, which may be taken from the side, its axes say what is up. In 3D the heights do.
        measures = (np.abs(place),) if self._height_axis else (np.abs(place), place.real, place.imag)
        return _join(*map(np.arcsinh, measures), outward, _log_distance(to_landmarks))


def _posture(bodies: Bodies) -> np.ndarray:
    points = bodies.in_sizes(bodies.points)
    paired = _thin(points, _PAIRED_POINTS)
    first, second = _pairs(paired.shape[-1], 1)
    limbs = direction(np.diff(paired))
    radii = np.abs(points - bodies.in_sizes(bodies.centres)[..., None])
    return _join(
        _log_distance(known_mean(radii, -1)),
        _log_distance(paired[..., first] - paired[..., second]),
        (limbs[..., 1:] * limbs[..., :-1].conj()).real,
        *([_log_distance(_thin(radii, _SINGLE_POINTS))] if points.shape[-1] > _PAIRED_POINTS else []),
    )


def _social(bodies: Bodies, velocities: np.ndarray, log_speed: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Each animal as it stands to its nearest neighbour."""
    points, centres = bodies.in_sizes(_thin(bodies.points, _SOCIAL_POINTS)), bodies.in_sizes(bodies.centres)
    apart = np.abs(centres[:, :, None] - centres[:, None])
    animals = np.arange(apart.shape[1])
    apart[:, animals, animals] = np.nan
    neighbour = _nearest(apart)
    alone = np.isnan(apart).all(-1)

    def theirs(values: np.ndarray) -> np.ndarray:
        taken = values[np.arange(len(values))[:, None], neighbour]
        taken[alone] = np.nan
        return taken

    towards = direction(theirs(centres) - centres).conj()
    distances = np.abs(points[..., None] - theirs(points)[..., None, :])
    closest = np.fmin.reduce(distances, -1)
    first, second = _pairs(points.shape[-1])
    return _join(
        (bodies.headings * towards).real,
        np.arcsinh((velocities * towards).real),
        np.arcsinh(((velocities - theirs(velocities)) * towards).real),
        log_speed(velocities - theirs(velocities)),
        (direction(velocities) * direction(theirs(velocities)).conj()).real,
        (bodies.headings * theirs(bodies.headings).conj()).real,
        _log_distance(theirs(centres) - centres),
        _log_distance(np.fmin.reduce(closest, -1)),
        _log_distance(closest),
        _log_distance(distances[..., first, second]),
    )


def _visibility(bodies: Bodies) -> np.ndarray:
    return _join(
        bodies.likelihood.mean(-1),
        np.isnan(bodies.points).mean(-1),
        np.log1p(10 * bodies.age_seconds.min(-1)),
        _thin(bodies.likelihood, _SINGLE_POINTS),
        np.log1p(10 * _thin(bodies.age_seconds, _SINGLE_POINTS)),
    )


def _identity(each: dict[str, np.ndarray]) -> np.ndarray:
    """The leading columns of each feature group, animal by animal: enough to tell which of them does what."""
    leading = {"posture": 1, "motion": 1, "social": 2, "visibility": 1, "place": 1}
    columns = _join(*(each[name][:, :_IDENTITIES, :count] for name, count in leading.items()))
    return columns.reshape(len(columns), -1)


def _over_animals(values: np.ndarray) -> np.ndarray:
    if values.shape[1] == 1:
        return values[:, 0]
    return np.concatenate([np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)], -1)


def _nearest(distances: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(distances), np.inf, distances).argmin(-1)


def _thin(values: np.ndarray, most: int) -> np.ndarray:
    """At most so many entries of the last axis, evenly spread, with the first and last among them."""
    count = values.shape[-1]
    return values if count <= most else values[..., np.linspace(0, count - 1, most).round().astype(int)]


def _join(*columns: np.ndarray) -> np.ndarray:
    """[rows, animals, width] from arrays of that form or of [rows, animals]."""
    return np.concatenate([column if column.ndim == 3 else column[..., None] for column in columns], -1)


def _log_distance(vectors: np.ndarray) -> np.ndarray:
    return np.log(0.2 + np.abs(vectors))


def _log_speed(velocities: np.ndarray, slow: float) -> np.ndarray:
    return np.log(slow + np.abs(velocities))
