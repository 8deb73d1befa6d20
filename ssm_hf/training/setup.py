"""What `train` settles before it makes an `SSMTrainer`, for those who make one themselves."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from ssm_hf.description import Description
from ssm_hf.inference.familiarity import Familiar
from ssm_hf.modeling import SSMPreTrainedModel
from ssm_hf.preparing.as_shards import DataSource, as_shards
from ssm_hf.shards.folds import with_unseen_validation
from ssm_hf.shards.store import Shards, StoredRecording
from ssm_hf.training.arguments import SSMTrainingArguments
from ssm_hf.training.settings import VALIDATIONS
from ssm_hf.training.statistics import Statistics


def shards_for(model: SSMPreTrainedModel, data: DataSource) -> Shards:
    description = Description.from_config(model.config)
    shards = as_shards(data, like=description, lone_split="train")
    description.require_match(shards.description, "that was given", shards.name)
    return with_unseen_validation(shards, model.config.trained_on)


def fill_in(
    model: SSMPreTrainedModel, args: SSMTrainingArguments, shards: Shards, recordings: Sequence[StoredRecording]
) -> None:
    """Fit a scaling that is not fitted, note what the rows are like, and give each argument a value."""
    if not recordings or not model.has_scaling:
        Statistics.of(shards, recordings).apply_to(model)
    class_rows = np.sum([shards.class_rows(recording) for recording in recordings], axis=0)
    model.config.class_weights = _class_weights(class_rows, shards.description.action_classes, args.class_balance)
    scaling = torch.stack(model.scaling).double().cpu().numpy()
    model.config.familiar = Familiar.fit(shards, recordings, scaling).to_config()
    if args.max_steps <= 0:
        window_rows = min(args.window_rows, max(recording.rows for recording in recordings))
        step_rows = window_rows * args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        args.max_steps = math.ceil(args.num_train_epochs * sum(recording.rows for recording in recordings) / step_rows)
    args.eval_steps = args.eval_steps or math.ceil(args.max_steps / VALIDATIONS)


def _class_weights(class_rows: np.ndarray, actions: Sequence[int], balance: float) -> list[float]:
    """Rare actions count for more. All actions together count as much as before, and so does the background."""
    weights, seen = np.ones(len(class_rows)), [i for i in actions if class_rows[i]]
    relative = class_rows[seen] ** -float(balance)
    weights[seen] = relative / np.average(relative, weights=class_rows[seen])
    return weights.round(4).tolist()
