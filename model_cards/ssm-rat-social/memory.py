# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The paper's model (section III): its three modules in order, between an embedding and a classifier."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .compression import Fits, MemoryCompression
from .configuration_ssm import SSMConfig
from .embedding import FrameEmbedding
from .interaction import CrossTemporalInteraction
from .patterns import ActionPatternLearning
from .state import SSMState, last_row, latest
from .timeline import Timeline

# Which streams of a step may be due a refit: any, none, or those with these indices. An exporter gives a function that
# chooses, by a condition, between the new critical states and the old.
Refit = bool | Tensor | Callable[[Tensor, Sequence[Tensor], Sequence[Tensor]], Sequence[Tensor]]


class MemoryOutput(NamedTuple):
    """What the paper's three modules make of a chunk."""

    logits: Tensor  # [batch, rows, 1 + horizons, classes]
    cues: Tensor  # [batch, rows, 1 + horizons, memory_size], what the classifier reads
    intention: Tensor  # [batch, rows, horizons, memory_size]
    timeline: Timeline
    attention: Tensor  # [batch × pieces, heads, piece rows, length], over the timeline's slots
    fits: Fits


class StateMemory(nn.Module):
    """Memory compression, action pattern learning and cross-temporal interaction, in that order."""

    def __init__(self, config: SSMConfig) -> None:
        super().__init__()
        self.config = config
        size, classes = config.memory_size, cast(int, config.num_labels)
        frame_size = size if config.stem_layers else config.hidden_size
        self.embedding = FrameEmbedding(config, frame_size)
        self.write = nn.Sequential(nn.Linear(frame_size, size), nn.LayerNorm(size))
        # Projects the stem's frame to the attention's query. Checkpoints store the weight under this name.
        self.ask = nn.Linear(config.hidden_size, size) if config.stem_layers else None
        self.age = nn.Linear(1, size, bias=False) if config.state_age else None
        self.compression = MemoryCompression(config)
        self.patterns = ActionPatternLearning(config)
        self.interaction = CrossTemporalInteraction(config)
        self.classifier = nn.Linear(size, classes)
        self.future_classifier = None if config.shared_classifier else nn.Linear(size, classes)

    def forward(
        self, rows: Tensor, stem_frames: Tensor | None, state: SSMState, lengths: Tensor | None, refit: Refit
    ) -> tuple[MemoryOutput, SSMState]:
        """Take scaled rows [batch, rows, memory_input_size], and the stem's frames [batch, rows, hidden_size]."""
        written = self.written(rows)
        slots = torch.cat([state.memory, written], 1)
        timeline = Timeline.of(slots, rows.shape[1], state.rows_seen, self.config)
        fits = kept = Fits.kept(state)
        if isinstance(refit, Tensor):
            fits = self.compression.past_of(refit, timeline, kept)
        elif refit:
            fits = self.compression.past(timeline, kept)
        if callable(refit):
            is_due = (state.rows_seen % self.config.refit_rows).min() == 0
            fits = Fits(*refit(is_due, (fits.states, fits.rows), (kept.states, kept.rows)))
        if fits is not kept:
            state = state._replace(
                critical_states=last_row(kept.states, fits.states, lengths)[:, 0],
                critical_rows=last_row(kept.rows, fits.rows, lengths)[:, 0],
            )
        current = written if self.ask is None or stem_frames is None else self.ask(stem_frames.detach())
        present, attention = self.compression.present(current, timeline)
        now = state.rows_seen[:, None] + torch.arange(rows.shape[1], device=rows.device)
        ages = now[..., None] - torch.cat([fits.rows, now[..., None]], -1)
        states = torch.cat([fits.states, present[:, :, None]], 2)
        if self.age is not None:
            states = states + self.age((ages[..., None].to(states.dtype) / self.config.refit_rows + 1).log())
        intention = self.patterns(states, ages)
        cues = self.interaction(states[:, :, :-1], states[:, :, -1:], intention)
        missing = self.config.memory_rows - state.memory.shape[1]
        whole = F.pad(slots, (0, 0, missing, 0)) if missing else slots
        state = state._replace(memory=latest(whole, self.config.memory_rows, lengths))
        return MemoryOutput(self._classify(cues), cues, intention, timeline, attention, fits), state

    def written(self, rows: Tensor) -> Tensor:
        """Standardised rows as the memory holds them: [batch, rows, memory_size]."""
        return self.write(self.embedding(rows))

    def remember(self, written: Tensor, real_rows: Tensor, state: SSMState) -> SSMState:
        """Fill the memory with `written` rows, of which each stream's last `real_rows` are real."""
        memory = torch.cat([state.memory, written], 1)
        # The count is rounded down to a refit, so that the next row has critical states.
        seen = real_rows - real_rows % self.config.refit_rows
        return state._replace(rows_seen=seen, memory=latest(memory, self.config.memory_rows, None))

    def view(self, output: MemoryOutput) -> tuple[Tensor, Tensor, Tensor]:
        """A chunk's critical rows, attention and memory features, as `SSMOutput` has them."""
        span, timeline = self.config.memory_rows, output.timeline
        windows = output.attention.mean(1).unfold(2, span + 1, 1).diagonal(dim1=1, dim2=2).mT
        points = self.compression.clustered_space(timeline.slots[:, span:])
        return output.fits.rows, timeline.join(windows), timeline.join(points)

    def classify_future(self, cues: Tensor) -> Tensor:
        return (self.future_classifier or self.classifier)(cues)

    def _classify(self, cues: Tensor) -> Tensor:
        if self.future_classifier is None:
            return self.classifier(cues)
        return torch.cat([self.classifier(cues[:, :, :1]), self.future_classifier(cues[:, :, 1:])], 2)
