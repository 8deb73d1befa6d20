"""The alarms that rules raise on a split, beside its true bouts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ssm_hf.bouts import BoutFinder
from ssm_hf.events.debouncer import Debouncer
from ssm_hf.events.sweep import ON_THRESHOLDS, ThresholdSweep
from ssm_hf.metrics.alarms import Matches, match_alarms, match_warnings
from ssm_hf.metrics.precision import UNSCORED
from ssm_hf.metrics.split import SplitScores
from ssm_hf.shards.store import StoredRecording

# People disagree about a bout's edges, and a point event is over before any causal detector can be sure of it.
TOLERANCE_SECONDS = 1.0
# A split's recordings share one time line, on which each starts this far from the next. No match reaches across.
SPACING_ROWS = 2**32
_NO_RISES = np.zeros((0, 3), int)


@dataclass(frozen=True)
class Alarms:
    """What one `Debouncer` or `ThresholdSweep` did in a split. A level is an on threshold's index; 0 for a debouncer.

    Attributes:
        rises: By task and class, [alarms, 3]: a scored row, and the range of levels that switched on there.
        bouts: By class, [bouts, 2]: the first row of each true bout and the row after it.
        hours: [classes]: for how long each was scored, since a stretch may be unscored for one class only.
    """

    rises: dict[tuple[int, int], np.ndarray]
    bouts: dict[int, np.ndarray]
    hours: np.ndarray
    row_rate: float

    def matches(self, task: int, class_id: int, ahead_rows: int = 0, level: int = 0) -> Matches:
        """How a task's alarms fared: as detections, or with `ahead_rows` as warnings."""
        rows, low, high = self.rises.get((task, class_id), _NO_RISES).T
        start, stop = self.bouts.get(class_id, np.zeros((0, 2), int)).T
        alarms, tolerance = rows[(low <= level) & (level < high)], max(1, round(TOLERANCE_SECONDS * self.row_rate))
        if not ahead_rows:
            return match_alarms(alarms, start, stop, tolerance, tolerance)
        under_way = int((start % SPACING_ROWS == 0).sum())
        return match_warnings(alarms, start, stop, ahead_rows + tolerance, tolerance, under_way)

    def by_level(self, task: int, class_id: int, ahead_rows: int = 0) -> list[Matches]:
        """The `matches` at each level of a sweep. Levels that raised the same alarms share the work."""
        changes = {0, *np.unique(self.rises.get((task, class_id), _NO_RISES)[:, 1:]).tolist()}
        matches: list[Matches] = []
        for level in range(len(ON_THRESHOLDS)):
            matches.append(self.matches(task, class_id, ahead_rows, level) if level in changes else matches[-1])
        return matches

    def classes(self, task: int) -> list[int]:
        """Those that have a bout, or an alarm in this task."""
        return sorted({*self.bouts, *(class_id for its_task, class_id in self.rises if its_task == task)})


def raise_alarms(split_scores: SplitScores, makers: Sequence[Callable[[], Debouncer | ThresholdSweep]]) -> list[Alarms]:
    """Walk through the split once, with a new debouncer or sweep from each of `makers` for every recording."""
    row_rate, classes = split_scores.description.fps, len(split_scores.description.classes)
    origins = {recording: index * SPACING_ROWS for index, recording in enumerate(split_scores.recordings)}
    scored_rows, spans, *rises = zip(
        *split_scores.map("Finding alarms", lambda each: _walk(split_scores, each, origins[each], makers)), strict=True
    )
    bouts, hours = _grouped(spans), np.sum(scored_rows, axis=0) / row_rate / 3600
    by_place = [{divmod(cell, classes): rows for cell, rows in _grouped(each).items()} for each in rises]
    return [Alarms(each, bouts, hours, row_rate) for each in by_place]


def _walk(
    split_scores: SplitScores, recording: StoredRecording, origin: int, makers: Sequence[Callable]
) -> list[np.ndarray]:
    """Each class's scored rows, a table of the true bouts, and for each debouncer or sweep a table of its rises."""
    classes, measured = len(split_scores.description.classes), split_scores.judged(recording)
    truth, scored_rows, debouncers = BoutFinder(classes), np.zeros(classes, int), [make() for make in makers]
    lasts = np.zeros((len(makers), 1 + len(split_scores.horizon_rows), classes), np.int8)
    rises = [[np.zeros((0, 4), int)] for _ in makers]
    for start, chunk in split_scores.chunks(recording):
        scores, stop = chunk.stacked(), start + len(chunk)
        targets = split_scores.targets(recording, start, stop)
        scored = targets != UNSCORED
        truth.add(targets == 1)
        scored_rows += scored.sum(axis=0)
        for debouncer, last, found in zip(debouncers, lasts, rises, strict=True):
            levels = debouncer.run(scores, measured[start:stop])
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
