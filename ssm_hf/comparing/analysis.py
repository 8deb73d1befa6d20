"""Each condition's means and each difference between two, with one correction for all the tests."""

from itertools import combinations

import numpy as np
import pandas as pd

from ssm_hf.comparing.animals import Animals
from ssm_hf.comparing.spot_checks import Bias, SpotChecks
from ssm_hf.comparing.statistics import (
    ALPHA,
    MIN_UNITS,
    Estimate,
    count,
    difference_of,
    hedges_g,
    holm,
    mean_of,
    name_of_test,
    variance_of,
)
from ssm_hf.metrics.measures import LATENCY, SHARE, TRANSITION, TREND

CORRECTED = "corrected_share"
TOO_FEW, CONSTANT, REPLACED = "too few", "no variation", "corrected instead"
_MEAN = ["mean", "mean_low", "mean_high"]


def analyse(animals: Animals, checks: SpotChecks | None = None) -> dict[str, pd.DataFrame]:
    """The tables "means" and "differences". Where a share is corrected, only the corrected one is tested."""
    values, keys = animals.by_unit(), animals.keys.reset_index(drop=True)
    pairs = [(later, earlier) for earlier, later in combinations(values, 2)]
    limits = dict(zip(animals.labels, animals.restricted[0], strict=True))
    limited = keys.assign(limit_seconds=keys["label"].map(limits).where(keys["measure"] == LATENCY))
    means = [_means(limited, name, own, mean_of(own), sd=np.sqrt(variance_of(own))) for name, own in values.items()]
    differences = []
    for pair in pairs:
        own, reference = (values[name] for name in pair)
        difference = difference_of(own, reference)
        g = hedges_g(difference, own, reference).columns("g")
        differences.append(_differences(keys, pair, own, reference, difference, **g))

    if checks:
        is_share = (keys["measure"] == SHARE).to_numpy()
        keys, shares = (
            keys[is_share].assign(measure=CORRECTED),
            {name: own[:, is_share] for name, own in values.items()},
        )
        biases = _biases(animals, checks, keys["label"])
        for name, bias in biases.items():
            mean = bias.corrected(mean_of(shares[name]), mean_of(shares[name] - bias.by_unit))
            means.append(_means(keys, name, shares[name], mean, **_of_checks(bias, checks)))
        for pair in pairs:
            (own, reference), bias = (shares[name] for name in pair), biases[pair[0]] - biases[pair[1]]
            unit_by_unit = difference_of(*(shares[name] - biases[name].by_unit for name in pair))
            difference = bias.corrected(difference_of(own, reference), unit_by_unit)
            lines = _differences(keys, pair, own, reference, difference, **_of_checks(bias, checks))
            differences.append(lines.dropna(subset="difference"))
    return {"means": _possible(_joined(means)), "differences": _tested(_joined(differences))}


def _biases(animals: Animals, checks: SpotChecks, labels: pd.Series) -> dict[str, Bias]:
    among_chosen = pd.Index(animals.labels).get_indexer(labels)
    errors = checks.errors(animals.ethograms, labels.tolist())
    seconds, units = animals.tally.scored_seconds[:, among_chosen], animals.units[animals.owners]
    return {name: Bias.of(errors, own[:, among_chosen], seconds, units) for name, own in animals.weights().items()}


def _of_checks(bias: Bias, checks: SpotChecks) -> dict[str, np.ndarray]:
    return {"checks": bias.checks, **bias.estimate.columns("bias"), "more_checks": bias.more_checks(checks.count)}


def _means(keys: pd.DataFrame, condition: str, values: np.ndarray, mean: Estimate, **more: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({**keys, "condition": condition, "units": count(values), **mean.columns("mean"), **more})


def _differences(
    keys: pd.DataFrame,
    pair: tuple[str, str],
    values: np.ndarray,
    reference: np.ndarray,
    difference: Estimate,
    **more: np.ndarray,
) -> pd.DataFrame:
    too_few = np.minimum(count(values), count(reference)) < MIN_UNITS
    untested = np.select([too_few, ~(difference.variance > 0)], [TOO_FEW, CONSTANT], "")
    columns = {
        "units": count(values),
        "reference_units": count(reference),
        "pairs": count(values + reference),
        **difference.columns("difference"),
        **more,
        "test": name_of_test(values, reference),
        **difference.test(),
    }
    return pd.DataFrame({**keys, "condition": pair[0], "reference": pair[1], **columns, "untested": untested})


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """In the order of the measures, each with its conditions together."""
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def _possible(means: pd.DataFrame) -> pd.DataFrame:
    """No interval, and no corrected share, goes beyond what the measure can be."""
    lowest = np.where(means["measure"] == TREND, -1, 0)
    highest = means["limit_seconds"].mask(means["measure"].isin([SHARE, CORRECTED, TREND, TRANSITION]), 1)
    return means.assign(**{name: means[name].clip(lowest, highest.fillna(np.inf)) for name in _MEAN})


def _tested(lines: pd.DataFrame) -> pd.DataFrame:
    is_corrected = (lines["measure"] == CORRECTED).groupby([lines[key] for key in ("label", "condition", "reference")])
    replaced = is_corrected.transform("any") & (lines["measure"] == SHARE)
    lines.loc[replaced, ["t", "df", "p", "untested"]] = np.nan, np.nan, np.nan, REPLACED
    p_holm = holm(lines["p"].to_numpy())
    return lines.assign(test=lines["test"].where(lines["untested"] == "", ""), p_holm=p_holm, differs=p_holm < ALPHA)
