import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import ssm_hf
from ssm_hf import InputError, Shards
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.evaluation import report_of
from ssm_hf.recipes import Recipe
from ssm_hf.training import trainer
from ssm_hf.training.settings import parse_settings
from tests.benchmark_builders import write_lines
from tests.builders import QUICK_TRAINING
from tests.shard_builders import write_lstr_source, write_toy_shards


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_toy_shards(tmp_path_factory.mktemp("toy") / "data")


def train(data, out, steps=4, seed=0, overwrite=False, **settings):
    settings = QUICK_TRAINING | {"max_steps": steps} | settings
    return ssm_hf.train(data, out, settings=settings, seed=seed, overwrite=overwrite)


def weights(folder):
    return torch.cat([weight.flatten() for weight in load_file(folder / "model.safetensors").values()])


def interrupt_at(monkeypatch, call):
    calls, real = iter(range(1, 999)), trainer.augment

    def augment(*args):
        if next(calls) == call:
            raise KeyboardInterrupt
        return real(*args)

    monkeypatch.setattr(trainer, "augment", augment)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_learns_a_planted_signal_and_leaves_a_whole_checkpoint(preset, data, tmp_path):
    settings = QUICK_TRAINING | {"max_steps": 60, "learning_rate": 0.01}
    model = ssm_hf.train(data, tmp_path / "model", preset=preset, settings=settings)
    assert ssm_hf.evaluate(model, data)["detection"]["map"] > 0.9
    names = {path.name for path in model.iterdir() if path.suffix != ".py"}
    assert names == {"config.json", "model.safetensors", "training.json", "README.md", ".ssm-hf.json"}
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert str(data.parent) not in (model / "training.json").read_text()


def test_scaling_comes_from_the_training_rows_alone(data, tmp_path):
    shards, saved = Shards.open(data), load_file(train(data, tmp_path / "model") / "model.safetensors")
    rows = np.concatenate([shards.features(video) for video in shards.split("train")]).astype(np.float64)
    np.testing.assert_allclose(saved["standardiser.mean"], rows.mean(0), atol=1e-6)
    np.testing.assert_allclose(saved["standardiser.spread"], rows.std(0), atol=1e-6)


def test_the_seed_decides_the_weights(data, tmp_path):
    first, again, other = (weights(train(data, tmp_path / str(i), seed=seed)) for i, seed in enumerate((1, 1, 2)))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_keeps_the_weights_that_scored_best_on_validation(data, tmp_path, monkeypatch):
    scores, seen, scored = iter([0.2, 0.9, 0.5, 0.1]), [], Detector.score_split

    def score_split(detector, shards, split):
        seen.append((split, detector.model.memory.classifier.weight.cpu().clone()))
        return scored(detector, shards, split)

    with monkeypatch.context() as patch:
        patch.setattr(Detector, "score_split", score_split)
        patch.setattr(trainer, "report_of", lambda validation: report_of(validation) | {"score": next(scores)})
        model = train(data, tmp_path / "model")
    record = json.loads((model / "training.json").read_text())
    assert [split for split, _ in seen] == ["validation"] * 4
    assert record["best_step"] == 2
    assert torch.equal(load_file(model / "model.safetensors")["memory.classifier.weight"], seen[1][1])
    assert record["validation"]["score"] == pytest.approx(ssm_hf.evaluate(model, data, split="validation")["score"])


def test_can_train_on_the_validation_videos_too(data, tmp_path):
    record = json.loads((train(data, tmp_path / "model", train_on_validation=True) / "training.json").read_text())
    assert (record["videos"], record["validation"], record["best_step"]) == ({"train": 6}, None, 4)


PAPERS_OPTIMISER = {"learning_rate": 3e-4, "weight_decay": 1e-4, "decoupled_weight_decay": False}


def test_the_papers_optimiser_is_adam_with_coupled_decay(data, tmp_path, monkeypatch):
    made, real = [], trainer.SSMTrainer.create_optimizer
    monkeypatch.setattr(trainer.SSMTrainer, "create_optimizer", lambda *a: made.append(real(*a)) or made[-1])
    ssm_hf.train(
        data, tmp_path / "model", preset="paper", settings=QUICK_TRAINING | {"max_steps": 1} | PAPERS_OPTIMISER
    )
    group = made[0].param_groups[0]
    assert type(made[0]) is torch.optim.Adam
    assert (group["initial_lr"], group["weight_decay"], group["decoupled_weight_decay"]) == (3e-4, 1e-4, False)


