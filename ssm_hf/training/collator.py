"""From whole recordings to a batch, for the stock `Trainer` or a loop of one's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.state import GradientState
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import IterableDataset, RandomSampler, SubsetRandomSampler, WeightedRandomSampler

from ssm_hf.errors import InputError
from ssm_hf.metrics.batches import PADDING
from ssm_hf.training.windows import first_row

_MEND = "ssm_hf.as_dataset(dataset, model.config) gives such examples."


@dataclass(frozen=True)
class SSMDataCollator:
    """Cuts a random window from each recording, and pads the windows on the right.

    An example holds `features` [rows, width], and may hold `labels`: class ids [rows], or [rows, classes].

    A `Trainer` has one collator for training and scoring. So a loader of the `Trainer` or of an `Accelerator` gets
    windows only if it shuffles: scores and predictions are those of whole recordings.

    Attributes:
        window_rows: The length of a window. None never cuts.
    """

    window_rows: int | None = 1024

    def __post_init__(self) -> None:
        if self.window_rows is not None and not (isinstance(self.window_rows, int) and self.window_rows > 0):
            raise InputError(f"window_rows={self.window_rows!r}: must be a whole number above 0, or None.")

    def __call__(self, examples: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        windows = [_window(example, self._rows_now()) for example in examples]
        features = [window["features"] for window in windows]
        batch = {
            "features": pad_sequence(features, batch_first=True),
            "attention_mask": pad_sequence([torch.ones(len(rows), dtype=torch.long) for rows in features], True),
        }
        if any("labels" in window for window in windows):
            batch["labels"] = pad_sequence([window["labels"] for window in windows], True, PADDING)
        return batch

    def __reduce__(self) -> tuple[type, tuple[int | None]]:
        """A worker that is spawned cannot see its loader, so it is told as it starts."""
        return type(self), (self._rows_now(),)

    def _rows_now(self) -> int | None:
        source = GradientState().active_dataloader
        if source is None:
            return self.window_rows
        if isinstance(getattr(source, "dataset", None), IterableDataset) and self.window_rows:
            raise InputError(
                "A streamed data set does not show whether it is being trained on, in windows, or scored whole. Give "
                "ssm_hf.as_dataset(dataset, model.config), which keeps it on disk, or SSMDataCollator(None)."
            )
        while (inner := getattr(source, "batch_sampler", None)) is not None:
            source = inner
        shuffles = isinstance(
            getattr(source, "sampler", None), RandomSampler | SubsetRandomSampler | WeightedRandomSampler
        )
        return self.window_rows if shuffles else None


def _window(example: Mapping[str, Any], most_rows: int | None) -> dict[str, Tensor]:
    features, labels = example["features"], example.get("labels")
    rows = len(features)
    if not rows or np.ndim(features[0]) != 1:
        raise InputError(f"An example must be a whole recording, with features [rows, width]. {_MEND}")
    if labels is not None and not (hasattr(labels, "__len__") and len(labels) == rows):
        raise InputError(f"An example has {rows} rows of features, but labels of shape {np.shape(labels)}.")
    span = min(rows, most_rows or rows)
    start = 0 if span == rows else first_row(int(torch.randint(rows, ())), span, rows)
    window = {"features": torch.from_numpy(np.array(_rows(features, start, span), np.float32))}
    return window if labels is None else window | {"labels": _labels(_rows(labels, start, span))}


def _rows(values: Any, start: int, span: int) -> Any:
    part = values[start : start + span]
    return part.numpy(force=True) if isinstance(part, Tensor) else part


def _labels(values: Any) -> Tensor:
    try:
        labels = np.array(values)
    except ValueError:
        labels = np.array(None)
    if labels.dtype.kind not in "biuf":
        raise InputError(f"A row's label must be a class id, or a 0 or 1 for each class. {_MEND}")
    return torch.from_numpy(labels.astype(np.int64 if labels.ndim == 1 and labels.dtype.kind != "f" else np.float32))
