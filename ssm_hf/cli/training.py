"""The command train."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ssm_hf
from ssm_hf.cli.shared import Revision


def train(
    data: Annotated[str, Argument(help="The folder or Hub id of shards, or of a Hugging Face data set.")],
    model: Annotated[Path, Argument(help="The folder to write. An interrupted run resumes when repeated.")],
    fps: Annotated[float | None, Option(help="Rows a second of a data set. Shards hold their own.")] = None,
    recipe: Annotated[str | None, Option(help="A name or a YAML file; by default that of the shards.")] = None,
    preset: Annotated[str | None, Option(metavar="default|paper", help="Which model to train.")] = None,
    start_from: Annotated[str | None, Option("--from", metavar="MODEL", help="A checkpoint to fine-tune.")] = None,
    revision: Revision = None,
    freeze: Annotated[
        str | None, Option(metavar="A,B", help="Parts of that checkpoint to keep as they are: input, stem, memory.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A model or training setting. May be repeated.")
    ] = None,
    seed: Annotated[int, Option(help="Decides the first weights, the windows and the noise.")] = 0,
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
        start_from=start_from,
        revision=revision,
        freeze=freeze,
        settings=parse_settings(assignments or []),
        seed=seed,
        overwrite=overwrite,
    )
