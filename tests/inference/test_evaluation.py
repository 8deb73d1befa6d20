import json
import logging
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

from ssm_hf.cli import app
from ssm_hf.errors import InputError
from ssm_hf.inference import torch_runtime
from ssm_hf.inference.evaluation import score_split, score_videos
from ssm_hf.metrics import split
from ssm_hf.recipes import Recipe
from ssm_hf.shards.store import Shards
from ssm_hf.workflows.evaluate import evaluate
from tests.builders import scores_of, tiny_model
from tests.score_builders import echo_case, foresight, one_hot
from tests.shard_builders import write_toy_shards

HORIZONS = (1, 3, 8)


def random_videos(lengths=(50, 2, 37)):
    """Scores in sixteenths, which tie often; overlapping labels, unscored cells and an ignored last class."""
    rng = np.random.default_rng(0)
    targets = [rng.choice(np.int8([-1, 0, 1]), (rows, 4), p=[0.1, 0.65, 0.25]) for rows in lengths]
    return [(rng.integers(17, size=(len(each), 4, 4)) / 16, each) for each in targets]


def reference_map(videos, task, ahead):
    scores = np.concatenate([scores[: max(len(scores) - ahead, 0), task] for scores, _ in videos])
    targets = np.concatenate([targets[ahead:] for _, targets in videos])
    kept = [(targets[:, i] >= 0) & (targets[:, 3] != 1) for i in range(3)]
    return np.mean([average_precision_score(targets[kept[i], i], scores[kept[i], i]) for i in (1, 2)])


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    shards = Shards.open(write_toy_shards(folder / "data", test=3))
    tiny_model(shards.description).save_pretrained(folder / "model")
    return folder / "model", shards


@pytest.mark.parametrize("small_memory", [False, True])
def test_every_map_agrees_with_scikit_learn(tmp_path, monkeypatch, small_memory):
    if small_memory:
        monkeypatch.setattr(torch_runtime, "MAX_CHUNK_ROWS", 7)
        monkeypatch.setattr(split, "MAX_KEPT_SCORES", 0)
    videos = random_videos()
    report = evaluate(*echo_case(tmp_path, videos, HORIZONS, ignored_class=3, multi_label=True))
    assert list(report["detection"]["per_class"]) == ["class 1", "class 2"]
    assert report["detection"]["map"] == pytest.approx(reference_map(videos, 0, 0))
    ahead = [reference_map(videos, task, rows) for task, rows in enumerate(HORIZONS, 1)]
    assert [h["seconds"] for h in report["anticipation"]] == [0.25, 0.75, 2]
    assert [h["map"] for h in report["anticipation"]] == pytest.approx(ahead)
    baseline = [reference_map(videos, 0, rows) for rows in HORIZONS]
    assert [h["baseline"]["map"] for h in report["anticipation"]] == pytest.approx(baseline)
    assert report["anticipation_mean"]["map"] == pytest.approx(np.mean(ahead))
    assert report["score"] == pytest.approx((reference_map(videos, 0, 0) + np.mean(ahead)) / 2)


def test_chunk_size_changes_no_live_score(tmp_path, monkeypatch):
    case = echo_case(tmp_path, random_videos(), HORIZONS)
    whole = evaluate(*case)
    monkeypatch.setattr(torch_runtime, "MAX_CHUNK_ROWS", 3)
    chunked = evaluate(*case)
    del whole["bouts"]["hindsight"], chunked["bouts"]["hindsight"]  # It looks one chunk ahead.
    assert chunked == whole


