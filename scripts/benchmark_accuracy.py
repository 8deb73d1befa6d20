"""Test scores of both presets and four baselines on the same shards: python -m scripts.benchmark_accuracy"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Annotated, Any

import typer

from scripts.baselines import TREES, boosted_trees
from scripts.runs import BOUT_SCORES, REAL_SETS, Result, percent, prepared, remembered, ssm_result
from ssm_hf import SSMModel
from ssm_hf.inference.evaluation import score_split, score_videos
from ssm_hf.shards.store import Shards
from ssm_hf.training.defaults import preset_settings
from ssm_hf.training.statistics import Statistics

# Each is kept with its settings and a digest of the data, and is run again when either changes.
BASELINE_RESULTS = Path(__file__).parent / "baseline_results"
MINIROAD_TRAINING = {
    "learning_rate": 3e-4,
    "weight_decay": 0.05,
    "lr_scheduler_type": "constant",
    "per_device_train_batch_size": 16,
    "window_rows": 128,
    "max_steps": 360,
    "eval_steps": 180,
    "bf16": True,
    "warmup_steps": 0,
    "change_input": False,
    **dict.fromkeys(("class_balance", "average_decay", "input_noise", "input_offset", "input_mix", "time_stretch"), 0),
}
# By the rows in a window. A GRU goes row by row, so it is quicker on many short windows than on a few long ones.
GRU_STEPS_PER_STEP = {128: 3, 256: 2, 512: 1.5, 1024: 1}


def run_ssm(shards: Shards, seed: int, out: Path, preset: str = "default", **settings: Any) -> Result:
    return ssm_result(shards, out, preset=preset, seed=seed, settings=settings)


def run_without_memory(shards: Shards, seed: int, out: Path) -> Result:
    """The default model's own weights. No gradient passes from the memory to the stem, so that needs no other run."""
    folder = out.with_name(out.name.replace("no-memory", "default"))
    run_ssm(shards, seed, folder)
    return Result.of(score_split(SSMModel.from_pretrained(folder, memory_share=0.0), shards, "test"), 0)


def small_gru_training(shards: Shards) -> dict[str, Any]:
    """The default model's, with as many more steps as take about the same time."""
    settings = preset_settings("default", Statistics.of(shards, shards.split("train")))
    return {"max_steps": round(settings["max_steps"] * GRU_STEPS_PER_STEP[settings["window_rows"]]), "patience": 0}


def run_baseline(
    name: str, training: Callable[[Shards], dict[str, Any]], shards: Shards, seed: int, out: Path
) -> Result:
    options = {"architecture": f"scripts.baselines:{name}", "seed": seed, "settings": training(shards)}
    return ssm_result(shards, out, "test", BASELINE_RESULTS, **options)


def run_trees(shards: Shards, seed: int, out: Path) -> Result:
    def run() -> Result:
        start, ahead = time.process_time(), round(shards.description.fps)
        scores = boosted_trees(shards, "test", ahead, seed)
        return Result.of(score_videos(scores, shards, "test", [ahead]), time.process_time() - start)

    return remembered(BASELINE_RESULTS / f"{out.name}.json", shards, TREES | {"seed": seed}, run)


# For each model: how to run it, its seeds on the real sets and on the recall task.
MODELS: dict[str, tuple[Callable[[Shards, int, Path], Result], int, int]] = {
    "default": (run_ssm, 3, 1),
    "no-memory": (run_without_memory, 3, 1),
    "paper": (partial(run_ssm, preset="paper"), 3, 0),
    "small-gru": (partial(run_baseline, "SmallGRU", small_gru_training), 1, 0),
    "bidirectional-gru": (partial(run_baseline, "BidirectionalGRU", lambda _: {"patience": 0}), 1, 0),
    "miniroad-shape": (partial(run_baseline, "MiniROADShape", lambda _: MINIROAD_TRAINING), 1, 0),
    "boosted-trees": (run_trees, 1, 0),
}


def main(
    work: Annotated[Path, typer.Option(help="Holds shards, models and results; a second call resumes.")] = Path("runs"),
    models: str = ",".join(MODELS),
    sets: str = ",".join([*REAL_SETS, "recall"]),
    most_seeds: int = 3,
) -> None:
    """Print live mAP in percent, as detection / 1 s ahead, and then the bouts' scores."""
    names, lines, bout_lines = sets.split(","), list[str](), list[str]()
    for model in models.split(","):
        run, real_seeds, recall_seeds = MODELS[model]
        results: dict[str, list[Result]] = {name: [] for name in names}
        for name in names:
            for seed in range(min(most_seeds, recall_seeds if name == "recall" else real_seeds)):
                results[name].append(run(prepared(name, work), seed, work / "models" / f"{model}.{name}.{seed}"))
        bout_lines += _bout_lines(model, results)
        if model == "bidirectional-gru":
            continue
        real = [result for name in names if name != "recall" for result in results[name]]
        cells = [percent(group) if group else "" for group in (*results.values(), real)]
        seconds = sorted(result.cpu_seconds for group in results.values() for result in group) or [0]
        lines.append(f"| {model} | {' | '.join(cells)} | {seconds[0]}–{seconds[-1]} |")
    print(f"| | {' | '.join(names)} | Mean of real sets | Training, CPU s |", "|---" * (len(names) + 3) + "|", sep="\n")
    print(*lines, sep="\n")
    print(f"\n| Set | Bouts | {' | '.join(BOUT_SCORES)} |", "|---" * (len(BOUT_SCORES) + 2) + "|", sep="\n")
    print(*sorted(bout_lines), sep="\n")


def _bout_lines(model: str, results: dict[str, list[Result]]) -> Iterator[str]:
    views = {"default": ("hindsight", "live"), "bidirectional-gru": ("hindsight",)}.get(model, ())
    for (name, group), view in product(results.items(), views):
        if group:
            means = (f"{100 * mean(result.bouts[view][key] for result in group):.1f}" for key in BOUT_SCORES)
            yield f"| {name} | {model}, {view} | {' | '.join(means)} |"


if __name__ == "__main__":
    typer.run(main)
