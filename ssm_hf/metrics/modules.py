"""The benchmarks' scores as metrics of the `evaluate` library. They are built in place, with no download."""

from typing import Any

import datasets
import evaluate

from ssm_hf.metrics.precision import average_precisions, mean_or_none
from ssm_hf.metrics.recall import mean_top_k_recall

_ROW_INPUTS = """
Args:
    predictions: Scores, [rows, classes].
    references: [rows, classes]: 1 where the class is active, 0 where it is not, -1 where it was not scored.
    background_class: A column to leave out. None by default.
    ignored_class: A column to leave out together with the rows in which it is active. None by default.
"""
_SEGMENT_INPUTS = """
Args:
    predictions: Scores, [segments, classes].
    references: Class ids, [segments].
"""


class _ArrayMetric(evaluate.Metric):
    inputs = _ROW_INPUTS
    references: Any = datasets.List(datasets.Value("int8"))

    def compute(self, *, predictions: Any = None, references: Any = None, **options: Any) -> dict[str, Any] | None:
        """Score the arrays given, together with any that `add_batch` has stored."""
        if predictions is None or references is None or len(self) or self.num_process > 1:
            return super().compute(predictions=predictions, references=references, **options)
        # The library would copy the arrays through Arrow first, which takes far longer than scoring them.
        return self._compute(predictions=predictions, references=references, **options)

    def _info(self) -> evaluate.MetricInfo:
        scores = datasets.List(datasets.Value("float64"))
        return evaluate.MetricInfo(
            description=self.__doc__,
            citation="",
            inputs_description=self.inputs,
            features=datasets.Features({"predictions": scores, "references": self.references}),
        )


class MeanAveragePrecision(_ArrayMetric):
    """Per-row average precision, averaged over the classes that have a positive row."""

    def _compute(self, *, predictions: Any = None, references: Any = None, **options: Any) -> dict[str, Any]:
        per_class = average_precisions(predictions, references, **options)
        return {"map": mean_or_none(per_class.values()), "per_class": per_class}


class MeanCalibratedAveragePrecision(_ArrayMetric):
    """Mean average precision as it would be if each class had as many negative rows as positive ones."""

    def _compute(self, *, predictions: Any = None, references: Any = None, **options: Any) -> dict[str, Any]:
        per_class = average_precisions(predictions, references, calibrated=True, **options)
        return {"mcap": mean_or_none(per_class.values()), "per_class": per_class}


class MeanTop5Recall(_ArrayMetric):
    """How often the true class is among the five best, averaged over the classes that occur."""

    inputs, references = _SEGMENT_INPUTS, datasets.Value("int64")

    def _compute(self, *, predictions: Any = None, references: Any = None) -> dict[str, Any]:
        return {"top5_recall": mean_top_k_recall(predictions, references, k=5)}
