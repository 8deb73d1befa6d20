"""The command label."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context

import ssm_hf


def label(
    context: Context,
    source: Annotated[Path, Argument(metavar="RECORDINGS", help="A folder of recordings, or DATA to go on with it.")],
    out: Annotated[Path | None, Argument(metavar="DATA", help="The folder that keeps the work.")] = None,
) -> None:
    """Label recordings in the browser, and train a detector on them."""
    ssm_hf.label(**context.params)
