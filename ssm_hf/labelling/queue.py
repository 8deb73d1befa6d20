"""The clips that may still be offered."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ssm_hf.events.tables import row_seconds
from ssm_hf.formats.spool import block_rows
from ssm_hf.guessing.clips import clip_edges, clip_means
from ssm_hf.guessing.summaries import Summaries
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.label_table import (
    OTHER_RATER,
    ROUNDING_SECONDS,
    SPOT_CHECK,
    TRUTH,
    UNSCORED,
    Line,
    joined_spans,
)
from ssm_hf.shards.store import Shards

COLUMNS = ["video", "start", "end"]


class Queue:
    """Every recording cut into clips, which are numbered through. Masks and arrays here are [clips].

    Attributes:
        recordings: The number of each clip's recording.
        offered, offered_to_check: Whether it was given as a suggestion, and as a spot check.
    """

    def __init__(self, shards: Shards) -> None:
        self.stored, self._row_rate = shards.recordings, shards.description.fps
        edges = [clip_edges(each.rows, self._row_rate) for each in self.stored]
        self.recordings = np.repeat(np.arange(len(edges)), [len(own) - 1 for own in edges])
        self._firsts = self.recordings.searchsorted(np.arange(len(edges) + 1))
        self._rows = np.concatenate([np.column_stack([own[:-1], own[1:]]) for own in edges])
        measured = [~in_gaps(shards.measured(each), self._row_rate)[:, None] for each in self.stored]
        shares = np.concatenate([clip_means(*pair)[:, 0] for pair in zip(measured, edges, strict=True)])
        self._is_measured = shares > 0
        longest, lengths = np.array([own[1] for own in edges])[self.recordings], np.diff(self._rows)[:, 0]
        may_teach = np.array([each.split in ("train", "validation") for each in self.stored])[self.recordings]
        self._is_fit = may_teach & (shares * lengths > longest / 2)
        self.offered, self.offered_to_check = np.zeros((2, len(shares)), bool)

    def to_label(self, shards: Shards, behaviour: str | None) -> np.ndarray:
        """The numbers of the clips to suggest. For one `behaviour`, also those watched before it was looked for."""
        free = self._is_fit & ~self.offered & ~self.offered_to_check
        for number, recording in enumerate(self.stored):
            if lines := shards.lines.get(recording.name):
                own = free[self._firsts[number] : self._firsts[number + 1]]
                seen = self._touched(number, (x for x in lines if x.label is None and x.use != OTHER_RATER))
                if behaviour:
                    again = (x for x in lines if (x.kind, x.label, x.use) == (UNSCORED, behaviour, TRUTH))
                    seen &= ~self._touched(number, again) | self._checked(number, lines)
                own &= ~seen
        return np.flatnonzero(free)

    def to_check(self, shards: Shards) -> np.ndarray:
        """Every measured row lies in one clip, so drawing clips evenly draws rows evenly."""
        checked = [self._checked(number, shards.lines.get(each.name, ())) for number, each in enumerate(self.stored)]
        return np.flatnonzero(self._is_measured & ~self.offered_to_check & ~np.concatenate(checked))

    def table(self, clips: Sequence[int] | np.ndarray) -> pd.DataFrame:
        clips = np.asarray(clips, np.int64)
        start, end = row_seconds(self._rows[clips], self._row_rate).T
        names = pd.array([self.stored[number].name for number in self.recordings[clips]], "str")
        return pd.DataFrame(dict(zip(COLUMNS, (names, start, end), strict=True)))

    def distances(self, summaries: Summaries, summary: np.ndarray) -> np.ndarray:
        """How far the summary in the middle of each clip is from this one."""
        firsts = np.array([summaries.places[each.name].start for each in self.stored])
        middles = (self._rows.sum(axis=1) - 1) // 2
        points = firsts[self.recordings] + middles // summaries.step_rows
        blocks = np.array_split(points, 1 + len(points) // block_rows(summaries.values))
        return np.concatenate([np.linalg.norm(summaries.values[block] - summary, axis=1) for block in blocks])

    def _checked(self, number: int, lines: Iterable[Line]) -> np.ndarray:
        return self._touched(number, (line for line in lines if line.use == SPOT_CHECK))

    def _touched(self, number: int, lines: Iterable[Line]) -> np.ndarray:
        """Which clips of this recording share time with some line."""
        spans = np.reshape(joined_spans(lines), (-1, 2))
        start, end = self._rows[self._firsts[number] : self._firsts[number + 1]].T / self._row_rate
        slack = 2 * ROUNDING_SECONDS
        return spans[:, 0].searchsorted(end - slack) > spans[:, 1].searchsorted(start + slack)
