"""The commands stream and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ssm_hf
from ssm_hf.cli.shared import Fps, Model


def stream(
    model: Annotated[str, Argument(help="A checkpoint's folder or Hub id, or an exported .onnx file.")],
    source: Annotated[str, Argument(help="A file, a camera's number, a URL, or - for standard input.")],
    trigger: Annotated[
        list[str] | None,
        Option(help="Fire as this behaviour starts; LABEL@1 fires when it is foreseen 1 s ahead."),
    ] = None,
    refractory: Annotated[float, Option(help="Seconds after firing in which a trigger stays quiet.")] = 1.0,
    threshold: Annotated[
        float | None, Option(help="Fire at once at this score, in place of the checkpoint's rule.")
    ] = None,
    fps: Fps = None,
    realtime: Annotated[
        bool, Option("--realtime", help="Play a file at its real pace, or time input lines by their arrival.")
    ] = False,
    rows: Annotated[bool, Option(help="Print every row's scores, and not only events and triggers.")] = True,
) -> None:
    """Score a live source, and print a JSON line for each row, event and trigger."""
    if threshold is not None and not trigger:
        raise ssm_hf.InputError("--threshold: sets when a trigger fires. Name one with --trigger LABEL.")
    triggers = [
        ssm_hf.Trigger.parse(text, refractory_seconds=refractory, threshold=threshold) for text in trigger or ()
    ]
    ssm_hf.stream(model, source, triggers=triggers, fps=fps, realtime=realtime, rows=rows)


def export(
    model: Model,
    out: Annotated[Path, Argument(help="The .onnx file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Write the live step as ONNX, which runs without PyTorch."""
    print(f"Wrote {ssm_hf.export(model, out, overwrite=overwrite)}.")
