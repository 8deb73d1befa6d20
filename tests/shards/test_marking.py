from fractions import Fraction
from itertools import combinations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ssm_hf.processing.rows import Rows
from ssm_hf.shards.label_table import Line, first_overlap
from ssm_hf.shards.marking import mark_rows

FRAMES = 120
bouts = st.lists(st.tuples(st.integers(0, FRAMES + 10), st.integers(0, 25), st.sampled_from("ab")), max_size=6)


def bout(start, end, label):
    return Line("v", start, end, "bout", label)


@settings(max_examples=200)
@given(bouts, st.sampled_from([(30, 10), (25, 4), (30, 30), (24, 5)]))
def test_a_row_takes_its_last_frames_labels_and_no_bout_is_lost(bouts, rates):
    """The oracle counts whole frames, while the table's times are rounded to a millisecond."""
    fps, rate = rates
    rows = FRAMES * rate // fps
    lasts = [max(frame for frame in range(FRAMES) if frame * rate // fps == row) for row in range(rows)]
    expected = set()
    for start, length, label in bouts:
        met = [row for row, last in enumerate(lasts) if start <= last < start + length]
        falls_in = int((start + Fraction(length, 2)) * rate / fps)
        expected |= {(row, " ab".index(label)) for row in met or [falls_in] if row < rows}

    clock = Rows(
        rate,
        np.empty((rows, 0)),
        np.ones(rows, bool),
        np.array(lasts) / fps,
        np.arange(FRAMES) / fps,
        FRAMES / fps,
        fps,
    )
    lines = [bout(round(start / fps, 3), round((start + n) / fps, 3), label) for start, n, label in bouts]
    assert set(map(tuple, mark_rows(lines, {"a": 1, "b": 2}, clock).active.tolist())) == expected


@settings(max_examples=200)
@given(bouts)
def test_labels_overlap_only_if_they_hold_at_once(bouts):
    lines = [bout(start, start + length, label) for start, length, label in bouts]
    clash = any(a.label != b.label and a.start < b.end and b.start < a.end for a, b in combinations(lines, 2))
    assert (first_overlap(lines) is not None) == clash


def test_a_millisecond_of_rounding_is_no_overlap():
    assert first_overlap([bout(0, 1.667, "a"), bout(1.666, 2, "b")]) is None
