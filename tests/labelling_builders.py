"""Simulated recordings without labels, and an annotator who knows what happens in them."""

import numpy as np
import pandas as pd

from ssm_hf.bouts import runs_of
from ssm_hf.preparing.prepare import prepare
from tests.lab_builders import HEADER, write_rows

FPS = 4
BEHAVIOURS = ("walk", "rear")


def table(*lines):
    return pd.DataFrame(lines, columns=list(HEADER))


class Study:
    """Recordings "r0", "r1"... `truth` is bool [rows, behaviours] for each. Walking is common, and rearing rare."""

    def __init__(
        self, folder, splits=("train", "train", "train", "test"), seconds=300, noise=0.7, width=6, overlap=False
    ):
        self.source, self.data, self.truth = folder / "source", folder / "data", {}
        self.source.mkdir(parents=True)
        rows, signals = seconds * FPS, np.random.default_rng(0).normal(size=(2, width))
        for seed in range(len(splits)):
            rng = np.random.default_rng(seed + 1)
            draws = np.repeat(rng.random((rows, 2)), rng.integers(6, 20, rows), axis=0)[:rows]
            truth = self.truth[f"r{seed}"] = np.column_stack([draws[:, 0] > 0.6, draws[:, int(overlap)] < 0.07])
            np.save(self.source / f"r{seed}.npy", truth @ signals + noise * rng.normal(size=(rows, width)))
        self.splits = write_rows(folder / "splits.csv", [("video", "split"), *zip(self.truth, splits, strict=True)])
        self.prepare()

    def prepare(self, **options):
        return prepare(self.source, self.data, fps=FPS, splits=self.splits, overwrite=True, **options)

    def annotated(self, clips):
        lines = []
        for name, start, end in clips.itertuples(index=False):
            lines.append((name, start, end, "background"))
            for label, active in zip(BEHAVIOURS, self.within(name, start, end).T, strict=True):
                lines += [(name, start + first / FPS, start + stop / FPS, label) for first, stop in runs_of(active)]
        return table(*lines)

    def within(self, name, start, end):
        return self.truth[name][round(start * FPS) : round(end * FPS)]

    def label(self, labeller, rounds, clips=20):
        for _ in range(rounds):
            labeller.add(self.annotated(labeller.suggest(clips)))
            labeller.refit()
