"""A stream's state that a release saved must go on as it would have then. Never rewrite the files."""

from pathlib import Path

import numpy as np
import pytest

import ssm_hf

STREAMS = Path(__file__).parent / "streams"


@pytest.mark.parametrize(
    ("kind", "model", "label"),
    [
        ("pose", "../format2/default", "walk"),
        ("pose", "../format2/default.onnx", "walk"),
        ("rows", "../format2/default", "walk"),
        ("sensors", "sensors", "groom"),
    ],
)
def test_a_saved_stream_goes_on_with_its_rows_scores_and_refractory_time(kind, model, label):
    expected, trigger = np.load(STREAMS / "expected.npz"), ssm_hf.Trigger(label, 0, 3600, threshold=1e-9)
    detector = ssm_hf.LiveDetector(STREAMS / model, [trigger], ready_made=kind == "rows")
    detector.load_state(STREAMS / f"{kind}.safetensors")
    readings = [each for frame in expected[f"{kind}_frames"] for each in detector.step(frame, source="left")]
    assert [each.row for each in readings] == expected[f"{kind}_rows"].tolist()
    scores = [list(each.detection.values()) for each in readings]
    np.testing.assert_allclose(scores, expected[f"{kind}_scores"], atol=1e-3)
    assert not any(each.fired for each in readings)
