"""The parts for the stock Trainer and for one's own loop, and our trainer as a public class."""

import json
import pickle
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from accelerate.data_loader import prepare_data_loader
from accelerate.state import GradientState
from datasets import Dataset
from safetensors.torch import load_file
from torch.utils.data import DataLoader
from transformers import AutoModel, EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments, pipeline

import ssm_hf
from scripts import fine_tune_with_accelerate, fine_tune_with_trainer
from ssm_hf import InputError, Shards, SSMDataCollator
from ssm_hf.description import Description
from tests.builders import QUICK_TRAINING, tiny_model
from tests.hub_server import Repo, running_hub
from tests.lab_builders import write_rows
from tests.shard_builders import TOY_CLASSES, toy_video, write_toy_shards

# Each row holds its own number, which is also its label.
COUNTING = [{"features": np.arange(rows)[:, None].tolist(), "labels": list(range(rows))} for rows in (3, 40)]
SMALL = {"stem_branches": 1, "hindsight_branches": 0}
BRIEF = {"max_steps": 2, "window_rows": 48}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return Shards.open(write_toy_shards(tmp_path_factory.mktemp("toy") / "data", rows=60))


def test_the_collator_cuts_long_recordings_and_pads_short_ones():
    GradientState._reset_state()  # Another test's loader may have been left half way.
    torch.manual_seed(0)
    batches = [SSMDataCollator(window_rows=8)(COUNTING) for _ in range(200)]
    for batch in batches:
        assert batch["attention_mask"].tolist() == [[1] * 3 + [0] * 5, [1] * 8]
        assert batch["labels"][0].tolist() == [0, 1, 2] + [-100] * 5
        assert batch["labels"][1].tolist() == batch["features"][1, :, 0].tolist()
    assert {int(batch["labels"][1, 0]) for batch in batches} == set(range(33))


@pytest.mark.parametrize(("shuffle", "rows"), [(True, 8), (False, 40)])
@pytest.mark.parametrize("processes", [1, 2])
def test_only_a_prepared_loader_that_shuffles_gets_windows_in_spawned_workers_too(shuffle, rows, processes):
    collator = SSMDataCollator(8)
    loader = DataLoader(COUNTING[1:] * 2, shuffle=shuffle, collate_fn=collator)
    for batch in prepare_data_loader(loader, num_processes=processes, process_index=0):
        assert batch["features"].shape[1] == rows
        sent = pickle.dumps(collator)
    assert pickle.loads(sent)(COUNTING)["features"].shape[1] == rows


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        ({"features": [1.0, 2.0], "labels": [0]}, "whole recording.*as_dataset"),
        ({"features": [[1.0], [2.0]], "labels": [0]}, "2 rows of features"),
        ({"features": [[1.0], [2.0]], "labels": ["walk", "run"]}, "class id.*as_dataset"),
    ],
)
def test_an_example_that_is_no_labelled_recording_is_named(example, cause):
    with pytest.raises(InputError, match=cause):
        SSMDataCollator()([example])


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_stock_trainer_scores_whole_recordings_as_evaluate_does(multi_label, tmp_path):
    videos = [toy_video(seed, rows=30 + 9 * seed) for seed in range(3)]
    labels = [targets if multi_label else targets.argmax(1) for _, targets in videos]
    data = Dataset.from_dict({"features": [features.astype(np.float16) for features, _ in videos], "labels": labels})
    model = tiny_model(Description(TOY_CLASSES, 4, {"features": 8}, 0, multi_label=multi_label))
    args = TrainingArguments(tmp_path, use_cpu=True, per_device_eval_batch_size=2, disable_tqdm=True)
    stock = Trainer(model, args, SSMDataCollator(8), compute_metrics=ssm_hf.compute_metrics(model.config))
    ours, theirs = ssm_hf.evaluate(model, data)["detection"], stock.evaluate(data)
    assert (theirs["eval_map"], theirs["eval_mcap"]) == pytest.approx((ours["map"], ours["mcap"]), abs=1e-4)


@pytest.mark.parametrize("multi_label", [False, True])
def test_as_dataset_gives_each_recording_with_its_labels(multi_label, tmp_path):
    data = write_toy_shards(tmp_path / "data", rows=20, multi_label=multi_label)
    example, (features, targets) = ssm_hf.as_dataset(data)["validation"][0], toy_video(5, rows=20)
    assert (example["video"], example["features"]) == ("validation_0", features.astype(np.float16).tolist())
    assert example["labels"] == (targets if multi_label else targets.argmax(1)).tolist()


@pytest.mark.parametrize("script", [fine_tune_with_trainer, fine_tune_with_accelerate])
def test_an_example_script_fine_tunes_to_new_classes_whose_bouts_the_pipeline_gives(script, shards, tmp_path):
    tiny_model(memory_rows=0, **SMALL).save_pretrained(tmp_path / "base")
    script.main(str(tmp_path / "base"), str(shards.path), str(tmp_path / "tuned"), steps=40, learning_rate=0.03)
    assert ssm_hf.evaluate(tmp_path / "tuned", shards)["detection"]["map"] > 0.9
    result = pipeline("online-action-detection", model=tmp_path / "tuned")(shards.features(shards.videos[-1]))
    assert {bout["label"] for bout in result["bouts"]} == {"walk", "run", "sit"}