def test_an_interrupted_run_is_resumed_only_by_the_same_call(data, tmp_path, monkeypatch):
    expected, out = weights(train(data, tmp_path / "whole", steps=8)), tmp_path / "model"
    interrupt_at(monkeypatch, 6)
    with pytest.raises(KeyboardInterrupt):
        train(data, out, steps=8)
    assert not out.exists()
    with pytest.raises(InputError, match="unfinished run with other data or settings"):
        train(data, out, steps=9)
    # As a kill in the middle of saving leaves it.
    (tmp_path / "model.partial/ssm-hf-work/checkpoint-5/trainer_state.json").write_text("{")
    assert torch.equal(weights(train(data, out, steps=8)), expected)


def test_a_run_stopped_before_its_first_checkpoint_leaves_nothing(data, tmp_path, monkeypatch):
    interrupt_at(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "model")
    assert not any(tmp_path.iterdir())


def test_replaces_only_a_model_and_only_when_asked(data, tmp_path):
    model = train(data, tmp_path / "model")
    before = weights(model)
    with pytest.raises(InputError, match="already exists"):
        train(data, model)
    assert not torch.equal(weights(train(data, model, seed=1, overwrite=True)), before)
    (model / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt: was not written by train"):
        train(data, model, overwrite=True)
    with pytest.raises(InputError, match="already exists and was not written by train"):
        train(data, shutil.copytree(data, tmp_path / "shards"), overwrite=True)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("max_step=5", "no such setting. Did you mean max_steps"),
        ("max_steps", "KEY=VALUE"),
        ("max_steps=many", "valid integer"),
        ("max_steps=0", "at least 1"),
        ("learning_rate=nan", "at least 0"),
        ("selection=best", "selection must be one of"),
        ("horizon_seconds=[-1]", "above 0"),
        ("horizon_seconds=1e12", "at most"),
        ("memory_rows=1000000000", "from 0 to"),
        ("stem_branches=-1", "from 1 to 64"),
        ("memory_share=50", "from 0 to 1"),
        ("fps=30", "comes from the data"),
        ("lr_scheduler_type=wavy", "wavy"),
        ("steps=5", "Did you mean max_steps"),
        ("batch_size=8", "Did you mean per_device_train_batch_size"),
        ("hidden_size=true", "valid integer"),
        ("eval_steps=0", "above 0"),
        ("metric_for_best_model=mcap", "the recipe's metric"),
        ("report_to=nobody", "report_to=nobody: training cannot start"),
        ("gradient_checkpointing=true", "gradient_checkpointing=True: training cannot start"),
        ("lr_scheduler_type=cosine_with_min_lr", "training cannot start: .*min_lr"),
        ("adam_beta2=1", "adam_beta2=1.0: training cannot start"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_written(assignment, message, data, tmp_path):
    with pytest.raises(InputError, match=message):
        ssm_hf.train(data, tmp_path / "model", settings=parse_settings([assignment]))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "idle"),
    [
        ({"delta": 2}, ["delta"]),
        ({"stem_layers": 0, "stem_branches": 2, "memory_share": 1}, ["stem_branches", "memory_share"]),
        ({"stem_branches": 2, "memory_share": 1}, []),
    ],
)
def test_says_which_settings_have_no_effect(settings, idle, data, tmp_path, caplog):
    with caplog.at_level("INFO", "ssm_hf"):
        train(data, tmp_path / "model", steps=1, **settings)
    assert [message.split()[0] for message in caplog.messages if "has no effect" in message] == idle


def test_settings_are_read_as_people_type_them(data, tmp_path):
    typed = parse_settings(["learning-rate=1e-3", "horizon_seconds=0.5,1", "shared_classifier=False"])
    record = json.loads((train(data, tmp_path / "model", **typed) / "training.json").read_text())
    assert record["overrides"].items() >= {"learning_rate": 0.001, "shared_classifier": False}.items()
    assert record["overrides"]["horizon_seconds"] == [0.5, 1]


def test_a_typed_value_is_read_as_its_settings_type():
    typed = ["MAX_STEPS = 010", "save_strategy=no", "warm_memory=no", "selection=KMeans", "horizon_seconds=[1, 2e0]"]
    assert list(parse_settings(typed).items()) == [
        ("max_steps", 10),
        ("save_strategy", "no"),
        ("warm_memory", False),
        ("selection", "kmeans"),
        ("horizon_seconds", [1, 2]),
    ]


def test_an_optimiser_that_the_papers_would_replace_is_refused(data, tmp_path):
    with pytest.raises(InputError, match="decoupled_weight_decay=true"):
        ssm_hf.train(data, tmp_path / "model", preset="paper", settings={"optim": "sgd"} | PAPERS_OPTIMISER)


