"""The models that the benchmarks compare with. They are our own implementations, and no part of the package."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import cast

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

from ssm_hf.metrics.scores import Scores
from ssm_hf.modeling import SSMConfig
from ssm_hf.modeling.embedding import Change, Standardiser
from ssm_hf.modeling.losses import classification_loss, horizon_targets
from ssm_hf.shards.store import Shards, Video

TREES = {"max_iter": 100, "max_features": 0.1, "max_bins": 63, "l2_regularization": 1, "early_stopping": False}


@dataclass
class Output(ModelOutput):
    loss: Tensor | None = None
    detection_logits: Tensor | None = None
    anticipation_logits: Tensor | None = None
    state: Tensor | None = None


class RecurrentBaseline(PreTrainedModel):
    """An embedding, a GRU and linear heads, with the input scaling, the change input and the loss of the SSM."""

    config_class = SSMConfig
    config: SSMConfig
    main_input_name = "features"
    accepts_loss_kwargs = False

    def __init__(self, config: SSMConfig, embedding: nn.Module, gru: nn.GRU) -> None:
        super().__init__(config)
        self.standardiser = Standardiser(config.feature_size)
        self.change = Change(config.feature_size) if config.change_input else None
        self.embedding, self.gru = embedding, gru
        size = gru.hidden_size * (1 + gru.bidirectional)
        self.heads = nn.Linear(size, (1 + len(config.horizon_rows)) * cast(int, config.num_labels))
        # What a `Detector` asks of a model before it cuts bouts from `hindsight_logits`.
        self.hindsight = SimpleNamespace(trained=gru.bidirectional)

    def forward(
        self,
        features: Tensor,
        attention_mask: Tensor | None = None,
        state: Tensor | None = None,
        labels: Tensor | None = None,
    ) -> Output:
        rows = self.standardiser(features)
        if self.change is not None:
            # Each chunk starts afresh. The sets that get the change have no video as long as one.
            rows = self.change(rows, rows[:, :1])
        frames, state = self.gru(self.embedding(rows), None if self.gru.bidirectional else state)
        logits = self.heads(frames).unflatten(-1, (-1, self.config.num_labels)).float()
        loss = None
        if labels is not None:
            targets = horizon_targets(labels, attention_mask, logits.shape[1], self.config)
            loss = classification_loss(logits, targets, self.config, self.training)
        return Output(loss, logits[:, :, 0], logits[:, :, 1:], state)

    def hindsight_logits(self, features: Tensor, attention_mask: None = None) -> Tensor:
        """Of one video at a time, so with no padding."""
        return self(features).detection_logits

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)


def miniroad_shape(config: SSMConfig) -> RecurrentBaseline:
    embedding = nn.Sequential(nn.Linear(config.feature_size, 2048), nn.LayerNorm(2048), nn.ReLU(), nn.Dropout(0.2))
    return RecurrentBaseline(config, embedding, nn.GRU(2048, 1024, batch_first=True))


def small_gru(config: SSMConfig, bidirectional: bool = False) -> RecurrentBaseline:
    embedding = nn.Sequential(
        nn.Linear(config.input_size, 128), nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 128), nn.GELU()
    )
    gru = nn.GRU(128, 128, batch_first=True, bidirectional=bidirectional)
    # Update gates start out spanning from 1 to 32 rows, as the default model's stem starts with a range of spans.
    with torch.no_grad():
        for name, bias in gru.named_parameters():
            if name.startswith("bias_hh"):
                bias[128:256] = torch.linspace(0, np.log(32), 128)
    return RecurrentBaseline(config, embedding, gru)


def boosted_trees(shards: Shards, split: str, horizon_rows: int, seed: int) -> dict[str, Scores]:
    """Fit one classifier for now and one for `horizon_rows` ahead, on at most 30,000 rows, and score the split."""
    videos = shards.split("train")
    stride = -(-sum(video.rows for video in videos) // 30_000)
    statistics = [_trailing_statistics(shards, video) for video in videos]
    labels = [shards.targets(video).argmax(1) for video in videos]
    classifiers = [
        HistGradientBoostingClassifier(**TREES, random_state=seed).fit(
            np.concatenate([rows[: len(rows) - ahead : stride] for rows in statistics]),
            np.concatenate([classes[ahead::stride] for classes in labels]),
        )
        for ahead in (0, horizon_rows)
    ]
    scores = {}
    for video in shards.split(split):
        rows = _trailing_statistics(shards, video)
        probabilities = np.zeros((video.rows, 2, len(shards.description.classes)), np.float32)
        for index, classifier in enumerate(classifiers):
            probabilities[:, index, classifier.classes_] = classifier.predict_proba(rows)
        scores[video.name] = Scores(probabilities[:, 0], probabilities[:, 1:])
    return scores


def _trailing_statistics(shards: Shards, video: Video) -> np.ndarray:
    """Each row with the mean and spread of the last 1 s and 4 s."""
    rows = pd.DataFrame(shards.features(video).astype(np.float32))
    windows = [rows.rolling(round(seconds * shards.description.fps), min_periods=1) for seconds in (1, 4)]
    return np.hstack([rows, *(w.mean() for w in windows), *(w.std(ddof=0) for w in windows)]).astype(np.float32)
