"""The dataset card of a folder of shards. Its header is also what tells `datasets` where the splits are."""

import re
from collections.abc import Sequence

import yaml

from ssm_hf.description import Description
from ssm_hf.shards.store import MANIFEST, SPLITS, Video

_LISTED_CLASSES = 50


def dataset_card(description: Description, videos: Sequence[Video]) -> str:
    splits = {split: rows for split in SPLITS if (rows := [video.rows for video in videos if video.split == split])}
    files = [{"split": split, "path": f"data/{split}-*.arrow"} for split in splits]
    header = {
        "task_categories": ["video-classification"],
        "tags": ["ssm-hf", "online-action-detection", "action-anticipation"],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    table = "\n".join(
        f"| {split} | {len(rows):,} | {sum(rows):,} | {sum(rows) / description.fps / 60:,.1f} |"
        for split, rows in splits.items()
    )
    streams = ", ".join(f"{_code(name)} ({width:,})" for name, width in description.streams.items())
    classes = ", ".join(f"{i} {_code(name)}" for i, name in enumerate(description.classes[:_LISTED_CLASSES]))
    if len(description.classes) > _LISTED_CLASSES:
        classes += f" and {len(description.classes) - _LISTED_CLASSES:,} more"
    credit = f"\n## Credit and terms\n\n{_code(description.credit)}\n" if description.credit.strip() else ""
    return f"""---
{yaml.safe_dump(header, sort_keys=False)}---

# Shards for online action detection and anticipation

Recordings as rows of features and labels, {description.fps:g} rows a second, written by `ssm-hf prepare`.
Give this folder or its Hub id to `ssm-hf train` or to `datasets.load_dataset`.

| Split | Videos | Rows | Minutes |
|---|---|---|---|
{table}

| Column | Holds |
|---|---|
| `video` | The recording's name. Its rows are consecutive and in order of time. |
| `features` | {description.feature_size:,} {description.precision} values. |
| `labels` | Ids of the classes that are active. |
| `unscored` | Ids of the classes that were not annotated in this row; -1 stands for all. |
| `measured` | Whether anything was measured in this row. |
| `row`, `group` | The row's number in its video, and the video's group. |
| `checksum` | The CRC-32 of the features as float32, which shows whether `map` has changed them. |

Feature streams, in order: {streams}.

Classes: {classes}.

`{MANIFEST}` holds all class names, and each video's offset, length and group.
{credit}"""


def _code(text: str) -> str:
    """A Markdown code span, inside which users' text cannot become markup."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
