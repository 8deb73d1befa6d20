"""How often the spot checks' intervals hold the true score, and a labeller's speed.

python -m scripts.benchmark_spot_checks WORK
"""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from sklearn.metrics import f1_score

from scripts.benchmark_labelling import annotated, from_nothing
from scripts.runs import prepared
from ssm_hf.labelling.labeller import Labeller
from ssm_hf.shards.store import Shards

# Each stage labels five more minutes, and then has its rounds of so many spot checks.
CHECKS, ROUNDS_A_STAGE = (20, 40, 80, 40), 50


def true_scores(labeller: Labeller, truth: Shards) -> np.ndarray:
    """Each behaviour's frame F1 over all scored time."""
    recordings, row_rate = labeller.shards.recordings, truth.description.fps
    stored, guessed = {each.name: each for each in truth.recordings}, []
    for each in recordings:
        guessed.append(np.zeros((each.rows, len(labeller.behaviours)), bool))
        for start, end, label in labeller.guessed_bouts(each.name).itertuples(index=False):
            guessed[-1][round(start * row_rate) : round(end * row_rate), labeller.behaviours.index(label)] = True
    targets = np.concatenate([truth.targets(stored[each.name]) for each in recordings])
    targets = targets[:, truth.description.action_classes]
    scored = (targets >= 0).all(axis=1)
    return f1_score(targets[scored], np.concatenate(guessed)[scored], average=None)


def main(
    work: Annotated[Path, typer.Argument(help="A folder for the shards.")],
    name: Annotated[str, typer.Option("--set")] = "rat_social",
) -> None:
    """The true labels play the annotator."""
    truth, seconds, tables = prepared(name, work), defaultdict(list), []
    labeller = from_nothing(truth, list(truth.split("test")), work / f"spot-checks-{name}", seed=0)

    def timed(job: str, call: Callable[[], Any]) -> Any:
        wall, cpu = time.perf_counter(), time.process_time()
        result = call()
        seconds[job].append((time.perf_counter() - wall, time.process_time() - cpu))
        return result

    for stage, checks in enumerate(CHECKS):
        for clip in range(1, 101):
            labels = annotated(truth, timed("suggest", partial(labeller.suggest, 1)))
            timed("add", partial(labeller.add, labels))
            if clip % 50 == 0:
                timed("refit" if stage or clip > 50 else "first refit", labeller.refit)
        scores = true_scores(labeller, truth)
        for _ in range(ROUNDS_A_STAGE):
            labeller.add(annotated(truth, labeller.spot_checks(checks)), spot_check=True)
            tables.append(timed("quality", labeller.quality).scores.assign(true=scores))
            labeller.undo()
    table = pd.concat(tables).dropna().eval("held = low <= true <= high").eval("width = high - low")
    print(table.groupby("behaviour").agg(given=("held", "size"), held=("held", "mean"), width=("width", "mean")))
    for job, own in seconds.items():
        wall, cpu = 1000 * np.transpose(own)
        print(f"{job}: median {np.median(wall):.0f} ms, longest {wall.max():.0f} ms, CPU {np.median(cpu):.0f} ms")


if __name__ == "__main__":
    typer.run(main)
