import json
import logging

from typer.testing import CliRunner

import ssm_hf
from ssm_hf.cli import app
from tests.builders import tiny_model
from tests.shard_builders import write_toy_shards


def test_train_takes_a_saved_data_set_with_its_rate_and_parts_to_freeze(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The command sets up logging for the whole process.
    monkeypatch.setattr(logging.getLogger("ssm_hf"), "handlers", [])
    ssm_hf.as_dataset(write_toy_shards("data", rows=30)).save_to_disk("saved")
    tiny_model().save_pretrained("base")
    command = ["train", "saved", "model", "--fps=7", "--from=base", "--freeze=stem", "--set=max_steps=1"]
    assert "only a Hub id" in str(CliRunner().invoke(app, [*command, "--revision=v1"]).exception)
    CliRunner().invoke(app, command, catch_exceptions=False)
    assert json.loads((tmp_path / "model/training.json").read_text())["frozen"] == ["stem"]
    assert ssm_hf.SSMConfig.from_pretrained("model").fps == 7
