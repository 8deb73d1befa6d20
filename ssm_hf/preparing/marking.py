"""From segments to the labels of rows.

A row takes the labels active at its last frame. A point event, or a segment too short to be met, marks the row that it
falls in.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssm_hf.formats.annotations.segment import UNSCORED_LABEL, Segment
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.row_labels import EVERY_CLASS, RowLabels

# Times are usually written to the millisecond: frame 1397 at 30 a second is at 46.5666… s, and is written 46.567.
ROUNDING_SECONDS = 0.00051


def in_seconds(segment: Segment, rows: Rows) -> Segment:
    """Frame numbers go through each frame's own time, since a camera's rate may vary."""

    def time_of(frame: float) -> float:
        beyond = frame - len(rows.frame_seconds)
        return (
            rows.duration_seconds + beyond * rows.frame_length_seconds
            if beyond >= 0
            else float(rows.frame_seconds[int(frame)])
        )

    if segment.unit != "frames":
        return segment
    return replace(segment, start=time_of(segment.start), end=time_of(segment.end), unit="seconds")


def mark_rows(segments: Sequence[Segment], class_ids: Mapping[str, int], clock: Rows) -> RowLabels:
    """The labels of one recording, from segments in seconds. Labels without an id, such as background, mark nothing."""
    ids = {**class_ids, UNSCORED_LABEL: EVERY_CLASS}
    segments = [segment for segment in segments if segment.label in ids]
    times = np.array([(segment.start, segment.end) for segment in segments]).reshape(-1, 2)
    labels = np.array([ids[segment.label] for segment in segments], np.int64)
    active = np.array([segment.scored and segment.label != UNSCORED_LABEL for segment in segments], bool)

    slack = min(ROUNDING_SECONDS, clock.frame_length_seconds / 4)
    spans = np.searchsorted(clock.last_frame_seconds, times - slack)
    rows = len(clock.last_frame_seconds)
    # An unscored instant between two rows' last frames takes nothing from what is known of either.
    unmet = active & (spans[:, 0] == spans[:, 1])
    falls_in = np.minimum((times[unmet].mean(axis=1) + slack) * clock.fps, rows).astype(np.int64)
    spans[unmet] = falls_in[:, None] + [0, 1]

    marked, unscored = (RowLabels.from_spans(rows, _joined(spans[which], labels[which])) for which in (active, ~active))
    return RowLabels(rows, marked.active, unscored.active)


def first_overlap(
    segments: Iterable[Segment], margin_seconds: float = 3 * ROUNDING_SECONDS
) -> tuple[Segment, Segment] | None:
    """Two segments of one recording, with different labels, that hold at once. Those that merely touch do not."""
    longest: Segment | None = None
    for segment in sorted(segments, key=lambda segment: (segment.start, segment.end, segment.label)):
        if longest is not None and segment.label != longest.label and segment.start < longest.end - margin_seconds:
            return longest, segment
        if longest is None or segment.end > longest.end:
            longest = segment
    return None


def _joined(spans: np.ndarray, labels: np.ndarray) -> list[tuple[int, int, int]]:
    """(first row, row after the last, class id), with no row twice, so that repeated segments cost no memory."""
    joined: list[tuple[int, int, int]] = []
    for label, start, stop in sorted(zip(labels.tolist(), *spans.T.tolist(), strict=True)):
        if joined and joined[-1][2] == label and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(stop, joined[-1][1]), label
        else:
            joined.append((start, stop, label))
    return joined
