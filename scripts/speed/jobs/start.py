"""Commands with little or nothing to do."""

from scripts.speed.bench import OUT, Input, Run, command
from scripts.speed.jobs.shared import IMPORT_TORCH, IMPORTING, RAT, predict
from scripts.speed.simulate import pose
from scripts.speed.table import Job, whole

TINY = Input("pose-short", pose.short_recordings, 2) / "recordings/rat0.csv"

JOBS = (
    Job("`ssm-hf --help`", whole(command("--help")), "Importing typer", whole(Run(("-c", "import typer")))),
    Job("`predict` on 10 seconds of pose", whole(predict(RAT, TINY)), IMPORTING, whole(IMPORT_TORCH)),
    Job("`explain` on the same", whole(command("explain", RAT, TINY, "--out", OUT)), IMPORTING, whole(IMPORT_TORCH)),
    Job(
        "`publish --dry-run` of a checkpoint",
        whole(command("publish", RAT, "owner/name", "--dry-run")),
        IMPORTING,
        whole(IMPORT_TORCH),
    ),
)
