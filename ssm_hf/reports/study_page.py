"""A `Study` as files: its tables, and one page that needs nothing beside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

import ssm_hf
from ssm_hf.formats.tables.table import write_table
from ssm_hf.metrics.comparison import over_seeds
from ssm_hf.metrics.intervals import DRAWS, MIN_SUBJECTS
from ssm_hf.metrics.measures import MEASURES
from ssm_hf.reports.rendering import render
from ssm_hf.reports.study import Study
from ssm_hf.shards.folds import subject_of

PAGE = "report.html"
# The page shows this many classes, those with the most time, and recordings. The tables hold all.
MAX_SHOWN_CLASSES = 30
MAX_SHOWN_RECORDINGS = 500
WORST = 3
_ONLY_IN_FILES = ("rows", "bouts", "recording_measures")


def write_study(study: Study, folder: Path) -> None:
    tables = study.tables()
    for name, table in tables.items():
        write_table(table.round(6), folder / f"{name}.csv")
    (folder / PAGE).write_text(_render(study, tables), encoding="utf-8")


def _render(study: Study, tables: dict[str, pd.DataFrame]) -> str:
    views, recordings = list(study.scores), [each.recording for each in study.comparisons]
    classes, by_recording = (_only(tables[name], "scorer", views[:1]) for name in ("classes", "recordings"))
    labels = classes.nlargest(MAX_SHOWN_CLASSES, "true_seconds").sort_index()["label"].tolist()
    names = [each.name for each in recordings[:MAX_SHOWN_RECORDINGS]]
    shown = {name: _only(_only(table, "label", labels), "video", names) for name, table in tables.items()}
    confused = [*labels, study.confusion_labels[-1]]
    return render(
        "study.html",
        study=study,
        version=ssm_hf.__version__,
        files=list(tables),
        lines={name: table.to_dict("records") for name, table in shown.items() if name not in _ONLY_IN_FILES},
        measures=MEASURES,
        over_seeds=over_seeds(list(study.seeds.values())) if study.seeds else None,
        labels=labels,
        names=names,
        recordings=recordings,
        subjects=len(set(map(subject_of, recordings))),
        lowest_f1=by_recording.dropna(subset="row_f1").nsmallest(WORST, "row_f1").to_dict("records"),
        largest_errors=by_recording.dropna(subset="time_error").nlargest(WORST, "time_error").to_dict("records"),
        confusion={view: list(_confusion(_only(tables["confusion"], "scorer", [view]), confused)) for view in views},
        scatters=[_scatter(shown["recording_classes"], label) for label in labels],
        draws=DRAWS,
        min_subjects=MIN_SUBJECTS,
    )


def _only(table: pd.DataFrame, column: str, values: list[str]) -> pd.DataFrame:
    return table[table[column].isin(values)] if column in table else table


def _confusion(table: pd.DataFrame, labels: list[str]) -> Iterator[dict[str, Any]]:
    """A line for each true class, with each predicted class's share of that line."""
    for label in labels:
        seconds = table[table["true"] == label].groupby("predicted")["seconds"].sum()
        shares = seconds.reindex(labels, fill_value=0) / seconds.sum()
        yield {"label": label, "seconds": seconds.sum(), "shares": shares.tolist()}


def _scatter(table: pd.DataFrame, label: str) -> dict[str, Any]:
    """One class's true and predicted total in each recording, and the seconds at which both axes end."""
    own = table[(table["label"] == label) & (table["scored_seconds"] > 0)]
    longest = own[["true_seconds", "predicted_seconds"]].to_numpy().max(initial=1)
    return {"label": label, "points": own.to_dict("records"), "top": MaxNLocator(5).tick_values(0, longest)[-1]}
