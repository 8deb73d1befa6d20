"""Training on a GPU. Skipped where there is none."""

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

import ssm_hf
from ssm_hf.training import trainer
from tests.builders import QUICK_TRAINING
from tests.shard_builders import write_toy_shards

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("default", {"warm_memory": True, "change_input": True, "input_mix": 0.4}),
        ("default", {"bf16": True, "long_tail_loss": True}),
        ("default", {"fp16": True}),
        ("paper", {}),
    ],
)
def test_replayed_steps_train_the_weights_that_plain_ones_do(preset, settings, tmp_path, monkeypatch):
    data, recordings, record = write_toy_shards(tmp_path / "data"), [], trainer.captured_loss
    options = {"preset": preset, "settings": QUICK_TRAINING | settings | {"max_steps": 24}}
    monkeypatch.setattr("ssm_hf.training.plan.RARE_SHARE", 1)
    monkeypatch.setattr(trainer, "captured_loss", lambda *args: recordings.append(record(*args)) or recordings[-1])
    replayed = ssm_hf.train(data, tmp_path / "replayed", **options)
    monkeypatch.setattr(trainer, "can_capture", lambda *_: False)
    plain = ssm_hf.train(data, tmp_path / "plain", **options)
    assert len(recordings) == 1
    assert_close(*(load_file(model / "model.safetensors") for model in (replayed, plain)))
