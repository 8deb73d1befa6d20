"""The `ssm-hf` command. Each subcommand parses its arguments, calls one library function and prints."""

import atexit
import gc
import io
import logging
import os
import sys

import typer

from ssm_hf.cli import comparing, data, labelling, live, models, results, sharing, training
from ssm_hf.cli.shared import Command
from ssm_hf.errors import InputError

app = typer.Typer(
    help="Tell what action is happening in a stream, and what comes next, from the past alone.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(models.quickstart, data.prepare, labelling.label, data.check, training.train, models.evaluate),
    *(models.cross_validate, results.predict, comparing.compare, results.explain, live.stream, live.export),
    *(sharing.publish, sharing.demo),
):
    app.command(cls=Command)(command)


@app.callback()
def _show_notes() -> None:
    """Send the library's notes to standard error, which keeps standard output for results."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logger = logging.getLogger("ssm_hf")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)


def main() -> None:
    # torch and transformers make half a million lasting objects, and a third of a short command would go on full
    # garbage collections of them, during the imports and at the exit. Young objects are collected as often as ever.
    gc.set_threshold(*gc.get_threshold()[:2], 500)
    atexit.register(gc.freeze)
    # A class's name may hold letters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except InputError as error:
        sys.exit(f"Error: {' '.join(str(error).split())}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
