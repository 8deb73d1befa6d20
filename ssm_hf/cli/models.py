"""The commands quickstart, evaluate and cross-validate."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ssm_hf
from ssm_hf.cli.shared import Data, Device, Keypoints, Revision, arguments

RecipeName = Annotated[str | None, Option(help="A name or a YAML file; by default that of the shards.")]
Preset = Annotated[str | None, Option(metavar="default|paper", help="Which model to train.")]
Architecture = Annotated[
    str | None, Option(metavar="MODULE:CLASS", help="The class of a model of your own, in place of ours.")
]
StartFrom = Annotated[str | None, Option("--from", metavar="MODEL", help="A checkpoint to fine-tune.")]
Freeze = Annotated[
    str | None, Option(metavar="A,B", help="Parts of that checkpoint to keep as they are: input, stem, memory.")
]
RowRate = Annotated[float | None, Option(help="Rows a second of a data set. Shards hold their own.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A model or training setting. May be repeated.")
]
Seed = Annotated[int, Option(help="Decides the first weights, the windows and the noise.")]
Levels = Annotated[tuple[int, int, int], Option("--sls", metavar="PT TL TD", help="A submission's supervision levels.")]


def quickstart(
    out: Annotated[Path, Option(help="The folder to make.")] = Path("ssm-quickstart"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier quickstart's folder.")] = False,
) -> None:
    """Train, score and plot on the bundled smartwatch sample."""
    from ssm_hf.reports.score_tables import print_scores

    print_scores(ssm_hf.quickstart(out, overwrite=overwrite).scores)
    print("\nThe sample's exercises were joined in a random order, so no model can foresee their onsets.")
    print(f"\nTimeline: {out / 'timeline.png'}")
    print(f"Bouts:    {out / 'prediction' / 'bouts.csv'}")
    print(f"Next:     ssm-hf demo {shlex.quote((out / 'model').as_posix())}")


def evaluate(
    context: Context,
    model: Annotated[str, Argument(help="A checkpoint's folder or Hub id, or a folder of predictions as NAME.npy.")],
    data: Data,
    split: Annotated[str | None, Option(help="By default test, or validation if there is no test.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print every score as JSON, from 0 to 1.")] = False,
    out: Annotated[Path | None, Option(help="A folder to write a report to: one page, and its tables.")] = None,
    submission: Annotated[Path | None, Option(help="Write the EPIC-Kitchens challenge's file here.")] = None,
    supervision_levels: Levels = (2, 3, 3),
    horizon_seconds: Annotated[
        list[float] | None, Option("--horizon", help="Seconds ahead of each anticipation in saved predictions.")
    ] = None,
    fps: RowRate = None,
    architecture: Architecture = None,
    revision: Revision = None,
    device: Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier report or submission.")] = False,
) -> None:
    """Score a model or saved predictions on a split: by row, by bout and, for EPIC-Kitchens, by segment."""
    from ssm_hf.processes import is_main_process
    from ssm_hf.reports.score_tables import print_scores

    report = ssm_hf.evaluate(**arguments(context, "as_json"))
    if is_main_process() and as_json:
        print(json.dumps(report, indent=1))
    elif is_main_process():
        print_scores(report)


def cross_validate(
    context: Context,
    data: Data,
    out: Annotated[Path, Argument(help="The folder to write. An interrupted run resumes when repeated.")],
    folds: Annotated[int, Option(help="How many parts to hold out in turn.")] = 5,
    fps: RowRate = None,
    recipe: RecipeName = None,
    preset: Preset = None,
    architecture: Architecture = None,
    start_from: StartFrom = None,
    revision: Revision = None,
    keypoints: Keypoints = None,
    freeze: Freeze = None,
    assignments: Assignments = None,
    seed: Seed = 0,
    seeds: Annotated[int, Option(help="Repeat it all with this many seeds, for means and spreads.")] = 1,
    jobs: Annotated[int | None, Option(help="Models to train at once; by default as cores and memory allow.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier cross-validation.")] = False,
) -> None:
    """Score every recording with a model that never saw its animal or person, and write a report."""
    from ssm_hf.reports.score_tables import print_bout_scores
    from ssm_hf.training.settings import parse_settings

    done = ssm_hf.cross_validate(**arguments(context, "assignments"), settings=parse_settings(assignments or []))
    if done:
        print_bout_scores(done.bouts, done.spreads)
        print(f"\nReport: {done.page}")
