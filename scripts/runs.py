"""What the benchmarks share: the real data sets, and runs that are done once and then remembered."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

import ssm_hf
from scripts.recall_task import write_recall_shards
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.evaluation import score_split
from ssm_hf.metrics.agreement import score_bouts
from ssm_hf.shards.store import Shards
from ssm_hf.training.defaults import preset_settings
from ssm_hf.training.settings import MODEL_KEYS, build_config
from ssm_hf.training.statistics import Statistics

REAL_SETS = ("hapt", "50salads", "gtea", "rat_social", "shrec21", "urfall", "mouse_3d")
# Simulated video of a small animal, which is prepared with --follow.
FOLLOWED_SET = "mouse_rendered"
POSE_FPS = {"rat_social": 30, "mouse_3d": 20}
BOUT_SCORES = ("row_f1", "bout_f1", "time_error", "found", "false")


@dataclass(frozen=True)
class Result:
    """The recipe's metric now and about 1 s ahead, and the processor time that training took.

    Where segments are scored, as in EPIC-Kitchens, `ahead` is their action recall and `detection` is NaN.
    `bouts` has the `BOUT_SCORES` of "hindsight" and "live", where they were asked for.
    """

    detection: float
    ahead: float
    cpu_seconds: float
    bouts: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, report: dict[str, Any], cpu_seconds: float) -> Self:
        metric = report["metric"]
        if metric == "top5_recall":
            return cls(np.nan, round(report["score"], 4), round(cpu_seconds))
        ahead = min(report["anticipation"], key=lambda horizon: abs(horizon["seconds"] - 1))
        return cls(round(report["detection"][metric], 4), round(ahead[metric], 4), round(cpu_seconds))

    def with_bouts(self, detector: Detector, shards: Shards, split: str) -> Self:
        results = [detector.detect(shards.rows(video), video.name) for video in shards.split(split)]
        views = {"hindsight": {r.name: r.detected for r in results}, "live": {r.name: r.live_bouts for r in results}}
        scores = {view: score_bouts(bouts, shards, split) for view, bouts in views.items()}
        return replace(self, bouts={view: {key: round(scores[view][key], 4) for key in BOUT_SCORES} for view in views})


def remembered(path: Path, shards: Shards, settings: Mapping[str, Any], run: Callable[[], Result]) -> Result:
    """The result kept at `path`, if it came from these settings and this data; or else run, and keep it there."""
    videos = [(video.name, video.split, shards.class_rows(video).tolist()) for video in shards.videos]
    data = hashlib.sha256(json.dumps([shards.description.streams, videos]).encode()).hexdigest()[:16]
    key = json.loads(json.dumps({"data": data, "settings": settings}, default=str))
    if not path.exists() or json.loads(path.read_text()).get("key") != key:
        result = run()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"result": asdict(result), "key": key}) + "\n")
    return Result(**json.loads(path.read_text())["result"])


def ssm_result(shards: Shards, out: Path, split: str = "test", kept_in: Path | None = None, **options: Any) -> Result:
    """`train_and_score`, remembered beside `out` or in `kept_in`, by the options and the settings that follow."""
    preset = options.get("preset") or "default"
    settings = preset_settings(preset, Statistics.of(shards, shards.split("train"))) | options.get("settings", {})
    config = build_config(shards.description, preset, settings)
    key = options | {"split": split, "settings": settings | {name: getattr(config, name) for name in MODEL_KEYS}}
    return remembered(
        (kept_in or out.parent) / f"{out.name}.json",
        shards,
        key,
        partial(train_and_score, shards, out, split, **options),
    )


def prepared(name: str, work: Path) -> Shards:
    """The shards of the simulated recall task, or of a set under $SSM_HF_DATA/data."""
    out = work / "data" / name
    if out.exists():
        return Shards.open(out)
    if name == "recall":
        return Shards.open(write_recall_shards(out))
    if "SSM_HF_DATA" not in os.environ:
        raise SystemExit(f"Set SSM_HF_DATA to the folder that holds data/{name}.")
    source = Path(os.environ["SSM_HF_DATA"], "data", name)
    tables: dict[str, Any] = {"labels": source / "segments.csv", "splits": source / "splits.csv"}
    if (source / "pose").exists():
        ssm_hf.prepare(source / "pose", out, fps=POSE_FPS[name], **tables)
    elif (source / "videos").exists():
        ssm_hf.prepare(source / "videos", out, follow=name == FOLLOWED_SET, **tables)
    else:
        ssm_hf.prepare(source, out)
    return Shards.open(out)


def train_and_score(shards: Shards, out: Path, split: str = "test", **options: Any) -> Result:
    """`ssm_hf.train`, with its validations and its threshold fitting counted in the time."""
    start = time.process_time()
    ssm_hf.train(shards, out, overwrite=True, **options)
    seconds = time.process_time() - start
    detector = Detector.from_pretrained(out)
    result = Result.of(score_split(detector, shards, split), seconds)
    return result if shards.segments is not None else result.with_bouts(detector, shards, split)


def percent(results: Iterable[Result], spread: bool = False) -> str:
    """Means as "detection / 1 s ahead", each with half the range over the runs if asked."""
    scores = 100 * np.array([(result.detection, result.ahead) for result in results])
    with_spread = spread and len(scores) > 1
    return " / ".join(f"{s.mean():.1f} ± {np.ptp(s) / 2:.1f}" if with_spread else f"{s.mean():.1f}" for s in scores.T)
