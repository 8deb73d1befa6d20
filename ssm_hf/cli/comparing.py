"""The command compare."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ssm_hf


def compare(
    context: Context,
    results: Annotated[Path, Argument(help="A folder that predict wrote, or a table of annotations.")],
    out: Annotated[Path, Argument(help="The folder to write.")],
    conditions: Annotated[Path, Option(help="A table of video, the column of --by, and perhaps animal or group.")],
    by: Annotated[str, Option(metavar="COLUMN", help="The column that holds each recording's condition.")],
) -> None:
    """Compare conditions, with the detector's own error taken into account."""
    print(ssm_hf.compare(**context.params))
