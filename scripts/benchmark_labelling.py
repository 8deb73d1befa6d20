"""Models from suggested clips, beside a forest from random ones: python -m scripts.benchmark_labelling

The true labels play the annotator, who starts from nothing and labels twenty 3-second clips a round.
"""

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer
from scipy.ndimage import uniform_filter1d
from sklearn.ensemble import RandomForestClassifier

import ssm_hf
from scripts.runs import prepared
from ssm_hf.inference.detector import Detector
from ssm_hf.labelling.labeller import Labeller
from ssm_hf.metrics.precision import mean_average_precision
from ssm_hf.shards.editing import save_labels
from ssm_hf.shards.label_table import BOUT, TRUTH, WATCHED
from ssm_hf.shards.store import MANIFEST, Shards, StoredRecording

SETS = ("rat_social", "mouse_3d", "hapt")
CLIPS_A_MINUTE = 20
FOREST_STEP_ROWS = 5


def held_out(truth: Shards, split: str, seed: int) -> list[StoredRecording]:
    """The test split or, for tuning, a third of the other recordings."""
    if split == "test":
        return list(truth.split("test"))
    others = sorted((*truth.split("train"), *truth.split("validation")), key=lambda each: each.name)
    return [each for place, each in enumerate(others) if 3 * place // len(others) == seed % 3]


def from_nothing(truth: Shards, tested: list[StoredRecording], folder: Path, seed: int) -> Labeller:
    """On a copy of the labelled recordings without their labels."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(truth.path, folder)
    splits = {each.name: "train" for each in truth.videos if each.split != "test"} | {v.name: "test" for v in tested}
    manifest = json.loads((folder / MANIFEST).read_bytes())
    manifest["videos"] = [v | {"split": splits[v["name"]]} for v in manifest["videos"] if v["name"] in splits]
    (folder / MANIFEST).write_text(json.dumps(manifest))
    copy = Shards.open(folder)
    save_labels(copy, copy.relabelled(copy.description, {}))
    return Labeller.open(folder, seed=seed)


def annotated(truth: Shards, clips: pd.DataFrame) -> pd.DataFrame:
    lines = [
        (name, max(start, line.start), min(end, line.end), line.label or "background")
        for name, start, end in clips.itertuples(index=False)
        for line in truth.lines[name]
        if line.use == TRUTH and line.kind in (WATCHED, BOUT) and line.start < end - 1e-5 and line.end > start + 1e-5
    ]
    return pd.DataFrame(lines, columns=["video", "start", "end", "label"])


def rounds(labeller: Labeller, truth: Shards, minutes: int, refit: bool) -> Iterator[int]:
    """Stops after each. Without a refit there are no guesses, and so the clips are random."""
    for minute in range(1, minutes + 1):
        labeller.add(annotated(truth, labeller.suggest(CLIPS_A_MINUTE)))
        if refit:
            labeller.refit()
        yield minute


def map_of(scores: Mapping[StoredRecording, np.ndarray], truth: Shards) -> float:
    targets = np.concatenate([truth.targets(each) for each in scores])
    background = truth.description.background_class
    return 100 * (mean_average_precision(np.concatenate([*scores.values()]), targets, background_class=background) or 0)


def forest_map(labelled: Shards, truth: Shards, tested: list[StoredRecording], seed: int) -> float:
    """As in JABS and SimBA: 100 trees on each feature's mean and spread over 1 s, and its mean over 4 s.

    It learns from every fifth row. Its scores count as they are or smoothed over 1 s, whichever is better.
    """
    second = round(truth.description.fps) + 1

    def windows(features: np.ndarray) -> np.ndarray:
        values = features.astype(np.float64)
        mean, square = uniform_filter1d(values, second, axis=0), uniform_filter1d(values**2, second, axis=0)
        far = uniform_filter1d(values, 4 * second - 3, axis=0)
        return np.hstack([mean, np.sqrt(np.maximum(square - mean**2, 0)), far])

    inputs = np.concatenate([windows(labelled.features(each))[::FOREST_STEP_ROWS] for each in labelled.videos])
    targets = np.concatenate([labelled.targets(each)[::FOREST_STEP_ROWS] for each in labelled.videos])
    known = (targets == 1).any(axis=1)
    forest = RandomForestClassifier(100, random_state=seed).fit(inputs[known], targets[known].argmax(axis=1))
    scores = {}
    for each in tested:
        scores[each] = np.zeros((each.rows, targets.shape[1]))
        scores[each][:, forest.classes_] = forest.predict_proba(windows(truth.features(each)))
    smoothed = {each: uniform_filter1d(own, second, axis=0) for each, own in scores.items()}
    return max(map_of(scores, truth), map_of(smoothed, truth))


def model_scores(model: Path, truth: Shards, tested: list[StoredRecording]) -> dict[StoredRecording, np.ndarray]:
    runtime = Detector.from_pretrained(model).runtime
    return {each: np.concatenate([*runtime.finished_scores(truth.features(each))]) for each in tested}


def run(name: str, seed: int, minutes: list[int], split: str, work: Path) -> Iterator[dict[str, Any]]:
    truth = prepared(name, work)
    tested, folder = held_out(truth, split, seed), work / f"labelling-{name}-{seed}"
    labeller = from_nothing(truth, tested, folder / "data", seed)
    for minute in rounds(labeller, truth, max(*minutes, 20), refit=False):
        if minute in (*minutes, 20):
            yield {"learner": "forest", "minutes": minute, "mAP": forest_map(labeller.shards, truth, tested, seed)}
    labeller = from_nothing(truth, tested, folder / "data", seed)
    for minute in rounds(labeller, truth, max(*minutes, 20), refit=True):
        guesses = {each: np.pad(np.asarray(labeller.guesses(each.name)), ((0, 0), (1, 0))) for each in tested}
        yield {"learner": "guesses", "minutes": minute, "mAP": map_of(guesses, truth)}
        if minute not in minutes:
            continue
        start = time.process_time()
        model = ssm_hf.train(folder / "data", folder / "model", seed=seed, overwrite=True)
        seconds, scores = time.process_time() - start, model_scores(model, truth, tested)
        yield {"learner": "model", "minutes": minute, "mAP": map_of(scores, truth), "cpu_seconds": round(seconds)}
    shutil.rmtree(folder)


def main(
    work: Annotated[Path, typer.Argument(help="A folder for the shards and the runs.")],
    sets: Annotated[list[str] | None, typer.Option("--set", help=f"By default {', '.join(SETS)}.")] = None,
    minutes: Annotated[list[int] | None, typer.Option(help="After how many to train. By default 10 and 20.")] = None,
    seeds: int = 5,
    split: Annotated[str, typer.Option(help="test, or validation for a third of the training recordings.")] = "test",
) -> None:
    """Print each run's hindsight mAP, and then the means with their standard errors."""
    results = []
    for name in sets or SETS:
        for seed in range(seeds):
            for result in run(name, seed, minutes or [10, 20], split, work):
                results.append({"set": name, "seed": seed} | result)
                print(json.dumps(results[-1]), flush=True)
    means = pd.DataFrame(results).groupby(["set", "minutes", "learner"])["mAP"].agg(["mean", "sem"])
    print(means.unstack().round(1).to_string(na_rep=""))


if __name__ == "__main__":
    typer.run(main)
