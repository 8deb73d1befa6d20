"""The tables that a reviewer asks for, from the true and predicted bouts of scored recordings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts, cut_at_edges, edges_of
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.tables import bout_table, row_seconds
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL
from ssm_hf.metrics.agreement import Counts
from ssm_hf.metrics.comparison import Comparison, Views, count_agreement, count_confusion, over_seeds, score_views
from ssm_hf.metrics.intervals import compare_totals, draw_weights, with_intervals
from ssm_hf.metrics.raters import compare_raters
from ssm_hf.metrics.segmentation import SEGMENTATION_SCORES
from ssm_hf.reports.study_measures import HUMAN, measure_tables
from ssm_hf.shards.folds import subject_of
from ssm_hf.shards.store import Shards

MAX_CLASSES = 1000

Columns = dict[str, Any]


def require_bouts(shards: Shards) -> None:
    """Raise now, and not after the training or scoring, if no report can be made of these shards."""
    if shards.segments is not None:
        raise InputError(f"{shards.name}: is scored by segment, and this report is of bouts. Use evaluate --json.")
    if (classes := len(shards.description.action_classes)) > MAX_CLASSES:
        raise InputError(f"{shards.name}: has {classes:,} classes, and the limit for a report is {MAX_CLASSES:,}.")


@dataclass(frozen=True)
class Study:
    """Recordings that were scored as one `split`, or in a cross-validation.

    Attributes:
        fold_of: The fold, from 1, that held each recording out.
        training: What the user asked of training, by option, for the methods.
        seeds: The scores of each seed, if there are several. The `comparisons` are the first one's.
    """

    shards: Shards
    comparisons: Sequence[Comparison]
    split: str | None = None
    fold_of: Mapping[str, int] = field(default_factory=dict)
    training: Mapping[str, object] = field(default_factory=dict)
    seeds: Mapping[int, Views] = field(default_factory=dict)

    @property
    def description(self) -> Description:
        return self.shards.description

    @cached_property
    def scores(self) -> Views:
        return score_views(self.comparisons, self.description)

    @property
    def confusion_labels(self) -> list[str]:
        background, names = self.description.background_class, self.description.action_names
        return [*names, BACKGROUND_LABEL if background is None else self.description.classes[background]]

    def seconds(self) -> dict[str, float]:
        """How long "all" the recordings are, and in how much a class was "scored", and "every_class" was.

        Time that was scored and has no true bout is "background".
        """
        rows, classes = np.zeros(4), self.description.action_classes
        for each in self.comparisons:
            edges = edges_of(each.truth.scored, each.truth.bouts)
            scored, true = (own.active_at(edges[:-1, None], classes) for own in (each.truth.scored, each.truth.bouts))
            kinds = scored.any(axis=1), scored.all(axis=1), scored.any(axis=1) & ~true.any(axis=1)
            rows += [each.recording.rows, *(np.diff(edges)[kind].sum() for kind in kinds)]
        return dict(zip(("all", "scored", "every_class", "background"), rows / self.description.fps, strict=True))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Each by the name of its file. One that has nothing to say is left out."""
        counts = {view: count_agreement(self.comparisons, view, self.description) for view in self.scores}
        weights, labels, row_rate = _weights(self.comparisons), self.description.action_names, self.description.fps

        def by_view(columns: Callable[[Counts], Columns]) -> pd.DataFrame:
            return _joined({"scorer": view} | columns(own) for view, own in counts.items())

        segmentation = {name: [scores[name] for scores in self.scores.values()] for name in SEGMENTATION_SCORES}
        tables = {
            "summary": by_view(lambda own: _overall(own, weights)).assign(**segmentation),
            "classes": by_view(lambda own: self._by_class(own, weights)),
            "recordings": by_view(self._by_recording),
            "recording_classes": by_view(self._by_recording_and_class),
            "totals": by_view(lambda own: {"label": labels} | compare_totals(own, row_rate, weights)),
            "confusion": _joined(map(self._confusion, counts)),
            "rows": _joined(map(self._rows, self.comparisons)),
            "bouts": _joined(map(self._bouts, self.comparisons)),
        }
        if quality := [each.quality for each in self.comparisons if each.quality]:
            tables["quality"] = pd.DataFrame(quality)
        if self.fold_of:
            tables["folds"] = by_view(self._by_fold)
        if self.seeds:
            tables["seeds"] = self._by_seed()
        return tables | measure_tables(self.comparisons, self.description, weights) | self._raters()

    def _by_class(self, counts: Counts, weights: np.ndarray) -> Columns:
        scores = with_intervals(counts.total(weights).class_scores())
        return {"label": self.description.action_names} | self._amounts(counts.total()) | scores

    def _amounts(self, counts: Counts) -> Columns:
        rows = {"scored": counts.scored_rows, "true": counts.true_rows, "predicted": counts.predicted_rows}
        seconds = {f"{name}_seconds": values / self.description.fps for name, values in rows.items()}
        bouts = {"true": counts.true_bouts, "predicted": counts.predicted_bouts, "matched": counts.matched_bouts}
        return seconds | {f"{name}_bouts": values for name, values in bouts.items()}

    def _by_recording(self, counts: Counts) -> Columns:
        recordings = [each.recording for each in self.comparisons]
        known: Columns = {"video": [each.name for each in recordings], "group": [e.group or "" for e in recordings]}
        if self.fold_of:
            known["fold"] = [self.fold_of[each.name] for each in recordings]
        scored_seconds = counts.scored_rows.max(axis=1) / self.description.fps
        return known | {"scored_seconds": scored_seconds} | counts.overall_scores()

    def _by_recording_and_class(self, counts: Counts) -> Columns:
        names, labels = [each.recording.name for each in self.comparisons], self.description.action_names
        columns = {name: values.ravel() for name, values in (self._amounts(counts) | counts.class_scores()).items()}
        return {"video": np.repeat(names, len(labels)), "label": np.tile(labels, len(names))} | columns

    def _by_fold(self, counts: Counts) -> Columns:
        fold_of = np.array([self.fold_of[each.recording.name] for each in self.comparisons])
        members = (np.unique(fold_of)[:, None] == fold_of).astype(np.int64)
        return {"fold": np.unique(fold_of), "recordings": members.sum(axis=1)} | counts.total(members).overall_scores()

    def _by_seed(self) -> pd.DataFrame:
        means, spreads = over_seeds(list(self.seeds.values()))
        lines = [
            {"seed": str(seed), "scorer": view, "label": label} | own
            for seed, views in [("mean", means), ("sd", spreads), *self.seeds.items()]
            for view, scores in views.items()
            for label, own in [("", scores), *scores["per_class"].items()]
        ]
        return pd.DataFrame(lines).drop(columns="per_class")

    def _confusion(self, view: str) -> Columns:
        counts, labels = count_confusion(self.comparisons, view, self.description), np.array(self.confusion_labels)
        true, predicted = np.nonzero(counts)
        rows = counts[true, predicted]
        cells = {"true": labels[true], "predicted": labels[predicted], "rows": rows}
        return {"scorer": view, **cells, "seconds": rows / self.description.fps}

    def _rows(self, comparison: Comparison) -> Columns:
        """Every scored row of each class, with neighbours that are alike joined in one line."""
        everyone, row_rate = _everyone(comparison), self.description.fps
        alike = cut_at_edges(comparison.truth.scored, *everyone.values())
        return (
            {"video": comparison.recording.name, "label": np.array(self.description.classes, object)[alike.class_id]}
            | {"start": row_seconds(alike.start, row_rate), "end": row_seconds(alike.stop, row_rate)}
            | {"first_row": alike.start, "rows": alike.rows}
            | {name: bouts.active_at(alike.start, alike.class_id).astype(int) for name, bouts in everyone.items()}
        )

    def _bouts(self, comparison: Comparison) -> pd.DataFrame:
        name, scored = comparison.recording.name, comparison.truth.scored
        table = _joined(
            bout_table(name, bouts.within(scored), self.description).assign(scorer=scorer)
            for scorer, bouts in _everyone(comparison).items()
        )
        return table[["scorer", "video", "start", "end", "label", "duration"]]

    def _raters(self) -> dict[str, pd.DataFrame]:
        """Each other rater, and the model on just what that rater scored."""
        overall, by_class = [], []
        for rater, shared in compare_raters(self.shards, self.comparisons).items():
            for scorer in shared[0].predicted:
                counts, weights = count_agreement(shared, scorer, self.description), _weights(shared)
                overall.append({"shared_with": rater, "scorer": scorer} | _overall(counts, weights))
                by_class.append({"shared_with": rater, "scorer": scorer} | self._by_class(counts, weights))
        return {"raters": _joined(overall), "rater_classes": _joined(by_class)} if overall else {}


def _overall(counts: Counts, weights: np.ndarray) -> Columns:
    scores = {name: values[:, None] for name, values in counts.total(weights).overall_scores().items()}
    return {"recordings": weights.shape[1], **with_intervals(scores)}


def _everyone(comparison: Comparison) -> dict[str, Bouts]:
    return {HUMAN: comparison.truth.bouts} | comparison.predicted


def _weights(comparisons: Sequence[Comparison]) -> np.ndarray:
    return draw_weights([subject_of(each.recording) for each in comparisons])


def _joined(parts: Iterable[Columns | pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)
