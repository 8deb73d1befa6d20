"""Sparing a job from reading a file twice. Nothing is kept after the job, since the file may then change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_caches: ContextVar[dict[object, Callable[..., Any]] | None] = ContextVar("caches", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    token = _caches.set({})
    try:
        yield
    finally:
        _caches.reset(token)


def remembered(most: int) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """While `remembering`, a function keeps the `most` results that were used last, which nobody may change."""

    def decorate(read: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @wraps(read)
        def read_once(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            if (caches := _caches.get()) is None:
                return read(*args, **kwargs)
            if read not in caches:
                caches[read] = lru_cache(most)(read)
            return caches[read](*args, **kwargs)

        return read_once

    return decorate