def test_the_model_to_start_from_is_never_replaced(data, tmp_path):
    model = train(data, tmp_path / "model", steps=1)
    with pytest.raises(InputError, match="would replace the input"):
        ssm_hf.train(data, model, start_from=model, settings={"max_steps": 1}, overwrite=True)
    with pytest.raises(InputError, match="is a model, but shards are needed"):
        ssm_hf.train(model, tmp_path / "other")


@pytest.mark.parametrize("video", ["v0", "v4"])
def test_a_run_is_not_resumed_on_corrected_labels(video, tmp_path, monkeypatch, caplog):
    source = write_lstr_source(tmp_path / "source", validation_session_set=["v4"], train_session_set=["v0", "v1"])
    data = ssm_hf.prepare(source, tmp_path / "data")
    manifest = (data / "shards.json").read_text()
    interrupt_at(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt), caplog.at_level("INFO", "ssm_hf"):
        train(data, tmp_path / "model")
    assert "Repeat the command" in caplog.text
    # Labels that were moved in time leave each class as many rows as it had.
    labels = source / "target_perframe" / f"{video}.npy"
    np.save(labels, np.roll(np.load(labels), 3, axis=0))
    assert (ssm_hf.prepare(source, data, overwrite=True) / "shards.json").read_text() == manifest
    with pytest.raises(InputError, match="other data or settings"):
        train(data, tmp_path / "model")


def test_a_run_stopped_while_saving_ends_alike_and_keeps_its_logs(data, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("ssm_hf.training.train.write_model_card", interrupt)
        train(data, tmp_path / "model", steps=2)
    expected = weights(train(data, tmp_path / "whole", steps=2))
    write_lines(tmp_path / "model.partial/ssm-hf-work/runs/today/events", ["as TensorBoard leaves them"])
    assert torch.equal(weights(train(data, tmp_path / "model", steps=2)), expected)
    assert (tmp_path / "model/runs/today/events").is_file()


@pytest.mark.parametrize("logging_steps", [1, 100])
def test_divergence_is_an_error_and_not_a_model(data, tmp_path, logging_steps):
    with pytest.raises(InputError, match="diverged"):
        train(data, tmp_path / "model", learning_rate=1e30, train_on_validation=True, logging_steps=logging_steps)
    assert not (tmp_path / "model").exists()


def test_a_full_disk_gets_one_line(data, tmp_path):
    script = (
        "import resource, signal, ssm_hf.cli; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); ssm_hf.cli.main()"
    )
    command = [sys.executable, "-B", "-c", script, "train", data, tmp_path / "model", "--set", "max_steps=1"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert "Traceback" not in run.stderr
    assert (run.returncode, "the disk is full" in run.stderr.splitlines()[-1]) == (1, True)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("scores", "kept_step", "last_step"),
    [
        ([0.2, 0.9, 0.5, 0.8, 0.7, 1.0, 1.0, 1.0], 2, 5),
        ([0.2, 1.0, 1.0, 1.0, 0.995, 1.0, 1.0, 1.0], 5, 5),
        ([0.6, 0.698, 0.697, 0.677, 0.696, 0.692, 0.684, 0.68], 6, 8),
    ],
    ids=["a decline", "nothing left to gain", "a plateau"],
)
def test_the_latest_of_the_best_weights_are_kept_and_training_stops_once_it_cannot_gain(
    data, tmp_path, monkeypatch, scores, kept_step, last_step
):
    left = iter(scores)
    monkeypatch.setattr(trainer, "report_of", lambda *_: {"score": next(left)})
    record = json.loads((train(data, tmp_path / "model", steps=8) / "training.json").read_text())
    assert (record["best_step"], 8 - len(list(left))) == (kept_step, last_step)


def test_validation_chooses_the_length_of_a_run_that_trains_on_it_too(data, tmp_path, monkeypatch):
    scores = iter([0.2, 0.3, 0.9, 0.1])
    monkeypatch.setattr(trainer, "report_of", lambda *_: {"score": next(scores)})
    recipe = Recipe(name="short", settings=QUICK_TRAINING, default_settings={"max_steps": 4}, paper_settings={"k": 1})
    model = ssm_hf.train(data, tmp_path / "model", recipe=recipe, settings={"train_on_validation": True})
    record, config = (json.loads((model / name).read_text()) for name in ("training.json", "config.json"))
    assert (record["videos"], record["settings"]["max_steps"], record["best_step"]) == ({"train": 6}, 3, 3)
    assert config["events"]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
