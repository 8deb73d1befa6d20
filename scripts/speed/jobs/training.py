"""Training at THUMOS'14's size, and on a lab's study: ten pose recordings of three minutes."""

from scripts.speed.bench import OUT, Input, call, command, device, scaled
from scripts.speed.jobs.shared import IMPORT_TORCH, IMPORTING, RAT, prepare
from scripts.speed.simulate import features, pose
from scripts.speed.table import Job, figure, whole

STEPS = scaled(20, least=2)
THUMOS = command("prepare", Input("thumos", features.thumos, 6_000), OUT, "--recipe", "thumos")
ON_THUMOS = call("training.ours", THUMOS.wrote(), STEPS, device)

PREPARE = prepare(Input("study", pose.study, 180), "--fps", pose.FPS)
STUDY = PREPARE.wrote()
BRIEFLY = ("--set", "max_steps=2", "--set", "eval_steps=2")
TRAIN = command("train", STUDY, OUT, *BRIEFLY)

JOBS = (
    Job(
        "A step of `train` at THUMOS size †",
        figure(ON_THUMOS, "median_ms", "ms"),
        "MiniROAD's shape in a bare loop †",
        figure(call("steps.training_step", "MiniROADShape", scaled(2), device), "median_ms", "ms"),
        takes_device=True,
    ),
    Job(
        "What that run does after its last step †",
        figure(ON_THUMOS, "last_seconds", "s"),
        "What it does up to its first †",
        figure(ON_THUMOS, "first_seconds", "s"),
    ),
    Job(
        "A step of the stock `Trainer` on a study †",
        figure(call("training.stock", STUDY, STEPS, device), "median_ms", "ms"),
        "`train` on windows as long †",
        figure(call("training.ours_on_stock_windows", STUDY, STEPS, device), "median_ms", "ms"),
    ),
    Job("`check` on a study", whole(command("check", STUDY, "--ethogram", "out.png")), "`prepare`", whole(PREPARE)),
    Job("`train` on a study, for 2 steps", whole(TRAIN), IMPORTING, whole(IMPORT_TORCH)),
    Job(
        "`cross-validate` on a study, 5 folds of 2 steps",
        whole(command("cross-validate", STUDY, OUT, *BRIEFLY, "--jobs", 1)),
        "One such `train`",
        whole(TRAIN),
    ),
    Job(
        "`evaluate` on a study, with its report",
        whole(command("evaluate", RAT, STUDY, "--split", "train", "--out", OUT)),
        IMPORTING,
        whole(IMPORT_TORCH),
    ),
    Job("`quickstart`", whole(command("quickstart", "--out", OUT)), IMPORTING, whole(IMPORT_TORCH)),
)
