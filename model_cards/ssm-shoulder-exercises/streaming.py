# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Live streams, stepped one row at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from .outputs import SSMOutput
from .replay import Replay, Trace, can_record, can_trace
from .state import SSMState

# PyTorch never frees a trace, which takes some megabytes, so a model's streams share theirs.
_TRACES: WeakKeyDictionary[nn.Module, dict[tuple[object, ...], Trace]] = WeakKeyDictionary()


class SSMStream:
    """A batch of live streams, stepped one row at a time. Made by `SSMModel.stream`."""

    def __init__(self, model: Any, batch_size: int | None = None) -> None:
        """`model` is an `SSMModel`, whose file imports this one."""
        self.model = model
        # Each of these takes as long to look up as an operation of the step takes to run.
        self._device, self._width, self._period = model.device, model.config.feature_size, model.config.refit_rows
        # A subclass's own code and a hook may do what cannot be replayed.
        self._is_plain = model.own_class is None and not any(
            m._forward_hooks or m._forward_pre_hooks for m in model.modules()
        )
        self._traces: dict[torch.dtype, Trace] = {}
        self._replays: dict[tuple[int, torch.dtype, bool], Replay] = {}
        self.state = None if batch_size is None else self.model.initial_state(batch_size)

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own replays."""
        return vars(self) | {"_traces": {}, "_replays": {}}

    @property
    def state(self) -> SSMState | None:
        """Never changed in place, so it can be kept, and assigned later to go on from there."""
        return self._state

    @state.setter
    def state(self, state: SSMState | None) -> None:
        self._state = None if state is None else SSMState(*(part.to(self._device) for part in state))
        # Counted here as well as in the state, so that a step never waits on the device to learn if a refit is due.
        self.rows_seen: list[int] = [] if self._state is None else self._state.rows_seen.tolist()

    @torch.inference_mode()
    def step(self, row: Tensor, active: Sequence[bool] | Tensor | None = None) -> SSMOutput:
        """Features [batch, feature_size] to the outputs of `forward` without their rows axis.

        Args:
            active: [batch] booleans, which streams advance; all by default. The others' rows are not read, and
                their logits are NaN.
        """
        row = torch.as_tensor(row, device=self._device)
        if self._state is None and row.dim() == 2:
            self.state = self.model.initial_state(len(row))
        if self._state is None or row.shape != (len(self.rows_seen), self._width):
            expected = f"[{'batch' if self._state is None else len(self.rows_seen)}, {self._width}]"
            raise ValueError(f"A step takes one row for each stream, shaped {expected}, not {list(row.shape)}.")
        streams = range(len(row)) if active is None else self._chosen(active)
        if len(streams) == len(row) > 0:
            output = self._step(row, self._state, streams)
        else:
            output = self._step_some(row, self._state, streams)
        self._state = output.state
        for stream in streams:
            self.rows_seen[stream] += 1
        return output

    def reset(self, index: int | None = None) -> None:
        """Forget the past of one stream, or of all."""
        if self._state is not None:
            streams = range(len(self.rows_seen))
            chosen = self._indices(streams if index is None else [streams[index]])
            self.state = self._state.updated(chosen, self.model.initial_state(len(chosen)))

    def add(self) -> int:
        """Start one more stream, at the end of the batch, and return its index."""
        new = self.model.initial_state(1)
        self.state = new if self._state is None else SSMState(*map(torch.cat, zip(self._state, new, strict=True)))
        return len(self.rows_seen) - 1

    def remove(self, index: int) -> None:
        """Drop one stream. Those after it move down by one, as in a list."""
        streams = list(range(len(self.rows_seen)))
        del streams[index]
        self.state = self._state and self._state.select(self._indices(streams))

    def _chosen(self, active: Sequence[bool] | Tensor) -> list[int]:
        mask = torch.as_tensor(active)
        if mask.dtype != torch.bool or mask.shape != (len(self.rows_seen),):
            raise ValueError(f"active must hold True or False for each of the {len(self.rows_seen)} streams.")
        return mask.nonzero()[:, 0].tolist()

    def _step(self, row: Tensor, state: SSMState, streams: Sequence[int]) -> SSMOutput:
        """Of these streams, whose rows and state are given."""
        due = [place for place, stream in enumerate(streams) if self.rows_seen[stream] % self._period == 0]
        if self._is_plain and len(streams) == len(self.rows_seen) and can_record(row):
            detection, anticipation, *parts = self._replay(row, state, bool(due))([row, *state])
        elif self._is_plain and not due and can_trace(row):
            detection, anticipation, *parts = self._trace(row, state)([row, *state])
        else:
            return self.model.step(row, state, self._indices(due) if 0 < len(due) < len(streams) else bool(due))
        return SSMOutput(detection_logits=detection, anticipation_logits=anticipation, state=SSMState(*parts))

    def _replay(self, row: Tensor, state: SSMState, refit: bool) -> Replay:
        if (key := (len(row), row.dtype, refit)) not in self._replays:
            self._replays = {old: replay for old, replay in self._replays.items() if old[0] == len(row)}
            self._replays[key] = Replay(partial(self._plain_step, refit), [row, *state])
        return self._replays[key]

    def _trace(self, row: Tensor, state: SSMState) -> Trace:
        if row.dtype not in self._traces:
            weights, known = [*self.model.parameters(), *self.model.buffers()], _TRACES.setdefault(self.model, {})
            key = row.dtype, self.model.training, repr(vars(self.model.config)), *((id(w), w.dtype) for w in weights)
            if key not in known:
                known[key] = Trace(partial(self._plain_step, False), [row, *state], weights)
            self._traces[row.dtype] = known[key]
        return self._traces[row.dtype]

    def _plain_step(self, refit: bool, row: Tensor, *parts: Tensor) -> tuple[Tensor, ...]:
        output = self.model.step(row, SSMState(*parts), refit)
        return output["detection_logits"], output["anticipation_logits"], *output["state"]

    def _step_some(self, row: Tensor, state: SSMState, streams: Sequence[int]) -> SSMOutput:
        config, index = self.model.config, self._indices(streams)
        logits = state.memory.new_full(
            (len(row), 1 + len(config.horizon_rows), cast(int, config.num_labels)), torch.nan
        )
        if streams:
            output = self._step(row[index], state.select(index), streams)
            logits[index] = torch.cat([output["detection_logits"][:, None], output["anticipation_logits"]], 1).to(
                logits
            )
            state = state.updated(index, output["state"])
        return SSMOutput(detection_logits=logits[:, 0], anticipation_logits=logits[:, 1:], state=state)

    def _indices(self, streams: Sequence[int]) -> Tensor:
        return torch.tensor(streams, dtype=torch.long, device=self._device)
