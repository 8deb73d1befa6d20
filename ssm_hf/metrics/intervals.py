"""How sure the scores are: a bootstrap that draws whole animals or people, and how totals agree across recordings."""

from collections.abc import Sequence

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


def compare_totals(recordings: Counts, row_rate: float, weights: np.ndarray) -> dict[str, np.ndarray]:
    """[action classes] How predicted total times follow the true ones, over the recordings where a class was scored."""
    scored = recordings.scored_rows > 0
    true, predicted = recordings.true_rows / row_rate, recordings.predicted_rows / row_rate
    shares = (
        np.nan_to_num(ratio(rows, recordings.scored_rows)) for rows in (recordings.true_rows, recordings.predicted_rows)
    )
    taken = weights @ scored

    def mean(values: np.ndarray) -> np.ndarray:
        return ratio(weights @ values, taken)

    def variance(values: np.ndarray) -> np.ndarray:
        # What rounding leaves of no variance would otherwise be divided by.
        spread = mean(values**2) - mean(values) ** 2
        return np.where(spread > 1e-12 * mean(values**2), spread, 0)

    def correlation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        spread = np.sqrt(variance(x) * variance(y)) * (taken >= MIN_CORRELATED)
        return np.clip(ratio(mean(x * y) - mean(x) * mean(y), spread), -1, 1)

    bias = mean(predicted - true)
    reach = _NORMAL_95 * np.sqrt(ratio(variance(predicted - true)[0] * taken[0], taken[0] - 1))
    estimates = {"correlation": correlation(true, predicted), "share_correlation": correlation(*shares)}
    return {
        "recordings": scored.sum(axis=0),
        "true_mean_seconds": mean(true)[0],
        "predicted_mean_seconds": mean(predicted)[0],
        **with_intervals(estimates | {"bias_seconds": bias}),
        "lower_limit_seconds": bias[0] - reach,
        "upper_limit_seconds": bias[0] + reach,
    }
