"""The commands stream and export."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ssm_hf
from ssm_hf.cli.shared import Crops, Device, Fps, Keypoints, Model, Revision, arguments


def stream(
    context: Context,
    model: Annotated[str, Argument(help="A checkpoint's folder or Hub id, or an exported .onnx file.")],
    source: Annotated[
        list[str],
        Argument(help="A file, a camera's number, a URL, a named pipe, or - for standard input. Name it: NAME=SOURCE."),
    ],
    trigger: Annotated[
        list[str] | None,
        Option(
            help="Fire as this behaviour starts. LABEL:end fires as it ends, and LABEL@1 when it is foreseen 1 s ahead."
        ),
    ] = None,
    refractory: Annotated[
        float | None, Option(help="Seconds after firing in which a trigger stays quiet; 1 by default.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Fire at once at this score, in place of the checkpoint's rule.")
    ] = None,
    false_alarms: Annotated[
        float | None, Option(help="Fire as early as this many false alarms an hour allowed on validation.")
    ] = None,
    send: Annotated[
        list[str] | None, Option(help="Send triggers to a serial port (/dev/ttyACM0, COM3@9600) or osc://HOST:PORT.")
    ] = None,
    fps: Fps = None,
    crop: Crops = None,
    keypoints: Keypoints = None,
    realtime: Annotated[
        bool, Option("--realtime", help="Play a file at its real pace, or time input lines by their arrival.")
    ] = False,
    reconnect_seconds: Annotated[
        float | None, Option("--reconnect", help="Seconds to retry a camera or URL that breaks off; 30 by default.")
    ] = None,
    state: Annotated[
        Path | None, Option(help="Go on from this file if it exists, and keep saving the sources' state in it.")
    ] = None,
    rows: Annotated[bool, Option(help="Print every row's scores, and not only events and triggers.")] = True,
    revision: Revision = None,
    device: Device = None,
) -> None:
    """Score live sources, and print a JSON line for each row, event and trigger."""
    for option, value in (("--threshold", threshold), ("--refractory", refractory)):
        if value is not None and not trigger:
            raise ssm_hf.InputError(f"{option}: sets when a trigger fires. Name one with --trigger LABEL.")
    settings = {} if refractory is None else {"refractory_seconds": refractory}
    triggers = [ssm_hf.Trigger.parse(text, threshold=threshold, **settings) for text in trigger or ()]
    if settings and all(each.label.lower().endswith(":end") for each in triggers):
        raise ssm_hf.InputError("--refractory: does not apply to LABEL:end, which fires at every end. Leave it out.")
    ssm_hf.stream(**arguments(context, "trigger", "threshold", "refractory"), triggers=triggers)


def export(
    model: Model,
    out: Annotated[Path, Argument(help="The .onnx file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
    revision: Revision = None,
) -> None:
    """Write the live step as ONNX, which runs without PyTorch."""
    print(f"Wrote {ssm_hf.export(model, out, revision=revision, overwrite=overwrite)}.")