def test_our_trainer_trains_a_model_object_and_saves_the_best_weights(shards, tmp_path):
    model = tiny_model(shards.description, memory_rows=0, **SMALL)
    args = ssm_hf.SSMTrainingArguments(tmp_path, use_cpu=True, learning_rate=0.03, num_train_epochs=40, warmup_steps=0)
    trainer = ssm_hf.SSMTrainer(model, args, ssm_hf.as_dataset(shards))
    trainer.train()
    trainer.save_model(tmp_path / "model")
    assert trainer.best.score > 0.5
    assert ssm_hf.evaluate(tmp_path / "model", shards, split="validation")["score"] == pytest.approx(trainer.best.score)
    rows = np.concatenate([shards.features(video) for video in shards.split("train")]).astype(float)
    np.testing.assert_allclose(AutoModel.from_pretrained(tmp_path / "model").standardiser.mean, rows.mean(0), atol=1e-5)
    with pytest.raises(InputError, match="rows have width 8"):
        ssm_hf.SSMTrainer(tiny_model(), args, shards)


def test_our_trainer_never_gives_its_validation_score_for_other_data(shards, tmp_path):
    trainer = ssm_hf.SSMTrainer(tiny_model(shards.description), ssm_hf.SSMTrainingArguments(str(tmp_path)), shards)
    with pytest.raises(NotImplementedError, match=r"ssm_hf\.evaluate"):
        trainer.evaluate(ssm_hf.as_dataset(shards)["train"])


def test_a_callback_can_stop_training(shards, tmp_path):
    class Stopping(EarlyStoppingCallback):
        def on_train_end(self, args, state, control, **_):
            self.steps = state.global_step

    callback, settings = (
        Stopping(1, early_stopping_threshold=1),
        QUICK_TRAINING | SMALL | {"max_steps": 8, "patience": 0},
    )
    ssm_hf.train(shards, tmp_path / "model", settings=settings, callbacks=[callback])
    assert callback.steps == 2


def test_frozen_parts_of_a_model_object_stay_as_they_were_and_so_does_the_object(shards, tmp_path):
    model = tiny_model(shards.description, **SMALL)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    out = ssm_hf.train(shards, tmp_path / "model", start_from=model, freeze="Stem, memory", settings=BRIEF)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    changed = {name for name, weight in load_file(out / "model.safetensors").items() if not weight.equal(before[name])}
    layers = {name.split(".")[-2] for name in changed}
    assert (
        {"standardiser", "projection", "heads"}
        <= layers
        <= {"standardiser", "projection", "heads", "linear", "classifier", "horizon_queries"}
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"freeze": "stem"}, "random weights"),
        ({"freeze": "backbone"}, "input, stem, memory"),
        ({"freeze": ["input"], "start_from": tiny_model()}, "must be trained anew"),
        ({"revision": "v1"}, "--from"),
    ],
)
def test_options_that_cannot_do_what_they_say_are_refused(options, cause, shards, tmp_path):
    with pytest.raises(InputError, match=cause):
        ssm_hf.train(shards, tmp_path / "model", settings=BRIEF, **options)


def test_fine_tuning_starts_from_the_revision_asked_for(shards, tmp_path, monkeypatch):
    tiny_model(**SMALL).save_pretrained(tmp_path / "base")
    monkeypatch.chdir(tmp_path)
    with running_hub(tmp_path / "hf-home") as hub:
        hub.repos["model", "org/base"] = Repo(False, {path.name: path.read_bytes() for path in tmp_path.glob("base/*")})
        out = ssm_hf.train(shards, "model", start_from="org/base", revision="v1", settings=BRIEF)
    assert "/api/models/org/base/revision/v1" in hub.requests
    assert json.loads((out / "training.json").read_text())["revision"] == "v1"


NOTEBOOK = """
import ssm_hf
from datasets import Dataset

# For each recording: features [rows, width], and each row's label, such as "background" or "walk".
data = Dataset.from_dict({"features": features, "labels": labels}).train_test_split(0.2, seed=0)
model = ssm_hf.train(data, "model", fps=10, settings={"max_steps": 300})
print(ssm_hf.evaluate(model, data)["detection"]["map"])
print(ssm_hf.Detector.from_pretrained(model)(features[0]).bouts)
"""


def test_from_arrays_to_a_scored_model_in_under_ten_lines(tmp_path, monkeypatch, capsys):
    assert len(NOTEBOOK.strip().splitlines()) < 10
    monkeypatch.chdir(tmp_path)
    videos = [toy_video(seed, rows=40) for seed in range(5)]
    arrays = {"features": [f for f, _ in videos], "labels": [np.array(TOY_CLASSES)[t.argmax(1)] for _, t in videos]}
    exec(NOTEBOOK.replace('"max_steps": 300', '"max_steps": 16'), arrays)
    score, bouts = capsys.readouterr().out.split("\n", 1)
    assert float(score) > 0.9
    assert "walk" in bouts


