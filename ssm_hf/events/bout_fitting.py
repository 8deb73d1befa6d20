"""Fitting the rules that cut a finished recording into bouts, on validation recordings."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ssm_hf.events.decoding import BoutDecoder, BoutRules
from ssm_hf.metrics.agreement import Counts, Truth
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.store import Shards, StoredRecording

PENALTIES = np.geomspace(0.5, 256, 19)
# Bout F1 is uncertain by about this much over the square root of the number of bouts.
F1_NOISE = 0.4
BIAS_ROUNDS, BIAS_STEP = 2, 0.5
# With more classes than this, each has too few validation bouts to fit by.
MAX_CLASSES = 128


def fit_bout_rules(
    shards: Shards, split: str, scores_of: Callable[[StoredRecording], Iterable[np.ndarray]]
) -> BoutRules:
    """One penalty by bout F1, and then biases that bring each class's total time towards the true one.

    Args:
        scores_of: Gives a recording's probabilities [rows, classes] in consecutive chunks.
    """
    description, rules = shards.description, BoutRules.default(shards.description)
    if len(description.classes) > MAX_CLASSES:
        return rules
    recordings = shards.split(split)
    truths = [Truth.of(shards.labels(each), description) for each in recordings]
    scores = [np.concatenate(list(scores_of(each))) for each in recordings]
    gaps = [in_gaps(shards.measured(each), description.fps) for each in recordings]

    def counts(rules: BoutRules) -> Counts:
        decoders = (BoutDecoder(rules, in_gap).add(own) for own, in_gap in zip(scores, gaps, strict=True))
        return Counts.of(zip(truths, map(BoutDecoder.bouts, decoders), strict=True), description).total()

    trials = [counts(replace(rules, switch_penalty=penalty)) for penalty in PENALTIES]
    f1, bouts = np.nan_to_num([each.overall_scores()["bout_f1"] for each in trials]), trials[0].true_bouts.sum()
    if not f1.any():
        return rules
    # Validation sets are small, so the penalties that cannot be told from the best are averaged.
    weights = np.exp((f1 - f1.max()) * np.sqrt(bouts) / F1_NOISE)
    rules = replace(rules, switch_penalty=float(np.exp(np.average(np.log(PENALTIES), weights=weights))))
    for _ in range(BIAS_ROUNDS):
        total = counts(rules)
        shortfall = np.log(np.maximum(total.true_rows, 1) / np.maximum(total.predicted_rows, 1)).clip(-1, 1)
        rules.biases[description.action_classes] += BIAS_STEP * shortfall * (total.true_rows > 0)
    return rules
