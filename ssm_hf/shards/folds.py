"""The same shards with their recordings dealt to the splits anew, for cross-validation and fine-tuning."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssm_hf.errors import InputError, some
from ssm_hf.shards.provenance import TrainedOn, digests, seen_videos
from ssm_hf.shards.store import Shards, Video
from ssm_hf.shards.ties import tied_together
from ssm_hf.shards.validation import choose_validation

logger = logging.getLogger(__name__)


class Fold(Shards):
    """Some of the labelled recordings of shards, in other splits. Nothing is copied."""

    def __init__(self, whole: Shards, splits: Mapping[str, str]) -> None:
        vars(self).update(whole.__getstate__())
        self.videos = tuple(replace(video, split=splits[video.name]) for video in whole.videos if video.name in splits)
        self.recordings, self.unlabelled, self._whole = self.videos, (), whole

    def features(self, video: Video, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self._whole.features(video, start, stop)


def with_unseen_validation(shards: Shards, trained_on: TrainedOn | None) -> Shards:
    """For fine-tuning: validation recordings that the model was trained on go to training.

    If none is left, some that it has never seen are held out in their place.
    """
    seen = seen_videos(trained_on, shards, "validation")
    if not seen:
        return shards
    logger.info("The model was trained on %s already, so they do not validate it.", some(v.name for v in seen))
    # An animal's other recordings go with them, or it would be on both sides.
    subjects = _subjects(shards, shards.videos)
    moved = {subjects[video] for video in seen}
    splits = {v.name: "train" if v.split == "validation" and subjects[v] in moved else v.split for v in shards.videos}
    if "validation" not in splits.values():
        everything = Fold(shards, {name: "validation" for name, split in splits.items() if split == "train"})
        names = {video.name for video in seen_videos(trained_on, everything, "validation")}
        known = {subject for video, subject in subjects.items() if video.name in names}
        if new := {video: subjects[video] for video in shards.split("train") if subjects[video] not in known}:
            splits |= train_or_validate(shards, new)
    return Fold(shards, splits)


def subject_of(video: Video) -> str:
    """What must stay on one side: the animal or person, or failing that the recording under whatever name."""
    return video.group or video.fingerprint or video.name


def make_folds(shards: Shards, count: int) -> list[Fold]:
    """Every labelled recording is in the test split of one fold. Each takes its validation from the rest.

    Those whose labelled stretches a model chose are only trained on, by the folds that do not hold out their subject.
    """
    labelled = _subjects(shards, [video for video in shards.videos if video.split != "challenge"])
    videos = {video: subject for video, subject in labelled.items() if not video.chosen_by_model}
    subjects, subject_ids = np.unique(list(videos.values()), return_inverse=True)
    if len(subjects) < 2:
        raise InputError(f"{shards.name}: needs the full labels of two animals, people or recordings to hold one out.")
    if not 2 <= count <= len(subjects):
        raise InputError(
            f"--folds {count}: must be from 2 to {len(subjects)}, the number of animals, people or recordings "
            f"that {shards.name} can hold out."
        )
    class_rows, rows = np.stack([shards.class_rows(video) for video in videos]), np.array([v.rows for v in videos])
    amounts = np.zeros((len(subjects), class_rows.shape[1] + 1))
    np.add.at(amounts, subject_ids, np.column_stack([class_rows, rows]))
    fold_of = dict(zip(videos, _deal(amounts, count)[subject_ids], strict=True))

    folds = []
    for fold in range(count):
        tested = {subject for video, subject in videos.items() if fold_of[video] == fold}
        rest = {video: subject for video, subject in labelled.items() if subject not in tested}
        splits = {video.name: "test" for video in videos} | train_or_validate(shards, rest)
        folds.append(Fold(shards, splits))
    return folds


def _subjects(shards: Shards, videos: Sequence[Video]) -> dict[Video, str]:
    """As `subject_of`, but copies are known by their rows too, and tie together whatever groups they were given."""
    by_name = {video.name: video for video in videos}
    sets = tied_together({video.name: {subject_of(video), *digests(shards, video)} for video in videos})
    firsts = {name: by_name[members[0]] for members in sets for name in members}
    return {video: subject_of(firsts[video.name]) for video in videos}


def train_or_validate(shards: Shards, subjects: Mapping[Video, str]) -> dict[str, str]:
    """The split of each of these videos, by name."""
    class_rows, rows = np.stack([shards.class_rows(v) for v in subjects]), np.array([v.rows for v in subjects])
    class_rows[[video.chosen_by_model for video in subjects]] = 0
    held_out = choose_validation(class_rows, rows, list(subjects.values()))
    return {video.name: "validation" if held else "train" for video, held in zip(subjects, held_out, strict=True)}


def _deal(amounts: np.ndarray, count: int) -> np.ndarray:
    """A fold for each line of [subjects, things], such that each fold gets about the same share of each thing.

    Those that hold the most of something go first, each to the fold that has the least of what it brings.
    """
    shares = amounts / np.maximum(amounts.sum(axis=0), 1)
    held, fold_of = np.zeros((count, shares.shape[1])), np.zeros(len(shares), np.int64)
    for subject in np.argsort(-shares.max(axis=1), kind="stable"):
        fold_of[subject] = (held @ shares[subject]).argmin()
        held[fold_of[subject]] += shares[subject]
    return fold_of
