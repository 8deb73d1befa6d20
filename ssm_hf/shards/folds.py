"""The same shards with their recordings dealt to the splits anew, for cross-validation and fine-tuning."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssm_hf.errors import InputError, some
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.gaps import is_mostly_unscored
from ssm_hf.shards.provenance import TrainedOn, digests, seen_recordings
from ssm_hf.shards.store import Shards, StoredRecording
from ssm_hf.shards.ties import tied_together
from ssm_hf.shards.validation import choose_validation

logger = logging.getLogger(__name__)


class Fold(Shards):
    """Some of the labelled recordings of shards, in other splits. Nothing is copied."""

    def __init__(self, whole: Shards, splits: Mapping[str, str]) -> None:
        vars(self).update(whole.__getstate__())
        self.videos = tuple(
            replace(recording, split=splits[recording.name]) for recording in whole.videos if recording.name in splits
        )
        self.recordings, self.unlabelled, self._whole = self.videos, (), whole

    def features(self, recording: StoredRecording, start: int = 0, stop: int | None = None) -> np.ndarray:
        return self._whole.features(recording, start, stop)

    def measured(self, recording: StoredRecording) -> np.ndarray:
        return self._whole.measured(recording)

    def rows(self, recording: StoredRecording) -> Rows:
        return self._whole.rows(recording)


def with_unseen_validation(shards: Shards, trained_on: TrainedOn | None) -> Shards:
    """For fine-tuning: validation recordings that the model was trained on go to training.

    If none is left, some that it has never seen are held out in their place.
    """
    seen = seen_recordings(trained_on, shards, "validation")
    if not seen:
        return shards
    logger.info("The model was trained on %s already, so they do not validate it.", some(v.name for v in seen))
    # An animal's other recordings go with them, or it would be on both sides.
    subjects = _subjects(shards, shards.videos)
    moved = {subjects[recording] for recording in seen}
    splits = {v.name: "train" if v.split == "validation" and subjects[v] in moved else v.split for v in shards.videos}
    if "validation" not in splits.values():
        everything = Fold(shards, {name: "validation" for name, split in splits.items() if split == "train"})
        names = {recording.name for recording in seen_recordings(trained_on, everything, "validation")}
        known = {subject for recording, subject in subjects.items() if recording.name in names}
        if new := {
            recording: subjects[recording] for recording in shards.split("train") if subjects[recording] not in known
        }:
            splits |= train_or_validate(shards, new)
    return Fold(shards, splits)


def subject_of(recording: StoredRecording) -> str:
    """What must stay on one side: the animal or person, or failing that the recording under whatever name."""
    return recording.group or recording.fingerprint or recording.name


def make_folds(shards: Shards, count: int) -> list[Fold]:
    """Every labelled recording is in the test split of one fold. Each takes its validation from the rest.

    Those whose labelled stretches a model chose are only trained on, by the folds that do not hold out their subject.
    """
    labelled = _subjects(shards, [recording for recording in shards.videos if recording.split != "challenge"])
    recordings = {recording: subject for recording, subject in labelled.items() if not recording.chosen_by_model}
    subjects, subject_ids = np.unique(list(recordings.values()), return_inverse=True)
    if len(subjects) < 2:
        raise InputError(f"{shards.name}: needs the full labels of two animals, people or recordings to hold one out.")
    if not 2 <= count <= len(subjects):
        raise InputError(
            f"--folds {count}: must be from 2 to {len(subjects)}, the number of animals, people or recordings "
            f"that {shards.name} can hold out."
        )
    class_rows, rows = (
        np.stack([shards.class_rows(recording) for recording in recordings]),
        np.array([v.rows for v in recordings]),
    )
    amounts = np.zeros((len(subjects), class_rows.shape[1] + 1))
    np.add.at(amounts, subject_ids, np.column_stack([class_rows, rows]))
    fold_of = dict(zip(recordings, _deal(amounts, count)[subject_ids], strict=True))

    folds = []
    for fold in range(count):
        tested = {subject for recording, subject in recordings.items() if fold_of[recording] == fold}
        rest = {recording: subject for recording, subject in labelled.items() if subject not in tested}
        splits = {recording.name: "test" for recording in recordings} | train_or_validate(shards, rest)
        folds.append(Fold(shards, splits))
    return folds


def _subjects(shards: Shards, recordings: Sequence[StoredRecording]) -> dict[StoredRecording, str]:
    """As `subject_of`, but copies are known by their rows too, and tie together whatever groups they were given."""
    by_name = {recording.name: recording for recording in recordings}
    sets = tied_together(
        {recording.name: {subject_of(recording), *digests(shards, recording)} for recording in recordings}
    )
    firsts = {name: by_name[members[0]] for members in sets for name in members}
    return {recording: subject_of(firsts[recording.name]) for recording in recordings}


def train_or_validate(shards: Shards, subjects: Mapping[StoredRecording, str]) -> dict[str, str]:
    """The split of each of these videos, by name."""
    class_rows, rows = np.stack([shards.class_rows(v) for v in subjects]), np.array([v.rows for v in subjects])
    for own, recording in zip(class_rows, subjects, strict=True):
        scored, measured = shards.labels(recording).scored(), shards.measured(recording)
        if recording.chosen_by_model or is_mostly_unscored(scored, measured, shards.description.fps):
            own[:] = 0
    held_out = choose_validation(class_rows, rows, list(subjects.values()))
    return {
        recording.name: "validation" if held else "train" for recording, held in zip(subjects, held_out, strict=True)
    }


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
