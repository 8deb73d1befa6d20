# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The State-Specific Model (arXiv 2510.10682): what is happening now and what comes next, from the past alone."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.utils import ModelOutput

from .attention import TemporalWeightedAttention
from .configuration_ssm import SSMConfig
from .embedding import Standardiser
from .losses import classification_loss, consistency_loss, horizon_targets
from .memory import MemoryOutput, StateMemory
from .stem import CausalStem
from .streaming import SSMState, SSMStream

# Attention costs rows × (memory + rows), so long input is cut into chunks of about the memory's length.
CHUNK_ROWS = 256


@dataclass
class SSMOutput(ModelOutput):
    """
    Attributes:
        loss: Given labels.
        detection_logits: [batch, rows, classes].
        anticipation_logits: [batch, rows, horizons, classes], for `config.horizon_seconds` ahead.
        state: Pass it with the next chunk to continue the streams.
        critical_rows: [batch, rows, clusters], the critical frames' rows, counted from the stream's start.
        attention: [batch, rows, memory_rows + 1], the current state's weights, oldest first.
        memory_features: [batch, rows, size], each row as a point of the space that is clustered.

    The last three need `output_memory=True`, and a model with a memory.
    """

    loss: Tensor | None = None
    detection_logits: Tensor | None = None
    anticipation_logits: Tensor | None = None
    state: SSMState | None = None
    critical_rows: Tensor | None = None
    attention: Tensor | None = None
    memory_features: Tensor | None = None


class Opinions(NamedTuple):
    """What each part of the model makes of a chunk. Logits are [batch, rows, 1 + horizons, classes]."""

    branches: list[Tensor]
    recall: MemoryOutput | None

    def logits(self, memory_share: float) -> Tensor:
        """The branches' mean, with a share of the memory's correction."""
        if self.recall is None:
            return self._mean()
        return self._mean() + memory_share * self.recall.logits if self.branches else self.recall.logits

    def taught(self) -> Tensor:
        """The logits that the loss scores, stacked: each branch alone, and the memory on what their mean misses.

        The memory can learn a recording by heart. Branches that were taught together with it would lean on that.
        """
        if self.recall is None:
            return torch.stack(self.branches)
        corrected = self._mean().detach() + self.recall.logits if self.branches else self.recall.logits
        return torch.stack([*self.branches, corrected])

    def _mean(self) -> Tensor:
        return torch.stack(self.branches).mean(0)


