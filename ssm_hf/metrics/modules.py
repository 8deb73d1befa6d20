"""The benchmarks' scores as metrics of the `evaluate` library, built in place or written out for `evaluate.load`."""

import re
from abc import ABC, abstractmethod
from inspect import cleandoc, getmodule, getsource
from pathlib import Path
from typing import Any

import datasets
import evaluate
import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.metrics import batches, precision, recall
from ssm_hf.metrics.batches import PADDING, as_targets, flat_rows, softmax
from ssm_hf.metrics.precision import UNSCORED, average_precisions, mean_or_none
from ssm_hf.metrics.recall import mean_top_k_recall
from ssm_hf.outputs import output_folder


class _ArrayMetric(evaluate.Metric, ABC):
    inputs = """
    Args:
        predictions: Scores, [rows, classes] or [examples, rows, classes]. Scores outside 0 to 1 are logits.
        references: Class ids, or for each class 1 where it is active and 0 where it is not. Whatever is negative,
            such as -100, is not scored.
        background_class: A column to leave out. None by default.
        ignored_class: A column to leave out together with the rows in which it is active. None by default.
        multi_label: Whether classes may overlap. If not, logits go through a softmax. By default they may overlap
            unless every scored row has one active class.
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


def _precisions(scores: Any, targets: Any, multi_label: bool | None = None, **options: Any) -> dict[int, float]:
    """Whether scores are logits, and whether classes overlap, is judged from all rows, however they were batched."""
    scores, targets = np.asarray(scores), np.asarray(targets)
    if multi_label is None:
        scored = (targets != UNSCORED).all(axis=1)
        if options.get("ignored_class") is not None:
            scored &= targets[:, options["ignored_class"]] != 1
        multi_label = not scored.any() or bool((targets[scored].sum(axis=1) != 1).any())
    # A class's rows are ranked against each other. A softmax changes their order, and a sigmoid would not.
    if not multi_label and ((scores < 0) | (scores > 1)).any():
        scores = softmax(scores)
    return average_precisions(scores, targets, **options)


class MeanAveragePrecision(_ArrayMetric):
    """Per-row average precision, averaged over the classes that have a positive row."""

    def _compute(self, *, predictions: Any = None, references: Any = None, **options: Any) -> dict[str, Any]:
        per_class = _precisions(predictions, references, **options)
        return {"map": mean_or_none(per_class.values()), "per_class": per_class}


class MeanCalibratedAveragePrecision(_ArrayMetric):
    """Mean average precision as it would be if each class had as many negative rows as positive ones."""

    def _compute(self, *, predictions: Any = None, references: Any = None, **options: Any) -> dict[str, Any]:
        per_class = _precisions(predictions, references, calibrated=True, **options)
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

_IMPORTS = f"""from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import datasets
import evaluate
import numpy as np
from numpy.typing import ArrayLike

InputError = ValueError
PADDING, UNSCORED = {PADDING}, {UNSCORED}
"""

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
    card = _CARD.format(name=name, description=metric.__doc__, inputs=cleandoc(metric.inputs))
    files = {f"{name}.py": _script(metric), "README.md": card, "requirements.txt": "datasets>=4\nevaluate\nnumpy\n"}
    with output_folder(Path(folder), "write_metric", overwrite) as stage:
        for file, text in files.items():
            (stage / file).write_text(text, encoding="utf-8")
    return Path(folder)


def _script(metric: type[_ArrayMetric]) -> str:
    """The very definitions that this package runs, copied into one file."""
    own = [
        each for module in (precision, recall, batches) for each in vars(module).values() if getmodule(each) is module
    ]
    return "\n\n".join([_IMPORTS, *map(getsource, (*own, _precisions, _ArrayMetric, metric))])
