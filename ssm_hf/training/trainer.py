"""A `transformers.Trainer` that augments windows, averages weights and keeps the best of them on validation."""

import copy
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerCallback

from ssm_hf.errors import InputError
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.evaluation import report_of
from ssm_hf.metrics.split import SplitScores
from ssm_hf.modeling import SSMPreTrainedModel
from ssm_hf.preparing.as_shards import DataSource
from ssm_hf.shards.provenance import with_recordings
from ssm_hf.shards.store import Shards, StoredRecording
from ssm_hf.training.arguments import SSMTrainingArguments
from ssm_hf.training.augmentation import augment
from ssm_hf.training.cuda_graphs import Loss, can_capture, captured_loss
from ssm_hf.training.few_labels import are_only_clips
from ssm_hf.training.progress import Progress
from ssm_hf.training.run_folder import last_checkpoint, saving
from ssm_hf.training.setup import fill_in, shards_for
from ssm_hf.training.windows import Windows, collate

AVERAGED = "averaged.safetensors"
BEST = "best.safetensors"
# A few validation videos cannot tell scores this close apart. A tie goes to the later weights, which have learned more.
TIE_MARGIN = 0.01

logger = logging.getLogger(__name__)


def training_recordings(shards: Shards, with_validation: bool) -> tuple[StoredRecording, ...]:
    return shards.split("train") + (shards.split("validation") if with_validation else ())


@dataclass(frozen=True)
class Best:
    step: int
    score: float
    weights: dict[str, torch.Tensor]
    validation: SplitScores | None = None  # a run that was resumed has only the score


class SSMTrainer(Trainer):
    """Trains an `SSMModel`, or a model of the user's own, on whatever `train` takes."""

    args: SSMTrainingArguments
    model: SSMPreTrainedModel

    def __init__(
        self,
        model: SSMPreTrainedModel,
        args: SSMTrainingArguments,
        data: DataSource,
        callbacks: Sequence[TrainerCallback] = (),
    ) -> None:
        shards = shards_for(model, data)
        videos = training_recordings(shards, args.train_on_validation)
        fill_in(model, args, shards, videos)
        self.shards, self.folder = shards, Path(str(args.output_dir))
        self.validates = bool(shards.split("validation")) and not args.train_on_validation
        args.eval_strategy = "steps" if self.validates else "no"
        if callbacks and self.validates:
            # Callbacks such as `EarlyStoppingCallback` ask the trainer for its best score.
            args.metric_for_best_model, args.greater_is_better = "score", True
        windows = Windows(shards, videos, model.config, args)
        super().__init__(
            model,
            args,
            data_collator=collate,
            train_dataset=windows,
            eval_dataset=shards.split("validation"),
            callbacks=list(callbacks),
        )
        self.videos = {"train": windows.videos} | ({"validation": shards.split("validation")} if self.validates else {})
        # Clips cannot tell which step is best, nor how bouts start and end. Then validation is only reported.
        self.validation_decides = self.validates and not are_only_clips(shards, shards.split("validation"))
        model.config.trained_on = with_recordings(model.config.trained_on, shards, self.videos)
        self.averaged = copy.deepcopy(model).eval().requires_grad_(False)
        self.best: Best | None = None
        # Kept from step to step, since the system takes longer to hand out this much memory than it takes to fill.
        self._features = self.averaged.scaling[0].new_empty(0)
        self._captured: Loss | None = None
        self.add_callback(_EachStep(model, self.averaged))
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)

    def fit(self) -> tuple[SSMPreTrainedModel, int]:
        """Train, going on from the last whole checkpoint if there is one. Returns the best model and its step."""
        checkpoint = last_checkpoint(self.folder)
        progress = Progress()
        if not self.args.disable_tqdm and self.is_world_process_zero():
            self.add_callback(progress)
        with _arithmetic_for_training(self.args.device), closing(progress):
            self.train(resume_from_checkpoint=None if checkpoint is None else str(checkpoint))
        if self.best is None:
            return self.averaged, self.state.global_step
        self.averaged.load_state_dict(self.best.weights)
        return self.averaged, self.best.step

    def create_optimizer(self, model: torch.nn.Module | None = None) -> torch.optim.Optimizer:
        optimizer = super().create_optimizer(model)
        if not self.args.decoupled_weight_decay:
            # The paper's optimiser is Adam, which transformers does not offer.
            self.optimizer = optimizer = torch.optim.Adam(
                [group | {"decoupled_weight_decay": False} for group in optimizer.param_groups], fused=True
            )
        return optimizer

    def compute_loss(self, model: torch.nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        batch = dict(inputs)
        windows = batch.pop("windows")
        for place, window in zip(self._features.resize_(len(windows), *windows[0].shape), windows, strict=True):
            place.copy_(window)
        features = augment(self._features, *self.model.scaling, self.args)
        if "history_rows" in batch:
            batch["history"], features = features.tensor_split([-batch["attention_mask"].shape[1]], 1)
        batch["features"] = features
        if self._captured is None and can_capture(self.model, self.args):
            self._captured = captured_loss(model, batch)
        return self._captured(batch) if self._captured else model(**batch).loss

    def evaluate(self, eval_dataset: object = None, *args: Any, **kwargs: Any) -> dict[str, float]:
        """Score the averaged weights on whole validation videos, as they will be scored later."""
        if eval_dataset is not None or not self.validates:
            raise NotImplementedError(
                "SSMTrainer scores only the validation recordings that it held out. "
                "Give the model that `fit` returns to ssm_hf.evaluate."
            )
        validation = Detector(self.averaged).score_split(self.shards, "validation")
        score = report_of(validation)["score"]
        scores = [entry["eval_score"] for entry in self.state.log_history if "eval_score" in entry] + [score]
        if self.best is None or not self.validation_decides or score >= max(scores) - TIE_MARGIN:
            self.best = Best(self.state.global_step, score, copy.deepcopy(self.averaged.state_dict()), validation)
        self.control.should_training_stop |= self.validation_decides and _gains_no_more(scores, self.args.patience)
        metrics = {"eval_score": score}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("SSMTrainer only trains. Give the model that `fit` returns to ssm_hf.Detector.")

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """A checkpoint holds the averaged and the best weights too, or resuming would lose them."""
        if not self.args.should_save:
            return
        folder = Path(output_dir or self.folder)
        if not _internal_call:
            # What a user saves is the model that `fit` returns.
            self.averaged.save_pretrained(folder, state_dict=self.best and dict(self.best.weights))
            return
        folder.mkdir(parents=True, exist_ok=True)
        save_file(self.model.state_dict(), folder / "model.safetensors", {"format": "pt"})
        save_file(self.averaged.state_dict(), folder / AVERAGED)
        if self.best is not None:
            save_file(self.best.weights, folder / BEST, {"step": str(self.best.step), "score": repr(self.best.score)})

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        with saving(self.folder):
            super()._save_checkpoint(*args, **kwargs)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: torch.nn.Module | None = None) -> None:
        super()._load_from_checkpoint(resume_from_checkpoint, model)
        checkpoint = Path(resume_from_checkpoint)
        if self.is_world_process_zero():
            logger.info("Resuming from step %s.", checkpoint.name.removeprefix("checkpoint-"))
        self.averaged.load_state_dict(load_file(checkpoint / AVERAGED))
        if (checkpoint / BEST).exists():
            with safe_open(checkpoint / BEST, "pt") as file:
                facts = file.metadata()
            self.best = Best(int(facts["step"]), float(facts["score"]), load_file(checkpoint / BEST))


