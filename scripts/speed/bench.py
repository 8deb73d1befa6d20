"""Processes that run once, when first asked for, after the inputs and the other processes that they need."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from subprocess import CalledProcessError

from scripts.speed.cost import THREADS, measure

ROOT = Path(__file__).resolve().parents[2]
# What a process writes, in its own folder.
OUT = "out"
# Where video features are kept for reuse.
CACHE_SETTING = "HF_ASSETS_CACHE"

# What depends on the scale or the device, or must be made first, is a function of the bench.
Argument = str | float | Path | Callable[["Bench"], object]
Figures = dict[str, float]


class Skipped(Exception):
    """A job needs something that this machine lacks."""


@dataclass(frozen=True, eq=False)
class Run:
    """A Python process. If its last line is a JSON object, that holds further figures.

    Attributes:
        cache_of: The run whose cache of video features it finds. Otherwise the cache is empty.
        threads: Of each process that it starts; by default one for each core.
    """

    arguments: tuple[Argument, ...]
    cores: int = 1
    cache_of: "Run | None" = None
    threads: int | None = None

    def wrote(self, name: str = OUT) -> Callable[["Bench"], Path]:
        return lambda bench: bench.run(self).folder / name


def command(*arguments: Argument, cores: int = 1, cache_of: Run | None = None) -> Run:
    return Run(("-m", "ssm_hf", *arguments), cores, cache_of)


def call(function: str, *arguments: Argument, cores: int = 1) -> Run:
    """A function of `timed/`, as MODULE.NAME."""

    def as_json(bench: Bench) -> str:
        return json.dumps([bench.resolve(each) for each in arguments], default=str)

    return Run(("-m", "scripts.speed.timed", function, as_json), cores)


@dataclass(frozen=True)
class Input:
    """A folder of simulated files, which `write(folder, size)` fills. `--scale` multiplies the size."""

    name: str
    write: Callable[[Path, float], None]
    size: float

    def __truediv__(self, name: str) -> Callable[["Bench"], Path]:
        return lambda bench: self(bench) / name

    def __call__(self, bench: "Bench") -> Path:
        size = self.size * bench.scale
        folder = bench.inputs / f"{self.name}-{size:g}"
        if not folder.exists():
            partial = bench.inputs / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            self.write(partial, size)
            partial.rename(folder)
        return folder


def scaled(count: int, least: int = 1) -> Callable[["Bench"], int]:
    return lambda bench: max(least, round(count * bench.scale))


def device(bench: "Bench") -> str:
    return bench.device


@dataclass(frozen=True)
class Finished:
    command: list[str]
    folder: Path
    figures: Figures


class Bench:
    """Runs this checkout's package. `inputs` can be kept for the next run; what processes write goes to `scratch`."""

    def __init__(self, inputs: Path, scratch: Path, scale: float = 1, device: str = "cpu") -> None:
        self.inputs, self.scale, self.device = inputs.resolve(), scale, device
        self.finished: dict[Run, Finished] = {}
        self._failed: dict[Run, CalledProcessError] = {}
        self._scratch = scratch.resolve()

    def resolve(self, argument: Argument) -> object:
        return argument(self) if callable(argument) else argument

    def run(self, run: Run) -> Finished:
        if run in self._failed:
            raise self._failed[run]
        if run not in self.finished:
            try:
                self.finished[run] = self._start(run)
            except CalledProcessError as error:
                self._failed[run] = error
                raise
        return self.finished[run]

    def _start(self, run: Run) -> Finished:
        arguments = [str(self.resolve(each)) for each in run.arguments]
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        environment = {
            "PYTHONPATH": ":".join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
            CACHE_SETTING: str((self.run(run.cache_of).folder if run.cache_of else folder) / "cache"),
        }
        environment |= dict.fromkeys(THREADS, str(run.threads or run.cores))
        if self.device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        cost = measure([sys.executable, *arguments], folder, environment, run.cores)
        last_line = (folder / "stdout").read_text().rstrip().rpartition("\n")[2]
        printed = json.loads(last_line) if last_line.startswith("{") else {}
        return Finished(arguments, folder, printed | asdict(cost))
