"""The model trains under loops that know nothing about it."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import Trainer, TrainingArguments

from tests.builders import tiny_model

# The class is the largest of four features, which lie far from zero: nothing is learned without scaling.
FEATURES = 500 + 0.1 * torch.randn(16, 20, 6, generator=torch.Generator().manual_seed(0))
IDS = FEATURES[..., :4].argmax(-1)
EXAMPLES = [{"features": features, "labels": ids} for features, ids in zip(FEATURES, IDS, strict=True)]

ACCELERATE_LOOP = """
import torch
from accelerate import Accelerator
from safetensors.torch import load_file, save_file
from ssm_hf.modeling import SSMModel

accelerator = Accelerator(cpu=True)
assert accelerator.num_processes == 2
model = SSMModel.from_pretrained("start").train()
model, optimiser = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 0.01))
data = {name: values.chunk(2)[accelerator.process_index] for name, values in load_file("data.safetensors").items()}
for step in range(4):
    unscored = step == 1 and accelerator.is_main_process
    accelerator.backward(model(data["features"], labels=data["labels"] - 100 * unscored).loss)
    optimiser.step()
    optimiser.zero_grad()
save_file(accelerator.unwrap_model(model).state_dict(), f"{accelerator.process_index}.safetensors")
"""


def trainer(model, folder, compute_metrics=None, **arguments):
    args = TrainingArguments(folder, use_cpu=True, save_strategy="no", disable_tqdm=True, **arguments)
    return Trainer(model, args, train_dataset=EXAMPLES, eval_dataset=EXAMPLES, compute_metrics=compute_metrics)


def test_the_stock_trainer_trains_evaluates_and_predicts(tmp_path):
    def accuracy(given):
        return {"accuracy": (given.predictions.argmax(-1) == given.label_ids).mean()}

    stock = trainer(tiny_model(stem_branches=1), tmp_path, accuracy, max_steps=40, learning_rate=0.02)
    stock.train()
    assert stock.evaluate()["eval_accuracy"] > 0.8
    unlabelled = [{"features": features} for features in FEATURES]
    np.testing.assert_allclose(stock.predict(unlabelled).predictions, stock.model(FEATURES).logits.detach(), atol=1e-4)


def test_accumulated_gradients_equal_those_of_one_large_batch(tmp_path):
    models = [tiny_model(propos_weight=0.0, dropout=0.0) for _ in range(2)]
    for model, parts in zip(models, (1, 4), strict=True):
        model.fit_scaling(FEATURES)
        batch = {"per_device_train_batch_size": 16 // parts, "gradient_accumulation_steps": parts}
        trainer(model, tmp_path, max_steps=1, optim="sgd", learning_rate=1, max_grad_norm=0, **batch).train()
    assert_close(*(dict(model.named_parameters()) for model in models), atol=1e-4, rtol=0)


def test_the_trainer_is_refused_gradient_checkpointing(tmp_path):
    with pytest.raises(ValueError, match="does not support"):
        trainer(tiny_model(), tmp_path, max_steps=1, activation_checkpointing=True).train()


def test_a_training_pass_moves_the_projectors_target_once_and_nothing_else_does():
    model = tiny_model()
    propos = model.memory.compression.propos
    propos.online[0].weight.data += 1
    expected = propos.target[0].weight + 0.004
    model(FEATURES, labels=IDS)
    model.train()(FEATURES[:1].repeat(1, 15, 1))
    with torch.no_grad():
        model(FEATURES, labels=IDS)
    model.memory.requires_grad_(False)
    model(FEATURES, labels=IDS)
    assert_close(propos.target[0].weight, expected)


def test_a_plain_accelerate_loop_keeps_two_processes_alike(tmp_path):
    model = tiny_model(contrast_rows=1)
    model.save_pretrained(tmp_path / "start")
    save_file({"features": FEATURES, "labels": IDS}, tmp_path / "data.safetensors")
    (tmp_path / "loop.py").write_text(ACCELERATE_LOOP)
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, "--nproc-per-node=2", "loop.py"], cwd=tmp_path, check=True, timeout=300)
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in range(2))
    assert_close(first, second, rtol=0, atol=0)
    assert_close(first["standardiser.spread"], FEATURES.double().std((0, 1), correction=0).float())
    target = "memory.compression.propos.target.0.weight"
    assert not first[target].equal(model.state_dict()[target])
