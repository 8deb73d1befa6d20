"""The `compute_metrics` of a stock `Trainer`."""

from collections.abc import Callable
from functools import partial

import numpy as np
from transformers import EvalPrediction

from ssm_hf.errors import InputError
from ssm_hf.metrics.batches import as_targets, flat_rows, softmax
from ssm_hf.metrics.precision import mean_average_precision
from ssm_hf.modeling import SSMConfig


def compute_metrics(config: SSMConfig) -> Callable[[EvalPrediction], dict[str, float]]:
    """The function that gives a `Trainer` the detection "map" and "mcap" of a model, as `evaluate` has them.

    Args:
        config: The model's, which says whether classes overlap, and which of them are not scored.
    """
    if not isinstance(config, SSMConfig):
        raise InputError("Pass compute_metrics=ssm_hf.compute_metrics(model.config), which needs the model's classes.")
    return partial(_detection_scores, config)


def _detection_scores(config: SSMConfig, prediction: EvalPrediction) -> dict[str, float]:
    logits, labels = flat_rows(prediction.predictions, prediction.label_ids)
    # A sigmoid would not change the order of a class's rows.
    scores = logits if config.multi_label else softmax(logits)
    targets = np.rint(as_targets(labels, logits.shape[1]), dtype=np.float32)
    left_out = {"background_class": config.background_class, "ignored_class": config.ignored_class}
    return {
        name: mean_average_precision(scores, targets, calibrated=calibrated, **left_out) or 0.0
        for name, calibrated in (("map", False), ("mcap", True))
    }
