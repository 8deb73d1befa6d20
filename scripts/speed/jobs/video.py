"""Video files: the real ones of `urfall`, and a simulated clip."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.speed.bench import OUT, Argument, Bench, Input, Run, Skipped, call, command, scaled
from scripts.speed.jobs.shared import predict, prepare, python_forms
from scripts.speed.simulate import video
from scripts.speed.table import Figure, Job, Reading, figure, whole

RATE = 4
ENCODING = "The float32 encoder alone on as many rows †"


def copy_urfall(folder: Path, count: float) -> None:
    """So many of its videos, with `labels.csv`, and `corrected.csv`, in which one bout has become background."""
    source = Path(os.environ.get("SSM_HF_DATA", ""), "data", "urfall")
    if "SSM_HF_DATA" not in os.environ or not source.is_dir():
        raise Skipped("set `SSM_HF_DATA` to a folder with `data/urfall`")
    paths = sorted((source / "videos").iterdir())
    paths = [paths[index] for index in np.unique(np.linspace(0, len(paths) - 1, max(3, round(count)), dtype=int))]
    (folder / "recordings").mkdir()
    for path in paths:
        shutil.copy(path, folder / "recordings")
    labels = pd.read_csv(source / "segments.csv")
    labels = labels[labels.video.isin([path.stem for path in paths])].copy()
    labels.to_csv(folder / "labels.csv", index=False)
    labels.loc[labels.index[labels.label != "background"][0], "label"] = "background"
    labels.to_csv(folder / "corrected.csv", index=False)


def encoding(source: Input) -> Figure:
    """The encoder's mean time for a frame, times the rows of these videos."""

    def read(bench: Bench) -> Reading:
        import av

        rows = 0
        for path in (source(bench) / "recordings").iterdir():
            with av.open(str(path)) as container:
                rows += RATE * (container.duration or 0) // av.time_base
        figures = bench.run(ENCODER).figures
        return Reading(rows * figures["mean_ms"] / 1000, "s", figures["peak_mb"])

    return read


def untrained(rate: float, follow: bool = False) -> Argument:
    return call("forms.untrained", Input("clip", video.clip, 2), rate, follow).wrote()


def launched(processes: int) -> Figure:
    """`prepare --follow` by the clock, with a core for each process."""
    launch = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"
    alone = prepare(ARENAS, "--follow")
    return figure(
        Run((*launch, *alone.arguments), processes, threads=1) if processes > 1 else alone, "wall_seconds", "s"
    )


ENCODER = call("encoder.float32", scaled(20, least=5))
URFALL, CLIP = Input("urfall", copy_urfall, 70), Input("clip", video.clip, 10)
ARENAS = Input("arenas", partial(video.clip, scene=video.animals, copies=12), 30)
OTHER_ENCODERS = "facebook/dinov2-small", "google/siglip-base-patch16-224", "microsoft/xclip-base-patch32"
MODEL = untrained(RATE)
FIRST = prepare(URFALL)
AGAIN = command("prepare", URFALL / "recordings", OUT, "--labels", URFALL / "corrected.csv", cache_of=FIRST)

JOBS = (
    Job("`prepare` on `urfall`'s 70 videos", whole(FIRST), ENCODING, encoding(URFALL)),
    Job(
        "The same without VNNI",
        whole(call("encoder.prepare_without_vnni", URFALL)),
        ENCODING,
        encoding(URFALL),
    ),
    Job("The same with `--follow`", whole(prepare(URFALL, "--follow")), ENCODING, encoding(URFALL)),
    Job("Two processes on 6 minutes of three animals, by the clock", launched(2), "One process", launched(1)),
    *(
        Job(
            f"A row of the encoder `{name}` †",
            figure(call("encoder.row", name, scaled(8, least=2)), "mean_ms", "ms"),
            "The float32 encoder alone †",
            figure(ENCODER, "mean_ms", "ms"),
        )
        for name in OTHER_ENCODERS
    ),
    Job("`prepare` after a label is corrected", whole(AGAIN), "The first `prepare`", whole(FIRST)),
    Job(
        "`predict` on the same videos",
        whole(predict(MODEL, URFALL / "recordings", cache_of=FIRST)),
        "The first `prepare`",
        whole(FIRST),
    ),
    Job("`predict` on a new 10-second clip", whole(predict(MODEL, CLIP / "recordings")), ENCODING, encoding(CLIP)),
    *python_forms("a new 10-second clip", MODEL, CLIP / "recordings", ENCODING, encoding(CLIP)),
)
