import json

import numpy as np
import pytest

from ssm_hf.events.fitting import fit_events
from ssm_hf.inference.detector import Detector
from ssm_hf.reports.score_tables import print_scores
from ssm_hf.workflows.evaluate import evaluate
from tests.score_builders import echo_case, foresight, one_hot, runs

TARGETS = one_hot(runs((0, 40), (1, 20), (0, 40), (2, 20), (0, 40), (1, 20), (0, 60)), 3)


def test_a_predictor_that_knows_the_labels_finds_and_foresees_every_bout(tmp_path):
    model, shards = echo_case(tmp_path, [(foresight(TARGETS, (0, 4)), TARGETS)], (4,))
    events = evaluate(model, shards, split="test")["events"]
    assert (events["bouts"], events["recall"], events["false_alarms_per_hour"]) == (3, 1, 0)
    assert events["onset_delay_seconds"] == 0
    (horizon,) = events["anticipation"]
    assert (horizon["foreseen"], horizon["lead_seconds"], horizon["baseline"]["foreseen"]) == (1, 1, 0)


def test_delay_misses_and_false_alarms_are_counted_in_scored_time_only(tmp_path):
    said = runs((0, 42), (1, 18), (0, 20), (1, 4), (0, 78), (1, 18), (0, 30), (2, 5), (0, 25))
    targets = TARGETS.copy()
    targets[200:] = -1
    model, shards = echo_case(tmp_path, [(foresight(one_hot(said, 3), (0, 0)), targets)])
    events = evaluate(model, shards, split="test")["events"]
    assert events["recall"] == pytest.approx(2 / 3)
    assert events["onset_delay_seconds"] == 0.5
    assert events["false_alarms_per_hour"] == pytest.approx(3600 / 50)
    assert events["per_class"]["class 2"]["recall"] == events["per_class"]["class 2"]["false_alarms_per_hour"] == 0


def fitted(folder, videos, horizon_rows=(2,)):
    """The detector with rules fitted on these videos, and its scores for them."""
    model, shards = echo_case(folder, videos, horizon_rows, split="validation")
    model.config.events = json.loads(json.dumps(fit_events(Detector(model).score_split(shards, "validation"))))
    return Detector(model), evaluate(model, shards, split="validation")


def noisy(seed, aheads=(0, 2)):
    """Simulated scores that flicker about the truth."""
    targets = np.tile(TARGETS, (10, 1))
    odds = np.random.default_rng(seed).normal(3 * foresight(targets, aheads) - 2.5, 1)
    return 1 / (1 + np.exp(-odds)), targets


@pytest.mark.parametrize("score", [0.05, 0.28])
def test_a_rare_class_is_found_though_a_common_one_always_scores_higher(tmp_path, score):
    targets = one_hot(np.tile(runs((1, 30), (0, 10), (1, 30), (2, 10), (0, 10)), 12), 3)
    scores = foresight(targets, (0, 2)) @ np.array([[1, 0, 0], [0, 1, 0], [0, 1 - score, score]])
    rare = fitted(tmp_path, [(scores, targets)])[1]["events"]["per_class"]["class 2"]
    assert (rare["recall"], rare["onset_delay_seconds"], rare["unwanted_per_hour"]) == (1, 0, 0)


def test_fitting_removes_flicker_without_a_delay(tmp_path):
    targets = np.tile(TARGETS, (20, 1))
    scores = foresight(targets, (0, 2))
    scores[3::20, 0] = np.where(targets[3::20], 0.15, 0.6)
    model, shards = echo_case(tmp_path / "unfitted", [(scores, targets)])
    before, after = evaluate(model, shards)["events"], fitted(tmp_path / "fitted", [(scores, targets)])[1]["events"]
    assert before["false_alarms_per_hour"] > 0 and before["repeats_per_hour"] > 0
    assert (after["recall"], after["onset_delay_seconds"], after["unwanted_per_hour"]) == (1, 0, 0)


def test_point_events_are_not_debounced_away(tmp_path):
    targets = one_hot(np.tile(runs((0, 19), (1, 1)), 5), 2)
    assert fitted(tmp_path, [(foresight(targets, (0, 2)), targets)])[1]["events"]["recall"] == 1


def test_the_stored_trade_off_is_what_its_rules_do_and_is_printed(tmp_path, capsys):
    detector, report = fitted(tmp_path, [noisy(0), noisy(1)])
    shown, record = report["events"]["per_class"]["class 1"]["trade_off"], detector.rules.records[0, 1]
    for rule in shown:
        stored = max(rate for rate in record.trade_off.values() if rate <= rule["limit"])
        assert rule["unwanted_per_hour"] == pytest.approx(stored, abs=0.1)
    assert shown[0]["unwanted_per_hour"] < shown[-1]["unwanted_per_hour"]
    assert shown[0]["recall"] < shown[-1]["recall"]
    print_scores(report)
    assert "N = 30" in capsys.readouterr().out


@pytest.mark.parametrize(("ahead_rows", "expected"), [(4, True), (0, False)])
def test_foresight_is_claimed_only_for_a_predictor_that_has_it(tmp_path, ahead_rows, expected):
    detector, _ = fitted(tmp_path, [noisy(0, (0, ahead_rows)), noisy(1, (0, ahead_rows))], (4,))
    assert [detector.rules.records[1, class_id].shows_foresight for class_id in (1, 2)] == [expected] * 2


@pytest.mark.parametrize(("false_warnings", "foreseen"), [(0, 0), (1, 0.5), (2, 1)])
def test_the_baseline_is_given_as_many_false_alarms(tmp_path, false_warnings, foreseen):
    scores = foresight(TARGETS, (0, 4))
    # Detection stirs before both bouts of class 1, and just as much at two other times.
    scores[[38, 39, 158, 159, 10, 210], 0, 1] = 0.3
    scores[[20, 220][:false_warnings], 1, 1] = 1
    (horizon,) = evaluate(*echo_case(tmp_path, [(scores, TARGETS)], (4,)))["events"]["anticipation"]
    ours = horizon["per_class"]["class 1"]
    assert (ours["foreseen"], ours["baseline"]["foreseen"]) == (1, foreseen)
    assert ours["baseline"]["unwanted_per_hour"] == ours["unwanted_per_hour"] == pytest.approx(60 * false_warnings)


def test_no_match_reaches_into_the_next_video_and_a_bout_under_way_has_no_onset(tmp_path):
    quiet, busy = one_hot(runs((0, 20)), 2), one_hot(runs((1, 10), (0, 10)), 2)
    videos = [(foresight(one_hot(runs((0, 19), (1, 1)), 2), (0, 0)), quiet), (foresight(quiet, (0, 0)), busy)]
    events = evaluate(*echo_case(tmp_path, videos))["events"]
    assert (events["bouts"], events["recall"], events["anticipation"][0]["onsets"]) == (1, 0, 0)


def test_nothing_is_fitted_without_validation_videos(tmp_path):
    model, shards = echo_case(tmp_path, [(foresight(TARGETS, (0, 2)), TARGETS)])
    assert fit_events(Detector(model).score_split(shards, "validation")) == {}
