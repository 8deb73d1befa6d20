"""Each family's rows are compared with what transformers itself gives for the same clips."""

import json
import os

import cv2
import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download

from ssm_hf.processing.video.encoder import Encoder
from ssm_hf.processing.video.pinning import PinnedEncoder
from tests.recording_builders import moving_square, processor_for, write_video

SIZES = {"hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
TOWERS = {"text_config": SIZES, "vision_config": SIZES | {"image_size": 32, "patch_size": 16}}
MIT = {"mit_hidden_size": 8, "mit_intermediate_size": 8, "mit_num_attention_heads": 1, "num_frames": 4}
CONFIGS = {
    "clip": TOWERS,
    "siglip": TOWERS,
    "xclip": TOWERS | {"vision_config": TOWERS["vision_config"] | MIT, "projection_dim": 8},
    "videomae": SIZES | {"image_size": 32, "num_frames": 4},
    "vjepa2": SIZES | {"crop_size": 32, "image_size": 32, "pred_hidden_size": 24, "pred_num_hidden_layers": 1},
}
SCALING = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.25]}


def settings_file(kind):
    return "video_" * (kind == "vjepa2") + "preprocessor_config.json"


def save(kind, folder):
    torch.manual_seed(0)
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **CONFIGS[kind])).save_pretrained(folder)
    settings = SCALING | {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / settings_file(kind)).write_text(json.dumps(settings))
    return str(folder)


@torch.inference_mode()
def by_library(name, scaling, pictures, row):
    """`pictures` has one for each row, in the model's own size."""
    model = transformers.AutoModel.from_pretrained(name)
    kind, config = model.config.model_type, getattr(model.config, "vision_config", model.config)
    frames = 16 if kind == "vjepa2" else getattr(config, "num_frames", 1)
    clip = pictures[np.arange(row + 1 - frames, row + 1).clip(0)]
    values = torch.tensor((clip / 255 - scaling["image_mean"]) / scaling["image_std"]).float().permute(0, 3, 1, 2)
    if frames == 1:
        return model.get_image_features(values).pooler_output[0]
    if kind == "xclip":
        output = model.get_video_features(values[None])
        return torch.cat([output.pooler_output[0], output.last_hidden_state[-1, 0]])
    tokens = model(values[None]).last_hidden_state[0].unflatten(0, (frames // 2, -1))
    return torch.cat([tokens.mean((0, 1)), tokens[-1].mean(0)])


@pytest.mark.parametrize("kind", CONFIGS)
def test_rows_are_the_librarys_output_for_the_clip_that_ends_at_each(tmp_path, kind):
    name, pictures = save(kind, tmp_path / "encoder"), np.random.default_rng(0).integers(0, 255, (40, 32, 32, 3), "u1")
    path = write_video(tmp_path / "a.mp4", pictures, fps=8, lossless=True)
    rows = processor_for([path], encoder=name, streams=["rgb"]).process(path).features
    for row in (0, 2, 19):
        np.testing.assert_allclose(rows[row], by_library(name, SCALING, pictures[1::2], row), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize(
    ("name", "kind", "side"),
    [
        ("microsoft/xclip-base-patch32", "xclip", 224),
        pytest.param(
            *("facebook/vjepa2-vitl-fpc64-256", "vjepa2", 256),
            marks=pytest.mark.skipif("SSM_HF_SLOW" not in os.environ, reason="SSM_HF_SLOW is not set"),
        ),
    ],
)
def test_real_weights_give_the_librarys_output_and_no_row_sees_a_later_frame(real_data, tmp_path, name, kind, side):
    capture = cv2.VideoCapture(str(real_data / "data" / "urfall" / "videos" / "fall-01.mp4"))
    pictures = np.array([cv2.resize(capture.read()[1][..., ::-1], (side, side)) for _ in range(100)])[[20, 70, 99]]
    with open(hf_hub_download(name, settings_file(kind))) as file:  # noqa: PTH123
        scaling = json.load(file)
    paths = [write_video(tmp_path / f"{i}.mp4", pictures[[0, i]], fps=4, lossless=True) for i in (1, 2)]
    processor = processor_for(paths, encoder=name, streams=["rgb"])
    first, second = (processor.process(path).features for path in paths)
    np.testing.assert_allclose(first[1], by_library(name, scaling, pictures, 1), atol=2e-3, rtol=2e-3)
    np.testing.assert_array_equal(first[0], second[0])
    assert (first[1] != second[1]).any()


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize(
    "on_gpu", [False, pytest.param(True, marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
)
def test_a_batch_in_half_precision_gives_nearly_the_vectors_of_single_clips(tmp_path, monkeypatch, kind, on_gpu):
    pinned = PinnedEncoder.find(save(kind, tmp_path))
    quick = Encoder(pinned, version=3)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    exact = Encoder(pinned, version=3)
    pictures = np.array(list(map(exact.resized, moving_square(30))))
    clips = [pictures[start : start + exact.frames] for start in range(0, 12, 2)]
    if not on_gpu:
        quick._batch_clips, quick._is_half = 4, True
    together, singly = np.array(list(quick(clips))), np.array(list(exact(clips)))
    assert 0 < np.abs(together - singly).max() < 0.01 * np.abs(singly).max()
