"""Guesses from few labels, by extremely randomised trees. They look ahead, so they are never live scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor

from ssm_hf.events.decoding import log_odds
from ssm_hf.formats.spool import block_slices
from ssm_hf.guessing.summaries import Summaries
from ssm_hf.shards.store import Shards

TREES, LEAF_POINTS = 100, 2
MOST_EXAMPLES = 5000
# Guesses are smoothed over this share of a usual bout, up to so many seconds.
SMOOTHED_SHARE, MOST_SMOOTHING_SECONDS = 0.1, 0.8
# A forest's votes stay too near a behaviour's usual share, and would hardly ever name a rare one.
SHARPNESS = 2
_BLOCK_POINTS = 8192


@dataclass(frozen=True)
class Examples:
    """The labelled `points` among some summaries, and their `targets` [points, behaviours]: 1, 0 or -1 for unscored."""

    points: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, shards: Shards, summaries: Summaries, splits: tuple[str, ...]) -> Self:
        description = shards.description
        points, targets = [np.empty(0, np.int64)], [np.empty((0, len(description.action_classes)), np.int8)]
        for recording in shards.videos:
            if recording.split in splits and recording.name in summaries.places:
                own = shards.targets(recording)[:: summaries.step_rows]
                if description.ignored_class is not None:
                    own[own[:, description.ignored_class] == 1] = -1
                known = np.flatnonzero((own[:, description.action_classes] >= 0).any(axis=1))
                points.append(summaries.places[recording.name].start + known)
                targets.append(own[known][:, description.action_classes])
        return cls(np.concatenate(points), np.concatenate(targets))

    def bout_points(self) -> np.ndarray:
        """[behaviours] The mean length of a bout, from how often one is seen to start or end."""
        before, after = self.targets[:-1], self.targets[1:]
        seen = (np.diff(self.points) == 1)[:, None] & (before >= 0) & (after >= 0)
        return 2 * (self.targets == 1).sum(axis=0) / (1 + (seen & (before != after)).sum(axis=0))

    def __getitem__(self, kept: np.ndarray) -> Self:
        return type(self)(self.points[kept], self.targets[kept])


class Trees:
    """One forest for all behaviours, whether they overlap or not."""

    def __init__(self, summaries: Summaries, examples: Examples, seed: int, most_examples: int = MOST_EXAMPLES) -> None:
        self._summaries, self._seed = summaries, seed
        self._bout_points = examples.bout_points()
        rng = np.random.default_rng(seed)
        examples, weights = _thinned(examples, most_examples, rng)
        values, targets = summaries.values[examples.points], examples.targets.astype(np.float32)
        # Where a behaviour was not looked for, trees of its own fill it in.
        for column in targets.T:
            known = column >= 0
            if not (column > 0).any():
                column[:] = 0
            elif not known.all():
                # While it has few counterexamples, other time stands in for them, or it would be seen everywhere.
                taught, lacking = known.copy(), max(0, 2 * (column > 0).sum() - (column == 0).sum())
                taught[rng.permutation(np.flatnonzero(~known))[:lacking]] = True
                forest = self._fit(values[taught], column[taught, None].clip(0), weights[taught], TREES // 4)
                column[~known] = forest.predict(values[~known])
        self._forest = self._fit(values, targets, weights, TREES)
        self._usual = log_odds(np.average(targets, axis=0, weights=weights))

    def at(self, points: np.ndarray | slice) -> np.ndarray:
        """Probabilities [points, behaviours], each from its own summary alone."""
        values = self._summaries.values[points]
        return self._forest.predict(values).reshape(len(values), -1).astype(np.float32)

    def guesses(self, exclusive: bool) -> dict[str, np.ndarray]:
        """Smoothed probabilities [points, behaviours] of each recording."""
        summaries = self._summaries
        scores = np.concatenate([self.at(block) for block in block_slices(summaries.values, _BLOCK_POINTS)])
        most = MOST_SMOOTHING_SECONDS * summaries.row_rate / summaries.step_rows
        widths = (SMOOTHED_SHARE * self._bout_points).clip(0.1, most)
        guesses = {}
        for name, own in summaries.places.items():
            smoothed = np.column_stack([*map(gaussian_filter1d, scores[own].T, widths)])
            sharp = expit(self._usual + SHARPNESS * (log_odds(smoothed) - self._usual)).astype(np.float32)
            guesses[name] = sharp / sharp.sum(axis=1, keepdims=True).clip(1) if exclusive else sharp
        return guesses

    def _fit(self, values: np.ndarray, targets: np.ndarray, weights: np.ndarray, trees: int) -> ExtraTreesRegressor:
        forest = ExtraTreesRegressor(trees, min_samples_leaf=LEAF_POINTS, max_features="sqrt", random_state=self._seed)
        return forest.fit(values, targets[:, 0] if targets.shape[1] == 1 else targets, weights)


def _thinned(examples: Examples, most: int, rng: np.random.Generator) -> tuple[Examples, np.ndarray]:
    """About `most` of them, with the rare kinds of target kept whole, and weights that make up for the rest."""
    if len(examples.points) <= most:
        return examples, np.ones(len(examples.points))
    _, kinds, counts = np.unique(examples.targets, axis=0, return_inverse=True, return_counts=True)
    caps = np.geomspace(1, most, 200)
    cap = caps[np.minimum(counts, caps[:, None]).sum(axis=1) <= most].max(initial=1)
    chances = np.minimum(1, cap / counts)[kinds]
    kept = rng.random(len(chances)) < chances
    return examples[kept], 1 / chances[kept]
