import json

import numpy as np
import pytest

from ssm_hf.events.fitting import fit_events
from ssm_hf.inference.detector import Detector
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


def test_fitting_finds_a_timid_class_and_removes_flicker(tmp_path):
    scores = foresight(TARGETS, (0, 2)) * [1, 0.9, 0.28]
    scores[[10, 25, 80, 140, 220], :, 1] = 0.9
    scores[[50, 170], :, 1] = 0
    model, shards = echo_case(tmp_path, [(scores, TARGETS)], split="validation")
    before = evaluate(model, shards, split="validation")["events"]
    model.config.events = json.loads(json.dumps(fit_events(Detector(model).score_split(shards, "validation"))))
    after = evaluate(model, shards, split="validation")["events"]
    assert before["recall"] < 1 and before["false_alarms_per_hour"] > 0 and before["repeats_per_hour"] > 0
    assert (after["recall"], after["false_alarms_per_hour"], after["repeats_per_hour"]) == (1, 0, 0)
    assert model.config.events["class 2"] == {
        "threshold": 0.25,
        "anticipation_thresholds": [0.25],
        "on_rows": 1,
        "off_rows": 1,
    }


def test_point_events_are_not_debounced_away(tmp_path):
    targets = one_hot(np.tile(runs((0, 19), (1, 1)), 5), 2)
    model, shards = echo_case(tmp_path, [(foresight(targets, (0, 2)), targets)], split="validation")
    assert fit_events(Detector(model).score_split(shards, "validation"))["class 1"]["on_rows"] == 1


def test_nothing_is_fitted_without_validation_videos(tmp_path):
    model, shards = echo_case(tmp_path, [(foresight(TARGETS, (0, 2)), TARGETS)])
    assert fit_events(Detector(model).score_split(shards, "validation")) == {}
