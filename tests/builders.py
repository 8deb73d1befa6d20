"""Small models for tests."""

import torch

from ssm_hf.inference.detector import Detector
from ssm_hf.metrics.scores import Scores
from ssm_hf.modeling import SSMConfig, SSMModel

TINY = {"hidden_size": 16, "memory_size": 8, "projection_size": 4, "memory_rows": 23, "refit_rows": 4}
TINY |= {"hindsight_size": 8}
QUICK_TRAINING = TINY | {"window_rows": 48, "per_device_train_batch_size": 4}


def tiny_model(description=None, seed=0, **settings):
    """An untrained model for `description`, or else for 6 features and 4 classes at 4 rows a second."""
    data = description.config_fields() if description else {"feature_size": 6, "num_labels": 4, "fps": 4}
    torch.manual_seed(seed)
    return SSMModel(SSMConfig(**data | TINY | settings)).eval()


def scores_of(model, features):
    """The scores of rows [rows, width], as they are."""
    return Scores.joined([scores for scores, _ in Detector(model).runtime.run(features)])
