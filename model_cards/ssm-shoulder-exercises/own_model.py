# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""A user's own network, between our input scaling and our loss."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.utils import can_return_tuple

from .base import SSMPreTrainedModel
from .configuration_ssm import SSMConfig
from .losses import UNSCORED, classification_loss, detection_loss, horizon_targets
from .outputs import SSMOutput, output_type


class InterfaceError(ValueError):
    """A user's network does not give what it must."""


class OwnModel(SSMPreTrainedModel):
    """Scores whole recordings with `architecture(config)`, and keeps no state between calls.

    That module takes scaled rows [batch, rows, config.input_size], padded on the right, and gives logits [batch, rows,
    config.output_size]: each class now, and then at each horizon. It may also have a method `hindsight(rows, mask)`,
    which gives [batch, rows, classes] and may look at later rows. The mask is [batch, rows], or None without padding.
    """

    def __init__(self, config: SSMConfig, architecture: type[nn.Module]) -> None:
        super().__init__(config, architecture)
        # `from_pretrained` builds a model without values, and fills in only those that were saved.
        with torch.device("cpu"):
            self.network: Any = architecture(config)
        for module in self.network.modules():
            for name, buffer in list(module.named_buffers(recurse=False)):
                module.register_buffer(name, buffer, persistent=True)
        self.post_init()

    @property
    def has_hindsight(self) -> bool:
        return callable(getattr(type(self.network), "hindsight", None))

    @can_return_tuple
    def forward(
        self, features: Tensor, attention_mask: Tensor | None = None, labels: Tensor | None = None
    ) -> SSMOutput:
        """As `SSMModel.forward`."""
        config, mask = self.config, self._checked_mask(features, attention_mask, labels)
        if self._is_learning():
            self._observe(features, mask)
        rows, finite = self._whole_inputs(features)
        logits, loss = self._shaped(self.network(rows), rows, 1 + len(config.horizon_rows)), None
        if labels is not None:
            targets = horizon_targets(labels, mask, rows.shape[1], config).masked_fill(~finite[..., None], UNSCORED)
            loss = classification_loss(logits, targets, config, self.training)
            if self.has_hindsight:
                hindsight = self._shaped(self.network.hindsight(rows, mask), rows, 1)[:, :, 0]
                loss = loss + detection_loss(hindsight, targets, config, self.training)
        logits = logits.where(finite[..., None], torch.nan)
        return output_type(self._is_learning(), loss)(loss, logits[:, :, 0], logits[:, :, 1:])

    def hindsight_logits(self, features: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        mask = self._checked_mask(features, attention_mask, None)
        return self.network.hindsight(self._whole_inputs(features)[0], mask)

    def _shaped(self, logits: Any, rows: Tensor, times: int) -> Tensor:
        """As [batch, rows, times, classes], in float32."""
        shape = [*rows.shape[:2], times, len(self.config.id2label or ())]
        flat, given = [*shape[:2], times * shape[3]], list(logits.shape) if isinstance(logits, Tensor) else type(logits)
        if given not in (shape, flat):
            raise InterfaceError(f"{self.config.architecture} must give logits of shape {flat}, not {given}.")
        return logits.reshape(shape).float()

    def _init_weights(self, module: nn.Module) -> None:
        """The network keeps the first weights that its author gave it."""
