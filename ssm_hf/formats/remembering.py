"""Sparing a job from reading a file twice. Nothing is kept after the job, since the file may then change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_results: ContextVar[dict[object, dict[str, Any]] | None] = ContextVar("results", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    token = _results.set({})
    try:
        yield
    finally:
        _results.reset(token)


def remembered(most: int) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """While `remembering`, a function keeps its `most` newest results, which nobody may change."""

    def decorate(read: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @wraps(read)
        def read_once(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            if (results := _results.get()) is None:
                return read(*args, **kwargs)
            own, key = results.setdefault(read, {}), repr((args, kwargs))
            if key not in own:
                if len(own) == most:
                    del own[next(iter(own))]
                own[key] = read(*args, **kwargs)
            return own[key]

        return read_once

    return decorate
