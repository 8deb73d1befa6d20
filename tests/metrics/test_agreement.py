import json
from itertools import groupby

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from ssm_hf.bouts import Bouts
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.metrics.agreement import Truth, score_bouts
from ssm_hf.metrics.comparison import Comparison, count_confusion
from ssm_hf.shards.row_labels import RowLabels
from tests.score_builders import echo_case, one_hot, runs


def shards_of(folder, targets, **fields):
    return echo_case(folder, [(np.zeros((len(each), 2, each.shape[1])), each) for each in targets], **fields)[1]


def row_sets(active):
    return [{row for row, _ in run} for on, run in groupby(enumerate(active), lambda pair: pair[1]) if on]


@pytest.mark.parametrize("seed", range(4))
def test_scores_agree_with_scikit_learn_and_with_comparing_every_pair(tmp_path, seed):
    """Overlapping labels, cells that are unscored, and an ignored last class."""
    rng = np.random.default_rng(seed)
    targets = [rng.choice(np.int8([-1, 0, 1]), (n, 4), p=[0.15, 0.55, 0.3]).repeat(5, axis=0) for n in (40, 1, 25)]
    guesses = [np.roll(each != 0, 1, axis=0) ^ (rng.random(each.shape) < 0.1) for each in targets]
    shards = shards_of(tmp_path, targets, ignored_class=3, multi_label=True)
    scores = score_bouts({f"v{i}": Bouts.of(guess) for i, guess in enumerate(guesses)}, shards, "test")

    # An unscored row between the videos keeps their bouts apart.
    truth = np.concatenate([np.pad(each, ((0, 1), (0, 0)), constant_values=-1) for each in targets])
    guess = np.concatenate([np.pad(each, ((0, 1), (0, 0))) for each in guesses])
    rows, errors, matched, found, false, true_bouts, all_bouts = [], [], 0, 0, 0, 0, 0
    for i in (1, 2):
        scored = (truth[:, i] >= 0) & (truth[:, 3] != 1)
        rows.append(precision_recall_fscore_support(truth[scored, i], guess[scored, i], average="binary")[:3])
        errors.append(abs(guess[scored, i].sum() / truth[scored, i].sum() - 1))
        true, predicted = row_sets((truth[:, i] == 1) & scored), row_sets(guess[:, i] & scored)
        matched += sum(len(t & p) / len(t | p) > 0.5 for t in true for p in predicted)
        found += sum(any(len(t & p) > len(t) / 2 for p in predicted) for t in true)
        false += sum(not any(len(t & p) > len(t) / 2 for t in true) for p in predicted)
        true_bouts, all_bouts = true_bouts + len(true), all_bouts + len(true) + len(predicted)
    assert [scores[f"row_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(np.mean(rows, axis=0))
    assert scores["per_class"]["class 2"]["row_recall"] == pytest.approx(rows[1][1])
    assert scores["time_error"] == pytest.approx(np.mean(errors))
    assert scores["bout_f1"] == pytest.approx(2 * matched / all_bouts)
    assert (scores["found"], scores["false"]) == pytest.approx((found / true_bouts, false / true_bouts))


def test_exactly_half_is_no_match_and_an_absent_class_has_no_say(tmp_path):
    shards = shards_of(tmp_path, [one_hot(runs((0, 2), (1, 4), (0, 2)), 3)])
    scores = score_bouts({"v0": Bouts.from_spans([(2, 4, 1)])}, shards, "test")
    assert [scores[key] for key in ("bout_f1", "found", "false", "time_error")] == [0, 0, 1, 0.5]
    assert scores["row_f1"] == pytest.approx(2 / 3) and list(scores["per_class"]) == ["class 1"]


def test_predicting_nothing_scores_nothing_and_a_missing_video_is_named(tmp_path):
    shards = shards_of(tmp_path, [one_hot([0, 1, 1], 2)])
    scores = json.loads(json.dumps(score_bouts({"v0": Bouts.from_spans([])}, shards, "test"), allow_nan=False))
    assert [scores[key] for key in ("row_f1", "row_precision", "bout_f1", "time_error")] == [0, None, 0, 1]
    with pytest.raises(InputError, match="v0: is in the test split"):
        score_bouts({}, shards, "test")


def test_overlapping_alarms_share_a_row_of_the_confusion_matrix():
    description = Description(("background", "a", "b"), 4, {"features": 1}, background_class=0)
    truth = Truth.of(RowLabels.from_spans(20, [(0, 10, 1)]), description)
    comparison = Comparison(None, truth, {"live": Bouts.from_spans([(0, 12, 1), (6, 12, 2)])})
    assert count_confusion([comparison], "live", description).tolist() == [[8, 2, 0], [0, 0, 0], [1, 1, 8]]
