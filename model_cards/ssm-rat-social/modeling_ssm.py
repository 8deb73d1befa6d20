# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The State-Specific Model (arXiv 2510.10682): what is happening now and what comes next, from the past alone."""

from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn
from transformers import initialization as init
from transformers.utils import can_return_tuple, logging

from .attention import TemporalWeightedAttention
from .base import SSMPreTrainedModel, imported_class
from .configuration_ssm import SSMConfig
from .embedding import Standardiser
from .fine_tuning import transfer
from .hindsight import Hindsight
from .losses import UNSCORED, classification_loss, consistency_loss, hindsight_loss, horizon_targets
from .memory import Refit, StateMemory
from .outputs import Collected, PartOutputs, SSMOutput
from .own_model import OwnModel
from .propos import TARGET_MOMENTUM
from .state import SSMState, last_row
from .stem import CausalStem
from .streaming import SSMStream

_HUB_ARGUMENTS = ("cache_dir", "local_files_only", "proxies", "revision", "subfolder", "token")
# Long input is worked on in chunks, and wide history in blocks, which stay in a processor's cache.
CHUNK_ROWS = 1024
_BLOCK_VALUES = 2**21
# Where a chunk would hold more rows than this over the whole batch, shorter chunks halve the memory and cost no time.
_LARGE_BATCH_ROWS, _SHORT_CHUNK_ROWS = 4096, 256

logger = logging.get_logger("transformers.ssm")


def _chunk_rows(features: Tensor) -> int:
    """A traced model must serve batches of any size."""
    rows = features.shape[0] * min(features.shape[1], CHUNK_ROWS)
    return _SHORT_CHUNK_ROWS if not torch.compiler.is_compiling() and rows > _LARGE_BATCH_ROWS else CHUNK_ROWS


