import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from ssm_hf.errors import InputError
from ssm_hf.metrics.precision import average_precisions, mean_average_precision

WORKED_TARGETS = np.array([1, 0, 1, 0, 0, 0, 1, 0])[:, None]
WORKED_SCORES = np.linspace(0.9, 0.2, 8)[:, None]


def test_worked_values():
    assert mean_average_precision(WORKED_SCORES, WORKED_TARGETS) == pytest.approx(0.6984127)
    assert mean_average_precision(WORKED_SCORES, WORKED_TARGETS, calibrated=True) == pytest.approx(0.7749288)


def test_thumos_drops_ambiguous_rows_background_and_absent_classes():
    targets, scores = np.zeros((8, 22), int), np.zeros((8, 22))
    for row, active in enumerate([[0], [5, 8], [8], [21], [0], [8, 21], [5, 8], [0]]):
        targets[row, active] = 1
    scores[:, 5] = [0.10, 0.70, 0.05, 0.90, 0.40, 0.20, 0.30, 0.02]
    scores[:, 8] = [0.35, 0.20, 0.60, 0.08, 0.15, 0.01, 0.50, 0.25]
    assert mean_average_precision(scores, targets, background_class=0, ignored_class=21) == pytest.approx(0.85)


@given(seed=st.integers(0, 10**6), rows=st.integers(1, 200), levels=st.sampled_from([1, 3, 10**6]))
def test_agrees_with_scikit_learn_with_ties_and_unscored_rows(seed, rows, levels):
    rng = np.random.default_rng(seed)
    scores, targets = rng.integers(levels, size=(rows, 3)) / levels, rng.integers(-1, 2, (rows, 3))
    plain, calibrated = average_precisions(scores, targets), average_precisions(scores, targets, calibrated=True)
    assert list(plain) == [i for i in range(3) if (targets[:, i] == 1).any()]
    for i in plain:
        truth, score = targets[targets[:, i] >= 0, i], scores[targets[:, i] >= 0, i]
        balance = np.where(truth, 1, truth.sum() / max((truth == 0).sum(), 1))
        assert plain[i] == pytest.approx(average_precision_score(truth, score))
        assert calibrated[i] == pytest.approx(average_precision_score(truth, score, sample_weight=balance))


def test_no_positive_row_has_no_score():
    assert mean_average_precision(np.ones((3, 2)), np.zeros((3, 2))) is None


@pytest.mark.parametrize(
    ("scores", "targets", "cause"),
    [([0.1, 0.2], [0, 1], "rows, classes"), ([[np.nan]], [[1]], "NaN"), ([[0.5]], [[2]], "Targets must be")],
)
def test_bad_arrays_are_refused(scores, targets, cause):
    with pytest.raises(InputError, match=cause):
        mean_average_precision(scores, targets)


def test_plain_metrics_and_the_debouncer_need_no_heavy_library():
    code = (
        "import sys, ssm_hf.metrics.precision, ssm_hf.metrics.recall, ssm_hf.events.debouncer;"
        "print(sorted({'torch', 'evaluate', 'datasets'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
