"""Several kinds of features of the same recordings: python -m scripts.benchmark_features FOLDS SHARDS..."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import ssm_hf
from ssm_hf.inference.evaluation import score_split
from ssm_hf.shards.folds import Fold, subject_of, train_or_validate
from ssm_hf.shards.store import Shards


def fold_of(shards: Shards, table: Path) -> Fold:
    """The splits of a table with the columns video and split, with validation taken from its training videos."""
    splits = pd.read_csv(table, dtype=str).set_index("video")["split"].to_dict()
    training = {video: subject_of(video) for video in shards.videos if splits[video.name] == "train"}
    return Fold(shards, splits | train_or_validate(shards, training))


def main(folds: Path, data: list[Path], seeds: int = 3, first_seed: int = 0) -> None:
    """Train on each table in FOLDS with each folder of shards, and print the test detection mAP in percent."""
    tables = sorted(folds.glob("*.csv"))
    for folder in data:
        scores = []
        for seed in range(first_seed, first_seed + seeds):
            for fold in (fold_of(Shards.open(folder), table) for table in tables):
                with tempfile.TemporaryDirectory() as work:
                    model = ssm_hf.train(fold, Path(work, "model"), seed=seed, settings={"disable_tqdm": True})
                    scores.append(100 * score_split(model, fold, "test")["detection"]["map"])
            print(f"{folder.name}, seed {seed}:", *(f"{score:.1f}" for score in scores[-len(tables) :]), flush=True)
        print(f"{folder.name}: {np.mean(scores):.2f}")


if __name__ == "__main__":
    typer.run(main)
