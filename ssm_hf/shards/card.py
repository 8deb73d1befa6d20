"""The dataset card of a folder of shards."""

import re

from ssm_hf.shards.label_table import LABELS
from ssm_hf.shards.store import MANIFEST, Shards

CARD = "README.md"
_LISTED_CLASSES = 50


def dataset_card(shards: Shards) -> bytes:
    description = shards.description
    splits = {name: [each.rows for each in members] for name, members in shards.parts.items()}
    table = "\n".join(
        f"| {split} | {len(rows):,} | {sum(rows):,} | {sum(rows) / description.fps / 60:,.1f} |"
        for split, rows in splits.items()
    )
    groups = ", ".join(f"{_code(name)} ({width:,})" for name, width in description.streams.items())
    classes = ", ".join(f"{i} {_code(name)}" for i, name in enumerate(description.classes[:_LISTED_CLASSES]))
    if len(description.classes) > _LISTED_CLASSES:
        classes += f" and {len(description.classes) - _LISTED_CLASSES:,} more"
    credit = f"\n## Credit and terms\n\n{_code(description.credit)}\n" if description.credit.strip() else ""
    return f"""---
task_categories: [video-classification]
tags: [ssm-hf, online-action-detection, action-anticipation]
---

# Shards for online action detection and anticipation

Recordings as rows of features and labels, {description.fps:g} rows a second, written by `ssm-hf prepare`.
Give this folder or its Hub id to `ssm-hf train` or to `datasets.load_dataset`.

| Split | Recordings | Rows | Minutes |
|---|---|---|---|
{table}

| Column | Holds |
|---|---|
| `video` | The recording's name. Its rows are consecutive and in order of time. |
| `features` | {description.feature_size:,} {description.precision} values. |
| `labels` | Ids of the classes that are active. |
| `unscored` | Ids of the classes that were not annotated in this row; -1 stands for all. |
| `measured` | Whether anything was measured in this row. |
| `row`, `group` | The row's number in its recording, and the recording's group. |
| `checksum` | The CRC-32 of the features as float32, which shows whether `map` has changed them. |

Feature streams, in order: {groups}.

Classes: {classes}.

`{LABELS}` holds the labels in seconds, and `{MANIFEST}` all class names and each recording's split and file.
{credit}""".encode()


def _code(text: str) -> str:
    """A Markdown code span, inside which users' text cannot become markup."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
