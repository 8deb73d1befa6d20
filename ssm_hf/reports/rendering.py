"""Filling the templates of pages and cards, in which users' words stay text."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

DRAWING_SCRIPT = Path(__file__).with_name("templates") / "drawing.js"


def render(template: str, package: str = "ssm_hf.reports", **values: Any) -> str:
    """HTML is escaped throughout. In Markdown, users' words must pass through the `text` filter."""
    return _environment(package).get_template(template).render(values)


def markdown_text(value: object) -> str:
    """`value` on one line, with nothing left that Markdown, HTML or the Hub's formulas would act on."""
    text = re.sub(r"[\\`*_\[\]<>|#~&$]", r"\\\g<0>", " ".join(str(value).split()))
    # At the start of a line these would open a list or draw a rule.
    return re.sub(r"^(\d+(?=[.)]( |$))|(?=[-+]\D|[-+]$))", r"\1\\", text)


def number(value: Any, decimals: int = 0, sign: str = "") -> str:
    return "-" if pd.isna(value) else f"{value:{sign}z,.{decimals}f}"


def percent(share: float | None, decimals: int = 1) -> str:
    return number(None if share is None else 100 * share, decimals)


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": markdown_text, "percent": percent}
    environment.filters["number"] = lambda *given: number(*given).replace("-", "−")
    return environment
