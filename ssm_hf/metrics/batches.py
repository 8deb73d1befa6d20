"""From what a `Trainer` hands over to one flat table of rows, in plain numpy."""

from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.metrics.precision import UNSCORED

# What `Trainer` fills scores and labels with, to join batches of different lengths.
PADDING = -100


def flat_rows(scores: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """Scores [rows, classes], beside class ids [rows] or targets [rows, classes], without the padding.

    Args:
        scores: [rows, classes] or [examples, rows, classes], or a list of either, which may differ in length.
        labels: The same with or without the last axis. An example's labels may run on past its scores.
    """
    if isinstance(scores, list | tuple) and len(scores) and _array(scores[0]).ndim > 1:
        if len(scores) != len(labels):
            raise InputError(f"There are scores for {len(scores)} examples, but labels for {len(labels)}.")
        parts = [flat_rows(_array(each), own) for each, own in zip(scores, labels, strict=True)]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
    scores, labels = _array(scores), _array(labels)
    shapes = f"{scores.shape} and {labels.shape}"
    if scores.ndim == 3 and labels.ndim > 1:
        labels = labels[:, : scores.shape[1]]
    if scores.ndim not in (2, 3) or labels.shape not in (scores.shape, scores.shape[:-1]):
        raise InputError(
            "Scores must be [rows, classes] or [examples, rows, classes], and labels the same with or without "
            f"the last axis, not {shapes}."
        )
    real = (scores != PADDING).any(-1)
    return scores[real], labels[real]


def as_targets(labels: np.ndarray, classes: int) -> np.ndarray:
    """[rows, classes] from class ids [rows] or from targets. Whatever is negative becomes `UNSCORED`."""
    if labels.ndim == 2:
        return np.where(labels < 0, np.int8(UNSCORED), labels)
    if not ((labels < 0) | np.isin(labels, np.arange(classes))).all():
        raise InputError(f"Class ids must be from 0 to {classes - 1}, or negative where a row is not scored.")
    return np.where(labels[:, None] < 0, np.int8(UNSCORED), labels[:, None] == np.arange(classes))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    return odds / odds.sum(-1, keepdims=True)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits, dtype=np.float64))


def _array(values: Any) -> np.ndarray:
    # A tensor may be on a GPU, need a gradient, or be of a type that numpy lacks.
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)
