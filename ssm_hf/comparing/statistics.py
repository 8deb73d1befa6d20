"""Means and their differences over independent units. Values are [units, measures], with NaN where a unit has none."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special  # Not `stats`, whose import would be a fifth of the command's time.

from ssm_hf.metrics.agreement import ratio

ALPHA = 0.05
# With fewer, a behaviour that some animals show and others do not can give tiny p-values by chance.
MIN_UNITS = 5
MIN_PAIRS = 3
WELCH, PAIRED, PARTLY_PAIRED = "Welch", "paired", "partly paired"


@dataclass(frozen=True)
class Estimate:
    """A value that has Student's distribution. Where its `variance` is NaN or 0, it has no interval and no test."""

    value: np.ndarray
    variance: np.ndarray
    df: np.ndarray

    def __add__(self, other: Self) -> Self:
        """Of independent estimates, with Satterthwaite's degrees of freedom."""
        variance = self.variance + other.variance
        df = ratio(variance**2, ratio(self.variance**2, self.df) + ratio(other.variance**2, other.df))
        return type(self)(self.value + other.value, variance, np.where(variance > 0, df, np.minimum(self.df, other.df)))

    def __neg__(self) -> Self:
        return type(self)(-self.value, self.variance, self.df)

    @property
    def error(self) -> np.ndarray:
        return np.sqrt(np.where(self.variance > 0, self.variance, np.nan))

    @property
    def reach(self) -> np.ndarray:
        """From the value to either end of its interval."""
        return special.stdtrit(self.df, 1 - ALPHA / 2) * self.error

    def columns(self, name: str) -> dict[str, np.ndarray]:
        reach = self.reach
        return {name: self.value, f"{name}_low": self.value - reach, f"{name}_high": self.value + reach}

    def test(self) -> dict[str, np.ndarray]:
        t = self.value / self.error
        return {"t": t, "df": np.where(np.isnan(t), np.nan, self.df), "p": 2 * special.stdtr(self.df, -np.abs(t))}


def count(values: np.ndarray) -> np.ndarray:
    return (~np.isnan(values)).sum(axis=0)


def variance_of(values: np.ndarray) -> np.ndarray:
    """The sample variance, without what rounding leaves of none."""
    variance = ratio(np.nansum(_centred(values) ** 2, axis=0), count(values) - 1)
    return np.where(variance < 1e-20, 0, variance)


def mean_of(values: np.ndarray) -> Estimate:
    units = count(values)
    variance = np.where(units >= MIN_UNITS, ratio(variance_of(values), units), np.nan)
    return Estimate(ratio(np.nansum(values, axis=0), units), variance, units - 1)


def difference_of(values: np.ndarray, reference: np.ndarray) -> Estimate:
    """The t-test for partially overlapping samples, of Derrick, Toher and White (2017).

    With no unit in both it is Welch's test, and with every unit in both it is the paired test.
    """
    apart, (n, m) = mean_of(values) + -mean_of(reference), (count(values), count(reference))
    # Behaviour is skewed, so a small arm often looks steady by chance, and Welch's variance alone would trust that.
    # For arms of one size the two are equal.
    variance = np.maximum(apart.variance, _pooled_variance(values, reference) * ratio(n + m, n * m))

    first, second = _centred(values + 0 * reference), _centred(reference + 0 * values)
    pairs = count(first) * (count(first) >= MIN_PAIRS)
    spread = np.sqrt(variance_of(first) * variance_of(second)) * (pairs - 1)
    correlation = np.nan_to_num(ratio(np.nansum(first * second, axis=0), spread))
    shared = 2 * correlation * np.sqrt(variance_of(values) * variance_of(reference)) * ratio(pairs, n * m)
    df = pairs - 1 + (apart.df - pairs + 1) * ratio(n + m - 2 * pairs, n + m)
    return Estimate(apart.value, (variance - shared) * (variance - shared > 1e-12 * variance), df)


def name_of_test(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    pairs = count(values + reference)
    return np.select([pairs < MIN_PAIRS, 2 * pairs == count(values) + count(reference)], [WELCH, PAIRED], PARTLY_PAIRED)


def hedges_g(difference: Estimate, values: np.ndarray, reference: np.ndarray) -> Estimate:
    """The difference in pooled standard deviations, which are as uncertain as the distinct units make them."""
    pairs = count(values + reference)
    df = np.maximum(count(values) + count(reference) - pairs - np.where(pairs, 1, 2), 1)
    scale = ratio(1 - 3 / (4 * df - 1), np.sqrt(_pooled_variance(values, reference)))
    g = np.where(difference.variance > 0, scale * difference.value, np.nan)
    return Estimate(g, scale**2 * difference.variance + g**2 / (2 * df), difference.df)


def holm(p: np.ndarray) -> np.ndarray:
    """P-values adjusted for their number. NaN is no test."""
    order, adjusted = np.argsort(p)[: count(p)], np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _centred(values: np.ndarray) -> np.ndarray:
    return values - ratio(np.nansum(values, axis=0), count(values))


def _pooled_variance(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    squares = sum(variance_of(each) * (count(each) - 1) for each in (values, reference))
    return ratio(np.asarray(squares), count(values) + count(reference) - 2)
