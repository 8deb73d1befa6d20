import json

import numpy as np
import pytest
import torch
from transformers import pipeline

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.tables.table import read_table
from tests.builders import tiny_model
from tests.hub_server import Repo, running_hub
from tests.recording_builders import processor_for, walk, write_dlc, write_video

TASK = "online-action-detection"


@pytest.mark.parametrize("kind", ["pose", "video"])
def test_a_recording_gives_the_scores_and_bouts_of_predict(kind, tmp_path):
    if kind == "pose":
        path, fps = write_dlc(tmp_path / "cage.csv", walk()), 20
        processor = processor_for([path], fps=30)
    else:
        path, fps = write_video(tmp_path / "cage.mp4"), None
        processor = processor_for([path], streams=["flow"])
    tiny_model(
        Description(("sit", "run"), processor.fps, processor.streams, extractor=processor.extractor)
    ).save_pretrained(tmp_path / "model")
    result = pipeline(TASK, model=tmp_path / "model")(path, fps=fps)

    predicted = ssm_hf.predict(tmp_path / "model", path, tmp_path / "out", fps=fps)
    assert result["bouts"]
    assert result["bouts"] == predicted.bouts.drop(columns="video").to_dict("records")
    table = read_table(tmp_path / "out/scores/cage.csv")
    columns = [0, *map(table.require, result["classes"])]
    np.testing.assert_allclose(np.c_[result["seconds"], result["detection"]], table.numbers(columns), atol=1e-5)


def test_arrays_and_tensors_give_the_models_probabilities():
    model, features = tiny_model(), torch.randn(30, 6).half()
    whole, part = pipeline(TASK, model=model, device="cpu")([features, features[:7].numpy()])
    with torch.no_grad():
        expected = model(features[None]).anticipation_logits[0].softmax(-1)
    np.testing.assert_allclose(whole["anticipation"], expected, atol=1e-6)
    np.testing.assert_allclose(part["anticipation"], expected[:7], atol=1e-5)
    assert whole["horizon_seconds"] == [0.5, 1.0, 2.0]


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (np.ones((5, 7)), {}, r"\[rows, 6\]"),
        (np.ones(6), {}, r"\[rows, 6\]"),
        (np.ones((0, 6)), {}, r"\[rows, 6\]"),
        (np.full((5, 6), np.nan), {}, "is NaN"),
        (np.ones((5, 6)), {"fps": 31}, "ready-made rows must come at"),
        ("cage.npy", {}, "no such file"),
        (np.ones((5, 6)), {"top_k": 1}, "top_k: this pipeline has no such option"),
    ],
)
def test_wrong_input_is_named(given, options, cause):
    with pytest.raises(InputError, match=cause):
        pipeline(TASK, model=tiny_model())(given, **options)


def test_a_saved_pipeline_does_not_ask_for_trust(tmp_path):
    pipeline(TASK, model=tiny_model()).save_pretrained(tmp_path)
    assert "custom_pipelines" not in json.loads((tmp_path / "config.json").read_text())


def test_a_batch_size_changes_no_result():
    given, run = (
        [np.random.default_rng(rows).normal(size=(rows, 6)) for rows in (9, 30, 4)],
        pipeline(TASK, model=tiny_model(), batch_size=2),
    )
    for results in (run(given), run((each for each in given), batch_size=3)):
        for result, features in zip(results, given, strict=True):
            np.testing.assert_allclose(result["detection"], run(features)["detection"], atol=1e-5)


def test_live_gives_the_bouts_of_a_live_detector():
    rule = {"on": 0.01, "off": 0.001, "off_rows": 1}
    eager = {"LABEL_1": {"detection": rule, "anticipation": [rule] * 3}}
    model, features = tiny_model(events=eager), np.random.default_rng(0).normal(size=(80, 6))
    live, later = (
        ssm_hf.Detector(model)(features, live=live).bouts.drop(columns="video").to_dict("records")
        for live in (True, False)
    )
    assert live != later
    assert pipeline(TASK, model=model)(features, live=True)["bouts"] == live
    assert pipeline(TASK, model=model, live=True)([features])[0]["bouts"] == live
    assert pipeline(TASK, model=model, live=True)(features, live=False)["bouts"] == later


def test_it_opens_a_revision_on_a_device(tmp_path):
    tiny_model().save_pretrained(tmp_path / "model")
    with running_hub(tmp_path / "hf-home") as hub:
        hub.repos["model", "org/name"] = Repo(False, {p.name: p.read_bytes() for p in tmp_path.glob("model/*")})
        assert pipeline(TASK, model="org/name", revision="v1", device="cpu").model.device.type == "cpu"
    assert any("/v1" in path for path in hub.requests)
    assert not any("/main" in path for path in hub.requests)
    with pytest.raises(InputError, match="no such device"):
        pipeline(TASK, model=tiny_model(), device="cuda:99")
