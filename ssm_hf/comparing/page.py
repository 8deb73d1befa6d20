"""A comparison as files: its tables, figures and methods, and one page that needs nothing beside it."""

import re
from base64 import b64encode
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

import ssm_hf
from ssm_hf.comparing import spot_checks, statistics
from ssm_hf.comparing.animals import Animals
from ssm_hf.comparing.plots import draw_all
from ssm_hf.formats.tables.table import write_table
from ssm_hf.metrics.measures import LONG_BREAK_SECONDS, MEASURES
from ssm_hf.reports.rendering import render

PAGE = "report.html"
_PACKAGE = "ssm_hf.comparing"
# Words stay words that an editor can change, and the same figure gives the same file.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "ssm-hf"}
_SHOWN = ("means", "differences", "quality", "agreement")


def write_comparison(folder: Path, animals: Animals, tables: dict[str, pd.DataFrame], **facts: object) -> None:
    """`facts` are what the templates need to know of the command."""
    for name, table in tables.items():
        # A name that stands on every line is then made safe for spreadsheets only once.
        write_table(table.astype(dict.fromkeys(table.select_dtypes("str"), "category")), folder / f"{name}.csv")
    values = facts | {
        "version": ssm_hf.__version__,
        "animals": animals,
        "design": animals.design,
        "lines": {name: tables[name].to_dict("records") for name in _SHOWN if name in tables},
        "unseen": tables["animals"].groupby("label")["at_least"].count().to_dict(),
        "files": list(tables),
        "measures": MEASURES,
        "long_break": LONG_BREAK_SECONDS,
        "statistics": statistics,
        "spot_checks": spot_checks,
        "unit": animals.design.unit_name,
    }
    methods = " ".join(render("methods.txt", _PACKAGE, **values).split())
    (folder / "methods.txt").write_text(f"{methods}\n", encoding="utf-8")
    figures = _write_figures(folder / "figures", animals, tables)
    values |= {"start": render("page_start.html"), "methods": methods, "figures": figures}
    page = render("comparison.html", _PACKAGE, **values)
    (folder / PAGE).write_text(page, encoding="utf-8")


def _write_figures(folder: Path, animals: Animals, tables: dict[str, pd.DataFrame]) -> dict[str, dict[str, str]]:
    """By label and measure, each SVG file in base 64."""
    folder.mkdir()
    figures = defaultdict[str, dict[str, str]](dict)
    for label, measure, figure in draw_all(tables, animals.design.conditions):
        name = "-".join([str(animals.labels.index(label) + 1), re.sub(r"\W+", "_", label)[:40], measure])
        figure.savefig(folder / f"{name}.png", pil_kwargs={"compress_level": 3})
        with matplotlib.rc_context(_SVG):
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
        figures[label][measure] = b64encode((folder / f"{name}.svg").read_bytes()).decode()
    return figures
