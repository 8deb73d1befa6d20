"""How sure the scores are: a bootstrap that draws whole animals or people, and how values agree across recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ssm_hf.metrics.agreement import Counts, ratio

DRAWS = 2000
# Draws from fewer subjects than this differ too little, and their interval would promise too much.
MIN_SUBJECTS = 5
MIN_CORRELATED = 3
_NORMAL_95 = 1.96


def draw_weights(subjects: Sequence[str]) -> np.ndarray:
    """[1 + draws, recordings]: how often each recording is taken. The first line takes each once."""
    names, ids = np.unique(subjects, return_inverse=True)
    count = len(names)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS * (count >= MIN_SUBJECTS))
    return np.vstack([np.ones(len(ids)), draws[:, ids]])


def with_intervals(scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From [1 + draws, lines] to [lines]: each score, then the ends of its 95% interval as NAME_low and NAME_high."""
    columns: dict[str, np.ndarray] = {}
    for name, values in scores.items():
        low, high = pd.DataFrame(values[1:]).quantile([0.025, 0.975]).to_numpy()
        columns |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
    return columns


@dataclass(frozen=True)
class _Draws:
    """Statistics [1 + draws, columns] of values [recordings, columns], each over the recordings where it is `known`."""

    weights: np.ndarray
    known: np.ndarray

    @cached_property
    def taken(self) -> np.ndarray:
        return self.weights @ self.known

    def mean(self, values: np.ndarray) -> np.ndarray:
        return ratio(self.weights @ np.where(self.known, values, 0), self.taken)

    def variance(self, values: np.ndarray) -> np.ndarray:
        # What rounding leaves of no variance would otherwise be divided by.
        squares = self.mean(values**2)
        spread = squares - self.mean(values) ** 2
        return np.where(spread > 1e-12 * squares, spread, 0)

    def correlation(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        spread = np.sqrt(self.variance(x) * self.variance(y)) * (self.taken >= MIN_CORRELATED)
        return np.clip(ratio(self.mean(x * y) - self.mean(x) * self.mean(y), spread), -1, 1)


def compare_totals(recordings: Counts, row_rate: float, weights: np.ndarray) -> dict[str, np.ndarray]:
    """[action classes] How predicted total times follow the true ones, over the recordings where a class was scored."""
    draws = _Draws(weights, recordings.scored_rows > 0)
    true, predicted = recordings.true_rows / row_rate, recordings.predicted_rows / row_rate
    shares = (ratio(rows, recordings.scored_rows) for rows in (recordings.true_rows, recordings.predicted_rows))
    bias, taken = draws.mean(predicted - true), draws.known.sum(axis=0)
    reach = _NORMAL_95 * np.sqrt(ratio(draws.variance(predicted - true)[0] * taken, taken - 1))
    estimates = {"correlation": draws.correlation(true, predicted), "share_correlation": draws.correlation(*shares)}
    return {
        "recordings": taken,
        "true_mean_seconds": draws.mean(true)[0],
        "predicted_mean_seconds": draws.mean(predicted)[0],
        **with_intervals(estimates | {"bias_seconds": bias}),
        "lower_limit_seconds": bias[0] - reach,
        "upper_limit_seconds": bias[0] + reach,
    }


def compare_values(true: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """[measures] How values [recordings, measures] agree, over the recordings where neither is NaN."""
    errors = predicted - true
    draws = _Draws(weights, ~np.isnan(errors))
    return {
        "recordings": draws.known.sum(axis=0),
        "true_mean": draws.mean(true)[0],
        "predicted_mean": draws.mean(predicted)[0],
        **with_intervals({"correlation": draws.correlation(true, predicted), "bias": draws.mean(errors)}),
        "median_error": pd.DataFrame(np.abs(errors)).median().to_numpy(),
    }
