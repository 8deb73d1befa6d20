"""The scores of action segmentation as MS-TCN's evaluation defines them, in plain numpy, from 0 to 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ssm_hf.bouts import Bouts
from ssm_hf.errors import InputError
from ssm_hf.metrics.precision import mean_or_none

OVERLAPS = {"f1_10": 0.1, "f1_25": 0.25, "f1_50": 0.5}
SEGMENTATION_SCORES = {"edit": "Edit", "f1_10": "F1@10", "f1_25": "F1@25", "f1_50": "F1@50"}

# The predicted and the true bouts of each recording.
Pairs = Sequence[tuple[Bouts, Bouts]]


def edit_score(predicted: Any, true: Any, *, background_class: int | None = None) -> float | None:
    """1 less the Levenshtein distance between the two orders of bouts, as a share of the longer order.

    It is the mean over the recordings that have a true or a predicted bout, and None if none has.

    Args:
        predicted: Class ids [rows], or a list with those of each recording.
        true: Likewise. A row with a negative id is not scored.
        background_class: The class whose rows are no bout.
    """
    return _mean_edit_score(_pairs(predicted, true, background_class))


def overlap_f1(predicted: Any, true: Any, overlap: float, *, background_class: int | None = None) -> float | None:
    """The F1 of all bouts, of class ids as `edit_score` takes them. None if there is no bout.

    Each predicted bout takes the true one of its class with which it has the highest intersection over union. It is
    right if that is at least `overlap`, and no other has been right about the same true bout.
    """
    if not 0 < overlap <= 1:
        raise InputError(f"overlap={overlap}: must be a share above 0 and at most 1, such as 0.25.")
    return _pooled_f1(_pairs(predicted, true, background_class), overlap)


def score_segmentation(pairs: Pairs) -> dict[str, float | None]:
    return {"edit": _mean_edit_score(pairs)} | {name: _pooled_f1(pairs, share) for name, share in OVERLAPS.items()}


def _pairs(predicted: Any, true: Any, background_class: int | None) -> Pairs:
    predicted, true = (
        [np.asarray(each) for each in (ids if len(ids) and np.ndim(ids[0]) else [ids])] for ids in (predicted, true)
    )
    are_ids = all(each.ndim == 1 and each.dtype.kind in "iu" for each in predicted + true)
    if not are_ids or list(map(len, predicted)) != list(map(len, true)):
        raise InputError("Give whole class ids [rows], as many predicted as true ones, or a list of each.")
    return [
        (Bouts.of_ids(np.where(known < 0, known, said), background_class), Bouts.of_ids(known, background_class))
        for said, known in zip(predicted, true, strict=True)
    ]


def _mean_edit_score(pairs: Pairs) -> float | None:
    orders = [sorted((each.class_id[np.argsort(each.start, kind="stable")] for each in p), key=len) for p in pairs]
    return mean_or_none(1 - _levenshtein(shorter, longer) / len(longer) for shorter, longer in orders if len(longer))


def _levenshtein(first: np.ndarray, second: np.ndarray) -> int:
    distances = places = np.arange(len(second) + 1)
    for count, class_id in enumerate(first, start=1):
        distances = np.append(count, np.minimum(distances[1:] + 1, distances[:-1] + (second != class_id)))
        # Insertions carry a distance to the right, at a cost of 1 a place.
        distances = np.minimum.accumulate(distances - places) + places
    return int(distances[-1])


def _pooled_f1(pairs: Pairs, overlap: float) -> float | None:
    right = bouts = 0
    for predicted, true in pairs:
        of_predicted, of_true, shared = predicted.overlaps(true)
        iou = shared.rows / (predicted.rows[of_predicted] + true.rows[of_true] - shared.rows)
        order = np.argsort(-iou, kind="stable")
        best = order[np.unique(of_predicted[order], return_index=True)[1]]
        right += len(np.unique(of_true[best[iou[best] >= overlap]]))
        bouts += len(predicted.start) + len(true.start)
    return 2 * right / bouts if bouts else None
