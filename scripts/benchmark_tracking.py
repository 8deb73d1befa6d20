"""What pose models make of the same animals, tracked otherwise: python -m scripts.benchmark_tracking DATA MODEL...

The tracks must list every animal in every frame, as DeepLabCut's do.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from ssm_hf import Detector, Shards
from ssm_hf.formats.pose.tracks import LIKELIHOOD, Tracks, coordinates
from ssm_hf.inference.evaluation import score_videos
from ssm_hf.metrics.scores import Scores
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.store import StoredRecording

# Each takes points [frames, animals, keypoints, values], and may change them in place.
Change = Callable[[np.ndarray], np.ndarray]
UNCHANGED, HALF_RATE = "Their own tracks", "Every second frame"


def _with(where: Any, change: Change) -> Change:
    def changed(points: np.ndarray) -> np.ndarray:
        points[where] = change(points[where])
        return points

    return changed


def _filled(points: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(points.reshape(len(points), -1))
    return table.interpolate(limit_direction="both").to_numpy().reshape(points.shape)


def _random(points: np.ndarray) -> np.ndarray:
    axes = coordinates(points)
    low, high = np.nanquantile(points[..., axes], [0.01, 0.99], axis=(0, 1, 2))
    points[..., axes] = np.random.default_rng(0).uniform(low, high, points[..., axes].shape)
    return points


_XY, _LIKELIHOOD = np.s_[..., :2], np.s_[..., LIKELIHOOD]
CHANGES: dict[str, Change] = {
    UNCHANGED: lambda points: points,
    "3 pixels of jitter": _with(_XY, lambda xy: xy + 3 * np.random.default_rng(0).standard_normal(xy.shape)),
    "Likelihoods times 0.6": _with(_LIKELIHOOD, lambda values: 0.6 * values),
    "Likelihoods all 1": _with(_LIKELIHOOD, np.ones_like),
    "Gaps filled in": _filled,
    HALF_RATE: lambda points: points,
    "Arena turned and moved": _with(_XY, lambda xy: xy @ [[0.6, 0.8], [-0.8, 0.6]] + 500),
    "Arena mirrored": _with(_XY, lambda xy: xy * [-1, 1]),
    "Last two points never found": _with(np.s_[:, :, -2:], lambda values: values * np.nan),
    "Random coordinates": _random,
}


def changed_rows(processor: PoseProcessor, shards: Shards, video: StoredRecording, change: str) -> Rows:
    tracks, times = shards.tracks(video), shards.times(video)
    assert isinstance(tracks, Tracks)
    shape, step = tracks.points.shape, 2 if change == HALF_RATE else 1
    points = CHANGES[change](tracks.points.reshape(tracks.frame_count, -1, *shape[1:]).copy()).reshape(shape)
    kept, seconds = tracks.frames % step == 0, times.frame_seconds[::step]
    columns = {"frames": tracks.frames[kept] // step, "tracks": tracks.tracks[kept], "points": points[kept]}
    tracks = replace(tracks, frame_count=len(seconds), **columns)
    return processor.rows_of_tracks(tracks, seconds, times.source_fps / step)


def figures(detector: Detector, shards: Shards, split: str, rows: dict[StoredRecording, Rows]) -> dict[str, float]:
    results = {video: detector.detect(own, video.name) for video, own in rows.items()}
    scores = {v.name: Scores(r.detection[: v.rows], r.anticipation[: v.rows]) for v, r in results.items()}
    totals = pd.concat(result.totals for result in results.values()).groupby("label", sort=False)["total_seconds"].sum()
    return {
        **{f"{label}, s": seconds for label, seconds in totals.items()},
        "Live mAP": 100 * score_videos(scores, shards, split, detector.horizon_rows)["detection"]["map"],
        "Unscored, %": 100 * np.concatenate([result.in_gaps for result in results.values()]).mean(),
    }


def main(data: Path, models: list[Path], split: str = "test", only: str = "") -> None:
    """Print each class's total time in hindsight, as means over the models, which must share their features."""
    shards, detectors = Shards.open(data), [Detector.from_pretrained(model) for model in models]
    processor, lines = detectors[0].processor, {}
    assert isinstance(processor, PoseProcessor)
    for change in (name for name in CHANGES if name == UNCHANGED or only in name):
        rows = {video: changed_rows(processor, shards, video, change) for video in shards.split(split)}
        lines[change] = pd.DataFrame([figures(detector, shards, split, rows) for detector in detectors]).mean()
    table = pd.DataFrame(lines).T
    print(f"| | {' | '.join(table)} |", "|---" * (1 + table.shape[1]) + "|", sep="\n")
    for change, line in table.iterrows():
        print(f"| {change} | {' | '.join(f'{value:,.1f}' for value in line)} |")


if __name__ == "__main__":
    typer.run(main)
