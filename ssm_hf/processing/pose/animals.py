"""From a tracker's detections to a fixed number of animals. Who is who in a frame is told from earlier frames alone."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from ssm_hf.errors import OptionError
from ssm_hf.formats.pose.tracks import UNTRACKED, Skeleton, Tracks, at_frames
from ssm_hf.formats.spool import block_rows, block_slices, blocks, spooled
from ssm_hf.processing.past import Past, known_mean
from ssm_hf.processing.pose.bodies import count_seen, positions

# Fills the end of a live frame that lists too few animals, and so does not say which of them are missing.
UNLISTED = -np.inf
# So many animals are there if they are seen together in this share of the frames, or in this many frames on end.
_USUAL_SHARE, _LONG_RUN_FRAMES = 0.1, 300


def count_animals(tracks: Tracks) -> int:
    """How many animals a file shows. Stray detections are brief, or have few points."""
    seen = count_seen(tracks.points)
    if not seen.any():
        return 0
    whole = seen >= np.median(seen[seen > 0]) / 2
    together = _counts(tracks.frames[whole])
    together = together[together > 0]
    named = int((_counts(tracks.tracks[whole]) >= _USUAL_SHARE * len(together)).sum()) if tracks.are_named else 0

    def is_usual(count: int) -> bool:
        enough = together >= count
        return enough.mean() >= _USUAL_SHARE or np.bincount(np.cumsum(~enough)[enough]).max() >= _LONG_RUN_FRAMES

    return max(named, next(count for count in range(together.max(), 0, -1) if is_usual(count)))


def _counts(numbers: np.ndarray) -> np.ndarray:
    """As `np.bincount`, which would make a copy of the numbers in 64 bits."""
    counts = np.zeros(int(numbers.max(initial=0)) + 1, np.int32)
    np.add.at(counts, numbers, np.int32(1))
    return counts


def require_animals(tracks: Tracks, wanted: Skeleton) -> None:
    if tracks.skeleton.animals == wanted.animals:
        return
    usual, most = count_animals(tracks), _counts(tracks.frames[count_seen(tracks.points) > 0]).max()
    if usual and not usual <= wanted.animals <= max(most, usual):
        raise OptionError(
            f"{tracks.path}: holds {Skeleton(wanted.keypoints, usual)}, but the rows are made from {wanted}.",
            "--animals",
            "To take any file as having so many animals, give their number to prepare with --animals.",
        )


def as_animals(tracks: Tracks, animals: int, frames: range) -> np.ndarray:
    """[frames, points, values]: each animal's points, then the landmarks. What the file skips is NaN."""
    is_plain = tracks.skeleton.animals <= animals and (tracks.tracks != UNTRACKED).all()
    places = tracks.tracks if is_plain else _follow(tracks, animals)
    bodies = at_frames(tracks.points, tracks.frames, frames, places, animals)
    if tracks.landmarks is None or not tracks.landmarks.size:
        return bodies
    landmarks = at_frames(tracks.landmarks, np.arange(tracks.frame_count), frames)
    parts = zip(block_slices(bodies), block_slices(landmarks, block_rows(bodies)), strict=True)
    return spooled(np.concatenate([bodies[rows], landmarks[rows]], axis=1) for rows, _ in parts)


def _follow(tracks: Tracks, animals: int) -> np.ndarray:
    """Each detection's animal, or -1. A track keeps its animal, and a new one takes the nearest that has no track."""
    seen = count_seen(tracks.points)
    detections = np.flatnonzero(seen)
    # An untracked detection is a track of one frame.
    ids = np.where(tracks.tracks == UNTRACKED, -1 - np.arange(len(seen)), tracks.tracks)
    points_so_far = pd.Series(seen, dtype=np.int64).groupby(ids).cumsum().to_numpy()
    centres = np.concatenate([known_mean(positions(block), -1) for block in blocks(tracks.points)])
    last = np.full(animals, np.nan, complex)
    places, animal_of = np.full(len(seen), -1), {track: track for track in range(animals)}
    before: set[int] = set()
    for run in _runs(detections, tracks.frames, ids, animals):
        present = run[0]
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
        if len(run) > 1:
            places[run[1:]], last[places[present]] = places[present], centres[run[-1]]
    return places


def _runs(detections: np.ndarray, frames: np.ndarray, ids: np.ndarray, animals: int) -> Iterator[np.ndarray]:
    """The detections as [frames, tracks] for each stretch in which the same tracks go on, all with an animal each."""
    frames, ids = frames[detections], ids[detections]
    starts = np.flatnonzero(np.diff(frames, prepend=-1))
    counts = np.diff(starts, append=len(detections))
    goes_on = ids == ids[np.arange(len(ids)) - counts.repeat(counts)]
    for apart in range(1, min(animals, len(ids))):  # A track may be in one frame twice.
        goes_on[apart:] &= (ids[apart:] != ids[:-apart]) | (frames[apart:] != frames[:-apart])
    is_same = np.logical_and.reduceat(goes_on, starts) & (counts <= animals) & (np.diff(counts, prepend=0) == 0)
    for first, stop in pairwise([*np.flatnonzero(~is_same), len(starts)]):
        yield detections[starts[first] : starts[stop - 1] + counts[first]].reshape(-1, counts[first])


def place_listed_animals(frames: np.ndarray, skeleton: Skeleton, past: Past, use: str = "") -> np.ndarray:
    """The frames, with the animals of each short list put where the nearest ones were before."""
    if skeleton.animals == 1:
        return frames
    frames, tracked = frames.copy(), skeleton.animals * len(skeleton.keypoints)
    bodies = frames[:, :tracked].reshape(len(frames), skeleton.animals, -1, frames.shape[-1])
    listed = bodies[:, :, 0, 2] != UNLISTED
    for start, stop in pairwise([0, *np.flatnonzero(~listed[1:].all(-1)) + 1, len(frames)]):
        if not listed[start].all():
            own = bodies[start, listed[start]]
            last = past.hold(f"{use}centres", np.full((1, skeleton.animals), np.nan, complex))[0]
            bodies[start] = np.nan
            bodies[start, _nearest_places(known_mean(positions(own), -1), last)] = own
        past.hold(f"{use}centres", known_mean(positions(bodies[start:stop]), -1))
    frames[:, :tracked] = bodies.reshape(len(frames), tracked, -1)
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
