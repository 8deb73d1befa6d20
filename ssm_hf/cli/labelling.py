"""The command label."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import ssm_hf
from ssm_hf.cli.data import prepare
from ssm_hf.cli.shared import arguments


def _with_options_of_prepare(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's options from its signature, where these take the place of `**`."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = [
        each for name, each in inspect.signature(prepare).parameters.items() if name not in command.__annotations__
    ]
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    command.__annotations__ |= {each.name: each.annotation for each in shared}
    return command


@_with_options_of_prepare
def label(
    context: Context,
    source: Annotated[Path, Argument(metavar="RECORDINGS", help="A folder of recordings, or DATA to go on with it.")],
    out: Annotated[Path | None, Argument(metavar="DATA", help="The folder that keeps the work.")] = None,
    behaviours: Annotated[str | None, Option(metavar="A,B", help="What to label. The page can add more.")] = None,
    model: Annotated[str | None, Option(help="A checkpoint's folder or Hub id, for the first guesses.")] = None,
    rater: Annotated[str | None, Option(help="The name of who labels, which is kept with each label.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default any free one.")] = None,
    browser: Annotated[bool, Option(help="Open the page in the browser, or only print its address.")] = True,
    **_: Any,
) -> None:
    """Label recordings in the browser, and train a detector on them."""
    ssm_hf.label(**arguments(context))
