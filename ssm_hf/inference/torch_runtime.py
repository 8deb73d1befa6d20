"""Running a checkpoint with PyTorch. It uses no float64, which Apple's GPU lacks."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ssm_hf.errors import InputError
from ssm_hf.inference.result import MemoryViews
from ssm_hf.inference.runtime import Batch, Runtime, State, refuse_nan
from ssm_hf.metrics.scores import Scores
from ssm_hf.modeling import SSMModel, SSMOutput, SSMPreTrainedModel
from ssm_hf.modeling.own_model import InterfaceError

MAX_CHUNK_ROWS = 4096
MAX_CHUNK_VALUES = 2**22
# Unlike a chunk, which the model cuts up further, a batch of short videos is worked on all at once.
MAX_BATCH_ROWS = 2560
# Hindsight sees this many rows beyond each end of a chunk, which is more than its averages span.
CONTEXT_ROWS = 512
_PROBE_ROWS, _PROBE_TOLERANCE = 40, 1e-3


class TorchRuntime(Runtime):
    def __init__(self, model: SSMPreTrainedModel, name: str | None = None) -> None:
        self.model, self.name, self.config = model, name or model.name_or_path or "in memory", vars(model.config)
        self.has_hindsight = model.has_hindsight
        # Fewer rows for thousands of classes or wide features, so that a chunk stays small.
        config = model.config
        values_per_row = config.output_size + config.feature_size
        self._chunk_rows = int(np.clip(MAX_CHUNK_VALUES // values_per_row, 1, MAX_CHUNK_ROWS))
        self.batch_rows = min(self._chunk_rows, MAX_BATCH_ROWS)
        if model.own_class is not None:
            self._require_causal()

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(self.model.config.to_json_string(use_diff=False).encode())
        for weights in self.model.state_dict().values():
            digest.update(weights.float().cpu().numpy().tobytes())
        return digest.hexdigest()

    def new_batch(self, streams: int) -> Batch:
        return _TorchBatch(live_model(self.model), streams)

    def run(
        self, features: np.ndarray, watched_rows: np.ndarray | None = None
    ) -> Iterator[tuple[Scores, MemoryViews | None]]:
        if not isinstance(self.model, SSMModel):
            # It carries no state from one chunk to the next.
            yield self.run_together([features])[0], None
            return
        state, size = None, self._chunk_rows
        options = {"output_memory": True} if watched_rows is not None and self.model.config.memory_rows else {}
        for start in range(0, len(features), size):
            (scores,), output = self._forward([features[start : start + size]], state=state, **options)
            state, memory = output.state, None
            if watched_rows is not None and options:
                rows = watched_rows[watched_rows // size == start // size]
                parts = output["critical_rows"], output["attention"].float(), output["memory_features"].float()
                memory = MemoryViews(rows, *(part[0, (rows - start).tolist()].cpu().numpy() for part in parts))
            yield scores, memory

    def finished_scores(self, features: np.ndarray) -> Iterator[np.ndarray]:
        if not self.has_hindsight:
            yield from super().finished_scores(features)
            return
        for start in range(0, len(features), MAX_CHUNK_ROWS):
            first = max(0, start - CONTEXT_ROWS)
            (scores,) = self.hindsight_together([features[first : start + MAX_CHUNK_ROWS + CONTEXT_ROWS]])
            yield scores[start - first :][:MAX_CHUNK_ROWS]

    def run_together(self, recordings: Sequence[np.ndarray]) -> list[Scores]:
        return self._forward(recordings)[0]

    def hindsight_together(self, recordings: Sequence[np.ndarray]) -> list[np.ndarray]:
        features, lengths = self._padded(recordings), torch.tensor([len(recording) for recording in recordings])
        mask = torch.arange(features.shape[1]) < lengths[:, None]
        with self._evaluating():
            logits = self.model.hindsight_logits(features, None if mask.all() else mask.to(features.device))
        return self._unpadded(logits, recordings)

    def _require_causal(self) -> None:
        """A user's own model must give its first rows the same scores, whatever rows follow them."""
        mean, spread = (part.float().cpu().numpy() for part in self.model.scaling)
        rows = mean + spread * np.random.default_rng(0).normal(size=(2 * _PROBE_ROWS, len(mean)))
        try:
            (whole,), (start,) = self.run_together([rows]), self.run_together([rows[:_PROBE_ROWS]])
        except InterfaceError as error:
            raise InputError(str(error)) from error
        if not np.allclose(whole.stacked()[:_PROBE_ROWS], start.stacked(), atol=_PROBE_TOLERANCE):
            raise InputError(
                f"{self.model.config.architecture}: its scores for a row change with later rows, so they are no live "
                "scores. Make `forward` causal; a method `hindsight(rows, mask)` may look ahead."
            )

    def _forward(self, recordings: Sequence[np.ndarray], **options: Any) -> tuple[list[Scores], SSMOutput]:
        """The live model needs no mask, since no row's scores depend on the padding after it."""
        with self._evaluating():
            output = self.model(self._padded(recordings), **options)
        parts = (self._unpadded(logits, recordings) for logits in (output.detection_logits, output.anticipation_logits))
        return list(map(Scores, *parts)), output

    def _padded(self, recordings: Sequence[np.ndarray]) -> torch.Tensor:
        # NumPy is several times slower than torch at widening float16.
        rows = [torch.from_numpy(recording.copy()).float() for recording in recordings]
        return pad_sequence(rows, batch_first=True).to(self.model.device)

    def _unpadded(self, logits: torch.Tensor, recordings: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            _probabilities(self.model, each[: len(recording)])
            for each, recording in zip(logits, recordings, strict=True)
        ]

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """A model that is being trained is left as it was found."""
        was_training = self.model.training
        try:
            with torch.inference_mode():
                self.model.eval()
                yield
        finally:
            if was_training:
                self.model.train()


def live_model(model: SSMPreTrainedModel) -> SSMModel:
    """The model, if its `step` gives what its `forward` does."""
    if isinstance(model, SSMModel) and (
        type(model).forward is SSMModel.forward or type(model).step is not SSMModel.step
    ):
        return model
    raise InputError(f"{model.config.architecture}: has no step of its own, so it scores whole recordings only.")


class _TorchBatch(Batch):
    def __init__(self, model: SSMModel, streams: int) -> None:
        self._model, self._stream, self._streams = model, model.stream(streams), streams

    @property
    def state(self) -> State:
        assert self._stream.state is not None
        parts = {name: part for name, part in self._stream.state._asdict().items() if all(part.shape[1:])}
        return {name: (p.float() if p.is_floating_point() else p).cpu().numpy().copy() for name, p in parts.items()}

    @state.setter
    def state(self, state: State) -> None:
        self._streams = len(next(iter(state.values())))
        new = self._model.initial_state(self._streams)
        self._stream.state = new._replace(
            **{name: torch.tensor(part).to(getattr(new, name)) for name, part in state.items()}
        )

    def step(self, rows: np.ndarray, places: Sequence[int]) -> np.ndarray:
        streams, index = self._streams, list(places)
        padded, active = np.zeros((streams, rows.shape[1]), np.float32), np.zeros(streams, bool)
        padded[index], active[index] = rows, True
        output = self._stream.step(torch.from_numpy(padded), None if active.all() else active.tolist())
        logits = torch.cat([output["detection_logits"][:, None], output["anticipation_logits"]], 1)
        return _probabilities(self._model, logits[index])


def _probabilities(model: SSMPreTrainedModel, logits: torch.Tensor) -> np.ndarray:
    return refuse_nan(model.probabilities(logits.float()).cpu().numpy())
