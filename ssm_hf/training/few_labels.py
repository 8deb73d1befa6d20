"""Training where only some of the time is labelled. Trees guess the rest, and the model learns from both."""

from collections.abc import Sequence

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.guessing.summaries import Summaries
from ssm_hf.guessing.trees import Examples, Trees
from ssm_hf.modeling.losses import UNSCORED
from ssm_hf.shards.gaps import in_gaps, is_mostly_unscored
from ssm_hf.shards.label_table import SPOT_CHECK
from ssm_hf.shards.label_table import UNSCORED as UNSCORED_KIND
from ssm_hf.shards.marking import row_spans
from ssm_hf.shards.store import Shards, StoredRecording

# Labels are sparse if this share of the time lies in recordings that are mostly unscored.
SPARSE_SHARE = 0.1
# Recordings without any label are taken for as long as all together have fewer rows than this.
MOST_ROWS = 2_000_000
MOST_CLASSES = 128
MOST_EXAMPLES = 20_000


def are_sparse(shards: Shards, recordings: Sequence[StoredRecording]) -> bool:
    sparse_rows = sum(each.rows for each in recordings if are_only_clips(shards, [each]))
    return sparse_rows > SPARSE_SHARE * sum(each.rows for each in recordings)


def are_only_clips(shards: Shards, recordings: Sequence[StoredRecording]) -> bool:
    """Whether each is mostly unscored, if only for a behaviour that was added later."""
    row_rate, for_every_class = shards.description.fps, bool(shards.behaviour_edits.added)
    return shards.segments is None and all(
        is_mostly_unscored(shards.labels(each).scored(for_every_class), shards.measured(each), row_rate)
        for each in recordings
    )


def can_be_guessed(shards: Shards) -> bool:
    return len(shards.description.classes) <= MOST_CLASSES and not shards.description.factors


def with_unlabelled(shards: Shards, recordings: Sequence[StoredRecording]) -> tuple[StoredRecording, ...]:
    """These, and the training recordings that have no label yet, unless their group is held out."""
    held_out = {each.group for each in shards.recordings if each.split != "train"} - {None}
    others = [each for each in shards.unlabelled if each.split == "train" and each.group not in held_out]
    room = MOST_ROWS - sum(each.rows for each in recordings)
    return (*recordings, *others[: np.searchsorted(np.cumsum([each.rows for each in others]), room)])


class Teacher:
    """Trees that know the labels and rows of these recordings, and of no others."""

    def __init__(self, shards: Shards, recordings: Sequence[StoredRecording], seed: int) -> None:
        self._description, summaries = shards.description, Summaries(shards, recordings)
        examples = Examples.of(shards, summaries, ("train", "validation"))
        if not len(examples.points):
            raise InputError(f"{shards.name}: has too little labelled time to learn from. Label some more clips.")
        guesses = Trees(summaries, examples, seed, MOST_EXAMPLES).guesses(not shards.description.multi_label)
        self._guesses = {each.name: summaries.by_row(each, guesses[each.name]) for each in recordings}
        for each in recordings:
            barred = [
                line
                for line in shards.lines.get(each.name, ())
                if line.label is None and (line.use == SPOT_CHECK or line.kind == UNSCORED_KIND)
            ]
            self._guesses[each.name][in_gaps(shards.measured(each), summaries.row_rate)] = np.nan
            for start, stop in row_spans(barred, shards.times(each)):
                self._guesses[each.name][start:stop] = np.nan

    def filled(self, recording: StoredRecording, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The `targets` [rows, classes] with guesses for what is unscored.

        Gaps, spot checks and time that a rater called unscored stay as they are.
        """
        description, guesses = self._description, np.zeros(targets.shape, np.float32)
        guesses[:, description.action_classes] = self._guesses[recording.name][rows]
        is_barred = np.isnan(guesses).any(axis=1, keepdims=True)
        if not description.multi_label:
            guesses[(targets == 1).any(axis=1)] = 0
        filled = np.where(targets == UNSCORED, guesses, targets)
        if (background := description.background_class) is not None:
            actions = filled[:, description.action_classes]
            rest = (1 - actions).prod(axis=1) if description.multi_label else 1 - actions.sum(axis=1)
            filled[:, background] = np.where(targets[:, background] == UNSCORED, rest.clip(0), targets[:, background])
        return np.where(is_barred, targets, filled)
