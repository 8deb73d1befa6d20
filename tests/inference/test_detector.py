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
from ssm_hf.inference import torch_runtime
from tests.builders import tiny_model
from tests.recording_builders import walk, write_dlc

RAT = Path(__file__).parents[2] / "model_cards" / "ssm-rat-social"
STORED = Path(__file__).parents[1] / "stored" / "format1"


def test_a_path_an_array_and_a_list_give_what_predict_writes_and_leave_no_file(tmp_path):
    detector = Detector.from_pretrained(RAT)
    path = write_dlc(tmp_path / "pair.csv", walk(900, 2, 5), detector.processor.keypoints)
    result = detector(path)
    assert list(tmp_path.iterdir()) == [path]
    assert len(result.bouts)

    written = ssm_hf.predict(RAT, path, tmp_path / "out").folder
    for name, table in (("bouts", result.bouts), ("totals", result.totals), ("scores/pair", result.scores)):
        pd.testing.assert_frame_equal(pd.read_csv(written / f"{name}.csv"), table, check_dtype=False, atol=1e-5)
    again, from_rows = detector([str(path), result.rows.features])
    np.testing.assert_array_equal(again.anticipation, result.anticipation)
    np.testing.assert_array_equal(from_rows.detection, result.detection)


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
        np.testing.assert_array_equal(detector(several)[1].detection, expected)
        np.testing.assert_array_equal(pipe(several)[1]["detection"], expected)
        np.testing.assert_array_equal(processor(several)["features"][1], features[1])
