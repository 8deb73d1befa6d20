import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.inference.onnx_runtime import OnnxRuntime
from tests.builders import tiny_model

DESCRIPTION = Description(("rest", "walk", "run"), 4, {"rgb": 4, "flow": 2}, background_class=0)
FULL_MEMORY = {"memory_rows": 511, "refit_rows": 32, "memory_size": 32, "projection_size": 16}
HINDSIGHT_WEIGHT = np.float32(0.1234567)


@pytest.fixture(scope="module", params=["default", "paper"])
def exported(request, tmp_path_factory):
    model = tiny_model(DESCRIPTION, preset=request.param, change_input=request.param == "default", **FULL_MEMORY)
    if model.hindsight is not None:
        model.hindsight.trained.fill_(1)
        for weights in model.hindsight.parameters():
            weights.data.fill_(HINDSIGHT_WEIGHT)
    return model, ssm_hf.export(model, tmp_path_factory.mktemp("export") / "model.onnx")


def expected_scores(model, features):
    with torch.no_grad():
        output = model(torch.from_numpy(features))
    return torch.cat([output.detection_logits[:, :, None], output.anticipation_logits], 2).softmax(-1).numpy()


class OnnxStream:
    """Several streams on the file, driven as the manual says."""

    def __init__(self, path):
        self.session, self.state = OnnxRuntime(path).session, {}

    def step(self, row):
        self.state = self.state or {
            part.name: np.zeros((len(row), *part.shape[1:]), np.int64 if "int" in part.type else np.float32)
            for part in self.session.get_inputs()[1:]
        }
        detection, anticipation, *after = self.session.run(None, {"row": row, **self.state})
        self.state = dict(zip(self.state, after, strict=True))
        return detection, anticipation


def step_through(stream, features):
    steps = [stream.step(row) for row in features.swapaxes(0, 1)]
    return np.stack([np.concatenate([now[:, None], ahead], 1) for now, ahead in steps], 1)


def test_matches_pytorch_over_thousands_of_rows_with_identical_runs(exported):
    model, path = exported
    features = np.random.default_rng(0).normal(size=(3, 2500, 6)).astype(np.float32)
    features[1, 300:1200] = features[1, 300]
    features[2] = features[2, 0] + 1e-4 * features[2]
    gaps = np.abs(step_through(OnnxStream(path), features) - expected_scores(model, features)).max((2, 3))
    assert ((gaps < 1e-3).mean(1) >= 0.99).all()
    assert np.median(gaps) < 1e-5


def test_one_stream_resets_alone(exported):
    model, path = exported
    features, stream = np.random.default_rng(1).normal(size=(2, 90, 6)).astype(np.float32), OnnxStream(path)
    step_through(stream, features[:, :21])
    for part in stream.state.values():
        part[0] = 0
    after = step_through(stream, features[:, 21:])
    np.testing.assert_allclose(after[0], expected_scores(model, features[:1, 21:])[0], atol=1e-4)
    np.testing.assert_allclose(after[1], expected_scores(model, features)[1, 21:], atol=1e-4)


def test_uneven_streams_in_a_live_detector_match_pytorch(exported):
    model, path = exported
    rng, detector, found = np.random.default_rng(3), ssm_hf.LiveDetector(path), {name: [] for name in "abcde"}
    features = rng.normal(size=(5, 150, 6)).astype(np.float16).astype(np.float32)
    for _ in range(150):
        rows = {name: own[len(found[name])] for name, own in zip(found, features, strict=True) if rng.random() < 0.7}
        for reading in detector.step_many(rows):
            found[reading.source].append(list(reading.detection.values()))
    for scores, expected in zip(found.values(), expected_scores(model, features), strict=True):
        np.testing.assert_allclose(scores, expected[: len(scores), 0], atol=1e-4)


def test_holds_none_of_hindsights_weights(exported):
    model, path = exported
    assert (model.hindsight is not None) == (model.change is not None)
    stored = path.read_bytes()
    assert any(each.detach().numpy().tobytes() in stored for each in model.parameters() if len(each.unique()) > 4)
    assert HINDSIGHT_WEIGHT.tobytes() not in stored


def test_a_checkpoint_and_its_export_go_on_from_each_others_state(exported, tmp_path):
    model, path = exported
    features, found = np.random.default_rng(4).normal(size=(75, 6)).astype(np.float16).astype(np.float32), []
    for runner, rows in zip((model, path, model), np.split(features, 3), strict=True):
        detector = ssm_hf.LiveDetector(runner)
        if found:
            detector.load_state(tmp_path / "state")
        found += [list(reading.detection.values()) for row in rows for reading in detector.step(row)]
        detector.save_state(tmp_path / "state", overwrite=True)
    np.testing.assert_allclose(found, expected_scores(model, features[None])[0, :, 0], atol=1e-4)


def test_the_memory_is_refitted_only_at_rows_where_that_is_due(exported, tmp_path):
    _, path = exported
    onnx.checker.check_model(path, full_check=True)
    options, stream = onnxruntime.SessionOptions(), OnnxStream(path)
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    stream.session = onnxruntime.InferenceSession(path, options)
    step_through(stream, np.zeros((1, 34, 6), np.float32))
    ran = json.loads(Path(stream.session.end_profiling()).read_text())
    # Only a refit chooses critical frames.
    assert sum(event["args"].get("op_name") == "ArgMax" for event in ran) == 2


def test_carries_the_description_and_no_local_path(exported):
    _, path = exported
    config = OnnxRuntime(path).config
    assert Description.from_config(config) == DESCRIPTION
    assert (config["horizon_rows"], config["horizon_seconds"]) == ([2, 4, 8], [0.5, 1, 2])
    assert b"modeling_ssm.py" not in path.read_bytes()


def test_the_documented_snippet_needs_only_onnxruntime_and_numpy(exported):
    model, path = exported
    features = np.random.default_rng(2).normal(size=(1, 40, 6)).astype(np.float32)
    np.save(path.parent / "rows.npy", features[0])
    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text()
    guard = "import sys; sys.modules.update(torch=None, ssm_hf=None, transformers=None)\n"
    snippet = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    run = subprocess.run([sys.executable, "-c", guard + snippet], cwd=path.parent, capture_output=True, text=True)
    assert run.stdout.split() == [DESCRIPTION.classes[i] for i in expected_scores(model, features)[0, :, 0].argmax(1)]


def test_refuses_to_replace_a_file_or_to_open_a_cut_one(exported, tmp_path):
    model, path = exported
    with pytest.raises(ssm_hf.InputError, match="already exists"):
        ssm_hf.export(model, path)
    (tmp_path / "cut.onnx").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ssm_hf.InputError, match=r"cut\.onnx: is cut off"):
        OnnxRuntime(tmp_path / "cut.onnx")
