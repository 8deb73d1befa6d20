"""The error that users see as one line, without a traceback, and how their own text goes into it."""

import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the file or option, then the cause."""


class OptionError(InputError):
    """Input that an `option` would mend. Only the `advice` names it, so the `cause` suits those who cannot give it."""

    def __init__(self, cause: str, option: str, advice: str) -> None:
        super().__init__(cause, option, advice)
        self.cause, self.option, self.advice = cause, option, advice

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}"


def damaged(path: object) -> InputError:
    return InputError(f"{path}: is missing, cut off or damaged. Make or copy it again.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra of this package brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error.name} is not installed): "
            f"run pip install '.[{extra}]' in the ssm-hf checkout."
        ) from error


def quote(text: str) -> str:
    """A user's text for a one-line message."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def some(names: Iterable[object], most: int = 12) -> str:
    """The first few of many names, for a one-line message."""
    texts = [str(name)[:80] for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
