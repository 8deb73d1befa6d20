"""From what the page changed to a table for the `Labeller`.

The page sends changes and never its whole picture of a clip, so a tab that is out of date cannot undo another's work.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL
from ssm_hf.shards.label_table import ROUNDING_SECONDS, UNSCORED, uncovered

Spans = list[tuple[float, float]]
WATCHED = BACKGROUND_LABEL
_SLIVER_SECONDS = 2 * ROUNDING_SECONDS


@dataclass(frozen=True)
class Change:
    """A behaviour is switched on or off for some time, or with `WATCHED` the time is marked as watched or forgotten."""

    start: float
    end: float
    label: str
    on: bool

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end < math.inf:
            raise ValueError("a change must end after it starts")


def as_lanes(lines: pd.DataFrame) -> dict[str, Spans]:
    """Each label's time, in order, from a table of start, end and label."""
    lanes: dict[str, Spans] = {}
    for start, end, label in zip(*(lines[name].tolist() for name in ("start", "end", "label")), strict=True):
        lanes.setdefault(label, []).append((start, end))
    return {label: _joined(spans) for label, spans in lanes.items()}


def changed_table(video: str, lines: pd.DataFrame, changes: Sequence[Change]) -> pd.DataFrame:
    """All that holds afterwards, in just the time in which the changes make a difference to the `lines`."""
    first, last = min(change.start for change in changes), max(change.end for change in changes)
    near = lines[(lines["end"] >= first) & (lines["start"] <= last)]
    before = as_lanes(near[near["end"] > near["start"]])
    lanes, points = dict(before), list(near.loc[near["end"] == near["start"], ["start", "label"]].itertuples(False))
    differences: Spans = []
    for change in changes:
        span = [(change.start, change.end)]
        if change.on:
            lanes |= {label: _joined(lanes.get(label, []) + span) for label in (change.label, WATCHED)}
            # Watching again says something new of a behaviour that was added since the first time.
            differences += span * (change.label == WATCHED)
            continue
        cleared = {*lanes, *(label for _, label in points)} if change.label == WATCHED else {change.label}
        lanes |= {label: _without(lanes.get(label, []), span) for label in cleared}
        if gone := [(at, label) for at, label in points if label in cleared and change.start <= at < change.end]:
            points, differences = [point for point in points if point not in gone], differences + span
    for label, spans in lanes.items():
        differences += _without(spans, before.get(label, [])) + _without(before.get(label, []), spans)
    changed = _joined(differences)
    rows = [(*span, label) for label, spans in lanes.items() for span in _without(changed, _without(changed, spans))]
    rows += [(*span, UNSCORED) for span in _without(changed, lanes.get(WATCHED, []))]
    rows += [(at, at, label) for at, label in points if any(start <= at < end for start, end in changed)]
    return pd.DataFrame([(video, *row) for row in rows], columns=["video", "start", "end", "label"])


def _joined(spans: Iterable[tuple[float, float]]) -> Spans:
    joined: Spans = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + _SLIVER_SECONDS:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _without(spans: Spans, others: Spans) -> Spans:
    parts = (part for start, end in spans for part in uncovered(start, end, others))
    return [(start, end) for start, end in parts if end - start > _SLIVER_SECONDS]
