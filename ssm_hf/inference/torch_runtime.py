"""Running a checkpoint with PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
import torch

from ssm_hf.inference.result import MemoryViews
from ssm_hf.inference.runtime import Runtime, Step, refuse_nan
from ssm_hf.metrics.scores import Scores
from ssm_hf.modeling import SSMModel

MAX_CHUNK_ROWS = 4096
MAX_CHUNK_VALUES = 2**22
# Hindsight sees this many rows beyond each end of a chunk, which is more than its averages span.
CONTEXT_ROWS = 512


class TorchRuntime(Runtime):
    def __init__(self, model: SSMModel, name: str | None = None) -> None:
        self.model, self.name, self.config = model, name or model.name_or_path or "in memory", vars(model.config)
        hindsight = getattr(model, "hindsight", None)
        self.has_hindsight = hindsight is not None and bool(hindsight.trained)

    def new_stream(self) -> Step:
        stream = self.model.stream()

        def step(row: np.ndarray) -> np.ndarray:
            output = stream.step(torch.from_numpy(row[None].astype(np.float32)))
            return self._probabilities(torch.cat([output["detection_logits"], output["anticipation_logits"][0]]))

        # The first step is slow, and should not be one that an experiment waits for.
        step(np.zeros(self.model.config.feature_size))
        stream.reset()
        return step

    def run(
        self, features: np.ndarray, watched_rows: np.ndarray | None = None
    ) -> Iterator[tuple[Scores, MemoryViews | None]]:
        config, state = self.model.config, None
        # Fewer rows for thousands of classes or wide features, so that a chunk stays small.
        values_per_row = cast(int, config.num_labels) * (1 + len(config.horizon_rows)) + config.feature_size
        size = int(np.clip(MAX_CHUNK_VALUES // values_per_row, 1, MAX_CHUNK_ROWS))
        options = {"output_memory": True} if watched_rows is not None and config.memory_rows else {}
        for start in range(0, len(features), size):
            chunk = torch.from_numpy(features[start : start + size].astype(np.float32)).to(self.model.device)
            with self._evaluating():
                output = self.model(chunk[None], state=state, **options)
            state, memory = output.state, None
            if watched_rows is not None and options:
                rows = watched_rows[watched_rows // size == start // size]
                parts = output.critical_rows, output.attention.float(), output.memory_features.float()
                memory = MemoryViews(rows, *(part[0, (rows - start).tolist()].cpu().numpy() for part in parts))
            logits = output.detection_logits[0], output.anticipation_logits[0]
            yield Scores(*map(self._probabilities, logits)), memory

    def finished_scores(self, features: np.ndarray) -> Iterator[np.ndarray]:
        if not self.has_hindsight:
            yield from super().finished_scores(features)
            return
        for start in range(0, len(features), MAX_CHUNK_ROWS):
            first = max(0, start - CONTEXT_ROWS)
            chunk = features[first : start + MAX_CHUNK_ROWS + CONTEXT_ROWS].astype(np.float32)
            with self._evaluating():
                logits = self.model.hindsight_logits(torch.from_numpy(chunk).to(self.model.device)[None])
            yield self._probabilities(logits[0, start - first :][:MAX_CHUNK_ROWS])

    def _probabilities(self, logits: torch.Tensor) -> np.ndarray:
        return refuse_nan(self.model.probabilities(logits.float()).cpu().numpy())

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """A model that is being trained is left as it was found."""
        was_training = self.model.training
        try:
            with torch.no_grad():
                self.model.eval()
                yield
        finally:
            self.model.train(was_training)
