"""From recordings to animals, and from animals to the units that are compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from ssm_hf.comparing.design import Design
from ssm_hf.comparing.latency import restrict
from ssm_hf.errors import InputError
from ssm_hf.metrics.agreement import ratio
from ssm_hf.metrics.ethograms import Ethograms
from ssm_hf.metrics.measures import LATENCY, LENGTH, SHARE, TREND, Latencies, Tally, measure_keys, summed
from ssm_hf.reports.figures import time_unit

MAX_BINS = 200


@dataclass(frozen=True)
class Animals:
    """Every measure of the `chosen` labels. An animal that is in several conditions has a line in each."""

    ethograms: Ethograms
    design: Design
    chosen: list[int]

    @property
    def labels(self) -> list[str]:
        return [self.ethograms.labels[index] for index in self.chosen]

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.design.table[["condition", "unit", "animal"]].drop_duplicates(ignore_index=True)

    @cached_property
    def owners(self) -> np.ndarray:
        """[recordings] The line of `table` that each belongs to."""
        return self.design.table.groupby(list(self.table), sort=False).ngroup().to_numpy()

    @cached_property
    def units(self) -> np.ndarray:
        """[animals] The index of each one's unit."""
        return pd.factorize(self.table["unit"])[0]

    @cached_property
    def median_seconds(self) -> pd.Series:
        """The median length of each condition's recordings."""
        seconds = pd.Series(self.ethograms.lengths / self.ethograms.rate)
        return seconds.groupby(self.design.table["condition"].to_numpy()).median()

    @property
    def trend_seconds(self) -> float:
        return float(self.median_seconds.min())

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.ethograms, self.chosen, self.trend_seconds)

    @cached_property
    def latencies(self) -> Latencies:
        return Latencies.of(self.ethograms, self.chosen)

    @cached_property
    def restricted(self) -> tuple[np.ndarray, np.ndarray]:
        return restrict(self.latencies, pd.factorize(self.design.table["condition"])[0])

    @cached_property
    def keys(self) -> pd.DataFrame:
        """A line for each column of the values, under its index among all measures. Point events take no time."""
        keys, rows = measure_keys(self.labels), self.ethograms.bouts.rows
        lasting, instant = (
            self.ethograms.total(self.ethograms.bouts, own).any(axis=0) for own in (rows > 1, rows == 1)
        )
        points = np.array(self.ethograms.labels, object)[instant & ~lasting]
        return keys[~(keys["label"].isin(points) & keys["measure"].isin([SHARE, LENGTH, TREND]))]

    def by_unit(self) -> dict[str, np.ndarray]:
        """For each condition [units, keys]: the mean of each unit's animals, with NaN where it has none there."""
        values = self._values(self.restricted[1])
        return {name: _means(np.where(own, values, np.nan), self.units) for name, own in self._members().items()}

    def weights(self) -> dict[str, np.ndarray]:
        """For each condition [recordings, labels]: each recording's part in the mean share of time."""
        seconds, weights = summed(self.tally.scored_seconds, self.owners), {}
        for name, own in self._members().items():
            counts = summed(counted := own & (seconds > 0), self.units)
            a_second = ratio(counted, seconds * counts[self.units] * (counts > 0).sum(axis=0))
            weights[name] = np.nan_to_num(a_second)[self.owners] * self.tally.scored_seconds
        return weights

    def value_tables(self) -> dict[str, pd.DataFrame]:
        """A latency that was not seen has no `value`, and is `at_least` the time that was watched."""
        seconds, unseen = self.latencies.seconds, ~self.latencies.seen & ~np.isnan(self.latencies.seconds)
        recordings = self.design.table[["condition", "unit", "animal", "video"]]
        return {
            "recordings": self._tidy(recordings, self.tally.values(seconds)[:, self.keys.index], unseen),
            "animals": self._tidy(self.table, self._values(seconds), summed(unseen, self.owners) > 0),
        }

    def time_course(self, bin_seconds: float | None) -> pd.DataFrame:
        """Each animal's share of the time that was scored in each bin."""
        longest = self.ethograms.lengths.max() / self.ethograms.rate
        if bin_seconds is None:
            _, unit = time_unit(longest)
            bin_seconds = unit * np.diff(MaxNLocator(14, steps=[1, 2, 5, 10]).tick_values(0, longest / unit))[0]
        elif not longest / MAX_BINS <= bin_seconds < np.inf:
            raise InputError(f"--bin {bin_seconds:g}: must be at least {longest / MAX_BINS:g} s, for {MAX_BINS} bins.")
        bin_seconds = min(bin_seconds, longest)
        edges = np.arange(max(1, np.ceil(round(longest / bin_seconds, 6))) + 1) * bin_seconds
        time, scored = (summed(each[:, self.chosen], self.owners) for each in self.ethograms.seconds_between(edges))
        bins = pd.DataFrame({"bin_start": edges[:-1], "bin_end": edges[1:]})
        lines = self.table.merge(pd.DataFrame({"label": self.labels}).merge(bins, how="cross"), how="cross")
        lines = lines.assign(share=ratio(time, scored).ravel(), scored_seconds=scored.ravel())
        lasting = self.keys.loc[self.keys["measure"] == SHARE, "label"]
        return lines[(lines["scored_seconds"] > 0) & lines["label"].isin(lasting)]

    def _members(self) -> dict[str, np.ndarray]:
        return {name: (self.table["condition"] == name).to_numpy()[:, None] for name in self.design.conditions}

    def _values(self, latency_seconds: np.ndarray) -> np.ndarray:
        return self.tally.pooled(self.owners).values(_means(latency_seconds, self.owners))[:, self.keys.index]

    def _tidy(self, lines: pd.DataFrame, values: np.ndarray, unseen: np.ndarray) -> pd.DataFrame:
        censored = np.zeros(values.shape, bool)
        censored[:, self.keys["measure"] == LATENCY] = unseen
        value, at_least = (np.where(own, values, np.nan).ravel() for own in (~censored, censored))
        return lines.merge(self.keys, how="cross").assign(value=value, at_least=at_least)


def _means(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    return ratio(summed(np.nan_to_num(values), owners), summed(~np.isnan(values), owners))
