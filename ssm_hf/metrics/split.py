"""A predictor's scores for the recordings of a split, which can be walked through as often as a metric needs."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Self, TypeVar

import numpy as np

from ssm_hf.bars import with_bar
from ssm_hf.description import Description
from ssm_hf.metrics.precision import scored_targets
from ssm_hf.metrics.scores import Scores
from ssm_hf.processes import ALONE, Processes
from ssm_hf.shards.store import Shards, StoredRecording

T = TypeVar("T")

# Up to this many probabilities (256 MB) are kept on disk between walks. Past it the model runs again for each.
MAX_KEPT_SCORES = 2**26


@dataclass(frozen=True)
class SplitScores:
    """Scores beside the truth.

    Attributes:
        horizon_rows: How far ahead each anticipation looks.
        scores_of: Gives a recording's scores, in consecutive chunks.
        processes: Who shares the work.
        show_progress: Whether a walk draws a bar on a terminal.
        unfamiliar_in: Gives the rows of a recording that the predictor cannot judge.
    """

    shards: Shards
    split: str
    horizon_rows: tuple[int, ...]
    scores_of: Callable[[StoredRecording], Iterable[Scores]]
    processes: Processes = ALONE
    show_progress: bool = False
    unfamiliar_in: Callable[[StoredRecording], np.ndarray] | None = None

    @property
    def description(self) -> Description:
        return self.shards.description

    @property
    def recordings(self) -> tuple[StoredRecording, ...]:
        return self.shards.split(self.split)

    @property
    def own_recordings(self) -> list[StoredRecording]:
        """This process's share of them."""
        return self.processes.share(self.recordings, lambda recording: recording.rows)

    def cached(self) -> Self:
        """The same, with each recording scored once, into a mapped temporary file; unless that would be too large."""
        rows = [recording.rows for recording in self.own_recordings]
        starts = dict(zip(self.own_recordings, accumulate(rows, initial=0), strict=False))
        shape = sum(rows), 1 + len(self.horizon_rows), len(self.description.classes)
        if not 0 < math.prod(shape) <= MAX_KEPT_SCORES:
            return self
        with tempfile.TemporaryFile() as file:
            kept = np.asarray(np.memmap(file, np.float32, "w+", shape=shape))

        @cache
        def scores_of(recording: StoredRecording) -> list[Scores]:
            chunks = []
            for start, scores in self.chunks(recording):
                place = kept[starts[recording] + start :][: len(scores)]
                place[:] = scores.stacked()
                chunks.append(Scores(place[:, 0], place[:, 1:]))
            return chunks

        return replace(self, scores_of=scores_of)

    def walk(self, activity: str) -> Iterable[StoredRecording]:
        return with_bar(self.own_recordings, activity) if self.show_progress else self.own_recordings

    def map(self, activity: str, function: Callable[[StoredRecording], T]) -> list[T]:
        """The function's result for every recording, in any order. The processes share the work."""
        return self.processes.gather([function(recording) for recording in self.walk(activity)])

    def chunks(self, recording: StoredRecording) -> Iterator[tuple[int, Scores]]:
        """Each chunk of a recording's scores, with the number of its first row."""
        start = 0
        for scores in self.scores_of(recording):
            yield start, scores
            start += len(scores)

    def judged(self, recording: StoredRecording) -> np.ndarray:
        """bool [rows]: those that may start a bout or an alarm."""
        measured = self.shards.measured(recording)
        return measured if self.unfamiliar_in is None else measured & ~self.unfamiliar_in(recording)

    def targets(self, recording: StoredRecording, start: int, stop: int) -> np.ndarray:
        """int8 [rows, classes], cut at the recording's end, with -1 for all that the protocol does not score."""
        targets = self.shards.targets(recording, start, stop)
        return scored_targets(targets, self.description.background_class, self.description.ignored_class)
