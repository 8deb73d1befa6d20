"""Steps of real training runs, each from one update of the weights to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import Trainer, TrainingArguments

import ssm_hf
from scripts.speed.timed.clock import clock_for, summary

# What docs/huggingface.md gives the stock Trainer.
_WINDOWS, _WINDOW_ROWS = 2, 1024


def ours(data: str, steps: int, device: str, settings: dict[str, Any] | None = None) -> dict[str, float]:
    """Validation comes once, after the last step."""
    train, length = ssm_hf.train, dict.fromkeys(("max_steps", "eval_steps", "save_steps"), 1 + steps)
    return _steps_of(lambda: train(data, "out", settings=length | (settings or {})), device)


def ours_on_stock_windows(data: str, steps: int, device: str) -> dict[str, float]:
    """With the model that `stock` trains, which has no change input."""
    windows = {"per_device_train_batch_size": _WINDOWS, "window_rows": _WINDOW_ROWS, "warm_memory": False}
    return ours(data, steps, device, windows | {"change_input": False})


def stock(data: str, steps: int, device: str) -> dict[str, float]:
    shards = ssm_hf.Shards.open(data)
    recordings = ssm_hf.as_dataset(shards).with_format("numpy")["train"]
    model = ssm_hf.SSMModel(ssm_hf.SSMConfig(**shards.description.config_fields()))
    model.fit_scaling(recordings["features"])
    args = TrainingArguments(
        "out",
        max_steps=1 + steps,
        learning_rate=0.01,
        per_device_train_batch_size=_WINDOWS,
        dataloader_drop_last=True,
        save_strategy="no",
        use_cpu=device == "cpu",
    )
    collator = ssm_hf.SSMDataCollator(window_rows=_WINDOW_ROWS)
    return _steps_of(Trainer(model, args, data_collator=collator, train_dataset=recordings).train, device)


def _steps_of(train: Callable[[], object], device: str) -> dict[str, float]:
    """With the seconds of all else: what comes up to the first update, and after the last."""
    clock = clock_for(device)
    stamps = [clock()]
    register_optimizer_step_post_hook(lambda *_: stamps.append(clock()))
    train()
    first, *steps, last = np.diff([*stamps, clock()])
    return summary(steps) | {"first_seconds": first, "last_seconds": last}
