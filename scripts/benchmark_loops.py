"""One fine-tuning by `train --from`, the stock Trainer and a plain loop: python -m scripts.benchmark_loops"""

import subprocess
import sys
from pathlib import Path

import typer
from transformers import pipeline

import ssm_hf
from scripts import fine_tune_with_trainer
from scripts.runs import Result, percent, prepared
from ssm_hf.inference.evaluation import score_split
from ssm_hf.shards.store import Shards

CHECKPOINT = "model_cards/ssm-shoulder-exercises"


def with_command(data: Path, out: Path, steps: int, seed: int) -> None:
    ssm_hf.train(data, out, start_from=CHECKPOINT, settings={"max_steps": steps}, seed=seed)


def with_trainer(data: Path, out: Path, steps: int, seed: int) -> None:
    fine_tune_with_trainer.main(CHECKPOINT, str(data), str(out), steps, seed=seed)


def with_two_processes(data: Path, out: Path, steps: int, seed: int) -> None:
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    script = ["-m", "scripts.fine_tune_with_accelerate", CHECKPOINT, str(data), str(out)]
    command = [*launch, "--nproc-per-node=2", *script, f"--steps={steps}", f"--seed={seed}"]
    if "on 2 processes" not in subprocess.check_output(command, text=True):
        raise SystemExit("The two processes did not train together.")


def classes_with_bouts(model: Path, shards: Shards, split: str) -> set[str]:
    detect = pipeline("online-action-detection", model=str(model))  # type: ignore[call-overload]
    results = detect([shards.features(video) for video in shards.split(split)])
    return {bout["label"] for result in results for bout in result["bouts"]}


def main(work: Path = Path("runs"), steps: int = 150, seed: int = 0, split: str = "test") -> None:
    """From smartwatch exercises to hapt. Each way sees two windows of 1,024 rows a step. Finished models are reused."""
    shards, lines = prepared("hapt", work), ["| | Detection / 1 s ahead | Classes with bouts |", "|---|---|---|"]
    ways = {
        "`ssm-hf train --from`": with_command,
        "The stock Trainer": with_trainer,
        "A loop on two processes": with_two_processes,
    }
    actions = set(shards.description.action_names)
    for title, way in ways.items():
        out = work / "loops" / f"{way.__name__}-{steps}-{seed}"
        if not (out / "model.safetensors").exists():
            way(shards.path, out, steps, seed)
        scores, found = percent([Result.of(score_split(out, shards, split), 0)]), classes_with_bouts(out, shards, split)
        lines.append(f"| {title} | {scores} | {len(found & actions)} of {len(actions)} |")
    print("\n".join(lines))


if __name__ == "__main__":
    typer.run(main)
