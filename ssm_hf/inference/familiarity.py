"""Whether rows are like those that a model was trained on. It cannot judge others, so their time is unscored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.processing.past import Past, known_mean
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.store import Shards, StoredRecording

SPAN_SECONDS = 2.0
# A group has two distances, in spreads: from the training mean, and from the row before. Noise with the training
# rows' own spread has 0.8 and 1.1. No limit is below these, since a few recordings show only part of what is normal.
LEAST_LIMITS, MARGIN = (3.0, 1.2), 1.25
# One wild feature, such as that of a saturated sensor, must not outweigh the others.
_MOST_DEVIATION = 6.0
_RARELY, _RARELY_IN_A_CLASS, _LEAST_USUAL = 0.999, 0.99, 0.2
_COLUMNS_A_GROUP = 64
# A keypoint is needed unless training went without it for longer than the last of these.
_UNSEEN_SECONDS, _UNSEEN_MARGIN = (10.0, 120.0), 3
# A recording's group is named if it is usually this many times as far off as in training.
_NOTABLE_RATIO = 1.5
_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Group:
    """Some evenly spread columns of a feature group, with the `usual` values of its distances, and their `limits`."""

    columns: list[int]
    centre: list[float]
    spread: list[float]
    usual: tuple[float, float] = LEAST_LIMITS
    limits: tuple[float, float] = LEAST_LIMITS


@dataclass(frozen=True)
class Judgement:
    """Of one recording.

    Attributes:
        unfamiliar: [rows] Those that were measured, and that the model cannot judge.
        distance: How far off its least familiar feature group usually is. That of the training rows is 1.
        differs: The feature groups that are far off or jumpy, and "no KEYPOINT" for each that it lacks.
    """

    unfamiliar: np.ndarray
    distance: float = np.nan
    differs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Familiar:
    """What a model's training rows were like. `config.familiar` stores it.

    Attributes:
        span_rows: Over how many rows distances are averaged.
        needed: The name and place of each keypoint that the model needs, and for how many seconds it may go unseen.
    """

    span_rows: int
    groups: dict[str, Group]
    needed: list[tuple[str, int, float]]

    @classmethod
    def fit(cls, shards: Shards, recordings: Sequence[StoredRecording], scaling: np.ndarray) -> Self:
        """`scaling` is each feature's mean and spread, [2, width]."""
        description = shards.description
        groups, start = {}, 0
        for name, width in description.streams.items():
            columns = start + np.unique(np.linspace(0, width - 1, _COLUMNS_A_GROUP).round().astype(int))
            groups[name], start = Group(columns.tolist(), *scaling[:, columns].tolist()), start + width
        plain = cls(max(1, round(SPAN_SECONDS * description.fps)), groups, [])
        overall, by_class, unseen = [], [], []
        for recording in recordings:
            rows, (places, classes) = shards.rows(recording), shards.labels(recording).active.T
            distances = plain._distances_of(rows)
            overall.append(distances[rows.measured])
            by_class.append(pd.DataFrame(distances[places], classes))
            if rows.unseen_seconds is not None:
                elapsed = np.arange(1, len(rows.measured) + 1)[:, None] / rows.fps
                unseen.append(np.fmin(rows.unseen_seconds, elapsed)[rows.measured])
        usual, rare = np.quantile(np.concatenate(overall), [0.5, _RARELY], 0)
        # A class such as a fall is both rare and far from all else, and must be familiar all the same.
        rare = np.fmax(rare, pd.concat(by_class).groupby(level=0).quantile(_RARELY_IN_A_CLASS).max().to_numpy())
        usual, rare = usual.reshape(2, -1).T, rare.reshape(2, -1).T
        for name, own, limits in zip(
            groups, usual.clip(_LEAST_USUAL), np.fmax(LEAST_LIMITS, MARGIN * rare), strict=True
        ):
            groups[name] = replace(groups[name], usual=tuple(own.tolist()), limits=tuple(limits.tolist()))
        return cls(plain.span_rows, groups, _needed(np.concatenate(unseen), description) if unseen else [])

    @classmethod
    def stored(cls, config: Mapping[str, Any]) -> Self | None:
        if not (values := config.get("familiar")):
            return None
        try:
            return TypeAdapter(cls).validate_python(values)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"config.json: familiar: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error

    def to_config(self) -> dict[str, Any]:
        return TypeAdapter(type(self)).dump_python(self, mode="json")

    @cached_property
    def causes(self) -> np.ndarray:
        return np.array(
            [*self.groups, *(f"jumpy {name}" for name in self.groups), *(f"no {name}" for name, _, _ in self.needed)],
            object,
        )

    def check(
        self, features: np.ndarray, measured: np.ndarray, unseen_seconds: np.ndarray | None, past: Past
    ) -> np.ndarray:
        """[rows, causes] What makes each of a live stream's next rows unfamiliar."""
        return self._exceeded(self._distances(features, measured, past), measured, unseen_seconds)

    def judge(self, rows: Rows) -> Judgement:
        """As `check` would, of a whole recording."""
        distances = self._distances_of(rows)
        exceeded = self._exceeded(distances, rows.measured, rows.unseen_seconds)
        unfamiliar = exceeded.sum(1) > 0
        if not rows.measured.any():
            return Judgement(unfamiliar)
        ratios = np.median(distances[rows.measured], 0) / np.ravel([group.usual for group in self.groups.values()], "F")
        named = exceeded.any(0) | np.append(ratios > _NOTABLE_RATIO, np.zeros(len(self.needed), bool))
        return Judgement(unfamiliar, float(ratios.max()), tuple(self.causes[named]))

    @cached_property
    def _joined(self) -> tuple[np.ndarray, ...]:
        """All groups' columns, centres and spreads, then each group's share of each column, and the limits."""
        groups = list(self.groups.values())
        parts = (np.concatenate([getattr(group, name) for group in groups]) for name in ("columns", "centre", "spread"))
        sizes = np.array([len(group.columns) for group in groups])
        return *parts, np.diag(1 / sizes).repeat(sizes, 0), np.ravel([group.limits for group in groups], "F")

    def _distances(self, features: np.ndarray, measured: np.ndarray, past: Past) -> np.ndarray:
        """[rows, 2 × groups] Those from the mean, and then those from the row before. Before any is known, it is 0."""
        columns, centre, spread, shares, _ = self._joined
        scaled = np.where(measured[:, None], (features[:, columns] - centre) / spread, np.nan)
        both = [
            np.minimum(np.abs(each), _MOST_DEVIATION) @ shares for each in (scaled, scaled - past.lag("rows", scaled))
        ]
        return np.nan_to_num(past.recent_mean("distances", np.hstack(both), self.span_rows))

    def _distances_of(self, rows: Rows) -> np.ndarray:
        past = Past()
        blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(rows.measured), _BLOCK_ROWS))
        return np.concatenate([self._distances(rows.features[each], rows.measured[each], past) for each in blocks])

    def _exceeded(self, distances: np.ndarray, measured: np.ndarray, unseen_seconds: np.ndarray | None) -> np.ndarray:
        lacks = np.zeros((len(distances), len(self.needed)), bool)
        for column, (_, place, seconds) in enumerate(self.needed if unseen_seconds is not None else ()):
            lacks[:, column] = unseen_seconds[:, place] > seconds  # type: ignore[index]
        return np.hstack([distances > self._joined[-1], lacks]) & measured[:, None]


def _needed(unseen: np.ndarray, description: Description) -> list[tuple[str, int, float]]:
    """`unseen` is for how many seconds each keypoint had gone unseen at each measured row, [rows, keypoints]."""
    least, most = _UNSEEN_SECONDS
    limits = np.maximum(least, _UNSEEN_MARGIN * np.quantile(unseen, _RARELY, 0))
    # In short recordings no loss is long, not even that of a point which is never seen.
    is_usual = known_mean((unseen < 1).astype(float), 0) > 0.5
    names = (description.extractor or {})["keypoints"]
    return [(name, i, round(float(limits[i]), 1)) for i, name in enumerate(names) if is_usual[i] and limits[i] <= most]
