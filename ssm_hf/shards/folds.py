"""The folds of a cross-validation: the same shards, with their videos dealt to the splits anew."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.shards.store import Shards, Video
from ssm_hf.shards.validation import choose_validation


class Fold(Shards):
    """Shards whose videos have other splits. Rows are read from the files of the whole, so nothing is copied."""

    def __init__(self, whole: Shards, splits: Mapping[str, str]) -> None:
        vars(self).update(whole.__getstate__())
        self.videos = tuple(replace(video, split=splits[video.name]) for video in whole.videos if video.name in splits)
        self._whole, self._stored = whole, {video.name: video for video in whole.videos}

    def _parts(self, video: Video, start: int, stop: int | None) -> Iterator[Any]:
        return self._whole._parts(self._stored[video.name], start, stop)


def subject_of(video: Video) -> str:
    """What must stay on one side: the animal or person, or failing that the recording under whatever name."""
    return video.group or video.fingerprint or video.name


def make_folds(shards: Shards, count: int) -> list[Fold]:
    """Every labelled video is in the test split of one fold. Each takes its validation from the rest."""
    videos = [video for video in shards.videos if video.split != "challenge"]
    subjects, subject_ids = np.unique([subject_of(video) for video in videos], return_inverse=True)
    if len(subjects) < 2:
        raise InputError(f"{shards.name}: has only one animal, person or recording, so none can be held out.")
    if not 2 <= count <= len(subjects):
        raise InputError(
            f"--folds {count}: must be from 2 to {len(subjects)}, the number of animals, people or recordings "
            f"that {shards.name} can hold out."
        )
    class_rows, rows = np.stack([shards.class_rows(video) for video in videos]), np.array([v.rows for v in videos])
    amounts = np.zeros((len(subjects), class_rows.shape[1] + 1))
    np.add.at(amounts, subject_ids, np.column_stack([class_rows, rows]))
    fold_of = _deal(amounts, count)[subject_ids]

    folds = []
    for fold in range(count):
        splits = np.where(fold_of == fold, "test", "train").astype(object)
        rest = np.flatnonzero(fold_of != fold)
        held_out = choose_validation(class_rows[rest], rows[rest], subjects[subject_ids[rest]].tolist())
        splits[rest[held_out]] = "validation"
        folds.append(Fold(shards, {video.name: split for video, split in zip(videos, splits, strict=True)}))
    return folds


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
