"""Fine-tune with the stock Trainer: python -m scripts.fine_tune_with_trainer CHECKPOINT SHARDS OUT"""

import torch
import typer
from transformers import AutoModel, Trainer, TrainingArguments, set_seed

import ssm_hf


def main(checkpoint: str, data: str, out: str, steps: int = 150, learning_rate: float = 0.01, seed: int = 0) -> None:
    set_seed(seed)
    shards = ssm_hf.Shards.open(data)
    recordings = ssm_hf.as_dataset(shards).with_format("numpy")
    # The new classes, width and rate. Weights that stood for the old ones start anew.
    model = AutoModel.from_pretrained(checkpoint, ignore_mismatched_sizes=True, **shards.description.config_fields())
    model.fit_scaling(recordings["train"]["features"])

    args = TrainingArguments(
        out,
        max_steps=steps,
        learning_rate=learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=0.04,
        per_device_train_batch_size=2,
        per_device_eval_batch_size=1,
        save_strategy="no",
        seed=seed,
        use_cpu=not torch.accelerator.is_available(),
    )
    trainer = Trainer(
        model,
        args,
        data_collator=ssm_hf.SSMDataCollator(),
        train_dataset=recordings["train"],
        compute_metrics=ssm_hf.compute_metrics(model.config),
    )
    trainer.train()
    trainer.save_model()
    if "validation" in recordings:
        print(trainer.evaluate(recordings["validation"]))


if __name__ == "__main__":
    typer.run(main)
