"""The paper's ablation studies on any shards: python -m scripts.ablate DATA OUT --study selection"""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from matplotlib.figure import Figure

from scripts.runs import Result, percent, ssm_result
from ssm_hf.errors import InputError
from ssm_hf.modeling.configuration_ssm import CHOICES, SSMConfig
from ssm_hf.shards.store import Shards
from ssm_hf.training.settings import parse_settings

STUDIES: dict[str, tuple[Any, ...]] = {
    "selection": CHOICES["selection"],
    "edges": CHOICES["edges"],
    "interaction": CHOICES["interaction"],
    "temporal_weighting": CHOICES["temporal_weighting"],
    "readout": CHOICES["readout"],
    "memory_rows": (63, 127, 255, 511, 1023),
    "clusters": (2, 3, 4, 5, 6, 7, 8),
    "shared_classifier": (True, False),
    "delta": (0.25, 0.5, 1.0, 2.0, 4.0),
    "anticipation_weight": (0.3, 0.7, 1.1, 1.5),
    "consistency_weight": (0.0, 0.3, 0.7, 1.1),
}


def run_study(
    shards: Shards, out: Path, study: str, seeds: int, split: str, preset: str, settings: dict[str, Any]
) -> dict[str, list[Result]]:
    """Runs are named by their settings, so studies share their common row."""
    results = {}
    for value in STUDIES[study]:
        changed = {} if value == getattr(SSMConfig(preset=preset), study) else {study: value}
        chosen = {key: setting for key, setting in settings.items() if key != study} | changed
        facts = json.dumps([preset, split, chosen], sort_keys=True).encode()
        folder = out / "runs" / hashlib.sha256(facts).hexdigest()[:12]
        results[str(value)] = [
            ssm_result(shards, folder / str(seed), split, preset=preset, settings=chosen, seed=seed)
            for seed in range(seeds)
        ]
    return results


def draw(study: str, results: dict[str, list[Result]]) -> Figure:
    figure = Figure(figsize=(6, 1.2 + 0.35 * len(results)), layout="constrained")
    axes = figure.subplots()
    for field, label in (("detection", "Detection"), ("ahead", "1 s ahead")):
        scores = 100 * np.array([[getattr(result, field) for result in runs] for runs in results.values()])
        reach = [scores.mean(1) - scores.min(1), scores.max(1) - scores.mean(1)]
        axes.errorbar(scores.mean(1), list(results), xerr=np.abs(reach), fmt="o", capsize=3, label=label)
    axes.set(title=study, xlabel="Score in percent: mean and range over seeds")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def main(
    data: str,
    out: Path,
    study: Annotated[list[str], typer.Option(help=f"One of {', '.join(STUDIES)}. May be repeated.")],
    seeds: Annotated[int, typer.Option(min=1)] = 2,
    split: str = "validation",
    preset: str = "paper",
    assignments: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")] = None,
) -> None:
    """Write OUT/<study>.md and OUT/<study>.png. A second call resumes."""
    try:
        if unknown := set(study) - set(STUDIES):
            raise InputError(f"--study {unknown.pop()}: choose from {', '.join(STUDIES)}.")
        shards, settings = Shards.open(data), parse_settings(assignments or [])
        if not shards.split(split):
            raise InputError(f"{data}: has no {split} split.")
        for name in study:
            results = run_study(shards, out, name, seeds, split, preset, settings)
            rows = [f"| `{value}` | {percent(runs, spread=True)} |" for value, runs in results.items()]
            table = "\n".join([f"| `{name}` | Detection / 1 s ahead |", "|---|---|", *rows])
            (out / f"{name}.md").write_text(table + "\n", encoding="utf-8")
            draw(name, results).savefig(out / f"{name}.png", dpi=150)
            print(table, end="\n\n")
    except InputError as error:
        raise SystemExit(f"Error: {error}") from error


if __name__ == "__main__":
    typer.run(main)
