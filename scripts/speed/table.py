"""The table: a line for each job, with its figure beside a baseline's."""

from collections.abc import Callable
from dataclasses import dataclass

from scripts.speed.bench import Bench, Run

COLUMNS = ("Job", "Ours", "Peak MB", "Baseline", "Its figure", "Ours ÷ baseline")


@dataclass(frozen=True)
class Reading:
    """A figure as it was measured. Less is always better."""

    value: float
    unit: str
    peak_mb: float
    note: str = ""

    def __str__(self) -> str:
        return f"{rounded(self.value)} {self.unit}" + (f" ({self.note})" if self.note else "")


Figure = Callable[[Bench], Reading]


@dataclass(frozen=True)
class Job:
    """
    Attributes:
        takes_device: Whether it also runs on a GPU.
    """

    name: str
    ours: Figure
    baseline_name: str
    baseline: Figure
    takes_device: bool = False


def figure(run: Run, key: str, unit: str, note: str = "") -> Figure:
    """One of a run's figures. The `note` may name others, in braces."""

    def read(bench: Bench) -> Reading:
        figures = bench.run(run).figures
        texts = {name: rounded(value) for name, value in figures.items() if isinstance(value, int | float)}
        return Reading(figures[key], unit, figures["peak_mb"], note.format_map(texts))

    return read


def whole(run: Run) -> Figure:
    """The CPU time of the whole process, start-up included."""
    return figure(run, "cpu_seconds", "s")


def timed(run: Run) -> Figure:
    """The time of the part that a function of `timed/` clocks."""
    return figure(run, "seconds", "s")


def spread(run: Run) -> Figure:
    """The mean time of a step."""
    return figure(run, "mean_ms", "ms", "median {median_ms}, 99% {p99_ms}")


def peak(run: Run) -> Figure:
    return figure(run, "peak_mb", "MB")


def rounded(value: float) -> str:
    if isinstance(value, int) or value >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def header() -> str:
    return line(list(COLUMNS)) + "\n" + "|---" * len(COLUMNS) + "|"


def cells(job: Job, ours: Reading, baseline: Reading) -> list[str]:
    return [job.name, str(ours), f"{ours.peak_mb:,.0f}", job.baseline_name, str(baseline), _ratio(ours, baseline)]


def line(texts: list[str]) -> str:
    return f"| {' | '.join(texts + [''] * (len(COLUMNS) - len(texts)))} |"


def _ratio(above: Reading, below: Reading) -> str:
    return rounded(above.value / below.value) if below.value else ""