class SSMModel(SSMPreTrainedModel):
    """Scores every row of a stream for the action under way, and for those at `config.horizon_seconds` ahead."""

    def __init__(self, config: SSMConfig) -> None:
        super().__init__(config, None if type(self) is SSMModel else type(self))
        self.stem = CausalStem(config) if config.stem_layers else None
        self.memory = StateMemory(config) if config.memory_rows else None
        self.hindsight = Hindsight(config) if config.hindsight_branches else None
        self.post_init()
        self._move_target(momentum=0)

    @classmethod
    def from_pretrained(
        cls,
        pretrained_model_name_or_path: str | PathLike[str] | None,
        *args: Any,
        architecture: type[nn.Module] | None = None,
        **kwargs: Any,
    ) -> Any:
        """As in transformers. For other classes, features or horizons, only the weights that still hold are kept.

        Args:
            architecture: The class of a model of the user's own, if it has another name than when it was saved.
        """
        path, hub = pretrained_model_name_or_path, {key: kwargs[key] for key in _HUB_ARGUMENTS if key in kwargs}
        values = {} if path is None else SSMConfig.get_config_dict(path, **hub)[0]
        if cls is SSMModel and (architecture or values.get("architecture")):
            own: Any = architecture or imported_class(values["architecture"])
            if not issubclass(own, SSMModel):
                return OwnModel.from_pretrained(path, own, *args, **kwargs)
            cls = own
        loaded = super().from_pretrained(path, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if values and (stored := cls.config_class.from_dict(values)).describes_other_data(model.config):
            source, fresh = super().from_pretrained(path, *args, config=stored, **hub), cls(model.config)
            taken = transfer(source, fresh, same_input=stored.feature_size == model.config.feature_size)
            model.load_state_dict(fresh.state_dict())
            logger.warning("The checkpoint was made for other data, so train the model before use. %s", taken)
        return loaded

    @property
    def has_hindsight(self) -> bool:
        return self.hindsight is not None and bool(self.hindsight.trained)

    def forgo_hindsight(self) -> None:
        """Have the bouts of finished recordings cut from the live scores, until hindsight is trained again."""
        if self.hindsight is not None:
            self.hindsight.reset_parameters()

    @can_return_tuple
    def forward(
        self,
        features: Tensor,
        attention_mask: Tensor | None = None,
        state: SSMState | None = None,
        labels: Tensor | None = None,
        history: Tensor | None = None,
        history_rows: Tensor | None = None,
        output_memory: bool = False,
        output_hidden_states: bool | None = None,
    ) -> SSMOutput:
        """
        Args:
            features: [batch, rows, feature_size], as stored.
            attention_mask: [batch, rows], 1 for real rows and 0 for the padding on their right.
            state: From the chunk before; streams start afresh without it.
            labels: Class ids [batch, rows], or [batch, rows, classes] from 0 to 1. Negative is unscored. They may
                run on past the features by up to the longest horizon, to give the last rows their future targets.
            history: [batch, earlier rows, feature_size], padded on the left. For training on windows, in place
                of `state`: these rows fill the memory, but cost no stem and are not scored.
            history_rows: [batch], how many rows of `history` are real.
            output_memory: Also return what the memory chose and attended to.
            output_hidden_states: Also return what each classifier reads.
        """
        mask = self._checked_mask(features, attention_mask, labels)
        if self._is_learning():
            self._note_training_batch(features, mask, labelled=labels is not None)
        if output_hidden_states is None:
            output_hidden_states = bool(self.config.output_hidden_states)
        collected = Collected(labels is not None, output_memory, output_hidden_states)
        if history is not None:
            state = self._remember(history, history_rows, state)
        state = self._run_chunks(features, mask, state, collected)
        loss = None if labels is None else self._loss(collected, labels, mask)
        return collected.output(loss, state, self._is_learning())

    def step(self, row: Tensor, state: SSMState, refit: Refit = True) -> SSMOutput:
        """`forward` for one row [batch, feature_size]."""
        parts, state = self._advance(row[:, None], state, None, refit)
        logits = parts.logits(self.config.memory_share)
        return SSMOutput(detection_logits=logits[:, 0, 0], anticipation_logits=logits[:, 0, 1:], state=state)

    def hindsight_logits(self, features: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        if self.hindsight is None:
            raise ValueError("This model has no hindsight network: its hindsight_branches is 0.")
        mask = self._checked_mask(features, attention_mask, None)
        return self.hindsight(self._whole_inputs(features)[0], mask).mean(0)

    def stream(self, batch_size: int | None = None) -> SSMStream:
        """Start live streams, as many as the first step has rows unless `batch_size` says."""
        return SSMStream(self.eval(), batch_size)

    def initial_state(self, batch_size: int) -> SSMState:
        config, zeros = self.config, self.standardiser.mean.new_zeros
        stem_averages = 0 if self.stem is None else config.stem_branches * (1 + config.stem_layers)
        return SSMState(
            rows_seen=zeros(batch_size, dtype=torch.long),
            averages=zeros(batch_size, stem_averages, config.hidden_size),
            memory=zeros(batch_size, config.memory_rows, config.memory_size),
            critical_states=zeros(batch_size, config.clusters, config.memory_size),
            critical_rows=zeros(batch_size, config.clusters, dtype=torch.long),
            last_row=zeros(batch_size, int(config.change_input), config.feature_size),
        )

    def _note_training_batch(self, features: Tensor, mask: Tensor | None, labelled: bool) -> None:
        """What training changes besides the gradients is done here, so that any loop trains rightly."""
        self._observe(features, mask)
        if self.hindsight is not None and labelled and all(w.requires_grad for w in self.hindsight.parameters()):
            self.hindsight.trained.fill_(1)
        self._move_target()

    def _move_target(self, momentum: float = TARGET_MOMENTUM) -> None:
        if self.memory is not None and self.memory.compression.propos is not None:
            self.memory.compression.propos.move_target(momentum)

    def _remember(self, history: Tensor, real_rows: Tensor | None, state: SSMState | None) -> SSMState:
        state = state or self.initial_state(len(history))
        if self.memory is None:
            return state
        real_rows = state.rows_seen + history.shape[1] if real_rows is None else real_rows
        limit, written = self.config.input_limit, []
        for block in history.split(1 + _BLOCK_VALUES // max(1, history[0].numel())):
            rows, _ = self.standardiser.finite_rows(block, limit)
            if self.change is not None and self.config.memory_change:
                rows = self.change(rows, rows[:, :1])
            written.append(self.memory.written(rows))
        if self.change is not None:
            state = state._replace(last_row=self.standardiser.finite_rows(history[:, -1:], limit)[0])
        return self.memory.remember(torch.cat(written), real_rows, state)

    def _run_chunks(
        self, features: Tensor, mask: Tensor | None, state: SSMState | None, collected: Collected
    ) -> SSMState:
        if mask is not None:
            features = features.masked_fill(~mask[..., None], 0)
        fresh = state is None and not collected.for_memory
        state, chunk_rows = state or self.initial_state(features.shape[0]), _chunk_rows(features)
        for start in range(0, features.shape[1], chunk_rows):
            rows = slice(start, start + chunk_rows)
            if fresh and start < self.config.memory_rows:
                # Slots that no stream can have filled yet are half the work of a training window.
                state = state._replace(memory=state.memory[:, self.config.memory_rows - start :])
            parts, state = self._advance(features[:, rows], state, None if mask is None else mask[:, rows].sum(1))
            self._collect(parts, collected)
        return state

    def _advance(
        self, features: Tensor, state: SSMState, lengths: Tensor | None, refit: Refit = True
    ) -> tuple[PartOutputs, SSMState]:
        """One chunk through the stem and the memory. Every way of running the model ends here."""
        rows, finite = self.standardiser.finite_rows(features, self.config.input_limit)
        inputs, state = self._with_change(rows, state, lengths)
        branches, frames, memory = [], [], None
        if self.stem is not None:
            branches, frames, state = self.stem(inputs, state, lengths)
        if self.memory is not None:
            read = inputs if self.config.memory_change else rows
            memory, state = self.memory(read, frames[0] if frames else None, state, lengths, refit)
        state = state._replace(rows_seen=state.rows_seen + (features.shape[1] if lengths is None else lengths))
        return PartOutputs(inputs, branches, frames, memory, finite), state

    def _with_change(self, rows: Tensor, state: SSMState, lengths: Tensor | None) -> tuple[Tensor, SSMState]:
        if self.change is None:
            return rows, state
        # A stream's first row has not changed.
        before = state.last_row.where(state.rows_seen[:, None, None] > 0, rows[:, :1])
        return self.change(rows, before), state._replace(last_row=last_row(state.last_row, rows, lengths))

    def _collect(self, parts: PartOutputs, collected: Collected) -> None:
        collected.logits.append(parts.logits(self.config.memory_share))
        if collected.for_hidden_states:
            collected.hidden_states.append(parts.hidden_states())
        if collected.for_loss:
            collected.loss_logits.append(parts.loss_logits())
            collected.finite.append(parts.finite)
            collected.inputs += [] if self.hindsight is None else [parts.inputs]
        if parts.memory is None or self.memory is None:
            return
        if collected.for_memory:
            collected.memory_views.append(self.memory.view(parts.memory))
        if collected.for_loss:
            collected.intentions.append(parts.memory.intention)
            collected.propos_losses.append(
                self.memory.compression.propos_loss(parts.memory.timeline, parts.memory.fits)
            )

    def _loss(self, collected: Collected, labels: Tensor, mask: Tensor | None) -> Tensor:
        config, logits, finite = self.config, torch.cat(collected.loss_logits, 2), torch.cat(collected.finite, 1)
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        targets = horizon_targets(labels, mask, logits.shape[2], config).masked_fill(~finite[..., None], UNSCORED)
        loss = classification_loss(logits, targets, config, self.training)
        if self.hindsight is not None:
            inputs = collected.inputs
            hindsight = self.hindsight(torch.cat(inputs, 1) if len(inputs) > 1 else inputs[0], mask)
            loss = loss + hindsight_loss(hindsight, logits, targets, config, self.training)
        if self.memory is not None and config.consistency_weight:
            intended = self.memory.classify_future(torch.cat(collected.intentions, 1)).to(logits.dtype)
            divergence = consistency_loss(intended, logits[-1, :, :, 1:], mask, config.multi_label)
            loss = loss + config.consistency_weight * divergence
        return loss + config.propos_weight * sum(collected.propos_losses) / len(collected.logits)

    def _init_weights(self, module: nn.Module) -> None:
        """PyTorch's own initialisation, which suits a small model better than the 0.02 of large transformers.

        transformers calls this only for modules that hold weights of their own.
        """
        if isinstance(module, TemporalWeightedAttention) and module.slopes is not None:
            init.constant_(module.slopes, -0.5)
        elif isinstance(module, nn.Linear | nn.LayerNorm | nn.Embedding | Standardiser | Hindsight):
            module.reset_parameters()


def build_model(config: SSMConfig, architecture: type[nn.Module] | None = None) -> SSMPreTrainedModel:
    """An untrained `SSMModel`, a subclass of it, or any other network as an `OwnModel`."""
    architecture = architecture or SSMModel
    return architecture(config) if issubclass(architecture, SSMModel) else OwnModel(config, architecture)
