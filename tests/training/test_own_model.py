"""A subclass or any network of the user's own is trained, saved and scored as itself."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from transformers import AutoModel

import ssm_hf
from scripts import own_model
from scripts.baselines import BidirectionalGRU
from ssm_hf import InputError, Shards, SSMModel
from tests.builders import QUICK_TRAINING, TINY, scores_of
from tests.shard_builders import write_toy_shards

BRIEF = QUICK_TRAINING | {"max_steps": 2, "eval_steps": 2}
IN_A_FILE = """
from torch import nn

class Linear(nn.Linear):
    def __init__(self, config):
        super().__init__(config.input_size, config.output_size)
"""


class Normed(nn.Module):
    """With what loading tends to lose: running statistics, a buffer that is not saved, and a plain tensor."""

    def __init__(self, config):
        super().__init__()
        self.norm, self.head = nn.BatchNorm1d(config.input_size), nn.Linear(config.input_size, config.output_size)
        self.register_buffer("gain", torch.full((config.input_size,), 2.0), persistent=False)
        self.shift = torch.ones(config.input_size)

    def forward(self, rows):
        return self.head(self.norm(rows.mT).mT * self.gain + self.shift)


class Peeking(Normed):
    def forward(self, rows):
        return super().forward(rows.roll(-1, 1))


class Misshapen(Normed):
    def forward(self, rows):
        return rows


class Mirrored(SSMModel):
    def forward(self, features, **options):
        return super().forward(features.flip(-1), **options)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return Shards.open(write_toy_shards(tmp_path_factory.mktemp("toy") / "data", rows=60))


def test_a_network_learns_and_its_checkpoint_scores_as_the_bare_network_does(shards, tmp_path):
    settings = BRIEF | {"max_steps": 60, "eval_steps": 60, "learning_rate": 0.05}
    out = ssm_hf.train(shards, tmp_path / "model", architecture=Normed, settings=settings)
    assert ssm_hf.evaluate(out, shards)["detection"]["map"] > 0.9
    assert "not the State-Specific Model" in (out / "README.md").read_text(encoding="utf-8")
    loaded, rows = AutoModel.from_pretrained(out), shards.features(shards.videos[0])
    bare, (mean, spread) = Normed(loaded.config).eval(), loaded.scaling
    bare.load_state_dict({name: value for name, value in loaded.network.state_dict().items() if name != "gain"})
    with torch.no_grad():
        expected = bare((torch.tensor(rows)[None] - mean) / spread)[0].unflatten(-1, (4, 4)).softmax(-1)
    np.testing.assert_allclose(scores_of(loaded, rows).stacked(), expected, atol=1e-5)


@pytest.mark.parametrize("by", ["architecture", "start_from"])
def test_a_subclass_is_never_replaced_by_the_plain_model(by, shards, tmp_path):
    given = (
        Mirrored if by == "architecture" else Mirrored(ssm_hf.SSMConfig(**shards.description.config_fields(), **TINY))
    )
    out = ssm_hf.train(shards, tmp_path / "model", settings=BRIEF, **{by: given})
    assert type(ssm_hf.Detector.from_pretrained(out).model) is type(AutoModel.from_pretrained(out)) is Mirrored
    for use in (lambda: ssm_hf.export(out, tmp_path / "step.onnx"), lambda: ssm_hf.LiveDetector(out, ready_made=True)):
        with pytest.raises(InputError, match="whole recordings only"):
            use()


@pytest.mark.parametrize(
    ("architecture", "cause"),
    [
        (Peeking, "later rows"),
        (Misshapen, r"logits of shape \[1, 80, 16\]"),
        (nn.Linear(1, 1), "class itself"),
        ("no_such_module:Net", "No module named"),
    ],
)
def test_a_model_that_cannot_be_right_is_refused_before_training(architecture, cause, shards, tmp_path):
    with pytest.raises(InputError, match=cause):
        ssm_hf.train(shards, tmp_path / "model", architecture=architecture, settings=BRIEF)
    assert not list(tmp_path.iterdir())


def test_hindsight_of_a_network_cuts_the_bouts_and_ignores_padding(shards, tmp_path):
    out = ssm_hf.train(shards, tmp_path / "model", architecture=BidirectionalGRU, settings=BRIEF)
    detector, rows = ssm_hf.Detector.from_pretrained(out), shards.features(shards.videos[0])
    alone, together = detector(rows[:20]), detector([rows[:20], rows])[0]
    np.testing.assert_allclose(alone.hindsight.values, together.hindsight.values, atol=1e-3)


def test_each_fold_trains_the_users_model(shards, tmp_path):
    ssm_hf.cross_validate(shards, tmp_path / "out", folds=2, jobs=1, architecture=Normed, settings=BRIEF)
    configs = [json.loads(path.read_bytes()) for path in tmp_path.glob("out/models/*/config.json")]
    assert [config["architecture"].split(":")[1] for config in configs] == ["Normed"] * 2


def test_a_checkpoint_never_imports_its_class_but_the_user_may(shards, tmp_path, monkeypatch):
    (tmp_path / "my_network.py").write_text(IN_A_FILE)
    monkeypatch.syspath_prepend(tmp_path)
    ssm_hf.train(shards, tmp_path / "model", architecture="my_network:Linear", settings=BRIEF)
    program = f"""
import sys, ssm_hf
try:
    ssm_hf.evaluate("model", {str(shards.path)!r})
except ssm_hf.InputError as error:
    print("my_network" in sys.modules, error)
print(ssm_hf.evaluate("model", {str(shards.path)!r}, architecture="my_network:Linear")["score"])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    refusal, score = done.stdout.splitlines()
    assert re.match("False .* my_network:Linear.*--architecture", refusal)
    assert float(score) == pytest.approx(ssm_hf.evaluate(tmp_path / "model", shards)["score"])


def test_the_manual_shows_the_example_script_which_prints_both_scores(shards, tmp_path, capsys):
    source = Path(own_model.__file__).read_text(encoding="utf-8")
    assert source in (Path(own_model.__file__).parents[1] / "docs" / "own-model.md").read_text(encoding="utf-8")
    own_model.main(str(shards.path), str(tmp_path), *(f"{key}={value}" for key, value in BRIEF.items()))
    assert re.findall(r"^(\w+): mAP [\d.]+% now", capsys.readouterr().out, re.MULTILINE) == ["mine", "ssm"]
