"""A checkpoint must be given the video features that it was trained on. Never rewrite the files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.video.encoder import load_encoder
from tests.recording_builders import processor_for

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


def test_new_shards_have_version_2_unless_an_older_model_needs_1():
    for asked, version in ((None, 2), (1, 1)):
        extractor = processor_for([VIDEO], encoder=ENCODER, features_version=asked).extractor
        described(version).require_match(replace(described(version), extractor=extractor), "model", "data")
    assert processor_for([VIDEO], streams=["flow"]).extractor["version"] == 1
    with pytest.raises(InputError, match="again with --features-version 1"):
        described(1).require_match(described(2), "model", "data")
    with pytest.raises(InputError, match="--features-version 3: the newest for a video is 2"):
        processor_for([VIDEO], features_version=3)
    with pytest.raises(InputError, match="video, version 3"):
        stored_processor(described(3))
