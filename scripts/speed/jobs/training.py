"""Training steps at THUMOS'14's size."""

from scripts.speed.bench import OUT, Input, call, command, device, scaled
from scripts.speed.simulate import features
from scripts.speed.table import Job, figure

STEPS = scaled(6, least=2)
THUMOS = command("prepare", Input("thumos", features.thumos, 10_000), OUT, "--recipe", "thumos")
TRAIN_THUMOS = call("training.ours", THUMOS.wrote(), STEPS, device)

JOBS = (
    Job(
        "A step of `train` at THUMOS size",
        figure(TRAIN_THUMOS, "median_ms", "ms"),
        "MiniROAD's shape in a bare loop",
        figure(call("steps.training_step", "miniroad_shape", scaled(2), device), "median_ms", "ms"),
        has_goal=True,
        takes_device=True,
    ),
)
