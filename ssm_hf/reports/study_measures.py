"""How well the model's value for a recording agrees with the human's, in each measure that `compare` reports."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts
from ssm_hf.description import Description
from ssm_hf.metrics.comparison import Comparison
from ssm_hf.metrics.ethograms import Ethograms, as_bouts
from ssm_hf.metrics.intervals import compare_values
from ssm_hf.metrics.measures import LATENCY, Latencies, Tally, measure_keys

HUMAN = "human"


def measure_tables(
    comparisons: Sequence[Comparison], description: Description, weights: np.ndarray
) -> dict[str, pd.DataFrame]:
    """Everyone's bouts count only in the time that the human scored."""
    names, labels = [each.recording.name for each in comparisons], list(description.action_names)
    lengths, keys = np.array([each.recording.rows for each in comparisons]), measure_keys(labels)
    scored, every = _stacked([each.truth.scored for each in comparisons], description), range(len(labels))
    everyone = [{HUMAN: each.truth.bouts} | each.predicted for each in comparisons]
    values, seen = {}, {}
    for scorer in everyone[0]:
        bouts = _stacked([each[scorer] for each in everyone], description).within(scored)
        ethograms = Ethograms(names, labels, description.fps, lengths, bouts, scored)
        latencies, tally = (
            Latencies.of(ethograms, every),
            Tally.of(ethograms, every, np.median(lengths) / description.fps),
        )
        values[scorer], seen[scorer] = tally.values(latencies.seconds), latencies.seen

    agreement = []
    for scorer in comparisons[0].predicted:
        # Two latencies that both ran out would agree without any merit.
        counts = np.ones(values[HUMAN].shape, bool)
        counts[:, keys["measure"] == LATENCY] = seen[HUMAN] | seen[scorer]
        values[scorer] = np.where(counts, values[scorer], np.nan)
        agreement.append(keys.assign(scorer=scorer, **compare_values(values[HUMAN], values[scorer], weights)))
    lines = pd.DataFrame({"video": names}).merge(keys, how="cross")
    return {
        "measures": pd.concat(agreement).sort_index(kind="stable").set_index("scorer").reset_index(),
        "recording_measures": lines.assign(**{scorer: own.ravel() for scorer, own in values.items()}),
    }


def _stacked(bouts: Sequence[Bouts], description: Description) -> Bouts:
    """Each recording's bouts of the action classes, numbered as `Ethograms` has them."""
    classes = pd.Index(description.action_classes)
    start, stop, ids = (
        np.concatenate([getattr(each, name) for each in bouts]) for name in ("start", "stop", "class_id")
    )
    video, label = np.arange(len(bouts)).repeat([len(each.start) for each in bouts]), classes.get_indexer(ids)
    return as_bouts(start[label >= 0], stop[label >= 0], (video * len(classes) + label)[label >= 0])
