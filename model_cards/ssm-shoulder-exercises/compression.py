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
from .timeline import Timeline

# Neighbouring rows are much alike, so ProPos learns as well from every fourth.
_PROPOS_STRIDE = 4


class Fits(NamedTuple):
    """The critical states of the past that hold for each row of a chunk."""

    states: Tensor  # [batch, rows, clusters, size]
    rows: Tensor  # [batch, rows, clusters], each critical frame's row in the stream
    responsibilities: Tensor | None = None  # [batch × pieces, clusters, length], of each piece's last fit

    @staticmethod
    def kept(state: SSMState) -> "Fits":
        """The fit from before the chunk, as one row."""
        return Fits(state.critical_states[:, None], state.critical_rows[:, None])


class MemoryCompression(nn.Module):
    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        self.config = config
        uses_propos = config.selection.startswith("propos_")
        self.propos = ProPos(config.memory_size, config.projection_size) if uses_propos else None
        self.attention = TemporalWeightedAttention(config)

    def present(self, current: Tensor, timeline: Timeline) -> tuple[Tensor, Tensor]:
        """The critical state of each current frame [batch, rows, size], and its heads' weights over its piece."""
        places = timeline.places()
        age = places[timeline.before :, None] - places
        reach = Reach(age.abs(), self._in_span(age), timeline.filled())
        states, weights = self.attention(timeline.cut(current), timeline.slots, reach, past=False)
        return timeline.join(states), weights

    def past(self, timeline: Timeline, kept: Fits) -> Fits:
        """Refit at every multiple of `refit_rows` in the chunk, and give each row the latest fit."""
        period, places = self.config.refit_rows, timeline.places()
        offsets, first = places[: len(places) - timeline.before], -timeline.rows_seen[:, None] % period
        if timeline.rows == 1:
            # A live step's fit can only be at its one row, which makes most of its indices constants.
            states, rows, responsibilities = self._fit(timeline, offsets[None])
            due = first[..., None] == 0
            return Fits(states.where(due[..., None], kept.states), rows.where(due, kept.rows), responsibilities)
        # Streams differ in phase. Each gets as many fits as the chunk could hold, and never reads a surplus one.
        states, rows, responsibilities = self._fit(timeline, (first + offsets[::period]).clamp(max=len(offsets) - 1))
        states = torch.cat([kept.states, timeline.join(states)], 1)
        rows = torch.cat([kept.rows, timeline.join(rows)], 1)
        latest = (torch.arange(timeline.rows, device=first.device) - first[:: timeline.pieces] + period) // period
        return Fits(take(states, latest), take(rows, latest), responsibilities)

    def past_of(self, streams: Tensor, timeline: Timeline, kept: Fits) -> Fits:
        """`past` for a chunk of one row, at which only the streams with these indices are due a refit."""
        new = self.past(timeline.select(streams), Fits(kept.states[streams], kept.rows[streams]))
        return Fits(kept.states.index_copy(0, streams, new.states), kept.rows.index_copy(0, streams, new.rows))

    def clustered_space(self, rows: Tensor) -> Tensor:
        """Rows [..., size] as the points that are clustered, in full precision and outside the gradient."""
        with torch.no_grad(), torch.autocast(rows.device.type, enabled=False):
            rows = rows.to(self.attention.norm.weight.dtype)
            points = rows if self.propos is None else self.propos(rows)
            points = points.to(torch.promote_types(points.dtype, torch.float32))
            # Not `F.normalize`, whose export copies each norm across its row: the slowest operation of a refit.
            return points / points.norm(dim=-1, keepdim=True).clamp(min=1e-12)

    def propos_loss(self, timeline: Timeline, fits: Fits) -> Tensor | float:
        """Selection passes no gradient, so this loss alone trains the projector, and trains nothing else."""
        if self.propos is None or fits.responsibilities is None:
            return 0.0
        shares = fits.responsibilities[..., ::_PROPOS_STRIDE].to(timeline.slots.dtype)
        return self.propos.loss(timeline.slots[:, ::_PROPOS_STRIDE].detach(), shares)

    def _in_span(self, age: Tensor) -> Tensor:
        return (age >= 0) & (age <= self.config.memory_rows)

    def _fit(self, timeline: Timeline, offsets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What `Fits` holds, for a fit at each of these rows of each piece [batch × pieces, fits]."""
        places, filled, clusters = timeline.places(), timeline.filled(), self.config.clusters
        age, seen = (offsets + timeline.before)[..., None] - places, timeline.rows_seen[:, None]
        in_span, fit_rows = self._in_span(age), seen + offsets
        # A stream's first row has no memory, so it stands in for the past itself.
        window = in_span & filled & (age >= fit_rows.clamp(max=1)[..., None])
        chosen, responsibilities = self._select(timeline.slots, window, fit_rows)
        anchors = chosen.flatten(1)
        in_span = in_span[:, :, None].expand(-1, -1, clusters, -1).flatten(1, 2)
        reach = Reach((anchors[..., None] - places).abs(), in_span, filled)
        states, _ = self.attention(take(timeline.slots, anchors), timeline.slots, reach, past=True)
        rows = chosen + (seen[..., None] - timeline.before)
        return states.unflatten(1, (-1, clusters)), rows, responsibilities[:, -1]

    def _select(self, slots: Tensor, window: Tensor, fit_rows: Tensor) -> tuple[Tensor, Tensor]:
        method = self.config.selection.removeprefix("propos_")
        points = self.clustered_space(slots)
        with torch.autocast(slots.device.type, enabled=False):
            if method != "gmm":
                return select_otherwise(method, points, window, fit_rows, self.config.clusters, self.config.em_steps)
            responsibilities = fit_mixture(points, window, self.config.clusters, self.config.em_steps)
            return nearest_to_centres(points, window, responsibilities), responsibilities