class SSMModel(PreTrainedModel):
    """Scores every row of a stream for the action under way, and for those at `config.horizon_seconds` ahead."""

    config_class = SSMConfig
    config: SSMConfig
    base_model_prefix = "ssm"
    main_input_name = "features"
    # The loss is already a mean, which `Trainer` must divide by the accumulation steps.
    accepts_loss_kwargs = False

    def __init__(self, config: SSMConfig) -> None:
        config.validate()
        super().__init__(config)
        self.standardiser = Standardiser(config.feature_size)
        self.stem = CausalStem(config) if config.stem_layers else None
        self.memory = StateMemory(config) if config.memory_rows else None
        self.post_init()
        if self.memory is not None and self.memory.compression.propos is not None:
            self.memory.compression.propos.move_target(momentum=0)

    def forward(
        self,
        features: Tensor,
        attention_mask: Tensor | None = None,
        state: SSMState | None = None,
        labels: Tensor | None = None,
        history: Tensor | None = None,
        history_rows: Tensor | None = None,
        output_memory: bool = False,
    ) -> SSMOutput:
        """
        Args:
            features: [batch, rows, feature_size], as stored.
            attention_mask: [batch, rows], 1 for real rows and 0 for the padding on their right.
            state: From the chunk before; streams start afresh without it.
            labels: Class ids [batch, rows], negative where unscored; or [batch, rows, classes] of 1, 0 and -1
                (unscored). They may run on past the features, to teach the last rows their future.
            history: [batch, earlier rows, feature_size], padded on the left. For training on windows, in place
                of `state`: these rows fill the memory, but cost no stem and are not scored.
            history_rows: [batch], how many rows of `history` are real.
            output_memory: Also return what the memory chose and attended to.
        """
        if features.dim() != 3 or not features.shape[1] or features.shape[2] != self.config.feature_size:
            raise ValueError(f"Features must be [batch, rows, {self.config.feature_size}], not {list(features.shape)}.")
        mask = None if attention_mask is None else attention_mask.bool()
        if mask is not None:
            features = features.masked_fill(~mask[..., None], 0)
        fresh = state is None and history is None and not output_memory
        if state is None:
            state = self.initial_state(len(features))
        if history is not None and self.memory is not None:
            real_rows = state.rows_seen + history.shape[1] if history_rows is None else history_rows
            state = self.memory.remember(self.standardiser(history), real_rows, state)

        chunks, views, taught, intentions, propos_loss = [], [], [], [], torch.zeros((), device=features.device)
        for start in range(0, features.shape[1], CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            if fresh and start < self.config.memory_rows:
                # Slots that no stream can have filled yet are half the work of a training window.
                state = state._replace(memory=state.memory[:, self.config.memory_rows - start :])
            opinions, state = self._advance(features[:, rows], state, None if mask is None else mask[:, rows].sum(1))
            chunks.append(opinions.logits(self.config.memory_share))
            recall = opinions.recall
            if recall is not None and output_memory:
                views.append(self._view(recall))
            if labels is not None:
                taught.append(opinions.taught())
            if recall is not None and self.memory is not None and labels is not None:
                intentions.append(recall.intention)
                propos_loss = propos_loss + self.memory.compression.propos_loss(recall.timeline, recall.fits)
        logits = torch.cat(chunks, 1)

        loss = None
        if labels is not None:
            loss = self._loss(torch.cat(taught, 2), intentions, labels, mask)
            loss = loss + self.config.propos_weight * propos_loss / len(chunks)
        memory = (torch.cat(parts, 1) for parts in zip(*views, strict=True))
        return SSMOutput(loss, logits[:, :, 0], logits[:, :, 1:], state, *memory)

    def step(self, row: Tensor, state: SSMState, refit: bool = True) -> SSMOutput:
        """`forward` for one row [batch, feature_size]. Pass `refit=False` only when no stream is due one."""
        opinions, state = self._advance(row[:, None], state, None, refit)
        logits = opinions.logits(self.config.memory_share)
        return SSMOutput(detection_logits=logits[:, 0, 0], anticipation_logits=logits[:, 0, 1:], state=state)

    def stream(self, batch_size: int | None = None) -> SSMStream:
        """Start live streams, as many as the first step has rows unless `batch_size` says."""
        return SSMStream(self.eval(), batch_size)

    def probabilities(self, logits: Tensor) -> Tensor:
        """A softmax over the classes, or independent sigmoids where labels overlap."""
        return logits.sigmoid() if self.config.multi_label else logits.softmax(-1)

    def initial_state(self, batch_size: int) -> SSMState:
        config, zeros = self.config, self.standardiser.mean.new_zeros
        stem_averages = 0 if self.stem is None else config.stem_branches * (1 + config.stem_layers)
        return SSMState(
            rows_seen=zeros(batch_size, dtype=torch.long),
            averages=zeros(batch_size, stem_averages, config.hidden_size),
            memory=zeros(batch_size, config.memory_rows, config.memory_size),
            critical_states=zeros(batch_size, config.clusters, config.memory_size),
            critical_rows=zeros(batch_size, config.clusters, dtype=torch.long),
        )

    def _advance(
        self, features: Tensor, state: SSMState, lengths: Tensor | None, refit: bool = True
    ) -> tuple[Opinions, SSMState]:
        """One chunk through the stem and the memory. Every way of running the model ends here."""
        rows = self.standardiser(features)
        branches, stem_frames, recall = [], None, None
        if self.stem is not None:
            branches, stem_frames, state = self.stem(rows, state, lengths)
        if self.memory is not None:
            recall, state = self.memory(rows, stem_frames, state, lengths, refit)
        state = state._replace(rows_seen=state.rows_seen + (features.shape[1] if lengths is None else lengths))
        return Opinions(branches, recall), state

    def _loss(self, taught: Tensor, intentions: list[Tensor], labels: Tensor, mask: Tensor | None) -> Tensor:
        config = self.config
        taught = taught.to(torch.promote_types(taught.dtype, torch.float32))
        targets = horizon_targets(labels, mask, taught.shape[2], config)
        loss = classification_loss(taught, targets, config, self.training)
        if self.memory is not None and config.consistency_weight:
            intended = self.memory.classify_future(torch.cat(intentions, 1)).to(taught.dtype)
            divergence = consistency_loss(intended, taught[-1, :, :, 1:], mask, config.multi_label)
            loss = loss + config.consistency_weight * divergence
        return loss

    def _view(self, recall: MemoryOutput) -> tuple[Tensor, Tensor, Tensor]:
        """A chunk's critical rows, attention and memory features, as `SSMOutput` has them."""
        assert self.memory is not None
        span = self.config.memory_rows
        windows = recall.attention.unfold(2, span + 1, 1).diagonal(dim1=1, dim2=2).mT
        return recall.fits.rows, windows, self.memory.compression.clustered_space(recall.timeline[:, span:])

    def _init_weights(self, module: nn.Module) -> None:
        """PyTorch's own initialisation, which suits a small model better than the 0.02 of large transformers.

        transformers calls this only for modules that hold weights of their own.
        """
        if isinstance(module, Standardiser):
            init.zeros_(module.mean)
            init.ones_(module.spread)
        elif isinstance(module, TemporalWeightedAttention) and module.slopes is not None:
            init.constant_(module.slopes, -0.5)
        elif isinstance(module, nn.Linear | nn.LayerNorm | nn.Embedding):
            module.reset_parameters()
