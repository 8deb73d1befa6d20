"""What `predict` writes of a study in which each animal is recorded under two treatments."""

from pathlib import Path

import pandas as pd

from scripts.speed.simulate.labels import CLASSES, bouts

SECONDS = 600


def results(folder: Path, recordings: float) -> None:
    """conditions.csv, and in results/ the columns that `compare` reads."""
    numbers = pd.RangeIndex(max(2, round(recordings)))
    videos = pd.DataFrame({"video": [f"rat{number}" for number in numbers]})
    totals = videos.merge(pd.DataFrame({"label": CLASSES}), how="cross")
    tables = {
        "conditions": videos.assign(animal=numbers // 2, treatment=[("saline", "drug")[each % 2] for each in numbers]),
        "results/bouts": pd.concat(
            bouts(SECONDS, seed).assign(video=name) for seed, name in enumerate(videos["video"])
        ),
        "results/totals": totals.assign(measured_seconds=SECONDS, unmeasured_seconds=0),
        "results/recordings": videos.assign(seconds=SECONDS, missing_share=0.1, unfamiliar_seconds=0, distance=1),
    }
    (folder / "results").mkdir()
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
