"""How good the guesses are, and whether more labels still help, judged from the spot checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts
from ssm_hf.guessing.clips import clip_edges
from ssm_hf.labelling.guesses import TAUGHT_SPLITS, Guesses
from ssm_hf.shards.label_table import SPOT_CHECK
from ssm_hf.shards.marking import mark_rows
from ssm_hf.shards.store import Shards, StoredRecording

MEASURE = "frame F1"
# A score needs so many spot checks, and so many in which its behaviour happens or is guessed.
FEWEST_CHECKS, FEWEST_SHOWING = 10, 3
# More labels are not worth their time if twice as many remove less than this share of the error.
LEAST_GAIN = 0.03
_DRAWS = 2000


@dataclass(frozen=True)
class Quality:
    """
    Attributes:
        scores: Each `behaviour`'s `score`, the `low` and `high` end of its 95% interval, and the number of `checks`.
        measure: What the scores are.
        advice: Whether more labels still help.
    """

    scores: pd.DataFrame
    measure: str
    advice: str


@dataclass(frozen=True)
class _Check:
    """One clip's `rows` and their `targets` [rows, behaviours]: 1, 0 or -1 for unscored."""

    recording: StoredRecording
    rows: np.ndarray
    targets: np.ndarray


def judged(shards: Shards, guesses: Guesses | None, bouts_of: Callable[[StoredRecording], Bouts]) -> Quality:
    description = shards.description
    checks = list(_checks(shards, guesses))
    bouts = {recording: bouts_of(recording) for recording in {check.recording for check in checks}}
    counts = np.zeros((3, len(checks), len(description.action_classes)))
    for number, check in enumerate(checks):
        guessed = bouts[check.recording].active_at(check.rows[:, None], description.action_classes)
        true, scored = check.targets == 1, check.targets >= 0
        counts[:, number] = (true & guessed).sum(axis=0), (scored & (true != guessed)).sum(axis=0), scored.any(axis=0)
    lines = [
        (name, *(f1_interval(right[seen > 0], wrong[seen > 0]) if guesses else (np.nan,) * 3), int(seen.sum()))
        for name, (right, wrong, seen) in zip(description.action_names, counts.transpose(2, 0, 1), strict=True)
    ]
    scores = pd.DataFrame(lines, columns=["behaviour", "score", "low", "high", "checks"])
    return Quality(scores, MEASURE, _advice(shards, guesses, checks))


def f1_interval(right: np.ndarray, wrong: np.ndarray) -> tuple[float, float, float]:
    """F1 and its 95% interval, from each clip's rows that were rightly guessed, and those missed or falsely guessed.

    A clip's rows err together, so whole clips are weighted at random (a Bayesian bootstrap). As in Clopper and
    Pearson's interval, the low end counts one more clip that is all wrong, and the high end one that is all right.
    """
    sizes = 2 * right + wrong
    if len(sizes) < FEWEST_CHECKS or np.count_nonzero(sizes) < FEWEST_SHOWING:
        return np.nan, np.nan, np.nan
    right, sizes = 2 * right[sizes > 0], sizes[sizes > 0]
    weights = np.random.default_rng(0).exponential(size=(_DRAWS, 1 + len(sizes)))
    extra = weights[:, 0] * sizes.mean()
    part, whole = weights[:, 1:] @ right, weights[:, 1:] @ sizes + extra
    return right.sum() / sizes.sum(), np.quantile(part / whole, 0.025), np.quantile((part + extra) / whole, 0.975)


def _checks(shards: Shards, guesses: Guesses | None) -> Iterator[_Check]:
    """Those that the guesses were taught wait for the next refit, which leaves their time out."""
    description = shards.description
    for recording in shards.recordings:
        lines = [line for line in shards.lines.get(recording.name, ()) if line.use == SPOT_CHECK]
        if not lines:
            continue
        labels = mark_rows(lines, description.label_ids, shards.times(recording), SPOT_CHECK)
        targets = labels.targets(len(description.classes), range(recording.rows))[:, description.action_classes]
        if guesses:
            targets[guesses.evidence.gaps[recording.name]] = -1
            if recording.split in TAUGHT_SPLITS and recording in guesses.shards.videos:
                targets[(guesses.shards.targets(recording) >= 0).any(axis=1)] = -1
        rows = np.flatnonzero((targets >= 0).any(axis=1))
        parts = np.split(rows, np.unique(rows.searchsorted(clip_edges(recording.rows, description.fps))))
        yield from (_Check(recording, own, targets[own]) for own in parts if len(own))


def _advice(shards: Shards, guesses: Guesses | None, checks: list[_Check]) -> str:
    if not (guesses and guesses.trees and guesses.trees_of_half):
        return "Label some clips of each behaviour first."
    if guesses.behaviours != shards.description.action_names:
        return "The behaviours have changed, and the guesses have yet to follow."
    if unseen := [
        name for name, own in zip(guesses.behaviours, guesses.examples.targets.T, strict=True) if own.max() < 1
    ]:
        return f"More labels will help, since there is no example of {unseen[0]} yet."
    if len(checks) < FEWEST_CHECKS:
        return f"Do {FEWEST_CHECKS - len(checks)} more spot checks to learn whether more labels still help."
    summaries = guesses.evidence.summaries
    points = np.concatenate([summaries.places[c.recording.name].start + c.rows // summaries.step_rows for c in checks])
    targets, firsts = np.concatenate([c.targets for c in checks]), np.cumsum([0, *(len(c.rows) for c in checks[:-1])])
    errors = [
        np.add.reduceat(((trees.at(points) - targets) ** 2 * (targets >= 0)).sum(axis=1), firsts) + 1e-9
        for trees in (guesses.trees, guesses.trees_of_half)
    ]
    weights = np.random.default_rng(0).exponential(size=(_DRAWS, len(checks)))
    low, gain, high = np.quantile(1 - (weights @ errors[0]) / (weights @ errors[1]), [0.1, 0.5, 0.9])
    if low > 0 and gain >= LEAST_GAIN:
        return f"More labels still help: with all of yours, the guesses err {gain:.0%} less than with half."
    if high < 2 * LEAST_GAIN:
        return "More labels of this kind now help little: half of yours give nearly the same guesses."
    return "The spot checks cannot tell yet whether more labels help, so do some more of them."
