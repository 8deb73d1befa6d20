"""A checkpoint must be given the video features that it was trained on. Never rewrite the files."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.preparing.as_shards import as_shards
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.video.encoder import load_encoder
from ssm_hf.shards.folds import Fold
from tests.builders import tiny_model
from tests.lab_builders import HEADER, write_rows
from tests.recording_builders import processor_for, write_video

STORED = Path(__file__).parent / "video"
VIDEO, ENCODER = STORED / "square.mp4", str(STORED.resolve() / "encoder")


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    load_encoder.cache_clear()
    yield
    load_encoder.cache_clear()


def described(version):
    extractor = {"kind": "video", "version": version, "source_fps": None, "encoder": ENCODER, "revision": None}
    return Description(("a",), 4.0, {"rgb": 128, "flow": 124}, extractor=extractor)


def test_each_version_gives_the_rows_that_it_gave():
    for version in (1, 2):
        rows = stored_processor(described(version)).process(VIDEO).features
        np.testing.assert_allclose(rows, np.load(STORED / f"version{version}.npy"), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["whole", "followed", "tracked"])
def test_version_3_gives_the_rows_that_it_gave(monkeypatch, name):
    monkeypatch.chdir(STORED.with_name("video3"))
    stored = json.loads(Path("descriptions.json").read_text())[name]
    rows = stored_processor(Description.from_dict(stored)).process(stored["file"]).features
    # Another processor may round a pixel at a subject's outline the other way.
    assert np.isclose(rows, np.load(f"{name}.npy"), rtol=0.01, atol=0.01).mean() > 0.99


def test_new_shards_have_version_3_and_no_later_one_is_made():
    extractor = processor_for([VIDEO], encoder=ENCODER).extractor
    described(3).require_match(replace(described(3), extractor=extractor), "model", "data")
    assert processor_for([VIDEO], streams=["flow"]).extractor["version"] == 1
    with pytest.raises(InputError, match="video, version 4"):
        stored_processor(described(4))


def test_a_model_of_version_1_is_scored_on_version_1_and_fine_tuned_on_the_newest(tmp_path):
    (source := tmp_path / "videos").mkdir()
    shutil.copy(VIDEO, source)
    labels = write_rows(tmp_path / "t.csv", [HEADER, ("square", 0, 0.5, "a")])
    data = ssm_hf.prepare(source, tmp_path / "data", labels=labels, encoder=ENCODER)
    description = replace(described(1), classes=("background", "a"), background_class=0)
    model, rows = tiny_model(description), np.load(STORED / "version1.npy")
    shards = Fold(as_shards(data, like=description), {"square": "test"})
    np.testing.assert_allclose(shards.features(shards.videos[0]), rows, rtol=1e-3, atol=1e-3)
    assert not np.allclose(ssm_hf.Shards.open(data).features(shards.videos[0]), rows, rtol=1e-3, atol=1e-3)
    assert ssm_hf.evaluate(model, data, split="train")["videos"] == 1
    tuned = ssm_hf.train(data, tmp_path / "tuned", start_from=model, settings={"max_steps": 1, "window_rows": 4})
    assert ssm_hf.Detector.from_pretrained(tuned).processor.version == 3
    write_video(source / VIDEO.name)
    with pytest.raises(InputError, match=r"needs version 1 .*square\.mp4 is not at hand"):
        ssm_hf.evaluate(model, data, split="train")
