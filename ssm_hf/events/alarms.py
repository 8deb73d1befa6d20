"""The alarms that rules raise on a split, beside its true bouts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ssm_hf.bouts import BoutFinder
from ssm_hf.events.ladder import RUNGS
from ssm_hf.metrics.alarms import Matches, match_alarms, match_warnings
from ssm_hf.metrics.precision import UNSCORED
from ssm_hf.metrics.split import SplitScores
from ssm_hf.shards.store import Video

# People disagree about a bout's edges, and a point event is over before any causal detector can be sure of it.
TOLERANCE_SECONDS = 1.0
# A split's videos share one time line, on which each starts this far from the next. No match reaches across.
VIDEO_SPACING_ROWS = 2**32
_NO_RISES = np.zeros((0, 3), int)


class Switch(Protocol):
    """A `Debouncer`, or a `Ladder` of them."""

    def run(self, scores: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """[rows, lanes, classes]: at how many of its rungs each class is on."""


@dataclass(frozen=True)
class Alarms:
    """What one switch did in a split.

    Attributes:
        rises: By lane and class, [alarms, 3]: a scored row, and the range of rungs that switched on there.
        bouts: By class, [bouts, 2]: the first row of each true bout and the row after it.
        hours: [classes]: for how long each was scored, since a stretch may be unscored for one class only.
    """

    rises: dict[tuple[int, int], np.ndarray]
    bouts: dict[int, np.ndarray]
    hours: np.ndarray
    fps: float

    def matches(self, lane: int, class_id: int, ahead_rows: int = 0, rung: int = 0) -> Matches:
        """How a lane's alarms fared: as detections, or with `ahead_rows` as warnings."""
        rows, low, high = self.rises.get((lane, class_id), _NO_RISES).T
        start, stop = self.bouts.get(class_id, np.zeros((0, 2), int)).T
        alarms, tolerance_rows = rows[(low <= rung) & (rung < high)], max(1, round(TOLERANCE_SECONDS * self.fps))
        if not ahead_rows:
            return match_alarms(alarms, start, stop, tolerance_rows, tolerance_rows)
        under_way = int((start % VIDEO_SPACING_ROWS == 0).sum())
        return match_warnings(alarms, start, stop, ahead_rows + tolerance_rows, tolerance_rows, under_way)

    def by_rung(self, lane: int, class_id: int, ahead_rows: int = 0) -> list[Matches]:
        """The `matches` of each rung of a `Ladder`. Rungs that raised the same alarms share the work."""
        changes = {0, *np.unique(self.rises.get((lane, class_id), _NO_RISES)[:, 1:]).tolist()}
        matches: list[Matches] = []
        for rung in range(len(RUNGS)):
            matches.append(self.matches(lane, class_id, ahead_rows, rung) if rung in changes else matches[-1])
        return matches

    def classes(self, lane: int) -> list[int]:
        """Those that have a bout, or an alarm in this lane."""
        return sorted({*self.bouts, *(class_id for its_lane, class_id in self.rises if its_lane == lane)})


def raise_alarms(split_scores: SplitScores, switches: Sequence[Callable[[], Switch]]) -> list[Alarms]:
    """Walk through the split once, with a new switch of each kind for every video."""
    description = split_scores.shards.description
    origins = {video: i * VIDEO_SPACING_ROWS for i, video in enumerate(split_scores.shards.split(split_scores.split))}
    videos = split_scores.videos("Finding alarms")
    mine = [_follow(split_scores, video, origins[video], [new() for new in switches]) for video in videos]
    scored_rows, spans, *rises = zip(*split_scores.processes.gather(mine), strict=True)
    hours, classes = np.sum(scored_rows, axis=0) / description.fps / 3600, len(description.classes)
    bouts = _grouped(spans)
    return [
        Alarms({divmod(cell, classes): rows for cell, rows in _grouped(each).items()}, bouts, hours, description.fps)
        for each in rises
    ]


def _follow(split_scores: SplitScores, video: Video, origin: int, switches: list[Switch]) -> list[np.ndarray]:
    """Each class's scored rows, a table of the true bouts, and for each switch a table of its rises."""
    classes, measured = len(split_scores.shards.description.classes), split_scores.shards.measured(video)
    truth, scored_rows = BoutFinder(classes), np.zeros(classes, int)
    lasts = np.zeros((len(switches), 1 + len(split_scores.horizon_rows), classes), np.int8)
    rises = [[np.zeros((0, 4), int)] for _ in switches]
    for start, chunk in split_scores.chunks(video):
        scores, stop = chunk.stacked(), start + len(chunk)
        targets = split_scores.targets(video, start, stop)
        scored = targets != UNSCORED
        truth.add(targets == 1)
        scored_rows += scored.sum(axis=0)
        for switch, last, found in zip(switches, lasts, rises, strict=True):
            levels = switch.run(scores, measured[start:stop])
            before = np.concatenate([last[None, : levels.shape[1]], levels[:-1]])
            rose = np.flatnonzero((levels > before) & scored[:, None])
            rows, cells = np.divmod(rose, levels[0].size)
            found.append(np.column_stack([cells, origin + start + rows, before.flat[rose], levels.flat[rose]]))
            last[: levels.shape[1]] = levels[-1]
    bouts = truth.bouts()
    spans = np.column_stack([bouts.class_id, origin + bouts.start, origin + bouts.stop])
    return [scored_rows, spans, *map(np.concatenate, rises)]


def _grouped(tables: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
    """The other columns by the first, in the order of the second."""
    table = np.concatenate(tables)
    table = table[np.lexsort((table[:, 1], table[:, 0]))]
    keys, starts = np.unique(table[:, 0], return_index=True)
    return dict(zip(keys.tolist(), np.split(table[:, 1:], starts)[1:], strict=True))
