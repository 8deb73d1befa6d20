"""The commands prepare and check."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ssm_hf
from ssm_hf.cli.shared import Crops, Data


def prepare(
    context: Context,
    source: Annotated[Path, Argument(help="A folder of features, videos, pose files or sensor tables.")],
    out: Annotated[Path, Argument(metavar="DATA", help="The folder of shards to write.")],
    labels: Annotated[Path | None, Option(help="Annotations: a file, or a folder of them.")] = None,
    splits: Annotated[Path | None, Option(help="A table of video with split, group or both.")] = None,
    recipe: Annotated[str | None, Option(help="thumos, tvseries, ek100, pdmb or a YAML file.")] = None,
    fps: Annotated[float | None, Option(help="The source's rate, where its files do not hold it.")] = None,
    rate: Annotated[float | None, Option(help="Rows a second to make.")] = None,
    streams: Annotated[str | None, Option(metavar="A,B", help="The feature streams to use.")] = None,
    encoder: Annotated[str | None, Option(metavar="ID", help="The image or video model that encodes videos.")] = None,
    follow: Annotated[bool, Option("--follow", help="Keep a box on each subject of a fixed camera's video.")] = False,
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Rename or merge a label; OLD= drops it. May be repeated.")
    ] = None,
    subject: Annotated[str | None, Option(help="Keep only this subject's events.")] = None,
    times: Annotated[
        str | None, Option(metavar="seconds|frames", help="What the annotations' numbers are, if they do not say.")
    ] = None,
    rater: Annotated[str | None, Option(help="Keep only this rater's events.")] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="Name the column of video, start, end, label, subject, rater, time, frame or group. May be repeated.",
        ),
    ] = None,
    channels: Annotated[str | None, Option(metavar="A,B", help="The columns of a sensor table to use.")] = None,
    keypoints: Annotated[str | None, Option(metavar="A,B", help="The points that are the animals' bodies.")] = None,
    animals: Annotated[int | None, Option(help="How many animals each pose file, or followed video, holds.")] = None,
    crop: Crops = None,
    fold: Annotated[int | None, Option(help="Which split of the MS-TCN layout to use; the first by default.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing shards, reusing their features.")] = False,
) -> None:
    """Turn features or recordings, and any labels of them, into shards."""
    ssm_hf.prepare(**context.params)


def check(
    data: Data,
    ethogram: Annotated[Path | None, Option(help="Where to draw the labels; by default DATA/ethogram.png.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole report as JSON.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier ethogram.")] = False,
) -> None:
    """Show what is in the shards, and what looks wrong."""
    from ssm_hf.reports.check_tables import print_check

    report = ssm_hf.check(data, ethogram=ethogram, overwrite=overwrite)
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        print_check(report)
