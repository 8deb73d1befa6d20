from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf import InputError, Shards
from ssm_hf.description import Description
from ssm_hf.events.bout_fitting import fit_bout_rules
from ssm_hf.events.decoding import BoutDecoder, BoutRules
from ssm_hf.events.stored import read_rules
from ssm_hf.metrics.agreement import score_bouts
from tests.shard_builders import write_toy_shards

THREE = Description(("background", "a", "b"), 10, {"features": 1}, background_class=0)


def rules_in(scores, **config):
    return read_rules(THREE.config_fields() | {"horizon_seconds": []} | config, scores)[1]


def decoded(scores, rules, in_gap=None, chunk_rows=10**6):
    decoder = BoutDecoder(rules, np.zeros(len(scores), bool) if in_gap is None else in_gap)
    for start in range(0, len(scores), chunk_rows):
        decoder.add(scores[start : start + chunk_rows])
    return decoder.bouts()


def spans(bouts):
    return list(zip(bouts.class_id.tolist(), bouts.start.tolist(), bouts.stop.tolist(), strict=True))


@given(st.integers(0, 999), st.integers(1, 10), st.floats(0, 4))
def test_the_bouts_are_the_best_of_all_paths(seed, rows, penalty):
    odds = np.random.default_rng(seed).normal(0, 2, rows)
    best = max(product([0, 1], repeat=rows), key=lambda on: (odds + 0.3) @ on - penalty * np.abs(np.diff(on)).sum())
    bouts = decoded(1 / (1 + np.exp(-odds[:, None])), BoutRules(penalty, np.array([0.3]), exclusive=False))
    assert [row for _, start, stop in spans(bouts) for row in range(start, stop)] == np.flatnonzero(best).tolist()


def test_chunks_give_the_bouts_of_the_whole():
    scores = np.random.default_rng(0).dirichlet(np.ones(3), 3000)
    rules = BoutRules(1.5, np.array([-np.inf, 0.8, 0.8]), exclusive=True)
    assert spans(decoded(scores, rules, chunk_rows=200)) == spans(decoded(scores, rules))
    assert len(decoded(scores, rules).start) > 100


@pytest.mark.parametrize(
    ("exclusive", "expected"), [(False, [(1, 10, 40), (2, 30, 60)]), (True, [(1, 10, 30), (2, 30, 60)])]
)
def test_bouts_start_on_time_and_overlap_only_where_labels_may(exclusive, expected):
    scores = np.full((80, 3), 0.05)
    scores[:, 0], scores[10:40, 1], scores[30:60, 2], scores[20, 1] = 0.9, 0.8, 0.9, 0.2
    assert spans(decoded(scores, BoutRules(5, np.array([-np.inf, 0, 0]), exclusive))) == expected


@pytest.mark.parametrize("chunk_rows", [7, 90])
def test_no_bout_reaches_into_time_that_was_not_measured(chunk_rows):
    scores, rows = np.tile([0.01, 0.98, 0.01], (90, 1)), np.arange(90)
    in_gap = (rows >= 30) & (rows < 40)
    assert spans(decoded(scores, BoutRules.default(THREE), in_gap, chunk_rows)) == [(1, 0, 30), (1, 40, 90)]


def test_stored_rules_hold_only_for_the_scores_that_they_were_fitted_to():
    stored = BoutRules(7, np.array([-np.inf, 0, -0.5]), True).to_config(THREE, "hindsight")
    rules = rules_in("hindsight", bout_rules=stored)
    assert (rules.switch_penalty, rules.biases.tolist()) == (7, [-np.inf, 0, -0.5])
    assert rules_in("live", bout_rules=stored).biases.tolist() == [-np.inf, 0, 0]
    with pytest.raises(InputError, match="bout_rules needs"):
        rules_in("hindsight", bout_rules=stored | {"biases": [1]})


def test_a_format_1_class_is_on_above_its_own_threshold():
    events = {"a": {"threshold": 0.2, "anticipation_thresholds": [], "on_rows": 1, "off_rows": 1}}
    rules = rules_in("live", events=events)
    scores = np.repeat([[0.7, 0.15, 0.15], [0.4, 0.3, 0.3]], 50, axis=0)
    assert spans(decoded(scores, rules)) == [(1, 50, 100)]


def test_fitted_rules_suit_short_bouts_and_lift_a_timid_class(tmp_path):
    shards = Shards.open(write_toy_shards(tmp_path, validation=3, test=3, rows=600, fps=30))

    def scores_of(video):
        odds = np.random.default_rng(video.offset).normal(3 * shards.targets(video) - 1.5, 1) - [0, 0, 0, 1]
        return [1 / (1 + np.exp(-odds))]

    def on_test(rules):
        return score_bouts({v.name: decoded(scores_of(v)[0], rules) for v in shards.split("test")}, shards, "test")

    fitted = fit_bout_rules(shards, "validation", scores_of)
    assert on_test(fitted)["bout_f1"] > 0.9 > on_test(BoutRules.default(shards.description))["bout_f1"]
    assert fitted.biases[3] > 0.05 > abs(fitted.biases[1])


def test_two_classes_that_are_both_on_do_not_flicker():
    scores = np.tile([[0.1, 0.5, 0.4], [0.1, 0.44, 0.46]], (20, 1))
    bouts = decoded(scores, BoutRules(3.0, np.array([-np.inf, 1, 1]), exclusive=True))
    assert (bouts.class_id.tolist(), bouts.rows.tolist()) == ([1], [40])
