"""Between the table of labels and the labels of rows.

A row takes the labels active at its last frame. A point event, or a bout too short to be met, marks the row that it
falls in.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ssm_hf.description import Description
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.label_table import BOUT, ROUNDING_SECONDS, SPOT_CHECK, TRUTH, UNSCORED, WATCHED, Line, uncovered
from ssm_hf.shards.row_labels import EVERY_CLASS, RowLabels


def training_labels(lines: Sequence[Line], times: Rows, description: Description, one_a_row: bool) -> RowLabels:
    """What a recording's rows are taught and scored against. `one_a_row` parts exclusive bouts in a row."""
    labels = mark_rows(lines, description.label_ids, times)
    if one_a_row and not description.multi_label:
        labels, _ = labels.exclusive(description.background_class, description.ignored_class)
    hidden = in_gaps(times.measured, times.fps)
    for start, stop in row_spans([line for line in lines if (line.use, line.kind) == (SPOT_CHECK, WATCHED)], times):
        hidden[start:stop] = True
    return labels.without(hidden).with_background(description.background_class)


def mark_rows(lines: Iterable[Line], label_ids: Mapping[str, int], times: Rows, use: str = TRUTH) -> RowLabels:
    """What the lines of this use say of each row. A label without an id marks nothing."""
    lines = [line for line in lines if line.use == use and (line.label is None or line.label in label_ids)]
    spans: dict[str, list] = {WATCHED: [], BOUT: [], UNSCORED: []}
    for line, (start, stop) in zip(lines, row_spans(lines, times), strict=True):
        spans[line.kind].append((start, stop, EVERY_CLASS if line.label is None else label_ids[line.label]))
    rows = len(times.measured)
    unwatched = uncovered(0, rows, sorted(span[:2] for span in spans[WATCHED]))
    unscored = RowLabels.from_spans(rows, [*spans[UNSCORED], *((*span, EVERY_CLASS) for span in unwatched)])
    return RowLabels(rows, RowLabels.from_spans(rows, spans[BOUT]).active, unscored.active)


def row_spans(lines: Sequence[Line], times: Rows) -> list[list[int]]:
    """For each line, its first row and the row after its last."""
    seconds = np.array([(line.start, line.end) for line in lines]).reshape(-1, 2)
    slack, rows = min(ROUNDING_SECONDS, times.frame_length_seconds / 4), len(times.measured)
    spans = np.where(seconds >= times.duration_seconds, rows, times.last_frame_seconds.searchsorted(seconds - slack))
    unmet = np.array([line.kind == BOUT for line in lines], bool) & (spans[:, 0] == spans[:, 1])
    falls_in = np.minimum((seconds[unmet].mean(axis=1) + slack) * times.fps, rows).astype(np.int64)
    spans[unmet] = falls_in[:, None] + [0, 1]
    return spans.tolist()


def lines_of(name: str, labels: RowLabels, description: Description) -> list[Line]:
    """The lines that give these labels to rows that are each one frame."""
    names, rate = list(description.label_ids), description.fps
    # Where it is alone, the background follows from the time having been watched.
    is_alone = np.bincount(np.r_[labels.active[:, 0], labels.unscored[:, 0]], minlength=labels.rows) == 1
    implied = is_alone[labels.active[:, 0]] & (labels.active[:, 1] == description.background_class)
    bouts, unscored = (RowLabels(labels.rows, p).spans().tolist() for p in (labels.active[~implied], labels.unscored))
    watched = uncovered(0, labels.rows, ((start, stop) for start, stop, i in unscored if i == EVERY_CLASS))
    return [
        *(Line(name, start / rate, stop / rate, WATCHED) for start, stop in watched),
        *(Line(name, start / rate, stop / rate, BOUT, names[i]) for start, stop, i in bouts),
        *(Line(name, start / rate, stop / rate, UNSCORED, names[i]) for start, stop, i in unscored if i != EVERY_CLASS),
    ]
