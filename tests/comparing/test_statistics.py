import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ssm_hf.comparing.latency import pseudo_values
from ssm_hf.comparing.statistics import difference_of, holm
from tests.comparing import oracle


@given(st.integers(5, 30), st.integers(0, 1000), st.booleans())
def test_equal_arms_get_scipys_welch_or_paired_test(size, seed, paired):
    first, second = np.random.default_rng(seed).gamma(2, [[[1]], [[3]]], (2, size, 3))
    absent = np.full((0 if paired else size, 3), np.nan)
    ours = difference_of(np.vstack([first, absent]), np.vstack([absent, second]))
    theirs = stats.ttest_rel(first, second) if paired else stats.ttest_ind(first, second, equal_var=False)
    np.testing.assert_allclose(list(ours.test().values()), [theirs.statistic, theirs.df, theirs.pvalue])
    np.testing.assert_allclose([ours.value - ours.reach, ours.value + ours.reach], theirs.confidence_interval())


@pytest.mark.parametrize(("pairs", "alone", "others_alone"), [(7, 4, 1), (3, 2, 2), (1, 4, 4), (10, 0, 1), (0, 5, 20)])
@pytest.mark.parametrize("correlation", [0, 0.8])
def test_intervals_hold_the_truth_however_the_animals_are_paired(pairs, alone, others_alone, correlation):
    own, first, second = np.random.default_rng(0).normal(size=(3, pairs + alone + others_alone, 4000))
    first, second = (np.sqrt(correlation) * own + np.sqrt(1 - correlation) * each for each in (first, second))
    first[pairs + alone :], second[pairs : pairs + alone] = np.nan, np.nan
    difference = difference_of(first + 1, second)
    assert 0.935 < np.mean(np.abs(difference.value - 1) < difference.reach) < 0.985


def test_a_small_arm_of_a_skewed_behaviour_is_not_trusted_for_looking_steady():
    values, is_small = np.random.default_rng(0).gamma(0.4, size=(58, 4000)), np.arange(58)[:, None] < 8
    ours = difference_of(np.where(is_small, values, np.nan), np.where(is_small, np.nan, values)).test()["p"]
    assert (
        np.mean(ours < 0.01)
        <= 0.01
        < 0.03
        < np.mean(stats.ttest_ind(values[:8], values[8:], equal_var=False)[1] < 0.01)
    )


def test_holm_counts_only_the_tests_that_were_made():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])), [0.09, np.nan, 0.04, 0.09, 0.6])


@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=2, max_size=12), st.integers(1, 14))
def test_pseudo_values_are_those_of_scipys_kaplan_meier_curve(waits, limit):
    seconds, seen = (np.array(each) for each in zip(*waits, strict=True))
    ours = pseudo_values(seconds.astype(float), seen, limit)
    np.testing.assert_allclose(ours, oracle.pseudo_values(seconds, seen, limit), atol=1e-9)
