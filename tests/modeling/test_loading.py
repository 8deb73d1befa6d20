import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel

from ssm_hf import SSMConfig
from tests.builders import tiny_model

SCORE = """
import torch
from safetensors.torch import save_file
from transformers import AutoModel
outputs = {}
for name in ("default", "paper"):
    model = AutoModel.from_pretrained(name, **options)
    outputs[name] = model(torch.arange(300.0).sin().view(1, 50, 6)).anticipation_logits.contiguous()
    other = AutoModel.from_pretrained(name, id2label=dict(enumerate(["a", "background", "c", "d"])), **options)
    assert other.config.background_class == 1 and not other.standardiser.mean.any()
save_file(outputs, "outputs.safetensors")
"""
WITH_PACKAGE = "import ssm_hf; options = {}"
WITHOUT_PACKAGE = "import sys; sys.modules['ssm_hf'] = None; options = {'trust_remote_code': True}"


@pytest.mark.parametrize("opening", [WITH_PACKAGE, WITHOUT_PACKAGE], ids=["package", "remote code"])
def test_a_clean_process_gives_the_same_outputs(opening, tmp_path):
    models = {preset: tiny_model(preset=preset) for preset in ("default", "paper")}
    for name, model in models.items():
        model.standardiser.mean += 0.5
        with torch.no_grad():
            for weight in model.parameters():
                weight += 0.05 * torch.randn_like(weight)
        model.save_pretrained(tmp_path / name)
    environment = os.environ | {"HF_HOME": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", opening + SCORE], cwd=tmp_path, env=environment, check=True)
    for name, logits in load_file(tmp_path / "outputs.safetensors").items():
        torch.testing.assert_close(logits, models[name](torch.arange(300.0).sin().view(1, 50, 6)).anticipation_logits)


def test_three_numbers_build_a_default_model():
    model = AutoModel.from_config(SSMConfig(feature_size=3072, num_labels=22, fps=4))
    output = model(torch.zeros(1, 3, 3072, dtype=torch.float16))
    assert (output.detection_logits.shape, output.anticipation_logits.shape) == ((1, 3, 22), (1, 3, 3, 22))


@pytest.mark.parametrize(("fps", "rows"), [(4, [2, 4, 8]), (3, [2, 3, 6]), (15, [8, 15, 30]), (0.5, [1])])
def test_horizons_are_whole_rows_and_say_the_seconds_they_really_are(fps, rows):
    config = SSMConfig.from_dict(SSMConfig(fps=fps).to_dict())
    assert (config.horizon_rows, config.horizon_seconds) == (rows, [row / fps for row in rows])


def test_overrides_at_loading_are_checked(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="selection must be one of"):
        AutoModel.from_pretrained(tmp_path, selection="best")


def test_a_fresh_model_has_its_range_of_spans_and_equal_projectors():
    model = tiny_model()
    assert (1 / model.stem.branches[0].layers[1].rate.bias.sigmoid())[[0, -1]].tolist() == pytest.approx([2, 201])
    propos = model.memory.compression.propos
    torch.testing.assert_close(propos.target.state_dict(), propos.online.state_dict())
