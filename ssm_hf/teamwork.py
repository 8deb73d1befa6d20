"""One command's recordings or folds, shared among the processes of a `torchrun` or `accelerate launch`.

Every process runs the command as far as `Team.share`, where each takes the next job whenever it is free. Results go
into a folder that all can see. The first process then goes on alone, and the others wait for its end.
"""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from ssm_hf.bars import with_bar
from ssm_hf.errors import InputError

T = TypeVar("T")

# A process that is done waits for the others' last videos or folds, which may take long.
_PATIENCE = timedelta(days=14)
_MOST_FAILURES_NAMED = 10
_commands = count()


class _Dismissed(Exception):
    """Ends the part of a process that is not the first."""


@dataclass(frozen=True)
class Team:
    """The default works alone. `store` is the launch's, through which only numbers and messages pass."""

    rank: int = 0
    store: Any = None

    @property
    def has_others(self) -> bool:
        return self.store is not None

    def share(self, jobs: Sequence[T], do: Callable[[T], object], activity: str) -> dict[int, str]:
        """Do each job once, in order. Returns the message of each that had bad input, by its place."""
        with _quiet(False) if self.rank else nullcontext():
            outcomes = self._take_part(jobs, do, activity)
        self.dismiss_others()
        if self.has_others:
            outcomes = {place: json.loads(self.store.get(f"job {place}")) for place in range(len(jobs))}
        return {place: message for place, message in outcomes.items() if message}

    def dismiss_others(self) -> None:
        """Only the first process gets past this."""
        if self.rank:
            raise _Dismissed

    def _take_part(self, jobs: Sequence[T], do: Callable[[T], object], activity: str) -> dict[int, str]:
        outcomes = {}
        for place in self._free_places(len(jobs)) if self.has_others else with_bar(range(len(jobs)), activity):
            try:
                do(jobs[place])
                outcomes[place] = ""
            except InputError as error:
                outcomes[place] = str(error)
            if self.has_others:
                self.store.set(f"job {place}", json.dumps(outcomes[place]))
        return outcomes

    def _free_places(self, jobs: int) -> Iterator[int]:
        while (place := self.store.add("taken", 1) - 1) < jobs:
            yield place


def require_no_failures(messages: Iterable[str], others_are_kept: bool) -> None:
    if failures := list(dict.fromkeys(messages)):
        more = len(failures) - _MOST_FAILURES_NAMED
        parts = [*failures[:_MOST_FAILURES_NAMED], *[f"{more} more failed."] * (more > 0)]
        raise InputError(" ".join(parts) + " The work on the others is kept for the next run." * others_are_kept)


@contextmanager
def teamwork(output: AbstractContextManager[Path]) -> Iterator[tuple[Team, Path]]:
    """Join the launch, if there is one. Only the first process enters `output`, and gets a folder to fill."""
    team = _joined()
    if not team.has_others:
        with output as stage:
            yield team, stage
    elif team.rank:
        _require_success(team.store.get("opened"))
        with suppress(_Dismissed), _quiet(True):
            yield team, Path(os.devnull)
        _require_success(team.store.get("ended"))
    else:
        failure = "The launch's first process failed."
        try:
            with output as stage:
                team.store.set("opened", json.dumps(""))
                yield team, stage
            failure = ""
        except InputError as error:
            failure = str(error)
            raise
        finally:
            for moment in ("opened", "ended"):
                team.store.set(moment, json.dumps(failure))


def use_own_gpu() -> int | None:
    """Deal a machine's GPUs out to the processes of a launch, which may share one. Returns this process's number."""
    if not is_launched():
        return None
    import torch

    if not (gpus := torch.cuda.device_count()):
        return None
    torch.cuda.set_device(gpu := int(os.environ.get("LOCAL_RANK", 0)) % gpus)
    return gpu


def is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE") or 1) > 1


def is_first() -> bool:
    """Only this process may judge the output. One that starts late may find it finished."""
    return not is_launched() or int(os.environ.get("RANK") or 0) == 0


def _joined() -> Team:
    if not is_launched():
        return Team()
    from torch.distributed import PrefixStore, rendezvous

    use_own_gpu()
    try:
        store, rank, _ = next(rendezvous("env://", timeout=_PATIENCE))
    except ValueError as error:
        raise InputError(f"WORLD_SIZE is set, but not by torchrun or accelerate launch ({error}). Unset it.") from None
    store.set_timeout(_PATIENCE)
    # The store outlives processes that torchrun starts again.
    return Team(rank, PrefixStore(f"ssm-hf/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_commands)}", store))


def _require_success(outcome: bytes) -> None:
    if message := json.loads(outcome):
        raise InputError(message)


@contextmanager
def _quiet(is_quiet: bool) -> Iterator[None]:
    """What all processes find, only the first tells. What a process finds in its own jobs, it tells itself."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING if is_quiet else logging.NOTSET)
    try:
        yield
    finally:
        logging.disable(before)
