"""A predictor whose answers a test chooses, and shards to score it on."""

from types import SimpleNamespace

import numpy as np
import torch

from ssm_hf.description import Description
from ssm_hf.modeling import SSMConfig
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording, write_shards


class Echo(torch.nn.Module):
    """Reads its probabilities from its input: a row holds those of now, then those of each horizon."""

    device = torch.device("cpu")
    name_or_path = "echo"
    has_hindsight, own_class = False, None

    def __init__(self, description, horizon_rows, **settings):
        super().__init__()
        seconds = [rows / description.fps for rows in horizon_rows]
        self.config = SSMConfig(**description.config_fields(), horizon_seconds=seconds, **settings)

    def forward(self, features, state=None):
        scores = features.unflatten(-1, (-1, self.config.num_labels))
        return SimpleNamespace(detection_logits=scores[:, :, 0], anticipation_logits=scores[:, :, 1:], state=None)

    def probabilities(self, logits):
        return logits


def echo_case(folder, videos, horizon_rows=(2,), *, classes=None, split="test", recipe=None, segments=None, **fields):
    """An `Echo` and its shards. `videos` are pairs: scores [rows, 1 + horizons, classes], targets [rows, classes]."""
    tasks, count = videos[0][0].shape[1:]
    classes = classes or ("Background", *(f"class {i}" for i in range(1, count)))
    description = Description(classes, 4, {"scores": tasks * count}, **{"background_class": 0} | fields)
    recordings = [
        LabelledRecording(f"v{index}", scores.reshape(len(scores), -1).copy, RowLabels.from_targets(targets), split)
        for index, (scores, targets) in enumerate(videos)
    ]
    shards = Shards.open(write_shards(folder, description, recordings, recipe=recipe, segments=segments))
    return Echo(description, horizon_rows), shards


def one_hot(labels, classes):
    return np.eye(classes, dtype=np.int8)[labels]


def foresight(targets, aheads):
    """The scores [rows, len(aheads), classes] of a predictor that knows the labels so many rows ahead."""
    padded = np.pad(targets == 1, ((0, max(aheads)), (0, 0)))
    return np.stack([padded[ahead : ahead + len(targets)] for ahead in aheads], axis=1).astype(np.float32)


def runs(*pairs):
    """Labels from (class, rows) pairs."""
    return np.repeat(*np.transpose(pairs))
