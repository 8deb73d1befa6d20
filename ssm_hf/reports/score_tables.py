"""The report of `evaluate`, as tables for a terminal."""

from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ssm_hf.events.scores import SHOWN_LIMITS
from ssm_hf.metrics.comparison import Views
from ssm_hf.metrics.segmentation import SEGMENTATION_SCORES
from ssm_hf.reports.rendering import number, percent

MAX_LISTED_CLASSES = 50
_BOUT_SCORES = {"row_f1": "Row F1", "bout_f1": "Bout F1", "time_error_per_recording": "Time error\nper\nrecording"}
_BOUT_SCORES |= {"time_error": "Time\nerror,\npooled", "found": "Found", "false": "False"}


def print_scores(report: dict[str, Any]) -> None:
    """Print a report of `evaluate` or `score_split` to standard output."""
    recordings = "1 recording" if report["videos"] == 1 else f"{report['videos']:,} recordings"
    print(f"The {report['split']} split: {recordings}, {report['rows']:,} rows.")
    if "segments" in report:
        _print(_segment_table(report["segments"]))
    if "detection" in report:
        _print(_row_table(report), _class_table(report))
    if "events" in report:
        _print(_trade_off_table(report["events"]["per_class"]), _foresight_table(report["events"]))
    if "bouts" in report:
        print_bout_scores(report["bouts"])


def print_bout_scores(views: Views, spreads: Views | None = None) -> None:
    """With `spreads`, the scores are means over seeds."""
    unit = "%, mean ± standard deviation over the seeds" if spreads else "%"
    for title, columns in (("Bouts against the labels", _BOUT_SCORES), ("Segmentation", SEGMENTATION_SCORES)):
        table = new_table(f"{title} ({unit})", "", *columns.values())
        for view, scores in views.items():
            spread = spreads[view] if spreads else {"per_class": {}}
            table.add_row(view.capitalize(), *_cells(columns, scores, spread), style="bold")
            if columns is _BOUT_SCORES and len(scores["per_class"]) <= MAX_LISTED_CLASSES:
                for label, own in scores["per_class"].items():
                    table.add_row(printable(f"  {label}"), *_cells(columns, own, spread["per_class"].get(label, {})))
                table.add_section()
        _print(table)


def _cells(keys: Iterable[str], scores: dict[str, Any], spreads: dict[str, Any]) -> list[str]:
    return [percent(scores[key]) + (f"\n± {percent(spreads[key])}" if key in spreads else "") for key in keys]


def _print(*tables: Table) -> None:
    for table in tables:
        if table.row_count:
            Console(highlight=False).print("", table)


def _row_table(report: dict[str, Any]) -> Table:
    has_baseline = "baseline" in report["anticipation_mean"]
    metric, name = ("mcap", "mcAP") if report["metric"] == "mcap" else ("map", "mAP")
    table = new_table("Rows (%)", "", "mAP", "mcAP", *([f"{name} if the present continues"] if has_baseline else []))
    lines = [("Detection", report["detection"])]
    lines += [(f"{horizon['seconds']:.3g} s ahead", horizon) for horizon in report["anticipation"]]
    if len(report["anticipation"]) > 1:
        lines.append(("Mean ahead", report["anticipation_mean"]))
    for when, scores in lines:
        baseline = [percent(scores["baseline"][metric])] if "baseline" in scores else []
        table.add_row(when, percent(scores["map"]), percent(scores["mcap"]), *baseline)
    return table


def _class_table(report: dict[str, Any]) -> Table:
    key, name = ("per_class_calibrated", "cAP %") if report["metric"] == "mcap" else ("per_class", "AP %")
    precisions, events = report["detection"][key], report.get("events")
    bouts = events["per_class"] if events else {}
    headers = ("Bouts", "Found %", "False alarms\nan hour", "Repeats\nan hour", "Onset\ndelay (s)") if events else ()
    table = new_table("Detection by class", "", name, *headers)

    def add(label: str, precision: float | None, found: dict[str, Any] | None) -> None:
        cells = []
        if found:
            cells = [f"{found['bouts']:,}", percent(found["recall"]), number(found["false_alarms_per_hour"], 1)]
            cells += [number(found["repeats_per_hour"], 1), number(found["onset_delay_seconds"], 2)]
        table.add_row(printable(label), percent(precision), *cells)

    classes = list(precisions | bouts)
    if len(classes) <= MAX_LISTED_CLASSES:
        for label in classes:
            add(label, precisions.get(label), bouts.get(label))
    else:
        table.caption = "--json lists each."
    table.add_section()
    add(f"All {len(classes):,} classes", report["detection"]["mcap" if report["metric"] == "mcap" else "map"], events)
    return table


def _trade_off_table(per_class: dict[str, Any]) -> Table:
    """Empty for a checkpoint without a record of its false alarms, or with too many classes to list."""
    by_label = {label: scores["trade_off"] for label, scores in per_class.items() if scores["trade_off"]}
    title = "With --false-alarms N: found %, delay (s), false and repeated alarms an hour"
    table = new_table(title, "", *(f"N = {limit}" for limit in SHOWN_LIMITS))
    table.min_width = len(title)
    for label, rules in by_label.items() if len(by_label) <= MAX_LISTED_CLASSES else ():
        cells = (
            f"{percent(r['recall'], 0)} {number(r['onset_delay_seconds'], 1):>4} {r['unwanted_per_hour']:3.0f}"
            for r in rules
        )
        table.add_row(printable(label), *cells)
    return table


def _foresight_table(events: dict[str, Any]) -> Table:
    title = "Onsets foreseen (in brackets: if the present continues, with as many false alarms)"
    table = new_table(title, "", "Onsets", "Foreseen %", "Lead (s)", "False and repeated\nan hour")

    def add(label: Text, ours: dict[str, Any]) -> None:
        theirs = ours["baseline"]
        foreseen = f"{percent(ours['foreseen'])} ({percent(theirs['foreseen'])})"
        lead = f"{number(ours['lead_seconds'], 2)} ({number(theirs['lead_seconds'], 2)})"
        table.add_row(label, f"{ours['onsets']:,}", foreseen, lead, number(ours["unwanted_per_hour"], 1))

    listed = sum(len(horizon["per_class"]) for horizon in events["anticipation"]) <= 2 * MAX_LISTED_CLASSES
    table.caption = None if listed else "--json lists each class."
    for horizon in events["anticipation"]:
        add(Text(f"{horizon['seconds']:.3g} s ahead", style="bold"), horizon)
        if listed:
            for label, scores in horizon["per_class"].items():
                add(printable(f"  {label}"), scores)
            table.add_section()
    return table


def _segment_table(segments: dict[str, Any]) -> Table:
    names = list(segments["overall"])
    table = new_table("Class-mean top-5 recall (%)", "", *(name.capitalize() for name in names), "Segments")
    for subset in ("overall", "unseen", "tail"):
        sizes = [f"{segments['sizes'][subset][name]:,}" for name in names]
        recalls = (percent(segments[subset][name]) for name in names)
        table.add_row(subset.capitalize(), *recalls, sizes[0] if len(set(sizes)) == 1 else " / ".join(sizes))
    return table


def new_table(title: str, first: str, *headers: str) -> Table:
    """A table with a column of names and then columns of numbers."""
    table = Table(first, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, show_edge=False)
    for header in headers:
        table.add_column(header, justify="right")
    return table


def printable(text: str) -> Text:
    """Users' text as a cell in which it is neither markup nor a terminal's control code."""
    return Text("".join(character if character.isprintable() else " " for character in text))
