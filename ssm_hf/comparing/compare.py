"""`compare`: from bouts and a table of conditions to a page, figures, tables and a methods paragraph."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ssm_hf.comparing.analysis import analyse
from ssm_hf.comparing.animals import Animals
from ssm_hf.comparing.design import Design, read_design
from ssm_hf.comparing.page import PAGE, write_comparison
from ssm_hf.comparing.results import is_prediction, read_annotated, read_prediction
from ssm_hf.comparing.spot_checks import SpotChecks
from ssm_hf.comparing.statistics import MIN_UNITS
from ssm_hf.comparing.trust import notes_on_lengths, quality_table, read_agreement
from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.metrics.measures import MAX_TRANSITION_LABELS
from ssm_hf.outputs import output_folder, refuse_output
from ssm_hf.preparing.options import GivenColumns, PrepareOptions, parse_columns, parse_names, parse_renames
from ssm_hf.shards.store import Shards

logger = logging.getLogger(__name__)

MAX_DIFFERENCES = 10_000


@dataclass(frozen=True)
class Compared:
    """Where `compare` wrote, and its main tables."""

    folder: Path
    design: Design
    animals: pd.DataFrame
    means: pd.DataFrame
    differences: pd.DataFrame

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    def __str__(self) -> str:
        tests, found = self.differences["p"].count(), self.differences["differs"].sum()
        if not tests:
            outcome = f"Nothing is tested: that takes {MIN_UNITS} {self.design.unit_name}s in each of two conditions."
        else:
            outcome = f"Tests: {tests:,}. Differences after Holm's correction: {found:,}."
        return f"{self.design}\n{outcome} See {self.page}."


def compare(
    results: Path | str,
    out: Path | str,
    *,
    conditions: Path | str,
    by: str,
    checks: Shards | Path | str | None = None,
    validation: Path | str | None = None,
    behaviours: str | Iterable[str] | None = None,
    seconds: float | None = None,
    bin_seconds: float | None = None,
    fps: float | None = None,
    rater: str | None = None,
    subject: str | None = None,
    times: str | None = None,
    column: GivenColumns = None,
    rename: Mapping[str, str] | Iterable[str] | None = None,
    overwrite: bool = False,
) -> Compared:
    """Write report.html, methods.txt, figures/ and the tables.

    Args:
        results: A folder that `predict` wrote, or annotations as `prepare` takes them.
        out: The folder to make.
        conditions: A table of `video`, the column `by`, and perhaps `animal`, `group` and `seconds`.
        checks: Shards with spot checks of these recordings, by which the shares of time are corrected.
        validation: A folder that `cross_validate` wrote, whose agreement is shown beside each measure.
        behaviours: Only these, as a list or joined by commas.
        seconds: The length of a recording for which none is given. Longer ones are cut there.
        bin_seconds: The bins of the time course; by default there are about ten.
        fps: The rate of annotations that count frames and do not state it.
        rater, subject, times, column, rename: How to read annotations, as for `prepare`.
        overwrite: Whether an earlier comparison in `out` may be replaced.
    """
    source, out, conditions, notes = Path(results), Path(out), Path(conditions), list[str]()
    for path in (path for path in (source, conditions) if not path.exists()):
        raise InputError(f"{path}: no such file or folder.")
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"--seconds {seconds:g}: must be a number above 0.")
    refuse_output(out, "compare", overwrite, (source, conditions, checks, validation))
    options = PrepareOptions(
        fps=fps, rater=rater, subject=subject, times=times, column=parse_columns(column), rename=parse_renames(rename)
    )
    if is_prediction(source):
        options.refuse("the results of predict", "fps", "rater", "subject", "times", "column", "rename")
    found = read_prediction(source) if is_prediction(source) else read_annotated(source, options, [conditions])
    design = read_design(conditions, by, found.seconds.index.tolist(), notes)
    stated = np.fmin(design.table.set_index("video")["seconds"], seconds or np.nan)
    animals = Animals(found.ethograms(stated), design, _choose(behaviours, found.labels, source))
    if (count := len(animals.keys) * math.comb(len(design.conditions), 2)) > MAX_DIFFERENCES:
        raise InputError(
            f"{source}: gives {count:,} differences to test, and the limit is {MAX_DIFFERENCES:,}. "
            "Choose with --behaviours A,B, or list fewer conditions."
        )
    notes += found.notes_on(stated)
    spot_checks = None if checks is None else SpotChecks.of(Shards.open(checks), animals.ethograms.videos)

    tables = analyse(animals, spot_checks) | animals.value_tables()
    tables |= {"time_course": animals.time_course(bin_seconds), "quality": quality_table(animals, found.quality)}
    notes += notes_on_lengths(animals)
    if validation is not None:
        tables["agreement"] = read_agreement(Path(validation), animals.labels)
    if spot_checks and (unchecked := sorted(set(animals.ethograms.videos) - spot_checks.videos)):
        notes.append(f"No spot check could fall in {some(unchecked)}, whose bias is taken for that of the others.")
    for note in notes:
        logger.warning("%s", note)
    with output_folder(out, "compare", overwrite) as stage:
        facts: dict[str, object] = {"notes": notes, "checks": spot_checks, "is_predicted": found.quality is not None}
        facts |= {"is_cut": stated.notna().any(), "ended_by_last_line": len(found.last_ends(stated))}
        write_comparison(stage, animals, tables, **facts)
    return Compared(out, design, tables["animals"], tables["means"], tables["differences"])


def _choose(behaviours: str | Iterable[str] | None, labels: list[str], source: Path) -> list[int]:
    places = {label_key(label): at for at, label in enumerate(labels)}
    names = parse_names(behaviours) or labels
    for name in (name for name in names if label_key(name) not in places):
        raise InputError(f"--behaviours {quote(name)}: {source} has no such behaviour. It has {some(labels)}.")
    if len(chosen := list(dict.fromkeys(places[label_key(name)] for name in names))) > MAX_TRANSITION_LABELS:
        raise InputError(
            f"{source}: has {len(chosen):,} behaviours to compare, and the limit is {MAX_TRANSITION_LABELS}. "
            "Choose some with --behaviours A,B."
        )
    return chosen
