"""Prediction-powered inference: the detector's bias in a condition, from random clips that a person checked."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts
from ssm_hf.comparing.results import as_rows
from ssm_hf.comparing.statistics import Estimate
from ssm_hf.errors import InputError, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.metrics.agreement import ratio
from ssm_hf.metrics.ethograms import Ethograms, joined, outside, rows_in
from ssm_hf.metrics.measures import summed
from ssm_hf.preparing.matching import match_names
from ssm_hf.shards.label_table import BOUT, SPOT_CHECK, UNSCORED, WATCHED, Line
from ssm_hf.shards.store import Shards

MIN_CHECKS = 10
# Errors that no check happened to meet may still be there. As in Agresti and Coull's interval, the variance counts so
# many further clips that are wholly wrong, half in each direction. It then reaches 3.9 / n where all n were right.
IMAGINED_ERRORS = 4


@dataclass(frozen=True)
class SpotChecks:
    """
    Attributes:
        lines: The lines of the shards that are spot checks, under the results' names for the recordings.
        labels: The `label_key`s of the behaviours that the person looked for.
        videos: The recordings of the results that a clip could have come from.
        count: The clips, also of recordings that are not compared.
    """

    lines: pd.DataFrame
    labels: frozenset[str]
    videos: frozenset[str]
    count: int

    @classmethod
    def of(cls, shards: Shards, videos: list[str]) -> Self:
        found = [line for own in shards.lines.values() for line in own if line.use == SPOT_CHECK]
        if not found:
            raise InputError(f"--checks {shards.name}: has no spot checks. Make some with 'ssm-hf label'.")
        names = match_names((each.name for each in shards.recordings), videos, shards.name)
        lines = pd.DataFrame(found, columns=Line._fields)
        clips = joined(as_rows(lines["start"]), as_rows(lines["end"]), pd.factorize(lines["video"])[0])
        lines = lines.assign(video=lines["video"].map(names)).dropna(subset="video")
        if lines.empty:
            raise InputError(f"--checks {shards.name}: has no spot check of {some(videos, 4)}.")
        labels = frozenset(map(label_key, shards.description.action_names))
        return cls(lines, labels, frozenset(names.values()), len(clips.start))

    def errors(self, ethograms: Ethograms, labels: list[str]) -> "Errors":
        """Pieces that touch are one clip. It counts where both the person and the detector scored it.

        A clip that was checked before a behaviour was added is unscored for that behaviour.
        """
        video, count = pd.Index(ethograms.videos).get_indexer(self.lines["video"]), len(ethograms.labels)
        start, stop, kinds = as_rows(self.lines["start"]), as_rows(self.lines["end"]), self.lines["kind"].to_numpy()
        keys = self.lines["label"].fillna("").map(label_key).to_numpy()

        def spans(own: np.ndarray, label: str) -> Bouts:
            return joined(start[own], stop[own], video[own] * count + ethograms.labels.index(label))

        videos = joined(start, stop, video).class_id
        seconds, excess = np.zeros((2, len(videos), len(labels)))
        for at, label in enumerate(labels):
            if label_key(label) in self.labels:
                clips, is_own = spans(video >= 0, label), keys == label_key(label)
                looked_for = outside(spans((kinds == UNSCORED) & is_own, label), ethograms.lengths.repeat(count))
                seen = spans(kinds == WATCHED, label).within(looked_for).within(ethograms.scored)
                true = spans((kinds == BOUT) & is_own, label)
                seconds[:, at] = rows_in(clips, seen)
                excess[:, at] = rows_in(clips, ethograms.bouts.within(seen)) - rows_in(clips, true.within(seen))
        return Errors(videos, seconds / ethograms.rate, excess / ethograms.rate)


@dataclass(frozen=True)
class Errors:
    """For each clip: its recording's index, and by label its `seconds` and how many more the detector found there."""

    video: np.ndarray
    seconds: np.ndarray
    excess_seconds: np.ndarray


@dataclass(frozen=True)
class Bias:
    """[labels] The detector's share of time less the person's, in one condition or as a difference of two.

    Attributes:
        seen_variance, unseen_variance: From the errors in the clips, and from those that the clips may have missed.
        by_unit: [units, labels] How far each unit's own clips put its bias from the condition's.
    """

    value: np.ndarray
    seen_variance: np.ndarray
    unseen_variance: np.ndarray
    checks: np.ndarray
    by_unit: np.ndarray

    @classmethod
    def of(cls, errors: Errors, weights: np.ndarray, scored_seconds: np.ndarray, units: np.ndarray) -> Self:
        """Clips are uniform over time, but animals count equally, so a second counts as it does in the mean.

        Args:
            weights, scored_seconds: [recordings, labels] Each one's part in the condition's mean, and its time.
            units: [recordings] The index of each one's unit.
        """
        a_second = np.nan_to_num(ratio(weights, scored_seconds))
        sizes, excess = (a_second[errors.video] * each for each in (errors.seconds, errors.excess_seconds))
        checks, total = (sizes > 0).sum(axis=0), sizes.sum(axis=0)
        total = np.where(checks >= MIN_CHECKS, total, np.nan)
        value = excess.sum(axis=0) / total
        deviations = (excess - value * sizes) / total
        # The weight of a typical clip. A short recording's would be large, though none may have fallen there yet.
        expected = ratio((weights * a_second).sum(axis=0) * (scored_seconds * (weights > 0)).sum(axis=0), checks)
        typical = np.maximum(expected, ((sizes / total) ** 2).sum(axis=0))
        by_unit = np.zeros((units.max() + 1, len(value)))
        np.add.at(by_unit, units[errors.video], deviations * (summed(weights, units) > 0).sum(axis=0))
        seen = (deviations**2).sum(axis=0) * ratio(checks, checks - 1)
        return cls(value, seen, IMAGINED_ERRORS * typical**2, checks, by_unit)

    def __sub__(self, other: Self) -> Self:
        variances = self.seen_variance + other.seen_variance, self.unseen_variance + other.unseen_variance
        return type(self)(
            self.value - other.value, *variances, self.checks + other.checks, self.by_unit - other.by_unit
        )

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.seen_variance + self.unseen_variance, self.checks - 1)

    def corrected(self, detected: Estimate, unit_by_unit: Estimate) -> Estimate:
        """`detected` less this bias. `unit_by_unit` is the same estimate from the units' shares less `by_unit`.

        Animals may differ more than the detector shows. The second estimate has that variance, and the clips' too.
        """
        between_units = np.maximum(detected.variance, unit_by_unit.variance - self.seen_variance)
        return replace(detected, variance=between_units) + -self.estimate

    def more_checks(self, count: int) -> np.ndarray:
        """How many beyond `count` would halve the standard error. The variances fall as 1 / n and as 1 / n²."""
        seen, unseen = self.seen_variance, self.unseen_variance
        factor = 2 * (seen + np.sqrt(seen**2 + unseen * (seen + unseen))) / (seen + unseen)
        return np.ceil(np.round(count * (factor - 1), 6))
