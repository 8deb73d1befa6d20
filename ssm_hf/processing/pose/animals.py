"""From a tracker's detections to a fixed number of animals. Who is who in a frame is told from earlier frames alone."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.tracks import UNTRACKED, Skeleton, Tracks
from ssm_hf.processing.past import Past, known_mean
from ssm_hf.processing.pose.bodies import is_seen, positions

# Fills the end of a live frame that lists too few animals, and so does not say which of them are missing.
UNLISTED = -np.inf
# So many animals are there if they are seen together in this share of the frames, or in this many frames on end.
_USUAL_SHARE, _LONG_RUN_FRAMES = 0.1, 300


def count_animals(tracks: Tracks) -> int:
    """How many animals a file shows. Stray detections are brief, or have few points."""
    seen = is_seen(tracks.points).sum(-1)
    if not seen.any():
        return 0
    whole = seen >= np.median(seen[seen > 0]) / 2
    together = np.bincount(tracks.frames[whole])
    together = together[together > 0]
    named = int((np.bincount(tracks.tracks[whole]) >= _USUAL_SHARE * len(together)).sum()) if tracks.are_named else 0

    def is_usual(count: int) -> bool:
        enough = together >= count
        return enough.mean() >= _USUAL_SHARE or np.bincount(np.cumsum(~enough)[enough]).max() >= _LONG_RUN_FRAMES

    return max(named, next(count for count in range(together.max(), 0, -1) if is_usual(count)))


def require_animals(tracks: Tracks, wanted: Skeleton) -> None:
    if tracks.skeleton.animals == wanted.animals:
        return
    usual, most = count_animals(tracks), np.bincount(tracks.frames[is_seen(tracks.points).any(-1)]).max(initial=0)
    if usual and not usual <= wanted.animals <= max(most, usual):
        raise InputError(
            f"{tracks.path}: holds {Skeleton(wanted.keypoints, usual)}, but the model or the other files have "
            f"{wanted}. To take any file as having so many animals, give their number to prepare with --animals."
        )


def as_animals(tracks: Tracks, animals: int, frame_count: int) -> np.ndarray:
    """[frame_count, points, 3]: each animal's points, then the landmarks. What the file skips is NaN."""
    is_plain = tracks.skeleton.animals <= animals and (tracks.tracks != UNTRACKED).all()
    places = tracks.tracks if is_plain else _follow(tracks, animals)
    kept = (places >= 0) & (tracks.frames < frame_count)
    bodies = np.full((frame_count, animals, *tracks.points.shape[1:]), np.nan)
    bodies[tracks.frames[kept], places[kept]] = tracks.points[kept]
    bodies = bodies.reshape(frame_count, -1, 3)
    if tracks.landmarks is None or not tracks.landmarks.size:
        return bodies
    landmarks = np.full((frame_count, *tracks.landmarks.shape[1:]), np.nan)
    landmarks[: tracks.frame_count] = tracks.landmarks[:frame_count]
    return np.concatenate([bodies, landmarks], axis=1)


def _follow(tracks: Tracks, animals: int) -> np.ndarray:
    """Each detection's animal, or -1. A track keeps its animal, and a new one takes the nearest that has no track."""
    seen = is_seen(tracks.points).sum(-1)
    detections = np.flatnonzero(seen)
    # An untracked detection is a track of one frame.
    ids = np.where(tracks.tracks == UNTRACKED, -1 - np.arange(len(seen)), tracks.tracks)
    points_so_far = pd.Series(seen).groupby(ids).cumsum().to_numpy()
    centres, last = known_mean(positions(tracks.points), -1), np.full(animals, np.nan, complex)
    places, animal_of = np.full(len(seen), -1), {track: track for track in range(animals)}
    before: set[int] = set()
    for present in np.split(detections, np.flatnonzero(np.diff(tracks.frames[detections])) + 1):
        # Of too many, whole bodies stay, then the tracks that have shown most. Those in use are not ousted by a hair.
        half = seen[present].max(initial=0) / 2
        chosen = sorted(present, key=lambda i: (seen[i] < half, -points_so_far[i] * (1 + (ids[i] in before))))[:animals]
        free, new = list(range(animals)), []
        for i in sorted(chosen, key=lambda i: ids[i] not in before):
            if animal_of.get(ids[i]) in free:
                places[i] = animal_of[ids[i]]
                free.remove(places[i])
            else:
                new.append(i)
        if new:
            places[new] = np.array(free)[_nearest_places(centres[new], last[free])]
            animal_of.update((ids[i], places[i]) for i in new if ids[i] >= 0)
        last[places[chosen]] = centres[chosen]
        before = set(ids[chosen])
    return places


def place_listed_animals(frames: np.ndarray, skeleton: Skeleton, past: Past) -> np.ndarray:
    """The frames [frames, points, 3], with the animals of each short list put where the nearest ones were before."""
    if skeleton.animals == 1:
        return frames
    frames, tracked = frames.copy(), skeleton.animals * len(skeleton.keypoints)
    bodies = frames[:, :tracked].reshape(len(frames), skeleton.animals, -1, 3)
    listed = bodies[:, :, 0, 2] != UNLISTED
    for start, stop in pairwise([0, *np.flatnonzero(~listed[1:].all(-1)) + 1, len(frames)]):
        if not listed[start].all():
            own = bodies[start, listed[start]]
            last = past.hold("centres", np.full((1, skeleton.animals), np.nan, complex))[0]
            bodies[start] = np.nan
            bodies[start, _nearest_places(known_mean(positions(own), -1), last)] = own
        past.hold("centres", known_mean(positions(bodies[start:stop]), -1))
    frames[:, :tracked] = bodies.reshape(len(frames), tracked, 3)
    return frames


def _nearest_places(centres: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A place for each centre, closest pair first. Places that are NaN are taken last."""
    distances = np.nan_to_num(np.abs(centres[:, None] - places), nan=np.finfo(float).max)
    taken = np.zeros(len(centres), np.int64)
    for _ in centres:
        centre, place = np.unravel_index(distances.argmin(), distances.shape)
        taken[centre] = place
        distances[centre] = distances[:, place] = np.inf
    return taken
