"""The report of `check`, for a terminal."""

from typing import Any

from rich.console import Console
from rich.table import Table

from ssm_hf.errors import some
from ssm_hf.reports.score_tables import MAX_LISTED_CLASSES, new_table, printable


def print_check(report: dict[str, Any]) -> None:
    """Print a report of `check` to standard output."""
    console = Console(highlight=False)
    streams = some(f"{name} ({width})" for name, width in report["streams"].items())
    labels = "may overlap" if report["multi_label"] else "are exclusive"
    summary = f"{report['data']}: {report['fps']:g} rows a second of {streams}. Classes {labels}."
    console.print(printable(summary), soft_wrap=True)
    for table in (_split_table(report["splits"]), _class_table(report["splits"])):
        console.print()
        console.print(table)
    for heading, lines in (("Notes from prepare", report["notes"]), ("Worth a look", report["warnings"])):
        if lines:
            console.print(f"\n{heading}", style="bold")
        for line in lines:
            console.print(printable(f"- {line}"), soft_wrap=True)
    if not report["warnings"]:
        console.print("\nNothing looks wrong.")
    if report["ethogram"]:
        console.print()
        console.print(printable(f"Ethogram: {report['ethogram']}"), soft_wrap=True)
    if report["boxes"]:
        console.print(printable(f"Boxes: {report['boxes']}"), soft_wrap=True)


def _split_table(splits: dict[str, Any]) -> Table:
    table = new_table("Splits", "", "Videos", "Groups", "Time", "Unscored", "Not measured", "Missing points")
    for name, split in splits.items():
        times = (_duration(split[key]) for key in ("seconds", "unscored_seconds", "unmeasured_seconds"))
        missing = f"{split['missing_share']:.0%}" if split["missing_share"] else "-"
        table.add_row(name, f"{split['videos']:,}", str(split["groups"] or "-"), *times, missing)
    return table


def _class_table(splits: dict[str, Any]) -> Table:
    table = new_table("Time by class (and bouts)", "", *splits)
    classes = list(next(iter(splits.values()))["classes"])
    if len(classes) > MAX_LISTED_CLASSES:
        table.caption = f"The first {MAX_LISTED_CLASSES} of {len(classes):,}; --json lists all."
    for label in classes[:MAX_LISTED_CLASSES]:
        counts = [split["classes"][label] for split in splits.values()]
        cells = [f"{_duration(count['seconds'])} ({count['bouts']:,})" if count["bouts"] else "-" for count in counts]
        table.add_row(printable(label), *cells)
    return table


def _duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / size:,.1f} {unit}" if seconds else "-"
