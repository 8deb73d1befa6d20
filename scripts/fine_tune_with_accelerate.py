"""Fine-tune in a plain loop: torchrun --nproc-per-node 2 -m scripts.fine_tune_with_accelerate CHECKPOINT SHARDS OUT"""

from itertools import chain, repeat

import torch
import typer
from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import AutoModel, get_cosine_schedule_with_warmup, set_seed

import ssm_hf


def main(checkpoint: str, data: str, out: str, steps: int = 150, learning_rate: float = 0.01, seed: int = 0) -> None:
    # Without `cpu=True`, processes launched together on CPUs each train alone.
    accelerator = Accelerator(cpu=not torch.accelerator.is_available())
    set_seed(seed)
    shards = ssm_hf.Shards.open(data)
    recordings = ssm_hf.as_dataset(shards)["train"].with_format("numpy")
    # The new classes, width and rate. Weights that stood for the old ones start anew.
    model = AutoModel.from_pretrained(checkpoint, ignore_mismatched_sizes=True, **shards.description.config_fields())
    model.fit_scaling(recordings["features"])

    loader = DataLoader(recordings, batch_size=1, shuffle=True, collate_fn=ssm_hf.SSMDataCollator())
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate)
    schedule = get_cosine_schedule_with_warmup(optimizer, steps // 25, steps)
    model, optimizer, loader = accelerator.prepare(model.train(), optimizer, loader)
    for _, batch in zip(range(steps), chain.from_iterable(repeat(loader)), strict=False):
        accelerator.backward(model(**batch).loss)
        accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    if accelerator.is_main_process:
        accelerator.unwrap_model(model).save_pretrained(out)
        print(f"Saved {out} after {steps} steps on {accelerator.num_processes} processes.")
    accelerator.end_training()


if __name__ == "__main__":
    typer.run(main)
