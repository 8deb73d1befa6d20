"""The benchmarks' scores as metrics of the `evaluate` library, built in place or written out for `evaluate.load`."""

import inspect
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import datasets
import evaluate
import numpy as np

from ssm_hf import errors
from ssm_hf.errors import InputError
from ssm_hf.metrics import batches, precision, recall
from ssm_hf.metrics.batches import as_targets, flat_rows, softmax
from ssm_hf.metrics.precision import average_precisions, mean_or_none
from ssm_hf.metrics.recall import mean_top_k_recall
from ssm_hf.outputs import output_folder


class _ArrayMetric(evaluate.Metric, ABC):
    inputs = """
    Args:
        predictions: Scores, [rows, classes] or [examples, rows, classes]. Beside class ids, scores outside 0 to 1
            are logits, and go through a softmax.
        references: Class ids, or for each class 1 where it is active and 0 where it is not. Whatever is negative,
            such as -100, is not scored.
        background_class: A column to leave out. None by default.
        ignored_class: A column to leave out together with the rows in which it is active. None by default.
    """
    references: Any = datasets.List(datasets.Value("float32"))

    def compute(self, *, predictions: Any = None, references: Any = None, **options: Any) -> dict[str, Any] | None:
        """Score the arrays given, together with any that `add_batch` has stored."""
        if predictions is None or references is None or len(self) or self.num_process > 1:
            return super().compute(predictions=predictions, references=references, **options)
        # The library would copy the arrays through Arrow first, which takes far longer than scoring them.
        return self._compute(**self._rows(predictions, references), **options)

    def add_batch(self, *, predictions: Any = None, references: Any = None, **unknown: Any) -> None:
        """Store a batch for `compute`."""
        rows = self._rows(predictions, references)
        if len(rows["references"]):
            super().add_batch(**rows, **unknown)

    def add(self, *, prediction: Any = None, reference: Any = None, **unknown: Any) -> None:
        """Store one row, or one example's rows, for `compute`."""
        self.add_batch(predictions=[prediction], references=[reference], **unknown)

    def _rows(self, predictions: Any, references: Any) -> dict[str, np.ndarray]:
        scores, labels = flat_rows(predictions, references)
        # The rows of one class are ranked against each other, and their logits rank otherwise than their shares.
        if labels.ndim == 1 and ((scores < 0) | (scores > 1)).any():
            scores = softmax(scores)
        return {"predictions": scores, "references": as_targets(labels, scores.shape[1])}

    @abstractmethod
    def _compute(self, *, predictions: Any = None, references: Any = None) -> dict[str, Any]: ...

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

    inputs = """
    Args:
        predictions: Scores, [segments, classes] or [examples, segments, classes].
        references: Class ids. Those that are negative, such as -100, are not scored.
    """
    references = datasets.Value("int64")

    def _rows(self, predictions: Any, references: Any) -> dict[str, np.ndarray]:
        scores, labels = flat_rows(predictions, references)
        if labels.ndim != 1:
            raise InputError("Top-5 recall needs one class id for each segment, not a target for each class.")
        return {"predictions": scores[labels >= 0], "references": labels[labels >= 0]}

    def _compute(self, *, predictions: Any = None, references: Any = None) -> dict[str, Any]:
        return {"top5_recall": mean_top_k_recall(predictions, references, k=5)}


METRICS: dict[str, type[_ArrayMetric]] = {
    "map": MeanAveragePrecision,
    "mcap": MeanCalibratedAveragePrecision,
    "top5_recall": MeanTop5Recall,
}

_CARD = """---
title: {name}
sdk: static
license: apache-2.0
tags: [evaluate, metric, ssm-hf, online-action-detection]
---

# `{name}`

{description} It needs only the packages in `requirements.txt`.

```python
import evaluate

metric = evaluate.load("OWNER/{name}")  # or the path of this folder
metric.compute(predictions=[[0.1, 0.9], [0.8, 0.2], [0.3, 0.7]], references=[1, 0, -100])
```

```
{inputs}
```
"""


def write_metric(name: str, folder: Path | str, overwrite: bool = False) -> Path:
    """Write a metric as `<name>.py`, with its card and requirements. It runs without this package.

    Args:
        name: One of `METRICS`, alone or after a prefix, as in "thumos-map". `evaluate.load` looks for a script that
            is called as its folder or its Space on the Hub is.
    """
    found = re.fullmatch(rf"(?:[\w-]*[-_])?({'|'.join(METRICS)})", name.replace("-", "_"), re.ASCII)
    if not found or name.startswith("-"):
        raise InputError(f"{name}: is no metric's name. End it in one of {', '.join(METRICS)}, as in thumos-map.")
    metric = METRICS[found[1]]
    card = _CARD.format(name=name, description=metric.__doc__, inputs=inspect.cleandoc(metric.inputs))
    files = {f"{name}.py": _script(metric), "README.md": card, "requirements.txt": "datasets>=4\nevaluate\nnumpy\n"}
    with output_folder(Path(folder), "write_metric", overwrite) as stage:
        for file, text in files.items():
            (stage / file).write_text(text, encoding="utf-8")
    return Path(folder)


def _script(metric: type[_ArrayMetric]) -> str:
    """The very source that this package runs, joined into one file."""
    parts = [inspect.getsource(part) for part in (errors, precision, recall, batches)]
    parts += ["from abc import ABC, abstractmethod\n\nimport datasets\nimport evaluate\n"]
    parts += [inspect.getsource(_ArrayMetric), inspect.getsource(metric)]
    return re.sub(r"(?m)^from ssm_hf.*\n", "", "\n\n".join(parts))
