"""What a lab reports of each behaviour: its time, bouts, latency, trend and transitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ssm_hf.metrics.agreement import ratio
from ssm_hf.metrics.ethograms import Ethograms, as_bouts

SHARE, RATE, LENGTH, LATENCY = "share", "bouts_per_minute", "bout_seconds", "latency_seconds"
TREND, TRANSITION = "trend", "transition"
# The columns that say what was measured. Only a transition has a `next`, the label that it leads to.
KEYS = ["label", "measure", "next"]
MAX_TRANSITION_LABELS = 40
# A longer break could well hide the first bout. Shorter ones seldom do, and trackers make many of them.
LONG_BREAK_SECONDS = 30


@dataclass(frozen=True)
class Measure:
    """How a measure is shown: its values are multiplied by `scale` to be in `unit`."""

    title: str
    unit: str
    scale: int = 1
    decimals: int = 1


MEASURES = {
    SHARE: Measure("Share of time", "%", 100),
    RATE: Measure("Bout rate", "bouts a minute", decimals=2),
    LENGTH: Measure("Bout length", "s", decimals=2),
    LATENCY: Measure("Latency", "s"),
    TREND: Measure("Trend", "% of time", 100),
    TRANSITION: Measure("Transitions", "%", 100),
}


@dataclass(frozen=True)
class Tally:
    """Arrays [recordings, labels, ...] that add up over an animal's recordings, and from which the measures follow.

    Attributes:
        onsets: The bouts, without those already under way when scoring resumes. Counting these too would turn worse
            tracking into more and shorter bouts.
        halves, scored_halves: `seconds` and `scored_seconds` in each half of the time that the trend spans.
        transitions: By the label of the next bout. `departures` also counts those to labels that were not chosen.
    """

    seconds: np.ndarray
    scored_seconds: np.ndarray
    onsets: np.ndarray
    halves: np.ndarray
    scored_halves: np.ndarray
    transitions: np.ndarray
    departures: np.ndarray

    @classmethod
    def of(cls, ethograms: Ethograms, chosen: Sequence[int], trend_seconds: float) -> Self:
        bouts, scored = ethograms.bouts, ethograms.scored
        _, stretch, _ = bouts.overlaps(scored)
        resumes = np.diff(scored.class_id, prepend=-1) == 0
        arrays = (
            ethograms.total(bouts, bouts.rows / ethograms.rate),
            ethograms.total(scored, scored.rows / ethograms.rate),
            ethograms.total(bouts, ~resumes[stretch] | (bouts.start > scored.start[stretch])),
            *ethograms.seconds_between(np.linspace(0, trend_seconds, 3)),
            *_transitions(ethograms, _next_labels(chosen)),
        )
        return cls(*(each[:, chosen] for each in arrays))

    def pooled(self, owners: np.ndarray) -> Self:
        return type(self)(*(summed(each, owners) for each in vars(self).values()))

    def values(self, latency_seconds: np.ndarray) -> np.ndarray:
        """[recordings, `measure_keys`], with NaN where a measure is undefined."""
        halves = ratio(self.halves, self.scored_halves)
        columns = (
            ratio(self.seconds, self.scored_seconds),
            ratio(60 * self.onsets, self.scored_seconds),
            ratio(self.seconds, self.onsets),
            latency_seconds,
            halves[..., 1] - halves[..., 0],
            ratio(self.transitions, self.departures[..., None]),
        )
        return np.dstack(columns).reshape(len(self.seconds), -1)


@dataclass(frozen=True)
class Latencies:
    """Arrays [recordings, labels], on a clock that runs only in scored time.

    Attributes:
        watched_seconds: Until the first long break in the scoring, or else the end.
        seconds: Until the first bout if it was `seen` in that time, and otherwise `watched_seconds`.
    """

    watched_seconds: np.ndarray
    seconds: np.ndarray
    seen: np.ndarray

    @classmethod
    def of(cls, ethograms: Ethograms, chosen: Sequence[int]) -> Self:
        scored, bouts = ethograms.scored, ethograms.bouts
        pauses = (scored.start - np.roll(scored.stop, 1)) * (np.diff(scored.class_id, prepend=-1) == 0)
        is_late = pd.Series(pauses > LONG_BREAK_SECONDS * ethograms.rate).groupby(scored.class_id).cummax().to_numpy()
        onsets = np.full(np.prod(ethograms.shape), np.inf)
        np.minimum.at(onsets, bouts.class_id, bouts.start)
        waits = (onsets[scored.class_id] - scored.start).clip(0, scored.rows)
        watched, waited = (ethograms.total(scored, rows * ~is_late)[:, chosen] for rows in (scored.rows, waits))
        rate = np.where(watched > 0, ethograms.rate, np.nan)
        return cls(watched / rate, waited / rate, waited < watched)


def measure_keys(labels: Sequence[str]) -> pd.DataFrame:
    """A line for each column of `Tally.values`."""
    own = [(name, "") for name in MEASURES if name != TRANSITION]
    own += [(TRANSITION, labels[i]) for i in _next_labels(range(len(labels)))]
    return pd.DataFrame([(label, *each) for label in labels for each in own], columns=KEYS)


def summed(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The sum of the lines that each owner, numbered from 0, has along the first axis."""
    sums = np.zeros((owners.max() + 1, *values.shape[1:]))
    np.add.at(sums, owners, values)
    return sums


def _next_labels(chosen: Sequence[int]) -> list[int]:
    return list(chosen) if 1 < len(chosen) <= MAX_TRANSITION_LABELS else []


def _transitions(ethograms: Ethograms, targets: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """From each bout to the next that starts, with no unscored time between. Bouts that start together share one."""
    video, label = np.divmod(ethograms.bouts.class_id, len(ethograms.labels))
    moments, moment = np.unique(video * ethograms.lengths.max() + ethograms.bouts.start, return_inverse=True)
    of_video, start = np.divmod(moments, ethograms.lengths.max())
    scored, stretches, _ = as_bouts(start, start + 1, of_video).overlaps(ethograms.fully_scored())
    stretch = np.full(len(moments) + 1, np.nan)
    stretch[scored] = stretches
    leads_on = stretch[moment] == stretch[moment + 1]

    together = np.bincount(moment, minlength=len(moments) + 1)
    counts = np.zeros((*ethograms.shape, len(targets)))
    for column, target in enumerate(targets):
        starting = np.bincount(moment, label == target, len(together)) / np.maximum(together, 1)
        counts[..., column] = ethograms.total(ethograms.bouts, leads_on * starting[moment + 1])
    return counts, ethograms.total(ethograms.bouts, leads_on)