@contextmanager
def _arithmetic_for_training(device: torch.device) -> Iterator[None]:
    """Denormal numbers slow a CPU several times over. A CUDA GPU adds up gradients in any order, unless it is told."""
    must_tell = device.type == "cuda" and not torch.are_deterministic_algorithms_enabled()
    torch.set_flush_denormal(True)
    if must_tell:
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings():
            # A recorded loss is made on another CUDA stream than it is replayed on.
            warnings.filterwarnings("ignore", "The AccumulateGrad node's stream does not match")
            yield
    finally:
        torch.set_flush_denormal(False)
        if must_tell:
            torch.use_deterministic_algorithms(False)


def _gains_no_more(scores: Sequence[float], patience: int) -> bool:
    """Whether the last `patience` scores all fell short of an earlier one, or that one left nothing to gain."""
    if not 0 < patience < len(scores):
        return False
    earlier = max(scores[:-patience])
    return max(scores[-patience:]) < earlier - TIE_MARGIN or earlier > 1 - TIE_MARGIN


class _EachStep(TrainerCallback):
    def __init__(self, model: SSMPreTrainedModel, averaged: SSMPreTrainedModel) -> None:
        self.model, self.averaged = model, averaged

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Each process draws its own noise, and draws the same again after resuming.
        seed = np.random.SeedSequence([args.seed, state.global_step, args.process_index]).generate_state(1)
        torch.manual_seed(int(seed[0]))

    @torch.no_grad()
    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # The average spans about a tenth of the steps so far, so that the random start is soon forgotten.
        share = max(1 - args.average_decay, 10 / (state.global_step + 9))
        # Looked up at each step: moving a model to its device, as a launch does, can give it new tensors.
        averages, weights = ([*model.parameters(), *model.buffers()] for model in (self.averaged, self.model))
        pairs = [pair for pair in zip(averages, weights, strict=True) if pair[0].is_floating_point()]
        torch._foreach_lerp_([average for average, _ in pairs], [weight for _, weight in pairs], share)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if not np.isfinite(logs.get("loss", 0.0)):
            raise InputError(f"Training diverged by step {state.global_step}. Try a lower --set learning_rate.")
