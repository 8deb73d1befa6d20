"""The commands predict and explain."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ssm_hf
from ssm_hf.cli.shared import Fps, Model


def predict(
    model: Model,
    input: Annotated[Path, Argument(help="A video, pose file, sensor table or .npy file, or a folder of them.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    fps: Fps = None,
    video: Annotated[bool, Option("--video", help="Also write each video with its labels drawn on.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier prediction.")] = False,
) -> None:
    """Write the scores, bouts, totals and timeline of recordings."""
    print(ssm_hf.predict(model, input, out, fps=fps, video=video, overwrite=overwrite))


def explain(
    model: Model,
    input: Annotated[str, Argument(help="Shards, which know the truth, or one recording.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    name: Annotated[str | None, Option(help="Which video of the shards; by default one of validation.")] = None,
    fps: Fps = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier pictures.")] = False,
) -> None:
    """Draw a video's scores, critical frames and attention, and t-SNE of its memory."""
    print(*ssm_hf.explain(model, input, out, name=name, fps=fps, overwrite=overwrite), sep="\n")
