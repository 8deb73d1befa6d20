# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""Critical state-based memory compression (section III-A): many past rows become a few critical states."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .ablations import select_otherwise
from .attention import Reach, TemporalWeightedAttention
from .configuration_ssm import SSMConfig
from .mixture import fit_mixture, nearest_to_centres
from .propos import ProPos
from .state import SSMState, take

# Neighbouring rows are much alike, so ProPos learns as well from every fourth.
_PROPOS_STRIDE = 4


class Fits(NamedTuple):
    """The critical states of the past that hold for each row of a chunk."""

    states: Tensor  # [batch, rows, clusters, size]
    rows: Tensor  # [batch, rows, clusters], each critical frame's row in the stream
    responsibilities: Tensor | None = None  # [batch, clusters, length], of the chunk's last fit

    @staticmethod
    def kept(state: SSMState) -> "Fits":
        """The fit from before the chunk, as one row."""
        return Fits(state.critical_states[:, None], state.critical_rows[:, None])


def _filled(slots: Tensor, state: SSMState) -> Tensor:
    return slots >= state.memory.shape[1] - state.rows_seen[:, None, None]


class MemoryCompression(nn.Module):
    """Works on a timeline [batch, length, size]: the rows in `state.memory`, then those of the chunk."""

    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        self.config = config
        uses_propos = config.selection.startswith("propos_")
        self.propos = ProPos(config.memory_size, config.projection_size) if uses_propos else None
        self.attention = TemporalWeightedAttention(config)

    def present(self, current: Tensor, timeline: Tensor, state: SSMState) -> tuple[Tensor, Tensor]:
        """The critical state of each current frame [batch, rows, size], and its weights [batch, rows, length]."""
        slots = torch.arange(timeline.shape[1], device=timeline.device)
        age = slots[state.memory.shape[1] :, None] - slots
        reach = Reach(age.abs(), self._in_span(age), _filled(slots, state))
        return self.attention(current, timeline, reach, past=False)

    def past(self, timeline: Tensor, state: SSMState) -> Fits:
        """Refit at every multiple of `refit_rows` in the chunk, and give each row the latest fit."""
        before, period, clusters = state.memory.shape[1], self.config.refit_rows, self.config.clusters
        slots = torch.arange(timeline.shape[1], device=timeline.device)
        offsets = slots[: timeline.shape[1] - before]
        seen = state.rows_seen[:, None]
        # Streams differ in phase. Each gets as many fits as the chunk could hold, and never reads a surplus one.
        # A live step's fit can only be at its one row, which makes most of its indices constants.
        first, live = -seen % period, len(offsets) == 1
        fit_offsets = offsets[None] if live else (first + offsets[::period]).clamp(max=len(offsets) - 1)
        age = (fit_offsets + before)[..., None] - slots
        in_span, filled = self._in_span(age), _filled(slots, state)
        # A stream's first row has no memory, so it stands in for the past itself.
        fit_rows = seen + fit_offsets
        window = in_span & filled & (age >= fit_rows.clamp(max=1)[..., None])

        chosen, responsibilities = self._select(timeline, window, fit_rows)
        anchors = chosen.flatten(1)
        in_span = in_span[:, :, None].expand(-1, -1, clusters, -1).flatten(1, 2)
        reach = Reach((anchors[..., None] - slots).abs(), in_span, filled)
        states, _ = self.attention(take(timeline, anchors), timeline, reach, past=True)
        states, rows = states.unflatten(1, (-1, clusters)), chosen + (seen[..., None] - before)
        kept = Fits.kept(state)
        if live:
            due = first[..., None] == 0
            return Fits(states.where(due[..., None], kept.states), rows.where(due, kept.rows), responsibilities[:, -1])
        states, rows = torch.cat([kept.states, states], 1), torch.cat([kept.rows, rows], 1)
        latest = (offsets - first + period) // period
        return Fits(take(states, latest), take(rows, latest), responsibilities[:, -1])

    def past_of(self, streams: Tensor, timeline: Tensor, state: SSMState) -> Fits:
        """`past` for a chunk of one row, at which only the streams with these indices are due a refit."""
        kept, new = Fits.kept(state), self.past(timeline.index_select(0, streams), state.select(streams))
        return Fits(kept.states.index_copy(0, streams, new.states), kept.rows.index_copy(0, streams, new.rows))

    def clustered_space(self, rows: Tensor) -> Tensor:
        """Rows [..., size] as the points that are clustered, in full precision and outside the gradient."""
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
            rows = rows.to(self.attention.norm.weight.dtype)
            points = rows if self.propos is None else self.propos(rows)
            points = points.to(torch.promote_types(points.dtype, torch.float32))
            # Not `F.normalize`, whose export copies each norm across its row: the slowest operation of a refit.
            return points / points.norm(dim=-1, keepdim=True).clamp(min=1e-12)

    def propos_loss(self, timeline: Tensor, fits: Fits) -> Tensor | float:
        """Selection passes no gradient, so this loss alone trains the projector, and trains nothing else."""
        if self.propos is None or fits.responsibilities is None:
            return 0.0
        shares = fits.responsibilities[..., ::_PROPOS_STRIDE].to(timeline.dtype)
        return self.propos.loss(timeline[:, ::_PROPOS_STRIDE].detach(), shares)

    def _in_span(self, age: Tensor) -> Tensor:
        return (age >= 0) & (age <= self.config.memory_rows)

    def _select(self, timeline: Tensor, window: Tensor, fit_rows: Tensor) -> tuple[Tensor, Tensor]:
        method = self.config.selection.removeprefix("propos_")
        points = self.clustered_space(timeline)
        with torch.autocast(timeline.device.type, enabled=False):
            if method != "gmm":
                return select_otherwise(method, points, window, fit_rows, self.config.clusters, self.config.em_steps)
            responsibilities = fit_mixture(points, window, self.config.clusters, self.config.em_steps)
            return nearest_to_centres(points, window, responsibilities), responsibilities
