"""A few new recordings, with and without a checkpoint to start from: python -m scripts.benchmark_fine_tuning"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import typer

import ssm_hf
from scripts.runs import percent, prepared, ssm_result
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards, StoredRecording
from ssm_hf.shards.writer import LabelledRecording, write_shards

SEEDS, STEPS = 3, 200


def subset(
    shards: Shards, folder: Path, videos: Sequence[StoredRecording], held_out: StoredRecording | None = None
) -> Shards:
    if not folder.exists():
        splits = {video: "validation" if video == held_out else video.split for video in videos}
        recordings = [
            LabelledRecording(v.name, partial(shards.features, v), RowLabels.from_targets(shards.targets(v)), splits[v])
            for v in videos
        ]
        write_shards(folder, shards.description, recordings)
    return Shards.open(folder)


def main(work: Path = Path("runs")) -> None:
    """On hapt, train a base model on some people, then learn from three recordings of others.

    The base trains for 400 steps on two thirds of the training people. Each seed then trains for 200 steps on two
    other recordings, with the third for validation.
    """
    shards, folder = prepared("hapt", work), work / "fine-tuning"
    # Recordings are named exp<number>_user<number>.
    people = sorted({video.name[-2:] for video in shards.split("train")})
    others = people[::3]
    base_videos = [v for v in shards.videos if v.split != "test" and v.name[-2:] not in others]
    base = folder / "base"
    if not base.exists():
        ssm_hf.train(subset(shards, folder / "base-data", base_videos), base, settings={"max_steps": 2 * STEPS})

    new_videos = [video for video in shards.split("train") if video.name[-2:] in others]
    print("| | Detection / 1 s ahead |\n|---|---|")
    for title, start_from in (("From nothing", None), ("Fine-tuned", base)):
        results = []
        for seed in range(SEEDS):
            three = [new_videos[i] for i in np.random.default_rng(seed).permutation(len(new_videos))[:3]]
            few = subset(shards, folder / f"few-{seed}", [*three, *shards.split("test")], held_out=three[-1])
            out = folder / f"{title.lower().split()[0]}-{seed}"
            results.append(ssm_result(few, out, start_from=start_from, seed=seed, settings={"max_steps": STEPS}))
        print(f"| {title} | {percent(results, spread=True)} |")


if __name__ == "__main__":
    typer.run(main)
