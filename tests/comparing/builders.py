"""Simulated studies, and their files."""

import numpy as np
import pandas as pd

from ssm_hf import compare

COLUMNS = ["video", "start", "end", "label"]


def random_lines(seconds, labels, seed=0, gaps=2):
    """In whole seconds. Bouts overlap one another and the unscored stretches, and the last label is rare."""
    rng, lines = np.random.default_rng(seed), []
    for video, length in seconds.items():
        counts = dict.fromkeys(labels, 8) | {labels[-1]: rng.poisson(2), "unscored": gaps}
        for label, count in counts.items():
            lines += [(video, at, at + rng.integers(1, 8), label) for at in rng.integers(length - 7, size=count)]
    return pd.DataFrame(lines, columns=COLUMNS)


def arms(*sizes):
    conditions = [f"arm {arm}" for arm, size in enumerate(sizes) for _ in range(size)]
    return pd.DataFrame({"video": [f"v{index}" for index in range(sum(sizes))], "condition": conditions})


def compared(folder, lines, conditions, **options):
    """`lines` is a table of annotations, or the path of results."""
    conditions.to_csv(folder / "conditions.csv", index=False)
    if isinstance(lines, pd.DataFrame):
        lines.to_csv(lines := folder / "labels.csv", index=False)
    options = {"by": "condition", "overwrite": True} | options
    return compare(lines, folder / "out", conditions=folder / "conditions.csv", **options)


def read(result, name):
    table = pd.read_csv(result.folder / f"{name}.csv", dtype={"animal": "str", "unit": "str", "next": "str"})
    return table.fillna({"next": ""})


def methods(result):
    return (result.folder / "methods.txt").read_text(encoding="utf-8")
