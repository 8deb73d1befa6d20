"""The bouts of the raters who were not chosen, kept beside the shards so that their agreement can be reported."""

import json
from pathlib import Path

import pandas as pd

from ssm_hf.errors import InputError
from ssm_hf.shards.store import Shards

RATERS = "raters.json"
RATER_COLUMNS = {"video": "str", "rater": "str", "start": "float64", "end": "float64", "label": "str"}


def write_raters(folder: Path, bouts: pd.DataFrame | None) -> None:
    """Store a table with `RATER_COLUMNS`, unless it is empty. Shards get published, so raters lose their names."""
    if bouts is None or bouts.empty:
        return
    # The chosen rater is the first.
    numbers = pd.factorize(bouts["rater"], sort=True)[0] + 2
    numbered = bouts.assign(rater=[f"rater {number}" for number in numbers])[list(RATER_COLUMNS)]
    (folder / RATERS).write_text(json.dumps(numbered.to_dict("list"), allow_nan=False), encoding="utf-8")


def read_raters(shards: Shards) -> pd.DataFrame:
    """The other raters' bouts: video, rater ("rater 2" and up), start and end in seconds, and label after renaming.

    A rater who scored a recording and found nothing has one line with an empty label. Time that a rater did not score
    has the label "unscored". A point event ends where it starts, and a label need not be among the shards' classes.
    """
    path = shards.path / RATERS
    try:
        columns = json.loads(path.read_bytes()) if path.exists() else {name: [] for name in RATER_COLUMNS}
        return pd.DataFrame(columns)[list(RATER_COLUMNS)].astype(RATER_COLUMNS)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is cut off or damaged. Prepare or copy the shards again.") from error
