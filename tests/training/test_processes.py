"""Training as real processes: killed, and launched in twos."""

import json
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import ssm_hf
from tests.builders import QUICK_TRAINING
from tests.shard_builders import write_toy_shards

SETTINGS = QUICK_TRAINING | {"max_steps": 80}
OPTIONS = [f"--set={key}={value}" for key, value in SETTINGS.items()]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_toy_shards(tmp_path_factory.mktemp("toy") / "data")


def test_a_killed_run_resumes_to_the_weights_of_one_left_alone(data, tmp_path, caplog):
    command = [sys.executable, "-m", "ssm_hf", "train", data, tmp_path / "killed", *OPTIONS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Step 30 "))
        process.kill()
    assert not (tmp_path / "killed").exists()
    with caplog.at_level("INFO", "ssm_hf"):
        resumed, alone = (ssm_hf.train(data, tmp_path / name, settings=SETTINGS) for name in ("killed", "alone"))
    assert caplog.text.count("Resuming from step") == 1
    torch.testing.assert_close(*(load_file(m / "model.safetensors") for m in (resumed, alone)), rtol=0, atol=0)


def test_more_processes_than_gpus_are_refused(data, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(ssm_hf.InputError, match="each needs a GPU, but this machine has 1"):
        ssm_hf.train(data, tmp_path / "model", settings=SETTINGS)
    assert not any(tmp_path.iterdir())


def test_two_processes_fine_tune_and_score_as_one_does(data, tmp_path):
    other = write_toy_shards(tmp_path / "other", width=5, classes=("Background", "sit", "jump"))
    base = ssm_hf.train(other, tmp_path / "base", settings=SETTINGS | {"max_steps": 2})
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launch, "--local-addr=127.0.0.1", "-m", "ssm_hf", "train", data, tmp_path / "model", "--from", base]
    on_cpus = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run([*command, *OPTIONS], capture_output=True, text=True, timeout=600, env=on_cpus)
    assert run.returncode == 0, run.stderr
    record = json.loads((tmp_path / "model" / "training.json").read_text())
    assert record["processes"] == 2
    assert run.stderr.count("Kept:") == 1
    alone = ssm_hf.evaluate(tmp_path / "model", data, split="validation")
    assert alone["score"] == pytest.approx(record["validation"]["score"])
    assert alone["detection"]["map"] > 0.9
