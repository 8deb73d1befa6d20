"""The models that the benchmarks compare with. They are our own implementations, and no part of the package.

The networks are also examples of a model of one's own, as in `--architecture scripts.baselines:SmallGRU`.
"""

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import Tensor, nn

from ssm_hf.metrics.scores import Scores
from ssm_hf.modeling import SSMConfig
from ssm_hf.shards.store import Shards, StoredRecording

TREES = {"max_iter": 100, "max_features": 0.1, "max_bins": 63, "l2_regularization": 1, "early_stopping": False}


class Recurrent(nn.Module):
    """An embedding, a GRU and linear heads."""

    def __init__(self, embedding: nn.Module, gru: nn.GRU, outputs: int) -> None:
        super().__init__()
        self.embedding, self.gru = embedding, gru
        self.heads = nn.Linear(gru.hidden_size * (1 + gru.bidirectional), outputs)

    def forward(self, rows: Tensor) -> Tensor:
        return self.advance(rows, None)[0]

    def advance(self, rows: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """With the GRU's state, so that the speed benchmark can time a live step."""
        frames, after = self.gru(self.embedding(rows), state)
        return self.heads(frames), after


class MiniROADShape(Recurrent):
    def __init__(self, config: SSMConfig) -> None:
        embedding = nn.Sequential(nn.Linear(config.input_size, 2048), nn.LayerNorm(2048), nn.ReLU(), nn.Dropout(0.2))
        super().__init__(embedding, nn.GRU(2048, 1024, batch_first=True), config.output_size)


class SmallGRU(Recurrent):
    def __init__(self, config: SSMConfig) -> None:
        super().__init__(*_small_layers(config, bidirectional=False), config.output_size)


class BidirectionalGRU(SmallGRU):
    """The small GRU for live scores, and one that runs both ways for hindsight."""

    def __init__(self, config: SSMConfig) -> None:
        super().__init__(config)
        self.both_ways = Recurrent(*_small_layers(config, bidirectional=True), len(config.id2label or ()))

    def hindsight(self, rows: Tensor, mask: Tensor | None) -> Tensor:
        if mask is None or mask.all():
            return self.both_ways(rows)
        # The backward run must start at a recording's last row, and not in the padding.
        each = [self.both_ways(window[real][None])[0] for window, real in zip(rows, mask, strict=True)]
        padded = nn.utils.rnn.pad_sequence(each, batch_first=True)
        return nn.functional.pad(padded, (0, 0, 0, rows.shape[1] - padded.shape[1]))


def _small_layers(config: SSMConfig, bidirectional: bool) -> tuple[nn.Module, nn.GRU]:
    embedding = nn.Sequential(
        nn.Linear(config.input_size, 128), nn.LayerNorm(128), nn.GELU(), nn.Linear(128, 128), nn.GELU()
    )
    gru = nn.GRU(128, 128, batch_first=True, bidirectional=bidirectional)
    # Update gates start out spanning from 1 to 32 rows, as the default model's stem starts with a range of spans.
    with torch.no_grad():
        for name, bias in gru.named_parameters():
            if name.startswith("bias_hh"):
                bias[128:256] = torch.linspace(0, np.log(32), 128)
    return embedding, gru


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


def _trailing_statistics(shards: Shards, video: StoredRecording) -> np.ndarray:
    """Each row with the mean and spread of the last 1 s and 4 s."""
    rows = pd.DataFrame(shards.features(video).astype(np.float32))
    windows = [rows.rolling(round(seconds * shards.description.fps), min_periods=1) for seconds in (1, 4)]
    return np.hstack([rows, *(w.mean() for w in windows), *(w.std(ddof=0) for w in windows)]).astype(np.float32)
