"""A large study: a thousand recordings of ten minutes, each with 150 bouts."""

from scripts.speed.bench import OUT, Argument, Input, Run, call, command
from scripts.speed.simulate import study
from scripts.speed.table import Job, whole

STUDY = Input("study", study.results, 1000)
READING, READ = "`pandas.read_csv`", whole(call("floors.read_csv", STUDY / "results", lambda _: {}))


def _compare(results: Argument, *options: Argument) -> Run:
    return command("compare", results, OUT, "--conditions", STUDY / "conditions.csv", "--by", "treatment", *options)


JOBS = (
    Job("`compare` on the results of 1,000 recordings", whole(_compare(STUDY / "results")), READING, READ),
    Job(
        "`compare` on the same as annotations",
        whole(_compare(STUDY / "results/bouts.csv", "--seconds", study.SECONDS)),
        READING,
        READ,
    ),
)
