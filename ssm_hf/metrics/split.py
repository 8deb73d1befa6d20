"""A predictor's scores for the videos of a split, which can be walked through as often as a metric needs."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Self

import numpy as np

from ssm_hf.bars import with_bar
from ssm_hf.metrics.precision import scored_targets
from ssm_hf.metrics.scores import Scores
from ssm_hf.processes import ALONE, Processes
from ssm_hf.shards.store import Shards, Video

# Up to this many probabilities (256 MB) are kept on disk between walks. Past it the model runs again for each.
MAX_KEPT_SCORES = 2**26


@dataclass(frozen=True)
class SplitScores:
    """Scores beside the truth.

    Attributes:
        horizon_rows: How far ahead each anticipation looks.
        scores_of: Gives a video's scores, in consecutive chunks.
        processes: Who shares the work.
        show_progress: Whether a walk draws a bar on a terminal.
    """

    shards: Shards
    split: str
    horizon_rows: tuple[int, ...]
    scores_of: Callable[[Video], Iterable[Scores]]
    processes: Processes = ALONE
    show_progress: bool = False

    def cached(self) -> Self:
        """The same, with each video scored once, into a mapped temporary file; unless that would be too large."""
        videos = self.processes.share(self.shards.split(self.split), lambda video: video.rows)
        starts = dict(zip(videos, accumulate((video.rows for video in videos), initial=0), strict=False))
        shape = sum(video.rows for video in videos), 1 + len(self.horizon_rows), len(self.shards.description.classes)
        if not 0 < math.prod(shape) <= MAX_KEPT_SCORES:
            return self
        with tempfile.TemporaryFile() as file:
            kept = np.asarray(np.memmap(file, np.float32, "w+", shape=shape))

        @cache
        def scores_of(video: Video) -> list[Scores]:
            chunks = []
            for start, scores in self.chunks(video):
                place = kept[starts[video] + start :][: len(scores)]
                place[:] = scores.stacked()
                chunks.append(Scores(place[:, 0], place[:, 1:]))
            return chunks

        return replace(self, scores_of=scores_of)

    def videos(self, activity: str) -> Iterable[Video]:
        """This process's share of the split."""
        videos = self.processes.share(self.shards.split(self.split), lambda video: video.rows)
        return with_bar(videos, activity) if self.show_progress else videos

    def chunks(self, video: Video) -> Iterator[tuple[int, Scores]]:
        """Each chunk of a video's scores, with the number of its first row."""
        start = 0
        for scores in self.scores_of(video):
            yield start, scores
            start += len(scores)

    def targets(self, video: Video, start: int, stop: int) -> np.ndarray:
        """int8 [rows, classes], cut at the video's end, with -1 for all that the protocol does not score."""
        description = self.shards.description
        targets = self.shards.targets(video, start, stop)
        return scored_targets(targets, description.background_class, description.ignored_class)
