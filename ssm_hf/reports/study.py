"""The tables that a reviewer asks for, from the true and predicted bouts of scored recordings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts, cut_at_edges, edges_of
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.tables import bout_table, row_seconds
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL
from ssm_hf.metrics.agreement import Counts
from ssm_hf.metrics.comparison import VIEWS, Comparison, count_agreement, count_confusion
from ssm_hf.metrics.intervals import compare_totals, draw_weights, with_intervals
from ssm_hf.metrics.raters import compare_raters
from ssm_hf.shards.folds import subject_of
from ssm_hf.shards.store import Shards

HUMAN = "human"
MAX_CLASSES = 1000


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
    """

    shards: Shards
    comparisons: Sequence[Comparison]
    split: str | None = None
    fold_of: Mapping[str, int] = field(default_factory=dict)
    training: Mapping[str, object] = field(default_factory=dict)

    @property
    def description(self) -> Description:
        return self.shards.description

    @cached_property
    def counts(self) -> dict[str, Counts]:
        """[recordings, action classes] for each view."""
        return {view: count_agreement(self.comparisons, view, self.description) for view in VIEWS}

    @property
    def confusion_labels(self) -> list[str]:
        background = self.description.background_class
        return [
            *self.description.action_names,
            BACKGROUND_LABEL if background is None else self.description.classes[background],
        ]

    def seconds(self) -> dict[str, float]:
        """How long "all" the recordings are, and in how much a class was "scored", and "every_class" was.

        Time that was scored and has no true bout is "background".
        """
        rows = np.zeros(4)
        for each in self.comparisons:
            edges = edges_of(each.truth.scored, each.truth.bouts)
            scored, true = (
                bouts.active_at(edges[:-1, None], self.description.action_classes)
                for bouts in (each.truth.scored, each.truth.bouts)
            )
            kinds = scored.any(axis=1), scored.all(axis=1), scored.any(axis=1) & ~true.any(axis=1)
            rows += [each.video.rows, *(np.diff(edges)[kind].sum() for kind in kinds)]
        return dict(zip(("all", "scored", "every_class", "background"), rows / self.description.fps, strict=True))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Each by the name of its file. One that has nothing to say is left out."""
        weights, names = _weights(self.comparisons), self.description.action_names
        totals = (
            pd.DataFrame({"scorer": view, "label": names, **compare_totals(counts, self.description.fps, weights)})
            for view, counts in self.counts.items()
        )
        tables = {
            "summary": _joined(self._overall(view, counts, weights) for view, counts in self.counts.items()),
            "classes": _joined(self._by_class(view, counts, weights) for view, counts in self.counts.items()),
            "recordings": self._by_recording(),
            "recording_classes": self._by_recording_and_class(),
            "totals": _joined(totals),
            "confusion": _joined(map(self._confusion, VIEWS)),
            "rows": _joined(map(self._rows, self.comparisons)),
            "bouts": _joined(map(self._bouts, self.comparisons)),
        }
        return tables | ({"folds": self._by_fold()} if self.fold_of else {}) | self._raters()

    def _overall(self, scorer: str, counts: Counts, weights: np.ndarray) -> pd.DataFrame:
        scores = {name: values[:, None] for name, values in counts.total(weights).overall_scores().items()}
        return pd.DataFrame({"scorer": scorer, "recordings": weights.shape[1], **with_intervals(scores)})

    def _by_class(self, scorer: str, counts: Counts, weights: np.ndarray) -> pd.DataFrame:
        columns = self._amounts(counts.total()) | with_intervals(counts.total(weights).class_scores())
        return pd.DataFrame({"scorer": scorer, "label": self.description.action_names, **columns})

    def _amounts(self, counts: Counts) -> dict[str, np.ndarray]:
        rows = {"scored": counts.scored_rows, "true": counts.true_rows, "predicted": counts.predicted_rows}
        seconds = {f"{name}_seconds": values / self.description.fps for name, values in rows.items()}
        bouts = {"true": counts.true_bouts, "predicted": counts.predicted_bouts, "matched": counts.matched_bouts}
        return seconds | {f"{name}_bouts": values for name, values in bouts.items()}

    def _by_recording(self) -> pd.DataFrame:
        videos = [each.video for each in self.comparisons]
        known: dict[str, list] = {"video": [v.name for v in videos], "group": [v.group or "" for v in videos]}
        if self.fold_of:
            known["fold"] = [self.fold_of[video.name] for video in videos]
        return _joined(
            pd.DataFrame(
                {"scorer": view, **known, "scored_seconds": counts.scored_rows.max(axis=1) / self.description.fps}
                | counts.overall_scores()
            )
            for view, counts in self.counts.items()
        )

    def _by_recording_and_class(self) -> pd.DataFrame:
        videos, names = [each.video.name for each in self.comparisons], self.description.action_names
        known = {"video": np.repeat(videos, len(names)), "label": np.tile(names, len(videos))}
        columns = {view: self._amounts(counts) | counts.class_scores() for view, counts in self.counts.items()}
        return _joined(
            pd.DataFrame({"scorer": view, **known} | {name: values.ravel() for name, values in own.items()})
            for view, own in columns.items()
        )

    def _by_fold(self) -> pd.DataFrame:
        fold_of = np.array([self.fold_of[each.video.name] for each in self.comparisons])
        folds = np.unique(fold_of)
        members = (folds[:, None] == fold_of).astype(np.int64)
        known = {"fold": folds, "recordings": members.sum(axis=1)}
        return _joined(
            pd.DataFrame({"scorer": view, **known} | counts.total(members).overall_scores())
            for view, counts in self.counts.items()
        )

    def _confusion(self, view: str) -> pd.DataFrame:
        counts, labels = count_confusion(self.comparisons, view, self.description), np.array(self.confusion_labels)
        true, predicted = np.nonzero(counts)
        rows = counts[true, predicted]
        cells = {"true": labels[true], "predicted": labels[predicted], "rows": rows}
        return pd.DataFrame({"scorer": view, **cells, "seconds": rows / self.description.fps})

    def _rows(self, comparison: Comparison) -> pd.DataFrame:
        """Every scored row of each class, with neighbours that are alike joined in one line."""
        everyone, fps = _everyone(comparison), self.description.fps
        alike = cut_at_edges(comparison.truth.scored, *everyone.values())
        return pd.DataFrame(
            {"video": comparison.video.name, "label": np.array(self.description.classes, object)[alike.class_id]}
            | {"start": row_seconds(alike.start, fps), "end": row_seconds(alike.stop, fps)}
            | {"first_row": alike.start, "rows": alike.rows}
            | {name: bouts.active_at(alike.start, alike.class_id).astype(int) for name, bouts in everyone.items()}
        )

    def _bouts(self, comparison: Comparison) -> pd.DataFrame:
        name, scored = comparison.video.name, comparison.truth.scored
        table = _joined(
            bout_table(name, bouts.within(scored), self.description).assign(scorer=scorer)
            for scorer, bouts in _everyone(comparison).items()
        )
        return table[["scorer", "video", "start", "end", "label", "duration"]]

    def _raters(self) -> dict[str, pd.DataFrame]:
        """Each other rater, and the model on just what that rater scored."""
        overall, by_class = [], []
        for rater, shared in compare_raters(self.shards, self.comparisons).items():
            weights = _weights(shared)
            for scorer in (rater, *VIEWS):
                counts = count_agreement(shared, scorer, self.description)
                overall.append(self._overall(scorer, counts, weights).assign(shared_with=rater))
                by_class.append(self._by_class(scorer, counts, weights).assign(shared_with=rater))
        tables = {"raters": overall, "rater_classes": by_class}
        return {name: _joined(parts).set_index("shared_with").reset_index() for name, parts in tables.items() if parts}


def _everyone(comparison: Comparison) -> dict[str, Bouts]:
    return {HUMAN: comparison.truth.bouts} | comparison.predicted


def _weights(comparisons: Sequence[Comparison]) -> np.ndarray:
    return draw_weights([subject_of(each.video) for each in comparisons])


def _joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
