"""Pose tracks of two animals at 30 frames a second, and the shipped rat model."""

from scripts.speed.bench import OUT, Argument, Input, Run, call, command
from scripts.speed.jobs.shared import HOUR, RAT, predict, prepare, python_forms, read_csv
from scripts.speed.simulate import pose
from scripts.speed.table import Job, peak, timed, whole

SLP_SECONDS = 300
ONE, TEN = (Input("pose", pose.one_recording, hours * HOUR) for hours in (1, 10))
SHORT, MINUTES = Input("pose-short", pose.short_recordings, 200), Input("pose", pose.one_recording, SLP_SECONDS)
SLP = Input("slp", pose.sleap_project, SLP_SECONDS)

READ = {source: read_csv(source, header=[0, 1, 2, 3], index_col=0) for source in (ONE, TEN, SHORT)}
PREPARE = {source: prepare(source, "--fps", pose.FPS) for source in (ONE, TEN)}
PREDICT = {source: predict(RAT, source / "recordings") for source in (ONE, TEN, SHORT)}
IN_PYTHON = python_forms("an hour", RAT, ONE / "recordings", "`pandas.read_csv` †", timed(READ[ONE]))


def _by_length(name: str, runs: dict[Input, Run]) -> tuple[Job, ...]:
    return (
        Job(f"`{name}` on an hour", whole(runs[ONE]), "`pandas.read_csv`", whole(READ[ONE])),
        Job(f"`{name}` on 10 hours", whole(runs[TEN]), "`pandas.read_csv`", whole(READ[TEN])),
        Job(f"`{name}` on 10 hours, memory", peak(runs[TEN]), "One hour", peak(runs[ONE])),
    )


def _prepare(tracks: Argument, labels: Argument) -> Run:
    return command("prepare", tracks, OUT, "--labels", labels, "--fps", pose.FPS)


def _reader(what: str, tracks: Argument, labels: Argument = ONE / "labels.csv") -> Job:
    return Job(
        f"`prepare` on an hour, {what}", whole(_prepare(tracks, labels)), "CSV and segments", whole(PREPARE[ONE])
    )


JOBS = (
    *_by_length("prepare", PREPARE),
    _reader("from DeepLabCut's `.h5`", Input("deeplabcut-h5", pose.deeplabcut_hdf5, HOUR)),
    _reader("from SLEAP's analysis file", Input("sleap-h5", pose.sleap_analysis, HOUR)),
    _reader("from JABS's file of 12 keypoints", Input("jabs", pose.jabs, HOUR)),
    _reader("with per-frame labels", ONE / "recordings", Input("frame-labels", pose.frame_labels, HOUR)),
    Job(
        "`prepare` on 5 minutes, from SLEAP's `.slp`",
        whole(_prepare(SLP, MINUTES / "labels.csv")),
        "`sleap_io.load_slp`",
        whole(call("floors.load_slp", SLP / "rat0.slp")),
    ),
    *_by_length("predict", PREDICT),
    Job(
        "`predict` on an hour, with hindsight",
        whole(PREDICT[ONE]),
        "`predict --live`",
        whole(predict(RAT, ONE / "recordings", "--live")),
    ),
    Job(
        "`predict` on 200 short recordings",
        whole(PREDICT[SHORT]),
        "`predict` on an hour in one file",
        whole(PREDICT[ONE]),
    ),
    *IN_PYTHON,
    *python_forms("200 short recordings", RAT, SHORT / "recordings", "`pandas.read_csv` †", timed(READ[SHORT])),
    Job(
        "The demo's answer to an upload of an hour †",
        timed(call("demo.upload", RAT, ONE / "recordings/rat0.csv")),
        "`Detector` †",
        IN_PYTHON[0].ours,
    ),
)
