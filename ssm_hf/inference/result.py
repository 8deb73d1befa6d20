"""What a `Detector` makes of one recording."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts, runs_of
from ssm_hf.description import Description
from ssm_hf.events.tables import annotation_table, bin_table, bout_table, total_table
from ssm_hf.inference.familiarity import Judgement
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.gaps import in_gaps

# With more classes than this, `KeptScores` can hold only each row's best few.
MAX_FULL_CLASSES = 200
KEPT_CLASSES = 5
SHOWN_HORIZON_SECONDS = 1.0


@dataclass(frozen=True)
class MemoryViews:
    """What the memory did at some rows.

    Attributes:
        rows: [samples], their row numbers.
        critical_rows: [samples, clusters], the past rows that were critical then; negative for none.
        attention: [samples, memory_rows + 1], the current state's weights, oldest first.
        points: [samples, size], the rows in the space that is clustered.
    """

    rows: np.ndarray
    critical_rows: np.ndarray
    attention: np.ndarray
    points: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class KeptScores:
    """Probabilities [rows, tasks, classes], or only the best five, with their `class_ids`."""

    values: np.ndarray
    class_ids: np.ndarray | None

    @classmethod
    def of(cls, scores: np.ndarray, best_only: bool) -> Self:
        if not best_only or scores.shape[-1] <= MAX_FULL_CLASSES:
            return cls(scores, None)
        best = np.argpartition(-scores, KEPT_CLASSES, axis=-1)[..., :KEPT_CLASSES]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, -1), axis=-1), -1)
        return cls(np.take_along_axis(scores, best, -1), best)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        ids = [part.class_ids for part in parts if part.class_ids is not None]
        return cls(np.concatenate([part.values for part in parts]), np.concatenate(ids) if ids else None)

    def of_class(self, class_id: int) -> np.ndarray:
        """One class's probabilities [rows, tasks]; 0 where it was not among those kept."""
        if self.class_ids is None:
            return self.values[..., class_id]
        return (self.values * (self.class_ids == class_id)).sum(axis=-1)

    def mean(self, start: int, stop: int, classes: int) -> np.ndarray:
        """[classes] The mean of detection over these rows."""
        values = self.values[start:stop, 0]
        if self.class_ids is None:
            return values.mean(axis=0)
        return np.bincount(self.class_ids[start:stop, 0].ravel(), values.ravel(), classes) / len(values)


@dataclass(frozen=True, repr=False)
class Result:
    """One recording's `scores`, `bouts` and `totals`, which are the tables that `predict` writes.

    Attributes:
        rows: What the model was given.
        detected: The bouts, in rows: hindsight's, or the `live_bouts` if those were asked for.
        live_bouts: Those that a live detector would have given.
        foreseen: What was anticipated at the `shown_horizon`.
        memory: If it was inspected, and the model has one.
        judgement: Where and how the rows differ from those that the model was trained on.
        hindsight: Probabilities [rows, 1, classes] with the whole recording in view, if the bouts come from those.
    """

    name: str
    description: Description
    horizon_seconds: tuple[float, ...]
    rows: Rows
    kept: KeptScores
    detected: Bouts
    live_bouts: Bouts
    foreseen: Bouts
    memory: MemoryViews | None
    judgement: Judgement
    hindsight: KeptScores | None = None

    @property
    def bout_scores(self) -> KeptScores:
        """The probabilities that the bouts were found from."""
        return self.hindsight or self.kept

    @cached_property
    def in_gaps(self) -> np.ndarray:
        """[rows] Where nothing familiar was measured. The scores mean nothing there, and there are no bouts."""
        return in_gaps(self.rows.measured & ~self.judgement.unfamiliar, self.rows.fps)

    @property
    def quality(self) -> dict[str, Any]:
        """How well the recording was measured, and how familiar it is: a line of recordings.csv."""
        rows = self.rows
        unmeasured, unscored = int(in_gaps(rows.measured, rows.fps).sum()), int(self.in_gaps.sum())
        return {
            "video": self.name,
            "seconds": round(len(rows.measured) / rows.fps, 4),
            "missing_share": round(rows.missing_share, 4),
            "unmeasured_seconds": round(unmeasured / rows.fps, 4),
            "unfamiliar_seconds": round((unscored - unmeasured) / rows.fps, 4),
            "distance": round(self.judgement.distance, 2),
            "differs": "; ".join(self.judgement.differs),
        }

    @property
    def gap_seconds(self) -> np.ndarray:
        """[gaps, (start, end)]"""
        return runs_of(self.in_gaps) / self.description.fps

    @property
    def detection(self) -> np.ndarray:
        """Probabilities [rows, classes]."""
        return self.kept.values[:, 0]

    @property
    def anticipation(self) -> np.ndarray:
        """Probabilities [rows, horizons, classes]."""
        return self.kept.values[:, 1:]

    @property
    def seconds(self) -> np.ndarray:
        """[rows] When each row ends."""
        return np.arange(1, len(self.kept.values) + 1) / self.description.fps

    @property
    def duration_seconds(self) -> float:
        return len(self.kept.values) / self.description.fps

    @property
    def shown_horizon(self) -> int:
        return shown_horizon(self.horizon_seconds)

    @cached_property
    def bouts(self) -> pd.DataFrame:
        return bout_table(self.name, self.detected, self.description)

    @property
    def annotations(self) -> pd.DataFrame:
        """The `bouts` as bouts.csv holds them: with the lines that `prepare` needs to take them for labels."""
        return annotation_table(self.name, self.detected, self.in_gaps, self.description)

    @property
    def totals(self) -> pd.DataFrame:
        return total_table(self.name, self.detected, self.in_gaps, self.description)

    def totals_by_bin(self, bin_seconds: float) -> pd.DataFrame:
        """The totals of each stretch of this length from the recording's start. The last may be shorter."""
        return bin_table(self.name, self.detected, self.in_gaps, self.description, bin_seconds)

    @property
    def scores(self) -> pd.DataFrame:
        """A line for each row, stamped with its end: every class now and at each horizon, or the best five.

        A row in a gap has only its time.
        """
        names, class_ids = np.array(self.description.classes, object), self.kept.class_ids
        columns = [("time", self.seconds)]

        def add(name: str, values: np.ndarray) -> None:
            columns.append((name, np.where(self.in_gaps, np.nan, values)))

        for task, when in enumerate(["", *(f" +{seconds:.4g}s" for seconds in self.horizon_seconds)]):
            for place, values in enumerate(self.kept.values[:, task].T):
                if class_ids is None:
                    add(f"{names[place]}{when}", values)
                else:
                    add(f"label {place + 1}{when}", names[class_ids[:, task, place]])
                    add(f"score {place + 1}{when}", values)
        # By place, since a class may be called "time".
        table = pd.DataFrame({place: values for place, (_, values) in enumerate(columns)}, copy=False)
        table.columns = [name for name, _ in columns]
        return table

    def __repr__(self) -> str:
        return f"Result({self.name!r}, {self.duration_seconds:g} s, {len(self.bouts)} bouts)"


def shown_horizon(horizon_seconds: Sequence[float]) -> int:
    """The index of the horizon that pictures show."""
    return int(np.abs(np.subtract(horizon_seconds, SHOWN_HORIZON_SECONDS)).argmin())
