import json

import pytest
from PIL import Image
from typer.testing import CliRunner

import ssm_hf
from ssm_hf.cli import app
from tests.like_windows import forbid_moving_what_is_open


def test_it_ends_with_scores_far_above_chance_and_a_timeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["quickstart"], catch_exceptions=False)
    out = tmp_path / "ssm-quickstart"
    scores = json.loads((out / "scores.json").read_text())
    assert scores["split"] == "test"
    assert scores["detection"]["map"] > 0.7  # Chance is a seventh.
    assert f"{100 * scores['detection']['map']:.1f}" in result.stdout
    assert "ssm-quickstart/timeline.png" in result.stdout
    assert ".partial" not in result.output
    assert Image.open(out / "timeline.png").width > 1000
    assert len((out / "prediction/bouts.csv").read_text().splitlines()) > 5

    with pytest.raises(ssm_hf.InputError, match="already exists"):
        ssm_hf.quickstart(out)
    forbid_moving_what_is_open(monkeypatch)
    assert ssm_hf.quickstart(out, steps=1, overwrite=True).scores != scores
    assert [path.name for path in tmp_path.iterdir()] == ["ssm-quickstart"]


def test_it_never_replaces_a_folder_of_something_else(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(ssm_hf.InputError, match="was not written by quickstart"):
        ssm_hf.quickstart(tmp_path, overwrite=True)
    assert (tmp_path / "thesis.tex").exists()
