"""What the jobs of several subjects share."""

from scripts.speed.bench import OUT, ROOT, Argument, Input, Run, call, command
from scripts.speed.table import Figure, Job, timed

HOUR = 3600
RAT = ROOT / "model_cards" / "ssm-rat-social"
IMPORT_TORCH = Run(("-c", "import torch; from transformers import PreTrainedModel"))
IMPORTING = "Importing torch and transformers"


def prepare(source: Input, *options: Argument) -> Run:
    return command("prepare", source / "recordings", OUT, "--labels", source / "labels.csv", *options)


def predict(model: Argument, path: Argument, *options: Argument, cache_of: Run | None = None) -> Run:
    return command("predict", model, path, "--out", OUT, *options, cache_of=cache_of)


def read_csv(source: Input, **options: object) -> Run:
    return call("floors.read_csv", source / "recordings", lambda _: options)


def python_forms(what: str, model: Argument, path: Argument, floor_name: str, floor: Figure) -> tuple[Job, Job]:
    """`Detector` beside a floor, and the pipeline beside `Detector`."""
    detector, pipeline = (timed(call(f"forms.{form}", model, path)) for form in ("detector", "pipeline"))
    return (
        Job(f"`Detector` on {what} †", detector, floor_name, floor),
        Job(f"The pipeline on {what} †", pipeline, "`Detector` †", detector),
    )
