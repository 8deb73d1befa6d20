"""Which of a tracker's points are whose body, and which mark the arena. It is chosen once, for all recordings."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from types import MappingProxyType

import numpy as np

from ssm_hf.errors import InputError, OptionError, quote, some
from ssm_hf.formats.pose.tracks import MAX_ANIMALS, Skeleton, Tracks
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.spool import blocks, spooled
from ssm_hf.processing.pose.animals import count_animals
from ssm_hf.processing.pose.bodies import positions
from ssm_hf.processing.pose.head import head_first
from ssm_hf.processing.pose.markers import find_markers


@dataclass(frozen=True)
class Arrangement:
    """How a tracker's frame becomes one of the `skeleton`. `tracked` names the points of each of its detections."""

    skeleton: Skeleton
    tracked: tuple[str, ...]

    @cached_property
    def _bodies(self) -> list[list[int]]:
        """For each animal that one detection holds, where its keypoints are."""
        named = [{name: name for name in self.tracked}]
        bodies = named if set(self.skeleton.keypoints) <= set(self.tracked) else _numbered_animals(self.tracked)
        if not bodies or not set(self.skeleton.keypoints) <= bodies[0].keys():
            raise InputError(f"config.json: extractor: tracked lacks some of {some(self.skeleton.keypoints)}.")
        return [[self.tracked.index(body[name]) for name in self.skeleton.keypoints] for body in bodies]

    @cached_property
    def given(self) -> Skeleton:
        """What a frame of the tracker holds."""
        own_landmarks = tuple(name for name in self.skeleton.landmarks if name not in self.tracked)
        return Skeleton(self.tracked, self.skeleton.animals // len(self._bodies), own_landmarks)

    def require_names(
        self, tracks: Tracks, renamed: Mapping[str, str] = MappingProxyType({}), absent: Collection[str] = ()
    ) -> Tracks:
        """The tracks with just the points of `given`, in its order.

        Args:
            renamed: The file's name for each point that it calls otherwise.
            absent: The points that it may lack, which are then never seen.
        """
        own, given = tracks.skeleton, self.given
        if (own.keypoints, own.landmarks) == (given.keypoints, given.landmarks) and not (renamed or absent):
            return tracks
        found = find_points(given, own, renamed)
        places = [None if name in absent else place for name, place in found.items()]
        if lacking := [renamed.get(name, name) for name in found if found[name] is None and name not in absent]:
            raise OptionError(
                f"{tracks.path}: has {some(own.names, 40)}, and lacks {some(lacking)}. The rows are made from {given}.",
                "--keypoints",
                "If a model's points have other names in it, give them as --keypoints MODEL=FILE. If they were not "
                "tracked, fine-tune the model with train --from.",
            )
        marks = (
            np.empty((tracks.frame_count, 0, tracks.points.shape[-1])) if tracks.landmarks is None else tracks.landmarks
        )
        return replace(
            tracks,
            skeleton=replace(given, animals=own.animals),
            points=_taken(tracks.points, places[: len(given.keypoints)]),
            landmarks=_taken(marks, places[len(given.keypoints) :]) if given.landmarks else None,
        )

    def apply(self, frames: np.ndarray) -> np.ndarray:
        """From [..., given.points, values] to [..., skeleton.points, values]."""
        given = self.given
        if given == self.skeleton:
            return frames
        starts = np.arange(given.animals) * len(self.tracked)
        parts = [frames[..., (starts[:, None, None] + self._bodies).ravel(), :]]
        for name in self.skeleton.landmarks:
            if name in given.landmarks:
                copies = frames[..., [given.animals * len(self.tracked) + given.landmarks.index(name)], :]
            else:  # Any of the detections may have found it.
                copies = frames[..., starts + self.tracked.index(name), :]
            parts.append(np.take_along_axis(copies, np.isnan(positions(copies)).argmin(-1)[..., None, None], -2))
        return np.concatenate(parts, axis=-2)


def find_points(wanted: Skeleton, own: Skeleton, renamed: Mapping[str, str]) -> dict[str, int | None]:
    """Where each of the wanted keypoints is among a file's own, and each landmark. Letter case may differ."""

    def place(name: str, names: Sequence[str]) -> int | None:
        sought, folded = renamed.get(name, name), [each.casefold() for each in names]
        if name not in renamed and name in renamed.values():
            return None
        if sought in names:
            return names.index(sought)
        return folded.index(sought.casefold()) if folded.count(sought.casefold()) == 1 else None

    keypoints = {name: place(name, own.keypoints) for name in wanted.keypoints}
    return keypoints | {name: place(name, own.landmarks) for name in wanted.landmarks}


def _taken(points: np.ndarray, places: Sequence[int | None]) -> np.ndarray:
    """These of the points [n, any, values], with NaN for None."""
    index, padding = [-1 if place is None else place for place in places], ((0, 0), (0, 1), (0, 0))
    return spooled(np.pad(block, padding, constant_values=np.nan)[:, index] for block in blocks(points))


def choose_arrangement(samples: Sequence[Tracks], options: ReadOptions) -> Arrangement:
    """From some of the recordings, and what the user says."""
    path, own = samples[0].path, samples[0].skeleton
    plain = Arrangement(replace(own, animals=1), own.keypoints)
    samples = [plain.require_names(tracks) for tracks in samples]
    detected = max(map(count_animals, samples)) or max(own.animals, 1)
    animals = detected if options.animals is None else options.animals
    if not 1 <= animals <= MAX_ANIMALS:
        raise InputError(f"{path}: cannot be read as {animals} animals. Give --animals from 1 to {MAX_ANIMALS}.")
    markers = find_markers(samples, min(detected, animals))
    parts = [name for name in own.keypoints if name not in markers]

    # A tracker for one animal is often taught several, as nose_1, tail_1, nose_2 and tail_2.
    numbered = _numbered_animals(own.keypoints) if detected == 1 else []
    in_bodies = {name for body in numbered for name in body.values()}
    in_full = set(options.keypoints) & in_bodies
    if numbered and in_bodies >= set(parts) and options.animals in (None, len(numbered)) and not in_full:
        animals, parts, possible = len(numbered), list(numbered[0]), list(numbered[0])
        markers = [name for name in markers if name not in in_bodies]
    else:
        possible = list(own.keypoints)
    keypoints = tuple(dict.fromkeys(spelled(name, possible, path) for name in options.keypoints)) or head_first(parts)
    landmarks = (*(name for name in markers if name not in keypoints), *own.landmarks)
    return Arrangement(Skeleton(keypoints, animals, landmarks), own.keypoints)


def spelled(typed: str, names: Sequence[str], path: object) -> str:
    alike = [name for name in names if name == typed] or [n for n in names if n.casefold() == typed.strip().casefold()]
    if len(alike) != 1:
        raise InputError(f"{path}: has no keypoint {quote(typed)}. Choose --keypoints from {some(names, 40)}.")
    return alike[0]


def _numbered_animals(names: Sequence[str]) -> list[dict[str, str]]:
    """Each animal's point for each part, if the names list the same parts with _1, then with _2, and so on."""
    bodies: list[dict[str, str]] = []
    for number, run in groupby(names, lambda name: (re.findall(r"[_ ](\d+)$", name) or [""])[0]):
        points = list(run)
        if number == str(len(bodies) + 1) and len(points) > 1:
            # SimBA puts the animal's own name in front.
            words = [name[: -len(number) - 1].split("_") for name in points]
            while all(len(own) > 1 and own[0] == words[0][0] for own in words):
                words = [own[1:] for own in words]
            bodies.append(dict(zip(map("_".join, words), points, strict=True)))
    return bodies if len(bodies) > 1 and all(list(body) == list(bodies[0]) for body in bodies) else []
