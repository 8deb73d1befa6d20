"""The commands predict and explain."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ssm_hf
from ssm_hf.cli.shared import Crops, Device, Fps, Keypoints, Model, Revision


def predict(
    context: Context,
    model: Model,
    input: Annotated[Path, Argument(help="A video, pose file, sensor table or .npy file, or a folder of them.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    fps: Fps = None,
    crop: Crops = None,
    keypoints: Keypoints = None,
    live: Annotated[bool, Option("--live", help="The bouts that stream would give, not hindsight's.")] = False,
    bin_seconds: Annotated[
        float | None, Option("--bin", metavar="SECONDS", help="Also write the totals of each time bin.")
    ] = None,
    video: Annotated[bool, Option("--video", help="Also write each video with its labels drawn on.")] = False,
    revision: Revision = None,
    device: Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier prediction.")] = False,
) -> None:
    """Write the bouts, totals, scores and timeline of recordings, and what to check next."""
    if prediction := ssm_hf.predict(**context.params):
        print(prediction)


def explain(
    context: Context,
    model: Model,
    input: Annotated[str, Argument(help="Shards, which know the truth, or one recording.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    name: Annotated[str | None, Option(help="Which recording of the shards; by default one of validation.")] = None,
    fps: Fps = None,
    revision: Revision = None,
    device: Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier pictures.")] = False,
) -> None:
    """Draw a recording's scores, critical frames and attention, and t-SNE of its memory."""
    print(*ssm_hf.explain(**context.params), sep="\n")
