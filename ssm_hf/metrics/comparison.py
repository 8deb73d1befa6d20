"""Each recording's true bouts, beside those of everyone else who scored it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssm_hf.bouts import Bouts, edges_of
from ssm_hf.description import Description
from ssm_hf.metrics.agreement import Counts, Truth, summarise
from ssm_hf.metrics.precision import mean_or_none
from ssm_hf.shards.store import StoredRecording

HINDSIGHT, LIVE, SAVED = "hindsight", "live", "saved"
# The "bouts" of a report: the scores of each of those three that there is.
Views = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Comparison:
    """`predicted` holds the bouts of each scorer: a model's two views, saved predictions, or another rater.

    With a model, `quality` says how well the recording was measured, and how familiar it is.
    """

    recording: StoredRecording
    truth: Truth
    predicted: dict[str, Bouts]
    quality: dict[str, Any] | None = None


def count_agreement(comparisons: Sequence[Comparison], scorer: str, description: Description) -> Counts:
    """[recordings, action classes]."""
    return Counts.of([(each.truth, each.predicted[scorer]) for each in comparisons], description)


def score_views(comparisons: Sequence[Comparison], description: Description) -> Views:
    pairs = {view: [(each.truth, each.predicted[view]) for each in comparisons] for view in comparisons[0].predicted}
    return {view: summarise(own, description) for view, own in pairs.items()}


def over_seeds(scores: Sequence[Any]) -> tuple[Any, Any]:
    """The mean and the sample standard deviation of a score, or of each in nested dicts, where it is defined."""
    if isinstance(scores[0], dict):
        keys = dict.fromkeys(key for each in scores for key in each)
        both = {key: over_seeds([each[key] for each in scores if key in each]) for key in keys}
        return {key: pair[0] for key, pair in both.items()}, {key: pair[1] for key, pair in both.items()}
    defined = [score for score in scores if score is not None]
    return mean_or_none(defined), float(np.std(defined, ddof=1)) if len(defined) > 1 else None


def count_confusion(comparisons: Sequence[Comparison], scorer: str, description: Description) -> np.ndarray:
    """Rows by true and predicted action class, with no action last."""
    classes = description.action_classes
    counts = np.zeros((len(classes) + 1, len(classes) + 1))
    for comparison in comparisons:
        truth = comparison.truth
        all_bouts = truth.scored, truth.bouts, comparison.predicted[scorer].within(truth.scored)
        edges = edges_of(*all_bouts)
        scored, true, predicted = (bouts.active_at(edges[:-1, None], classes) for bouts in all_bouts)
        rows = (np.diff(edges) * scored.any(axis=1)).astype(float)
        counts += (_overlapping if description.multi_label else _exclusive)(true, predicted, rows)
    return counts


def _exclusive(true: np.ndarray, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """An older checkpoint's live bouts may overlap. Such a row is shared out, so that each true class adds up."""
    true, predicted = (np.c_[each, ~each.any(axis=1)] for each in (true, predicted))
    return (true.T * rows) @ (predicted / predicted.sum(axis=1, keepdims=True))


def _overlapping(true: np.ndarray, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A class that is right counts on the diagonal alone.

    One that is missed counts against each that is false in the same row, or against no action if none is; and
    likewise one that is false.
    """
    missed, false = true & ~predicted, predicted & ~true
    any_missed, any_false = missed.any(axis=1), false.any(axis=1)
    missed, false = np.c_[missed, any_false & ~any_missed], np.c_[false, any_missed & ~any_false]
    right = np.c_[true & predicted, ~(true | predicted).any(axis=1)]
    return (missed.T * rows) @ false + np.diag(rows @ right)