def test_rare_actions_count_for_more_and_all_actions_together_as_much_as_before(shards, tmp_path):
    model, args = tiny_model(shards.description), ssm_hf.SSMTrainingArguments(tmp_path, class_balance=0.5)
    ssm_hf.SSMTrainer(model, args, shards)
    weights, rows = np.array(model.config.class_weights), sum(map(shards.class_rows, shards.split("train")))
    assert weights[0] == 1
    assert weights[1:] @ rows[1:] == pytest.approx(rows[1:].sum(), rel=1e-3)
    assert weights[1:] * rows[1:] ** 0.5 == pytest.approx(weights[1] * rows[1] ** 0.5, rel=1e-3)
    features, labels = torch.randn(1, 30, 8), torch.randint(4, (1, 30))
    model = tiny_model(
        shards.description, class_weights=[1.0, 9, 2, 0.5], anticipation_weight=0, memory_rows=0, **SMALL
    )
    output = model(features, labels=labels)
    expected = torch.nn.functional.cross_entropy(output.logits[0], labels[0], torch.tensor([1.0, 9, 2, 0.5]))
    torch.testing.assert_close(output.loss, expected)


def test_label_smoothing_in_the_stock_trainer_is_refused(shards, tmp_path):
    args = TrainingArguments(tmp_path, use_cpu=True, max_steps=1, label_smoothing_factor=0.1, disable_tqdm=True)
    trainer = Trainer(tiny_model(shards.description), args, SSMDataCollator(), ssm_hf.as_dataset(shards)["train"])
    with pytest.raises(ValueError, match="neither anticipation nor hindsight"):
        trainer.train()
    GradientState._reset_state()


def test_the_collator_never_ignores_its_window_on_a_streamed_data_set():
    def first_batch(window_rows):
        streamed = Dataset.from_list(COUNTING[1:]).to_iterable_dataset()
        return list(prepare_data_loader(DataLoader(streamed, collate_fn=SSMDataCollator(window_rows))))

    assert first_batch(None)[0]["features"].shape[1] == 40
    with pytest.raises(InputError, match="as_dataset"):
        first_batch(8)
    GradientState._reset_state()


def test_a_recipes_keys_for_preparing_are_named_as_unused(shards, tmp_path, caplog):
    (tmp_path / "mine.yaml").write_text("rate: 10\nclasses: [walk]\nmulti_label: false\nmetric: mcap")
    with caplog.at_level("INFO"):
        ssm_hf.train(shards, tmp_path / "model", recipe=tmp_path / "mine.yaml", settings=QUICK_TRAINING | BRIEF)
    assert "The recipe's rate, classes apply only to 'ssm-hf prepare'" in caplog.text


def test_hindsight_that_is_far_behind_the_live_scores_cuts_no_bouts(shards, tmp_path):
    class Blinding(TrainerCallback):
        def on_step_end(self, args, state, control, model, **_):
            for weight in model.hindsight.parameters():
                weight.data.zero_()

    settings = QUICK_TRAINING | {"max_steps": 40, "eval_steps": 40, "learning_rate": 0.03, "teacher_weight": 0}
    settings |= {"stem_branches": 1, "memory_rows": 0, "hindsight_branches": 1}
    out = ssm_hf.train(shards, tmp_path / "model", settings=settings, callbacks=[Blinding()])
    assert ssm_hf.evaluate(out, shards)["bouts"]["hindsight"]["row_f1"] > 0.7


def test_the_manuals_block_for_our_trainer_runs_after_its_first_block(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "huggingface.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", re.sub(r"(max_steps\W+)\d+", r"\g<1>1", page), re.DOTALL)
    videos = [toy_video(seed, rows=30) for seed in range(5)]
    labels = [[TOY_CLASSES[i] for i in targets.argmax(1)] for _, targets in videos]
    monkeypatch.chdir(tmp_path)
    code = blocks[0] + next(block for block in blocks if "SSMTrainer(" in block)
    exec(code, {"features": [features for features, _ in videos], "labels": labels})
    assert AutoModel.from_pretrained("tuned").config.num_labels == len(TOY_CLASSES)


@pytest.mark.parametrize("channels", [None, "noise,truth"])
def test_a_channel_that_repeats_labels_which_were_added_later_is_refused(channels, tmp_path):
    bouts = [(start, start + 3, "walk") for start in (2, 9, 15.5, 24)]
    seconds, source = np.arange(900) / 30, tmp_path / "source"
    truth = sum((start <= seconds) & (seconds < end) for start, end, _ in bouts)
    write_rows(
        source / "a.csv", [("noise", "truth"), *zip(np.random.default_rng(0).normal(size=900), truth, strict=True)]
    )
    data = ssm_hf.prepare(source, tmp_path / "data", fps=30, channels=channels)
    for lines in ([(0, 30, "background")], bouts):
        ssm_hf.add_labels(data, pd.DataFrame(lines, columns=["start", "end", "label"]).assign(video="a"))
    with nullcontext() if channels else pytest.raises(InputError, match="'truth' repeats the labels"):
        ssm_hf.train(data, tmp_path / "model", settings=QUICK_TRAINING | BRIEF)
