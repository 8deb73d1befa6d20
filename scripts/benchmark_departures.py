"""The default model with each departure from the paper undone: python -m scripts.benchmark_departures"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from scripts.runs import percent, prepared, ssm_result


@dataclass(frozen=True)
class Study:
    """Settings that all its runs share, the training steps on each set, and how each departure is undone."""

    shared: dict[str, Any]
    steps: dict[str, int]
    undone: dict[str, dict[str, Any]]


# No gradient passes from the memory to the stem, so each is studied with as little of the other as possible.
STUDIES = {
    "stem": Study(
        {"memory_rows": 0},
        {"hapt": 1200, "50salads_dev": 1200},
        {
            "nothing": {},
            "branches": {"stem_branches": 1},
            "branches-for-width": {"stem_branches": 1, "hidden_size": 192},
            "contrast": {"contrast_rows": 1},
            "contrast-and-long-windows": {"contrast_rows": 1, "window_rows": 32, "per_device_train_batch_size": 64},
            "disturbances": dict.fromkeys(("input_noise", "input_offset", "input_mix", "time_stretch"), 0.0),
            "second-embedding-layer": {"embedding_layers": 1},
            "dropout": {"dropout": 0.0},
            "balance": {"class_balance": 0.0},
            "averaging": {"average_decay": 0.0},
            "optimiser": {"learning_rate": 3e-4, "weight_decay": 1e-4, "decoupled_weight_decay": False},
        },
    ),
    "memory": Study(
        {"stem_branches": 1},
        {"recall": 600, "rat_social": 600},
        {
            "nothing": {},
            "stem": {"stem_layers": 0},
            "half-share": {"memory_share": 1.0},
            "novelty": {"novelty": 0.0},
            "penalty": {"temporal_weighting": "kernel"},
            "one-graph-layer": {"graph_layers": 2},
            "no-consistency": {"consistency_weight": 0.7},
        },
    ),
}


def main(work: Path = Path("runs"), studies: str = ",".join(STUDIES)) -> None:
    """Print mAP in percent, as detection / 1 s ahead, of one seed's last weights. No reported test split is scored."""
    for title in studies.split(","):
        study = STUDIES[title]
        lines = [f"| Undone | {' | '.join(study.steps)} | Training, CPU s |", "|---" * (len(study.steps) + 2) + "|"]
        for departure, undone in study.undone.items():
            results = []
            for name, steps in study.steps.items():
                out = work / "departures" / f"{title}.{departure}.{name}"
                # A second fold's validation videos flatter, since its CNN has seen them.
                split = "test" if name.endswith("_dev") else "validation"
                settings = study.shared | undone | dict.fromkeys(("max_steps", "eval_steps", "save_steps"), steps)
                results.append(ssm_result(prepared(name, work), out, split, settings=settings))
            cells = " | ".join(percent([result]) for result in results)
            lines.append(f"| {departure} | {cells} | {sum(result.cpu_seconds for result in results)} |")
        print(*lines, "", sep="\n")


if __name__ == "__main__":
    typer.run(main)
