# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""What an `SSMModel` shares with a model of the user's own: the input scaling, and the name of its class."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .checks import check_inputs
from .configuration_ssm import SSMConfig
from .embedding import Change, Standardiser


class SSMPreTrainedModel(PreTrainedModel):
    """
    Attributes:
        own_class: The user's class that does the scoring, or None if it is ours.
    """

    config_class = SSMConfig
    config: SSMConfig
    base_model_prefix = "ssm"
    main_input_name = "features"
    # The loss is already a mean, which `Trainer` must divide by the accumulation steps.
    accepts_loss_kwargs = False

    def __init__(self, config: SSMConfig, own_class: type[nn.Module] | None) -> None:
        config.validate()
        super().__init__(config)
        self.own_class, config.architecture = own_class, class_name(own_class)
        self.standardiser = Standardiser(config.feature_size)
        self.change = Change(config.feature_size) if config.change_input else None

    @property
    def has_hindsight(self) -> bool:
        """Whether `hindsight_logits` has learned anything."""
        raise NotImplementedError

    def hindsight_logits(self, features: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Detection logits [batch, rows, classes] that use later rows too, and so are no online result."""
        raise NotImplementedError

    @property
    def scaling(self) -> tuple[Tensor, Tensor]:
        """Each feature's mean and spread."""
        return self.standardiser.mean, self.standardiser.spread

    @property
    def has_scaling(self) -> bool:
        return bool(self.standardiser.mean.any() or (self.standardiser.spread != 1).any())

    @property
    def is_fitting_scaling(self) -> bool:
        """Whether the next training batches may still change the scaling."""
        return any(part.is_observing for part in self.modules() if isinstance(part, Standardiser))

    def fit_scaling(self, features: Iterable[Any]) -> None:
        """Fit the input scaling to an array or tensor [rows, feature_size], or to an iterable of them.

        Without this, a model whose scaling is unfitted fits it to its first training batches.
        """
        self.standardiser.fit(features)
        self.config.familiar = None

    def set_scaling(self, mean: Any, spread: Any, usual_change: Any) -> None:
        """From arrays [feature_size]. The usual change from row to row is in spreads."""
        self.standardiser.set(torch.as_tensor(mean), torch.as_tensor(spread))
        if self.change is not None:
            self.change.sizes.set(torch.as_tensor(usual_change), self.change.sizes.spread)

    def probabilities(self, logits: Tensor) -> Tensor:
        """A softmax over the classes, or independent sigmoids where labels overlap."""
        return logits.sigmoid() if self.config.multi_label else logits.softmax(-1)

    def save_pretrained(self, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> Any:
        # Another model may have been built from the same config since.
        self.config.architecture = class_name(self.own_class)
        return super().save_pretrained(save_directory, *args, **kwargs)

    def _checked_mask(self, features: Tensor, attention_mask: Tensor | None, labels: Tensor | None) -> Tensor | None:
        mask = None if attention_mask is None else attention_mask.bool()
        check_inputs(self.config, features, mask, labels)
        return mask

    def _whole_inputs(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The scaled rows [batch, rows, input_size] of recordings from their start, and which rows were finite."""
        rows, finite = self.standardiser.finite_rows(features, self.config.input_limit)
        return rows if self.change is None else self.change(rows, rows[:, :1]), finite

    def _is_learning(self) -> bool:
        return self.training and torch.is_grad_enabled() and not torch.compiler.is_exporting()

    def _observe(self, features: Tensor, mask: Tensor | None) -> None:
        """Fit a scaling that is unfitted to this training batch. What was familiar before no longer holds."""
        if self.config.familiar:
            self.config.familiar = None
        self.standardiser.observe(features, mask)
        if self.change is not None and self.change.sizes.is_observing:
            self.change.observe(self.standardiser(features), mask)
        # PEFT sets `peft_config` on the model, and wraps each module that it will save.
        if hasattr(self, "peft_config"):
            parts = {name: part for name, part in self.named_children() if isinstance(part, Standardiser | Change)}
            if lost := [name for name, part in parts.items() if part.is_refitted]:
                raise ValueError(
                    f"An adapter would be saved without the new input scaling. Put {lost} in modules_to_save."
                )


def class_name(kind: type | None) -> str | None:
    """As "module:Class". A process that was spawned has another name for the main module."""
    return None if kind is None else f"{kind.__module__.replace('__mp_main__', '__main__')}:{kind.__qualname__}"


def imported_class(name: str) -> type[nn.Module]:
    """The class that `class_name` names. Nothing is imported, since a checkpoint must not choose code to run."""
    if found := [kind for kind in _subclasses(nn.Module) if class_name(kind) == name]:
        return found[-1]
    raise LookupError(
        f"The checkpoint is of the class {name}. Import that first, or pass the class as architecture= to "
        "from_pretrained, or as --architecture to 'ssm-hf evaluate'."
    )


def _subclasses(kind: type[nn.Module]) -> Iterator[type[nn.Module]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
