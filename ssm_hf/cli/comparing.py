"""The command compare."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ssm_hf


def compare(
    context: Context,
    results: Annotated[Path, Argument(help="A folder that predict wrote, or annotations.")],
    out: Annotated[Path, Argument(help="The folder to write.")],
    conditions: Annotated[Path, Option(help="A table of video, the column of --by, and perhaps animal or group.")],
    by: Annotated[str, Option(metavar="COLUMN", help="The column that holds each recording's condition.")],
    checks: Annotated[
        str | None, Option(metavar="DATA", help="Shards with spot checks from label, to correct the shares of time.")
    ] = None,
    validation: Annotated[
        Path | None, Option(metavar="FOLDER", help="What cross-validate wrote, to show beside each measure.")
    ] = None,
    behaviours: Annotated[str | None, Option(metavar="A,B", help="Compare only these.")] = None,
    seconds: Annotated[float | None, Option(help="How long the recordings are. Longer ones are cut there.")] = None,
    bin_seconds: Annotated[float | None, Option("--bin", metavar="SECONDS", help="The time course's bins.")] = None,
    fps: Annotated[float | None, Option(help="Frames a second, for annotations that count frames.")] = None,
    rater: Annotated[str | None, Option(help="Whose annotations to take, as for prepare.")] = None,
    subject: Annotated[str | None, Option(help="Keep only this subject's annotations.")] = None,
    times: Annotated[str | None, Option(metavar="seconds|frames", help="The annotations' unit, if unstated.")] = None,
    column: Annotated[list[str] | None, Option(metavar="ROLE=NAME", help="Name a column of the annotations.")] = None,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Rename or merge an annotated label.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier comparison.")] = False,
) -> None:
    """Compare conditions, with the detector's own error taken into account."""
    print(ssm_hf.compare(**context.params))
