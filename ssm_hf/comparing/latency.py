"""Latencies as numbers that can be averaged, though some recordings end or break off before the first bout."""

import numpy as np
import pandas as pd

from ssm_hf.metrics.measures import Latencies


def restrict(latencies: Latencies, conditions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The limit in seconds [labels], and each recording's part in its condition's mean latency up to that limit.

    Half of every condition's recordings were watched until the limit, so no curve is extended past its data.
    """
    limits = pd.DataFrame(latencies.watched_seconds).groupby(conditions).median().min().to_numpy()
    values = np.full(latencies.seconds.shape, np.nan)
    for condition in np.unique(conditions):
        for label, limit in enumerate(limits):
            own = (conditions == condition) & ~np.isnan(latencies.seconds[:, label])
            values[own, label] = pseudo_values(latencies.seconds[own, label], latencies.seen[own, label], limit)
    return limits, values


def pseudo_values(seconds: np.ndarray, seen: np.ndarray, limit: float) -> np.ndarray:
    """Jackknife values of the area under the Kaplan-Meier curve up to `limit` (Andersen, Hansen and Klein, 2004).

    If nothing is censored before the limit, they are the latencies themselves, cut at the limit.
    """
    cut, count = np.minimum(seconds, limit), len(seconds)
    if count < 2 or (seen | (cut == limit)).all():
        return cut
    order = np.lexsort((~seen, seconds))
    widths, events, at_risk = np.diff(cut[order], prepend=0, append=limit), seen[order], np.arange(count, 0, -1)
    curve = np.r_[1, np.cumprod(1 - events / at_risk)]
    # Without one recording, one fewer is at risk until its time, and from there the curve falls as the whole one does.
    before = np.r_[1, np.cumprod(1 - events[:-1] / at_risk[1:])]
    after = np.r_[np.cumsum((widths * curve)[::-1])[::-1][1:-1] / curve[1:-1], widths[-1]]
    left_out = np.cumsum(widths[:-1] * before) + before * after
    return (count * (widths @ curve) - (count - 1) * left_out)[np.argsort(order)]
