from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoProcessor

import ssm_hf
from tests.builders import tiny_model
from tests.hub_server import Repo, running_hub

STORED = Path(__file__).parents[1] / "stored/format1"


def test_a_format_1_checkpoint_goes_from_a_recording_to_the_detectors_scores():
    model, processor = (auto.from_pretrained(STORED / "default") for auto in (AutoModel, AutoProcessor))
    with torch.no_grad():
        scores = model.probabilities(model(**processor(STORED / "mouse.csv", return_tensors="pt")).logits[0])
    np.testing.assert_allclose(scores, ssm_hf.Detector(model)(STORED / "mouse.csv").detection, atol=1e-5)


def test_a_list_is_padded_on_the_right(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    inputs = AutoProcessor.from_pretrained(tmp_path)([np.full((2, 6), 7), np.ones((3, 6))])
    assert inputs["features"][..., 0].tolist() == [[7, 7, 0], [1, 1, 1]]
    assert inputs["attention_mask"].tolist() == [[1, 1, 0], [1, 1, 1]]


def test_a_saved_processor_opens_alone_and_gives_way_to_a_models_config(tmp_path):
    processor = AutoProcessor.from_pretrained(STORED / "default")
    processor.save_pretrained(tmp_path)
    again = AutoProcessor.from_pretrained(tmp_path)
    assert np.array_equal(*(each(STORED / "mouse.csv")["features"] for each in (processor, again)))
    tiny_model().save_pretrained(tmp_path)
    with pytest.raises(ssm_hf.InputError, match="use ready-made features"):
        AutoProcessor.from_pretrained(tmp_path)(STORED / "mouse.csv")


def test_it_opens_from_the_hub_at_a_revision(tmp_path):
    with running_hub(tmp_path) as hub:
        hub.repos["model", "org/name"] = Repo(True, {"config.json": (STORED / "default/config.json").read_bytes()})
        processor = AutoProcessor.from_pretrained("org/name", revision="v1")
    assert processor.description.classes == ("background", "rear", "walk")
    assert any("/v1" in path for path in hub.requests)
    assert not any("/main" in path for path in hub.requests)
