"""The "bouts" of a report, as a table for a terminal."""

from typing import Any

from rich.console import Console

from ssm_hf.reports.score_tables import MAX_LISTED_CLASSES, new_table, printable

_COLUMNS = {
    "row_f1": "Row F1",
    "bout_f1": "Bout F1",
    "time_error_per_recording": "Time error\nper\nrecording",
    "time_error": "Time\nerror,\npooled",
    "found": "Found",
    "false": "False",
}


def print_bout_scores(views: dict[str, Any]) -> None:
    table = new_table("Bouts against the labels (%)", "", *_COLUMNS.values())
    for view, scores in views.items():
        table.add_row(view.capitalize(), *_cells(scores), style="bold")
        if len(scores["per_class"]) <= MAX_LISTED_CLASSES:
            for label, own in scores["per_class"].items():
                table.add_row(printable(f"  {label}"), *_cells(own))
        table.add_section()
    Console(highlight=False).print(table)


def _cells(scores: dict[str, Any]) -> list[str]:
    return ["-" if scores[key] is None else f"{100 * scores[key]:,.1f}" for key in _COLUMNS]
