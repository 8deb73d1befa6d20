"""Ready-made features, as wide and with as many classes as the paper's benchmarks have."""

from collections.abc import Iterator

from scripts.speed.bench import OUT, Bench, Input, Run, call, command
from scripts.speed.jobs import model
from scripts.speed.jobs.shared import IMPORT_TORCH, IMPORTING, predict, python_forms
from scripts.speed.simulate import features
from scripts.speed.table import Job, Reading, figure, whole

VIDEO = Input("rows", features.one_video, 2048)
THUMOS = Input("thumos", features.thumos, 60_000)


def commands(source: Input, recipe: str) -> dict[str, Run]:
    """Training takes one step, so that its passes over the data count for most."""
    prepare = command("prepare", source, OUT, "--recipe", recipe)
    train = command("train", prepare.wrote(), OUT, "--set", "max_steps=1")
    return {"prepare": prepare, "train": train, "evaluate": command("evaluate", train.wrote(), prepare.wrote())}


def _growth(source: Input, recipe: str, runs: dict[str, Run]) -> Iterator[Job]:
    tenth = commands(Input(source.name, source.write, source.size / 10), recipe)
    for name, run in runs.items():
        ours, baseline = (figure(each, "unmapped_mb", "MB", "{cpu_seconds} s") for each in (run, tenth[name]))
        yield Job(f"`{name}` on {source.size:,} `{recipe}` rows, unmapped memory", ours, "A tenth of them", baseline)


def _forward(bench: Bench) -> Reading:
    """The model alone on as many rows as `VIDEO` has."""
    figures = bench.run(model.VIDEOS["default"]).figures
    return Reading(figures["mean_ms"] / 1000 * bench.scale, "s", figures["peak_mb"])


ON_THUMOS, EPIC = commands(THUMOS, "thumos"), Input("epic", features.epic, 10_000)

JOBS = (
    Job(
        f"`prepare` on {THUMOS.size:,} `thumos` rows",
        whole(ON_THUMOS["prepare"]),
        "Saving them as float16 with NumPy",
        whole(call("floors.copy_arrays", THUMOS)),
    ),
    Job("`predict` on 2,048 such rows", whole(predict(model.UNTRAINED, VIDEO)), IMPORTING, whole(IMPORT_TORCH)),
    *python_forms("2,048 such rows", model.UNTRAINED, VIDEO, "The model's `forward` †", _forward),
    *_growth(THUMOS, "thumos", ON_THUMOS),
    *_growth(EPIC, "ek100", commands(EPIC, "ek100")),
)
