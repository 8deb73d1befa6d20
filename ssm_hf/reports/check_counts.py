"""The time and the bouts in shards, by recording and by split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.bouts import runs_of
from ssm_hf.description import Description
from ssm_hf.formats.annotations.segment import UNSCORED_LABEL
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.store import Shards, StoredRecording


def count_recording(
    shards: Shards, recording: StoredRecording, split: str
) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    """Its line in the report, its bouts, and its runs of rows that leave some class unscored."""
    description, labels, row_rate = shards.description, shards.labels(recording), shards.description.fps
    is_unscored = np.zeros(recording.rows, bool)
    is_unscored[labels.unscored[:, 0]] = True
    is_unscored[labels.active[labels.active[:, 1] == description.ignored_class, 0]] = True
    facts = {
        "split": split,
        "group": recording.group,
        "seconds": recording.rows / row_rate,
        "unscored_seconds": int(is_unscored.sum()) / row_rate,
        "unmeasured_seconds": int(in_gaps(shards.measured(recording), row_rate).sum()) / row_rate,
    }

    def table(label: object, start: np.ndarray, stop: np.ndarray) -> pd.DataFrame:
        times = {"start": start / row_rate, "end": stop / row_rate, "rows": stop - start}
        return pd.DataFrame({"video": recording.name, "split": split, "label": label, **times})

    start, stop, ids = labels.spans().T
    bouts = table(pd.Series([description.classes[i] for i in ids], dtype="str"), start, stop)
    return facts | shards.notes.videos.get(recording.name, {}), bouts, table(UNSCORED_LABEL, *runs_of(is_unscored).T)


def count_split(members: Sequence[dict[str, Any]], bouts: pd.DataFrame, description: Description) -> dict[str, Any]:
    """From what `count_recording` gave for each of its recordings."""
    counts = bouts.groupby("label")["rows"].agg(["sum", "size", "median"]).reindex(description.classes, fill_value=0)
    shares, lengths = [each.get("missing_share", 0) for each in members], [each["seconds"] for each in members]
    return {
        "videos": len(members),
        "groups": len({each["group"] for each in members} - {None}),
        **{key: sum(each[key] for each in members) for key in ("seconds", "unscored_seconds", "unmeasured_seconds")},
        "missing_share": float(np.average(shares, weights=lengths)),
        "classes": {
            label: {"seconds": rows / description.fps, "bouts": number, "median_bout_seconds": median / description.fps}
            for label, rows, number, median in counts.itertuples()
        },
    }
