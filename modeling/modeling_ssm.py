"""The State-Specific Model (arXiv 2510.10682): what is happening now and what comes next, from the past alone."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init

from .attention import TemporalWeightedAttention
from .configuration_ssm import SSMConfig
from .embedding import Standardiser
from .losses import classification_loss, consistency_loss, horizon_targets
from .memory import MemoryOutput, StateMemory
from .outputs import PartOutputs, SSMOutput
from .state import SSMState
from .stem import CausalStem
from .streaming import SSMStream

# Attention costs rows × (memory + rows), so long input is cut into chunks of about the memory's length.
CHUNK_ROWS = 256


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
                (unscored). They may run on past the features, to give the last rows their future targets.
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

        chunks, views, loss_logits, intentions, propos_loss = [], [], [], [], torch.zeros((), device=features.device)
        for start in range(0, features.shape[1], CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            if fresh and start < self.config.memory_rows:
                # Slots that no stream can have filled yet are half the work of a training window.
                state = state._replace(memory=state.memory[:, self.config.memory_rows - start :])
            parts, state = self._advance(features[:, rows], state, None if mask is None else mask[:, rows].sum(1))
            chunks.append(parts.logits(self.config.memory_share))
            memory = parts.memory
            if memory is not None and output_memory:
                views.append(self._view(memory))
            if labels is not None:
                loss_logits.append(parts.loss_logits())
            if memory is not None and self.memory is not None and labels is not None:
                intentions.append(memory.intention)
                propos_loss = propos_loss + self.memory.compression.propos_loss(memory.timeline, memory.fits)
        logits = torch.cat(chunks, 1)

        loss = None
        if labels is not None:
            loss = self._loss(torch.cat(loss_logits, 2), intentions, labels, mask)
            loss = loss + self.config.propos_weight * propos_loss / len(chunks)
        details = (torch.cat(view, 1) for view in zip(*views, strict=True))
        return SSMOutput(loss, logits[:, :, 0], logits[:, :, 1:], state, *details)

    def step(self, row: Tensor, state: SSMState, refit: bool = True) -> SSMOutput:
        """`forward` for one row [batch, feature_size]. Pass `refit=False` only when no stream is due one."""
        parts, state = self._advance(row[:, None], state, None, refit)
        logits = parts.logits(self.config.memory_share)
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
    ) -> tuple[PartOutputs, SSMState]:
        """One chunk through the stem and the memory. Every way of running the model ends here."""
        rows = self.standardiser(features)
        branches, stem_frames, memory = [], None, None
        if self.stem is not None:
            branches, stem_frames, state = self.stem(rows, state, lengths)
        if self.memory is not None:
            memory, state = self.memory(rows, stem_frames, state, lengths, refit)
        state = state._replace(rows_seen=state.rows_seen + (features.shape[1] if lengths is None else lengths))
        return PartOutputs(branches, memory), state

    def _loss(self, loss_logits: Tensor, intentions: list[Tensor], labels: Tensor, mask: Tensor | None) -> Tensor:
        config = self.config
        loss_logits = loss_logits.to(torch.promote_types(loss_logits.dtype, torch.float32))
        targets = horizon_targets(labels, mask, loss_logits.shape[2], config)
        loss = classification_loss(loss_logits, targets, config, self.training)
        if self.memory is not None and config.consistency_weight:
            intended = self.memory.classify_future(torch.cat(intentions, 1)).to(loss_logits.dtype)
            divergence = consistency_loss(intended, loss_logits[-1, :, :, 1:], mask, config.multi_label)
            loss = loss + config.consistency_weight * divergence
        return loss

    def _view(self, memory: MemoryOutput) -> tuple[Tensor, Tensor, Tensor]:
        """A chunk's critical rows, attention and memory features, as `SSMOutput` has them."""
        assert self.memory is not None
        span = self.config.memory_rows
        windows = memory.attention.unfold(2, span + 1, 1).diagonal(dim1=1, dim2=2).mT
        return memory.fits.rows, windows, self.memory.compression.clustered_space(memory.timeline[:, span:])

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
