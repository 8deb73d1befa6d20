"""Progress bars: ours go to a terminal's standard error, and the libraries' bars and remarks are out of the way."""

import io
import logging
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def with_bar(items: Sequence[T], activity: str) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, activity, console=console, transient=True) if console.is_terminal else items


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging as bars

    showed_bars = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    try:
        yield
    finally:
        if showed_bars:
            bars.enable_progress_bar()


@contextmanager
def quiet_exporter() -> Iterator[None]:
    """The remarks of torch's ONNX exporter are for a model's authors. Where it fails, it prints the whole graph."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logger.setLevel(level)
