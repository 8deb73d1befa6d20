"""The report of `evaluate`, as tables for a terminal."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

MAX_LISTED_CLASSES = 50


def print_scores(report: dict[str, Any]) -> None:
    """Print a report of `evaluate` or `score_split` to standard output."""
    console = Console(highlight=False)
    videos = "1 video" if report["videos"] == 1 else f"{report['videos']:,} videos"
    console.print(f"The {report['split']} split: {videos}, {report['rows']:,} rows.")
    for table in _tables(report):
        console.print()
        console.print(table)


def _tables(report: dict[str, Any]) -> Iterator[Table]:
    if "segments" in report:
        yield _segment_table(report["segments"])
    if "detection" in report:
        yield _row_table(report)
        yield _class_table(report)
    if "events" in report:
        yield from _trade_off_tables(report["events"]["per_class"])
        yield _foresight_table(report["events"])


def _row_table(report: dict[str, Any]) -> Table:
    has_baseline = "baseline" in report["anticipation_mean"]
    metric, name = ("mcap", "mcAP") if report["metric"] == "mcap" else ("map", "mAP")
    table = new_table("Rows (%)", "", "mAP", "mcAP", *([f"{name} if the present continues"] if has_baseline else []))
    lines = [("Detection", report["detection"])]
    lines += [(f"{horizon['seconds']:.3g} s ahead", horizon) for horizon in report["anticipation"]]
    if len(report["anticipation"]) > 1:
        lines.append(("Mean ahead", report["anticipation_mean"]))
    for when, scores in lines:
        baseline = [_percent(scores["baseline"][metric])] if "baseline" in scores else []
        table.add_row(when, _percent(scores["map"]), _percent(scores["mcap"]), *baseline)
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
            cells = [f"{found['bouts']:,}", _percent(found["recall"]), _number(found["false_alarms_per_hour"], 1)]
            cells += [_number(found["repeats_per_hour"], 1), _number(found["onset_delay_seconds"], 2)]
        table.add_row(printable(label), _percent(precision), *cells)

    classes = list(precisions | bouts)
    if len(classes) <= MAX_LISTED_CLASSES:
        for label in classes:
            add(label, precisions.get(label), bouts.get(label))
    else:
        table.caption = "--json lists each."
    table.add_section()
    add(f"All {len(classes):,} classes", report["detection"]["mcap" if report["metric"] == "mcap" else "map"], events)
    return table


def _trade_off_tables(per_class: dict[str, Any]) -> Iterator[Table]:
    """One table, or none for a checkpoint without a record of its false alarms or with too many classes to list."""
    rows = {label: scores["trade_off"] for label, scores in per_class.items() if scores["trade_off"]}
    if not 0 < len(rows) <= MAX_LISTED_CLASSES:
        return
    title = "With --false-alarms N: found %, delay (s), false and repeated alarms an hour"
    table = new_table(title, "", *(f"N = {rule['limit']:g}" for rule in next(iter(rows.values()))))
    table.min_width = len(title)
    for label, rules in rows.items():
        cells = (
            f"{_percent(r['recall'], 0)} {_number(r['onset_delay_seconds'], 1):>4} {r['unwanted_per_hour']:3.0f}"
            for r in rules
        )
        table.add_row(printable(label), *cells)
    yield table


def _foresight_table(events: dict[str, Any]) -> Table:
    title = "Onsets foreseen (in brackets: if the present continues, with as many false alarms)"
    table = new_table(title, "", "Onsets", "Foreseen %", "Lead (s)", "False and repeated\nan hour")

    def add(label: Text, ours: dict[str, Any]) -> None:
        theirs = ours["baseline"]
        foreseen = f"{_percent(ours['foreseen'])} ({_percent(theirs['foreseen'])})"
        lead = f"{_number(ours['lead_seconds'], 2)} ({_number(theirs['lead_seconds'], 2)})"
        table.add_row(label, f"{ours['onsets']:,}", foreseen, lead, _number(ours["unwanted_per_hour"], 1))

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
        recalls = (_percent(segments[subset][name]) for name in names)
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


def _percent(share: float | None, decimals: int = 1) -> str:
    return _number(None if share is None else 100 * share, decimals)


def _number(value: float | None, decimals: int) -> str:
    return "-" if value is None else f"{value:,.{decimals}f}"
