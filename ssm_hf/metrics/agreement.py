"""How well predicted bouts agree with true ones: row by row, bout by bout, and in total time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ssm_hf.bouts import Bouts, runs_of
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.metrics.segmentation import score_segmentation
from ssm_hf.shards.row_labels import EVERY_CLASS, RowLabels
from ssm_hf.shards.store import Shards


@dataclass(frozen=True)
class Truth:
    """One recording's true `bouts`, and the spans in which each action class was `scored`. Nothing else counts."""

    bouts: Bouts
    scored: Bouts

    @classmethod
    def of(cls, labels: RowLabels, description: Description) -> Self:
        rows, ids = labels.unscored.T
        known = np.ones(labels.rows, bool)
        known[rows[ids == EVERY_CLASS]] = False
        known[labels.active[labels.active[:, 1] == description.ignored_class, 0]] = False
        spans = []
        for class_id in description.action_classes:
            scored = known.copy()
            scored[rows[ids == class_id]] = False
            spans += [(start, stop, class_id) for start, stop in runs_of(scored).tolist()]
        return cls(Bouts.from_spans(labels.spans()), Bouts.from_spans(spans)).within(Bouts.from_spans(spans))

    def within(self, spans: Bouts) -> Self:
        """With all that lies outside `spans` left unscored."""
        return type(self)(self.bouts.within(spans), self.scored.within(spans))


@dataclass(frozen=True)
class Counts:
    """Arrays [..., action classes] that add up over recordings, and from which every score follows.

    Attributes:
        right_rows: Those that are both true and predicted.
        miscounted_rows: By how many the predicted rows of a recording are more or fewer than its true ones.
        matched_bouts: Pairs of a true and a predicted bout whose intersection is over half of their union.
        found_bouts: True bouts of which one predicted bout covers over half.
        false_bouts: Predicted bouts that find none.
    """

    scored_rows: np.ndarray
    true_rows: np.ndarray
    predicted_rows: np.ndarray
    right_rows: np.ndarray
    miscounted_rows: np.ndarray
    true_bouts: np.ndarray
    predicted_bouts: np.ndarray
    matched_bouts: np.ndarray
    found_bouts: np.ndarray
    false_bouts: np.ndarray

    @classmethod
    def of(cls, pairs: Iterable[tuple[Truth, Bouts]], description: Description) -> Self:
        """[recordings, action classes], from each recording's truth and predicted bouts."""
        parts = (vars(cls._of_one(truth, predicted, description)).values() for truth, predicted in pairs)
        return cls(*map(np.stack, zip(*parts, strict=True)))

    @classmethod
    def _of_one(cls, truth: Truth, predicted: Bouts, description: Description) -> Self:
        """Unscored rows cut a predicted bout as they cut a true one."""
        true, predicted = truth.bouts, predicted.within(truth.scored)
        of_true, of_predicted, shared = true.overlaps(predicted)
        matched = 2 * shared.rows > true.rows[of_true] + predicted.rows[of_predicted] - shared.rows
        found = 2 * shared.rows > true.rows[of_true]

        def by_class(class_id: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(class_id, weights, len(description.classes))[description.action_classes].astype(np.int64)

        true_rows, predicted_rows = (by_class(each.class_id, each.rows) for each in (true, predicted))
        return cls(
            scored_rows=by_class(truth.scored.class_id, truth.scored.rows),
            true_rows=true_rows,
            predicted_rows=predicted_rows,
            right_rows=by_class(shared.class_id, shared.rows),
            miscounted_rows=np.abs(predicted_rows - true_rows),
            true_bouts=by_class(true.class_id),
            predicted_bouts=by_class(predicted.class_id),
            matched_bouts=by_class(shared.class_id[matched]),
            found_bouts=by_class(shared.class_id[found]),
            false_bouts=by_class(np.delete(predicted.class_id, of_predicted[found])),
        )

    def total(self, weights: np.ndarray | None = None) -> Self:
        """The sum over recordings, each taken `weights` [..., recordings] times."""
        return type(self)(*(v.sum(axis=0) if weights is None else weights @ v for v in vars(self).values()))

    def class_scores(self) -> dict[str, np.ndarray]:
        """Each [..., action classes], and NaN where nothing defines it."""
        return {
            "row_precision": ratio(self.right_rows, self.predicted_rows),
            "row_recall": ratio(self.right_rows, self.true_rows),
            "row_f1": ratio(2 * self.right_rows, self.true_rows + self.predicted_rows),
            "bout_precision": ratio(self.matched_bouts, self.predicted_bouts),
            "bout_recall": ratio(self.matched_bouts, self.true_bouts),
            "bout_f1": ratio(2 * self.matched_bouts, self.true_bouts + self.predicted_bouts),
            "time_error_per_recording": ratio(self.miscounted_rows, self.true_rows),
            "time_error": ratio(np.abs(self.predicted_rows - self.true_rows), self.true_rows),
            "found": ratio(self.found_bouts, self.true_bouts),
            "false": ratio(self.false_bouts, self.true_bouts),
        }

    def overall_scores(self) -> dict[str, np.ndarray]:
        """Each [...]. Scores of rows and time are means over the classes, and scores of bouts pool the classes."""
        pooled = Counts(*(values.sum(axis=-1) for values in vars(self).values())).class_scores()
        means = {
            name: ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))
            for name, values in self.class_scores().items()
            if name.startswith(("row_", "time_"))
        }
        return pooled | means


def score_bouts(predicted: Mapping[str, Bouts], shards: Shards, split: str) -> dict[str, Any]:
    """What `evaluate` reports under "bouts" for one view, for any predictor's bouts of each recording, by name."""
    description, recordings = shards.description, shards.split(split)
    if missing := [each.name for each in recordings if each.name not in predicted]:
        raise InputError(f"{missing[0]}: is in the {split} split, so it needs bouts, even if there are none.")
    pairs = [(Truth.of(shards.labels(each), description), predicted[each.name]) for each in recordings]
    return summarise(pairs, description)


def summarise(pairs: Sequence[tuple[Truth, Bouts]], description: Description) -> dict[str, Any]:
    """The scores of all recordings together as JSON values, with "per_class" for each class that occurs."""
    total = Counts.of(pairs, description).total()
    by_class = total.class_scores() | {
        "true_bouts": total.true_bouts,
        "predicted_bouts": total.predicted_bouts,
        "true_seconds": total.true_rows / description.fps,
        "predicted_seconds": total.predicted_rows / description.fps,
    }
    per_class = {
        name: {key: _json(values[index]) for key, values in by_class.items()}
        for index, name in enumerate(description.action_names)
        if total.true_rows[index] or total.predicted_rows[index]
    }
    overall = {key: _json(value) for key, value in total.overall_scores().items()}
    segmentation = score_segmentation([(predicted.within(truth.scored), truth.bouts) for truth, predicted in pairs])
    return overall | segmentation | {"per_class": per_class}


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is no whole."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


def _json(value: np.ndarray) -> float | None:
    return None if np.isnan(value) else value.item()
