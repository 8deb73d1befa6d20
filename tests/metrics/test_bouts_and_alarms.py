from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.bouts import BoutFinder
from ssm_hf.metrics.alarms import Matches, match_alarms, match_warnings


@given(seed=st.integers(0, 10**6), rows=st.integers(0, 60), chunk=st.integers(1, 70))
def test_bouts_are_the_runs_however_the_rows_are_cut(seed, rows, chunk):
    scores = np.random.default_rng(seed).random((rows, 3))
    finder = BoutFinder(3)
    for start in range(0, rows, chunk):
        finder.add(scores[start : start + chunk] > 0.4, scores[start : start + chunk])
    expected = [
        (class_id, run[0], run[-1] + 1, scores[run, class_id].mean())
        for class_id in range(3)
        for run in [list(run) for on, run in groupby(range(rows), lambda row: scores[row, class_id] > 0.4) if on]  # noqa: B023
    ]
    bouts = finder.bouts()
    found = np.column_stack([bouts.class_id, bouts.start, bouts.stop, bouts.mean_score])
    assert found == pytest.approx(np.reshape(expected, (-1, 4)))


START, STOP = np.array([10, 50, 90]), np.array([20, 60, 91])


def test_alarms_are_found_repeated_or_false():
    matches = match_alarms(np.array([0, 12, 16, 40, 93]), START, STOP, early_rows=4, late_rows=4)
    assert matches == Matches(bouts=3, delay_rows=(2, 3), false_alarms=2, repeats=1)


def test_a_detector_that_is_always_on_finds_nothing():
    assert match_alarms(np.array([0]), START, STOP, 4, 4) == Matches(bouts=3, false_alarms=1)


def test_one_alarm_finds_one_bout():
    assert match_alarms(np.array([11]), np.array([10, 13]), np.array([12, 15]), 4, 4).delay_rows == (1,)


def test_only_a_warning_before_the_onset_foresees_it():
    matches = match_warnings(np.array([7, 30, 50]), START, STOP, early_rows=8, late_rows=4)
    assert matches == Matches(bouts=3, delay_rows=(-3,), false_alarms=1)


def test_a_second_warning_of_one_bout_is_unwanted():
    assert match_warnings(np.array([4, 7, 15]), START, STOP, early_rows=8, late_rows=4).unwanted == 2
