from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from transformers import pipeline

import ssm_hf
from ssm_hf import Detector, InputError
from ssm_hf.description import Description
from ssm_hf.events.decoding import BoutRules
from ssm_hf.inference import torch_runtime
from ssm_hf.processing.rows import Rows
from tests.builders import tiny_model
from tests.recording_builders import walk, write_dlc
from tests.score_builders import Echo

RAT = Path(__file__).parents[2] / "model_cards" / "ssm-rat-social"
STORED = Path(__file__).parents[1] / "stored" / "format1"


def test_a_path_an_array_and_a_list_give_what_predict_writes_and_leave_no_file(tmp_path):
    detector = Detector.from_pretrained(RAT)
    path = write_dlc(tmp_path / "pair.csv", walk(900, 2, 5), detector.processor.keypoints)
    result = detector(path)
    assert list(tmp_path.iterdir()) == [path]
    assert len(result.bouts)

    written = ssm_hf.predict(RAT, path, tmp_path / "out").folder
    for name, table in (("bouts", result.annotations), ("totals", result.totals), ("scores/pair", result.scores)):
        pd.testing.assert_frame_equal(pd.read_csv(written / f"{name}.csv"), table, check_dtype=False, atol=1e-5)
    again, from_rows = detector([str(path), result.rows.features])
    np.testing.assert_allclose(again.anticipation, result.anticipation, atol=1e-5)
    np.testing.assert_allclose(from_rows.detection, result.detection, atol=1e-5)


def test_an_export_scores_a_recording_as_its_checkpoint_does():
    exported, whole = (Detector.from_pretrained(STORED / name) for name in ("default.onnx", "default"))
    np.testing.assert_allclose(
        exported(STORED / "mouse.csv").detection, whole(STORED / "mouse.csv").detection, atol=1e-3
    )
    with pytest.raises(InputError, match="needs the checkpoint"):
        ssm_hf.export(exported, "again.onnx")


def with_hindsight():
    model = tiny_model(Description(("a", "b", "c"), 4, {"features": 6}), contrast_rows=4)
    model.hindsight.trained.fill_(1)
    return model


def test_hindsight_in_chunks_equals_the_whole_and_leaves_the_live_scores_alone(monkeypatch):
    model, features = with_hindsight(), np.random.default_rng(0).normal(size=(2500, 6)).astype(np.float16)
    monkeypatch.setattr(torch_runtime, "MAX_CHUNK_ROWS", 700)
    result, live = Detector(model)(features), Detector(model)(features, live=True)
    whole = model.hindsight_logits(torch.from_numpy(features)[None])[0].softmax(-1).detach()
    np.testing.assert_allclose(result.hindsight.values[:, 0], whole, atol=0.01)
    np.testing.assert_array_equal(result.detection, live.detection)
    assert (live.hindsight, result.live_bouts.start.tolist()) == (None, live.detected.start.tolist())


@pytest.mark.parametrize(("trained", "live"), [(1, False), (1, True), (0, False)])
def test_short_recordings_share_calls_of_the_model_and_each_gets_its_own_result(monkeypatch, trained, live):
    monkeypatch.setattr(torch_runtime, "MAX_BATCH_ROWS", 200)
    model, shapes = with_hindsight(), []
    model.hindsight.trained.fill_(trained)
    detector = Detector(model)
    given = [np.random.default_rng(rows).normal(size=(rows, 6)) for rows in (40, 1, 61, 300, 9, 33)]
    alone = [detector(features, live=live) for features in given]
    model.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[:2]))
    for result, expected in zip(detector(given, live=live), alone, strict=True):
        np.testing.assert_allclose(result.kept.values, expected.kept.values, atol=1e-5)
        np.testing.assert_allclose(result.bout_scores.values, expected.bout_scores.values, atol=1e-5)
        pd.testing.assert_frame_equal(result.bouts, expected.bouts, atol=2e-4)
    assert shapes == [(3, 61), (1, 300), (2, 33)]


def test_what_shares_a_call_with_a_recording_has_no_say_in_its_result():
    detector, (own, *others) = Detector(with_hindsight()), np.random.default_rng(0).normal(size=(3, 150, 6))
    results = []
    for first, last in (others, np.zeros((2, 150, 6)), 1e4 * np.array(others)):
        given = [(name, Rows.ready_made(rows, 4)) for name, rows in (("a", first), ("b", own[:40]), ("c", last[:9]))]
        results.append(list(detector.detect_all(given))[1])
    for result in results[1:]:
        np.testing.assert_array_equal(result.kept.values, results[0].kept.values)
        np.testing.assert_array_equal(result.hindsight.values, results[0].hindsight.values)


def test_hindsight_that_was_never_trained_is_not_used():
    model = with_hindsight()
    model.hindsight.reset_parameters()
    assert Detector(model)(np.ones((50, 6))).hindsight is None


def test_recordings_are_taken_as_a_data_set_gives_them():
    model, features = with_hindsight(), np.random.default_rng(0).normal(size=(2, 30, 6)).astype(np.float16)
    detector, pipe = Detector(model), pipeline("online-action-detection", model=model)
    processor, expected = ssm_hf.SSMProcessor(detector.description), detector(features[1]).detection
    data = Dataset.from_dict({"features": features.tolist()})
    uneven = Dataset.from_dict({"features": [features[0, :9].tolist(), features[1].tolist()]})

    one = data[1]["features"]
    np.testing.assert_array_equal(detector(one).detection, expected)
    np.testing.assert_array_equal(pipe(one)["detection"], expected)
    np.testing.assert_array_equal(processor(one)["features"], features[1:])
    for several in (data["features"], data[:]["features"], features, uneven.with_format("numpy")[:]["features"]):
        np.testing.assert_allclose(detector(several)[1].detection, expected, atol=1e-5)
        np.testing.assert_allclose(pipe(several)[1]["detection"], expected, atol=1e-5)
        np.testing.assert_array_equal(processor(several)["features"][1], features[1])


def test_live_bouts_of_exclusive_classes_share_no_row_and_each_alarm_starts_one():
    description = Description(("rest", "a", "b"), 4, {"x": 6}, background_class=0)
    # The alarm for "a" stays on throughout.
    scores = np.tile(np.repeat([[0.1, 0.9, 0], [0, 0.3, 0.7], [0.1, 0.9, 0]], 8, axis=0), 2)

    def live_bouts(description, **settings):
        result = Detector(Echo(description, [2], **settings))(scores, live=True)
        return result.bouts[["label", "start", "end"]].to_numpy().tolist()

    fitted = BoutRules.default(description).to_config(description, "hindsight")
    assert live_bouts(description) == [["a", 0, 2], ["b", 2, 4], ["a", 4, 6]]
    assert live_bouts(description, bout_rules=fitted) == live_bouts(description)
    overlapping, older = (
        [["a", 0, 6], ["b", 2, 4]],
        {key: fitted[key] for key in ("scores", "switch_penalty", "biases")},
    )
    assert live_bouts(replace(description, multi_label=True)) == overlapping
    assert live_bouts(description, bout_rules=older) == overlapping
