"""The command train."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ssm_hf
from ssm_hf.cli.models import Architecture, Assignments, Freeze, Preset, RecipeName, RowRate, Seed, StartFrom
from ssm_hf.cli.shared import Keypoints, Revision


def train(
    data: Annotated[str, Argument(help="The folder or Hub id of shards, or of a Hugging Face data set.")],
    model: Annotated[Path, Argument(help="The folder to write. An interrupted run resumes when repeated.")],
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
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing model.")] = False,
) -> None:
    """Train a model, keeping the weights that score best on validation."""
    from ssm_hf.training.settings import parse_settings

    ssm_hf.train(
        data,
        model,
        fps=fps,
        recipe=recipe,
        preset=preset,
        architecture=architecture,
        start_from=start_from,
        revision=revision,
        keypoints=keypoints,
        freeze=freeze,
        settings=parse_settings(assignments or []),
        seed=seed,
        overwrite=overwrite,
    )
