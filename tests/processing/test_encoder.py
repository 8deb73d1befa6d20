import json
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import ViTMAEConfig, ViTMAEModel, ViTModel

from ssm_hf.errors import InputError
from ssm_hf.processing.video.encoder import Encoder
from tests.recording_builders import moving_square, save_tiny_encoder


@pytest.fixture
def folder(tmp_path):
    return save_tiny_encoder(tmp_path / "encoder")


def test_a_masked_autoencoder_sees_the_whole_picture_the_same_way_each_time(folder):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    ViTMAEModel(ViTMAEConfig(image_size=32, patch_size=16, **sizes)).save_pretrained(folder)
    encoder, picture = Encoder(str(folder), None), moving_square(1, 32, 32)[0]
    np.testing.assert_array_equal(encoder(picture), Encoder(str(folder), None)(picture))
    for top, left in np.ndindex(2, 2):
        changed = picture.copy()
        changed[16 * top : 16 * top + 16, 16 * left : 16 * left + 16] = 255
        assert (encoder(changed) != encoder(picture)).any()


def test_any_other_encoder_that_draws_random_numbers_is_refused(folder, monkeypatch):
    forward = ViTModel.forward
    monkeypatch.setattr(ViTModel, "forward", lambda self, pixel_values: forward(self, torch.rand_like(pixel_values)))
    with pytest.raises(InputError, match="different rows for the same picture"):
        Encoder(str(folder), None)


def test_weights_may_be_missing_only_where_they_are_not_used(folder):
    def drop(part):
        weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
        save_file({name: value for name, value in weights.items() if part not in name}, folder / "model.safetensors")

    drop("pooler")
    assert np.isfinite(Encoder(str(folder), None)(moving_square(1)[0])).all()
    drop("cls_token")
    with pytest.raises(InputError, match=r"lacks weights: .*cls_token"):
        Encoder(str(folder), None)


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
        Encoder(str(folder), None)
