"""`quickstart`: the whole product, from features to scores and a timeline, on the bundled sample."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ssm_hf.bouts import Bouts
from ssm_hf.inference.detector import Detector
from ssm_hf.outputs import output_folder
from ssm_hf.preparing.prepare import prepare
from ssm_hf.reports.timeline import Timelines
from ssm_hf.sample import SAMPLE_FOLDER, unseen_recordings
from ssm_hf.shards.store import Shards
from ssm_hf.training.train import train
from ssm_hf.workflows.evaluate import evaluate
from ssm_hf.workflows.predict import predict

STEPS = 100


@dataclass(frozen=True)
class Quickstart:
    """Where `quickstart` wrote, and its report from `evaluate`."""

    folder: Path
    scores: dict[str, Any]


def quickstart(out: Path | str = "ssm-quickstart", *, steps: int = STEPS, overwrite: bool = False) -> Quickstart:
    """Prepare the sample, train briefly, score the people who were left out, and predict one of their recordings.

    `out` gets sample/ (the shards), model/, scores.json, prediction/ and timeline.png, which shows the truth too.
    """
    out = Path(out)
    with output_folder(out, "quickstart", overwrite) as stage:
        scores = _fill(stage, steps)
    return Quickstart(out, scores)


def _fill(folder: Path, steps: int) -> dict[str, Any]:
    """The model and the shards map their files until this returns, and Windows could not rename the folder before."""
    recording, data = unseen_recordings()[0], prepare(SAMPLE_FOLDER, folder / "sample")
    model = Detector.from_pretrained(train(data, folder / "model", settings={"max_steps": steps}))
    scores = evaluate(model, data)
    (folder / "scores.json").write_text(json.dumps(scores, indent=1), encoding="utf-8")
    predict(model, recording, folder / "prediction")

    shards = Shards.open(data)
    labels = next(shards.labels(each) for each in shards.videos if each.name == recording.stem)
    Timelines().write(folder / "timeline.png", model(recording), Bouts.from_spans(labels.spans()))
    return scores
