import json
import logging
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import ViTMAEConfig, ViTMAEModel, ViTModel

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.processing.video.encoder import Encoder, load_encoder
from ssm_hf.processing.video.graphs import has_integer_products
from ssm_hf.processing.video.pinning import PinnedEncoder
from tests.builders import scores_of, tiny_model
from tests.recording_builders import moving_square, processor_for, save_tiny_encoder, write_video

WIDE = Path(__file__).parents[1] / "stored" / "video" / "encoder"
needs_integers = pytest.mark.skipif(not has_integer_products(), reason="needs VNNI and the onnx extra")


def load(folder):
    """From a picture to its vector."""
    encoder = Encoder(PinnedEncoder.find(str(folder)), version=3)
    return lambda picture: next(encoder([encoder.resized(picture)[None]]))


@pytest.fixture
def folder(tmp_path):
    return save_tiny_encoder(tmp_path / "encoder")


def test_a_masked_autoencoder_sees_the_whole_picture_the_same_way_each_time(folder):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    ViTMAEModel(ViTMAEConfig(image_size=32, patch_size=16, **sizes)).save_pretrained(folder)
    encoder, picture = load(folder), moving_square(1, 32, 32)[0]
    np.testing.assert_array_equal(encoder(picture), load(folder)(picture))
    for top, left in np.ndindex(2, 2):
        changed = picture.copy()
        changed[16 * top : 16 * top + 16, 16 * left : 16 * left + 16] = 255
        assert (encoder(changed) != encoder(picture)).any()


def test_any_other_encoder_that_draws_random_numbers_is_refused(folder, monkeypatch):
    forward = ViTModel.forward
    monkeypatch.setattr(ViTModel, "forward", lambda self, pixel_values: forward(self, torch.rand_like(pixel_values)))
    with pytest.raises(InputError, match="different rows for the same picture"):
        load(folder)


def test_weights_may_be_missing_only_where_they_are_not_used(folder):
    def drop(part):
        weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
        save_file({name: value for name, value in weights.items() if part not in name}, folder / "model.safetensors")

    drop("pooler")
    assert np.isfinite(load(folder)(moving_square(1)[0])).all()
    drop("cls_token")
    with pytest.raises(InputError, match=r"lacks weights: .*cls_token"):
        load(folder)


@pytest.mark.parametrize(
    ("package", "file", "content"),
    [
        ("timm", "config.json", {"architecture": "resnet18", "pretrained_cfg": {}}),
        ("torchvision", "preprocessor_config.json", {"image_processor_type": "DINOv3ViTImageProcessor"}),
    ],
)
def test_an_encoder_that_needs_another_package_names_it(folder, package, file, content):
    if find_spec(package):
        pytest.skip(f"{package} is installed")
    (folder / "preprocessor_config.json").unlink()
    (folder / file).write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"pip install .*{package}"):
        load(folder)


def test_an_encoder_that_was_never_downloaded_is_not_blamed_when_offline(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="not on this machine, and the Hub cannot be reached"):
        PinnedEncoder.find("facebook/dinov2-small")


@pytest.fixture(scope="module")
def converted():
    """The cache entry of an encoder that is wide enough for integers. It takes seconds to make."""
    load(WIDE)
    return Path(huggingface_hub.constants.HF_ASSETS_CACHE)


@pytest.fixture
def wide(converted, assets_cache):
    shutil.copytree(converted, assets_cache)
    load_encoder.cache_clear()
    return WIDE


def vectors(encoder):
    plain = [np.full((32, 32, 3), value, np.uint8) for value in (0, 255)]
    return np.array([encoder(picture) for picture in (*moving_square()[::20], *plain)])


def in_float32(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "onnxruntime", None)
        return vectors(load(folder))


@needs_integers
def test_integers_give_nearly_the_rows_of_a_processor_without_them_on_any_number_of_threads(wide, monkeypatch):
    quick, exact = vectors(load(wide)), in_float32(wide)
    errors = np.linalg.norm(quick - exact, axis=1) / np.linalg.norm(exact, axis=1)
    assert (errors > 1e-4).all() and (errors < 0.02).all()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(torch.onnx, "export", None)  # Nor is it converted again.
    np.testing.assert_array_equal(vectors(load(wide)), quick)


@needs_integers
def test_integers_give_the_same_scores_live_and_offline(wide, tmp_path):
    pictures = moving_square()
    path = write_video(tmp_path / "a.mp4", pictures, lossless=True)
    processor = processor_for([path], encoder=str(wide))
    model = tiny_model(Description(("a", "b"), processor.fps, processor.streams, extractor=processor.extractor))
    live = ssm_hf.LiveDetector(model, fps=30)
    scores = [list(reading.detection.values()) for picture in pictures for reading in live.step(picture)]
    np.testing.assert_allclose(scores, scores_of(model, processor.process(path).features).detection, atol=1e-5)


def test_without_vnni_onnx_runtime_gives_the_rows_of_pytorch(monkeypatch, caplog):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    with caplog.at_level(logging.INFO, "ssm_hf"):
        exact = in_float32(WIDE)
        assert not caplog.records
        encoder = load(WIDE)
    monkeypatch.setattr(ViTModel, "forward", None)
    np.testing.assert_allclose(vectors(encoder), exact, atol=1e-4)


@needs_integers
def test_an_encoder_whose_integers_stray_runs_in_float32(wide, monkeypatch):
    # The graph that is kept knows nothing of this change, so it strays without a second conversion, which is slow.
    forward = ViTModel.forward
    monkeypatch.setattr(ViTModel, "forward", lambda self, pixel_values: forward(self, pixel_values + 0.3))
    np.testing.assert_allclose(vectors(load(wide)), in_float32(wide), atol=1e-4)


@needs_integers
def test_an_encoder_that_cannot_be_converted_runs_in_float32_with_no_traceback(monkeypatch, capfd):
    forward = ViTModel.forward

    def branching(self, pixel_values):
        return forward(self, pixel_values if pixel_values.abs().max() < 100 else pixel_values / 2)

    monkeypatch.setattr(ViTModel, "forward", branching)
    np.testing.assert_array_equal(vectors(load(WIDE)), in_float32(WIDE))
    assert capfd.readouterr() == ("", "")