@pytest.mark.parametrize("shift", [0, 1])
def test_knowing_the_labels_scores_one_and_a_row_off_does_not(tmp_path, shift):
    targets = one_hot(np.arange(90) // 10 % 3, 3)
    scores = foresight(targets, [rows + shift for rows in (0, *HORIZONS)])
    report = score_split(*echo_case(tmp_path, [(scores, targets)], HORIZONS), "test")
    for task in (report["detection"], *report["anticipation"]):
        assert (task["map"] == task["mcap"] == 1) if shift == 0 else task["map"] < 0.95


def test_the_recipe_chooses_the_score(tmp_path):
    report = score_split(
        *echo_case(tmp_path, random_videos(), HORIZONS, recipe=Recipe(name="tv", metric="mcap")), "test"
    )
    assert report["score"] == pytest.approx((report["detection"]["mcap"] + report["anticipation_mean"]["mcap"]) / 2)


def test_a_horizon_past_every_video_has_no_score(tmp_path):
    targets = one_hot([0, 1, 1], 2)
    report = evaluate(*echo_case(tmp_path, [(foresight(targets, (0, 1, 8)), targets)], (1, 8)))
    assert [horizon["map"] for horizon in report["anticipation"]] == [1, None]
    json.dumps(report, allow_nan=False)


def test_scores_from_any_predictor_give_the_same_report(toy):
    _, shards = toy
    model = tiny_model(shards.description)
    scores = {video.name: scores_of(model, shards.features(video)) for video in shards.split("test")}
    assert score_videos(scores, shards, "test", model.config.horizon_rows) == score_split(model, shards, "test")
    with pytest.raises(InputError, match="validation_0: needs scores"):
        score_videos(scores, shards, "validation", model.config.horizon_rows)


def test_scoring_during_training_uses_no_dropout_and_leaves_the_mode(toy, monkeypatch):
    _, shards = toy
    model = tiny_model(shards.description, dropout=0.5)
    expected = score_split(model, shards, "validation")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert score_split(model.train(), shards, "validation") == expected
    assert model.training


def test_chunks_continue_from_one_another(monkeypatch):
    model, features = tiny_model().double(), np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32)
    monkeypatch.setattr(torch_runtime, "MAX_CHUNK_ROWS", 7)
    whole = model(torch.from_numpy(features)[None]).anticipation_logits[0].softmax(-1).detach().numpy()
    assert scores_of(model, features).anticipation == pytest.approx(whole, abs=1e-6)


def test_the_live_model_runs_once_for_each_recording(toy):
    shards, runs = toy[1], []
    model = tiny_model(shards.description)
    model.register_forward_hook(lambda *_: runs.append(1))
    evaluate(model, shards)
    assert len(runs) == len(shards.split("test"))


def test_a_diverged_model_is_not_scored(toy):
    _, shards = toy
    model = tiny_model(shards.description)
    model.memory.classifier.bias.data[0] = np.nan
    with pytest.raises(InputError, match="NaN"):
        evaluate(model, shards)


def test_without_a_test_split_validation_is_scored_and_said(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        report = evaluate(*echo_case(tmp_path, random_videos(), HORIZONS, split="validation"))
    assert report["split"] == "validation"
    assert "no test split" in caplog.text


def test_an_unknown_split_lists_the_real_ones(toy):
    with pytest.raises(InputError, match=r"no dev split.*train, validation, test"):
        evaluate(*toy, split="dev")


def test_a_split_without_actions_is_refused(tmp_path):
    with pytest.raises(InputError, match="no row of the test split has an action"):
        evaluate(*echo_case(tmp_path, [(np.ones((9, 2, 2)), one_hot([0] * 9, 2))]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"width": 5}, "width 5"), ({"fps": 10}, "rate"), ({"classes": ("Background", "run", "walk", "sit")}, "'run'")],
)
def test_other_data_than_the_model_knows_is_refused(toy, tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(toy[0], write_toy_shards(tmp_path, **change))


def test_another_stream_of_the_same_width_is_scored_with_a_warning(toy, tmp_path, caplog):
    model, shards = toy
    evaluate(model, shards)
    assert "was trained on" not in caplog.text
    evaluate(model, write_toy_shards(tmp_path / "flow", streams={"flow": 8}))
    assert "holds the features flow, but the model was trained on features" in caplog.text


def test_tables_show_the_scores_and_keep_class_names_as_text(tmp_path):
    data = write_toy_shards(tmp_path / "data", classes=("Background", "[/bold]", "\x1b[31mred"))
    tiny_model(Shards.open(data).description).save_pretrained(tmp_path / "model")
    result = CliRunner().invoke(app, ["evaluate", str(tmp_path / "model"), str(data)])
    assert f"{100 * evaluate(tmp_path / 'model', data)['detection']['map']:.1f}" in result.stdout
    assert "Hindsight" in result.stdout and "Bout F1" in result.stdout
    assert "[/bold]" in result.stdout and "\x1b[31m" not in result.stdout


def test_two_processes_print_and_write_once_what_one_does(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    model, shards = toy
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", "-m", "ssm_hf", "evaluate", str(model), str(shards.path), "--json"]
    result = subprocess.run([*command, "--out", tmp_path / "two"], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Sharing 3 recordings among 2 processes") == 1
    assert json.loads(result.stdout) == evaluate(model, shards, out=tmp_path / "one", device="cpu")
    assert (tmp_path / "two" / "report.html").read_bytes() == (tmp_path / "one" / "report.html").read_bytes()
