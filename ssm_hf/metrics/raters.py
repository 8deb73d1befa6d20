"""Other raters as scorers, to be judged against the chosen rater exactly as the model is."""

from collections import defaultdict
from collections.abc import Sequence

from ssm_hf.metrics.agreement import Truth
from ssm_hf.metrics.comparison import Comparison
from ssm_hf.shards.store import Shards


def compare_raters(shards: Shards, comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    """For each other rater: the comparisons cut to the time that both raters scored, with this one's bouts added."""
    shared = defaultdict(list)
    for own in sorted(comparisons, key=lambda each: each.recording.name):
        for rater, labels in shards.other_raters(own.recording).items():
            other = Truth.of(labels, shards.description)
            shared[rater].append(
                Comparison(own.recording, own.truth.within(other.scored), {rater: other.bouts} | own.predicted)
            )
    return dict(sorted(shared.items()))
