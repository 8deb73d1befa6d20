"""The guesses of one refit: those of the trees, of an earlier model, or of both."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.guessing.clips import CLIP_SECONDS, clip_edges, clip_means
from ssm_hf.guessing.summaries import Summaries
from ssm_hf.guessing.trees import MOST_EXAMPLES, Examples, Trees
from ssm_hf.inference.detector import Detector
from ssm_hf.shards.behaviours import BehaviourEdits
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.remade import in_version_of
from ssm_hf.shards.store import Shards, StoredRecording

TAUGHT_SPLITS = ("train", "validation")
# With this much of a behaviour labelled, the trees count as much as an earlier model.
EVEN_SECONDS = 30


class Evidence:
    """All that the guesses are made from, beside the labels. It is slow to make, and is made once.

    Attributes:
        scores: An earlier model's probabilities [rows, its behaviours] for each recording.
        gaps: [rows] for each recording.
    """

    def __init__(self, shards: Shards, model: Detector | None) -> None:
        self.behaviours = model.description.action_names if model else []
        self.gaps = {each.name: in_gaps(shards.measured(each), shards.description.fps) for each in shards.recordings}
        self.scores = {}
        if model:
            rows, actions = rows_for(model, shards), model.description.action_classes
            for each in shards.recordings:
                chunks = model.runtime.finished_scores(rows.features(each))
                self.scores[each.name] = np.concatenate([chunk[:, actions] for chunk in chunks])
        self.summaries = Summaries(shards, shards.recordings, self.scores)


def rows_for(model: Detector, shards: Shards) -> Shards:
    """The shards as the model reads them, whatever its classes are."""
    rows = in_version_of(model.description, shards)
    replace(model.description, classes=rows.description.classes).require_match(
        rows.description, model.name, shards.name
    )
    return rows


def columns_as(values: np.ndarray, names: list[str], wanted: list[str], edits: BehaviourEdits) -> np.ndarray:
    """From [n, names] to [n, wanted]. Behaviours that were merged since are added up, and new ones are 0."""
    keys, today = list(map(label_key, wanted)), edits.names_of(names)
    sources = [label_key(name if label_key(name) in keys else today[name]) for name in names]
    return np.minimum(values @ np.equal.outer(np.array(sources, object), np.array(keys, object)).astype(np.float32), 1)


class Guesses:
    """They never change, so that any thread may read them.

    Attributes:
        shards: With the labels that they were made from.
        clip_scores: [clips, behaviours] for each recording.
    """

    def __init__(self, shards: Shards, evidence: Evidence, seed: int) -> None:
        self.shards, self.evidence, self._seed = shards, evidence, seed
        self.behaviours, summaries = shards.description.action_names, evidence.summaries
        self.examples = Examples.of(shards, summaries, TAUGHT_SPLITS)
        seconds = (self.examples.targets == 1).sum(axis=0) * summaries.step_rows / summaries.row_rate
        self.trees = Trees(summaries, self.examples, seed) if seconds.any() else None
        self._by_point = self.trees.guesses(not shards.description.multi_label) if self.trees else {}
        self.exist = bool(self.trees or evidence.scores)
        is_known = self._of_model(np.ones((1, len(evidence.behaviours)), np.float32))[0]
        self._model_shares = (is_known * EVEN_SECONDS / (EVEN_SECONDS + seconds)).astype(np.float32)
        self.clip_scores = {
            each.name: clip_means(self.of(each), clip_edges(each.rows, summaries.row_rate))
            for each in shards.recordings
        }

    def of(self, recording: StoredRecording) -> np.ndarray:
        """Probabilities [rows, behaviours]. They are 0 where nothing was measured."""
        scores, evidence = np.zeros((recording.rows, len(self.behaviours)), np.float32), self.evidence
        if self.trees:
            scores = evidence.summaries.by_row(recording, self._by_point[recording.name])
        if evidence.scores:
            scores += self._model_shares * (self._of_model(evidence.scores[recording.name]) - scores)
        scores[evidence.gaps[recording.name]] = 0
        return scores.clip(0, 1)

    @cached_property
    def trees_of_half(self) -> Trees | None:
        """From a random half of the labelled clips, to show what the other half brought."""
        summaries = self.evidence.summaries
        clip_rows = max(1, round(CLIP_SECONDS * summaries.row_rate))
        clips = np.concatenate([summaries.rows_of(each) // clip_rows for each in summaries.recordings])
        numbers = np.cumsum(np.diff(clips, prepend=-1) != 0)[self.examples.points]
        halves = np.random.default_rng(self._seed).permutation(np.unique(numbers))
        half = self.examples[np.isin(numbers, halves[::2])]
        return Trees(summaries, half, self._seed, MOST_EXAMPLES // 2) if self.trees and len(halves) > 1 else None

    def _of_model(self, scores: np.ndarray) -> np.ndarray:
        return columns_as(scores, self.evidence.behaviours, self.behaviours, self.shards.behaviour_edits)
