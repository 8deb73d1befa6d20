"""How far a comparison can be trusted: the detector's agreement with a human, and each condition's recordings."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ssm_hf.comparing.animals import Animals
from ssm_hf.errors import InputError, some
from ssm_hf.formats.annotations.segment import label_key
from ssm_hf.formats.tables.table import read_table
from ssm_hf.metrics.measures import KEYS

_AGREEMENT = ["recordings", "correlation", "correlation_low", "correlation_high", "bias", "median_error"]
_UNEVEN_LENGTHS = 1.2


def read_agreement(folder: Path, labels: list[str]) -> pd.DataFrame:
    """A report's lines on these labels, for its first scorer: hindsight, which gives the bouts of `predict`."""
    if not (folder / "measures.csv").is_file():
        raise InputError(
            f"--validation {folder}: has no measures.csv. Give a folder that cross-validate wrote with one."
        )
    table, names = read_table(folder / "measures.csv"), {label_key(label): label for label in ("", *labels)}
    texts = pd.DataFrame({name: table.cells[table.require(name)] for name in ("scorer", *KEYS)})
    numbers = table.numbers([table.require(name) for name in _AGREEMENT], missing=True)
    lines = texts.assign(**{name: texts[name].map(label_key).map(names) for name in ("label", "next")})
    lines = lines.assign(**dict(zip(_AGREEMENT, numbers.T, strict=True))).dropna(subset=KEYS).drop_duplicates(KEYS)
    if lines.empty:
        raise InputError(
            f"--validation {folder}: is of {some(texts['label'].unique(), 4)}, and not of {some(labels, 4)}."
        )
    return lines


def quality_table(animals: Animals, tracking: pd.DataFrame | None) -> pd.DataFrame:
    """By condition. Shares and distances are means over the recordings, with the worst recording's beside them."""
    ethograms, lines = animals.ethograms, animals.design.table
    seconds, scored = ethograms.lengths / ethograms.rate, animals.tally.scored_seconds.max(axis=1)
    lines = lines.assign(seconds=seconds, scored_seconds=scored)
    columns = {"unscored_share": (1 - lines["scored_seconds"] / lines["seconds"]).round(6)}
    if tracking is not None:
        own = tracking.reindex(lines["video"]).set_index(lines.index)
        columns |= {"missing_share": own["missing_share"], "distance": own["distance"]}
        columns["unfamiliar_share"] = own["unfamiliar_seconds"] / own["seconds"]
    grouped = lines.assign(**columns).groupby("condition", sort=False)
    table = grouped.agg(
        units=("unit", "nunique"),
        animals=("animal", "nunique"),
        recordings=("video", "size"),
        scored_seconds=("scored_seconds", "sum"),
        shortest_seconds=("seconds", "min"),
        longest_seconds=("seconds", "max"),
        **{f"{name}{ending}": (name, how) for name in columns for ending, how in (("", "mean"), ("_worst", "max"))},
    )
    return table.reset_index()


def notes_on_lengths(animals: Animals) -> Iterator[str]:
    seconds = animals.median_seconds
    if seconds.max() > _UNEVEN_LENGTHS * seconds.min():
        yield (
            f"Recordings typically last {seconds.max():,.0f} s in {seconds.idxmax()}, but {seconds.min():,.0f} s in "
            f"{seconds.idxmin()}. A behaviour that fades or grows with time differs for that alone. --seconds cuts "
            "them to one length."
        )
