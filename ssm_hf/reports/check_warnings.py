"""What looks wrong in shards, from what `check` has counted."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ssm_hf.errors import some
from ssm_hf.formats.splits import UNLABELLED
from ssm_hf.shards.store import Shards

FEW_BOUTS = 5
MANY_MISSING_SHARE = 0.5


def warnings_about(
    shards: Shards, splits: dict[str, Any], recordings: dict[str, Any], bouts: pd.DataFrame
) -> list[str]:
    return [
        *_about_splits(shards),
        *_about_classes(shards, splits),
        *_about_recordings(recordings),
        *_about_endings(shards, recordings, bouts),
    ]


def _about_splits(shards: Shards) -> Iterator[str]:
    if not shards.videos:
        yield "No recording has labels yet. Prepare again with --labels, or make some with 'ssm-hf label'."
        return
    if not shards.split("train"):
        yield "There are no training videos, so these shards can be scored but not trained on."
    elif not shards.split("validation"):
        yield "There are no validation videos, so training can pick neither its best step nor thresholds."
    if not shards.split("test") and any(each.split == "test" for each in shards.unlabelled):
        yield "No test video has labels yet. Open some from the list in 'ssm-hf label', and label them throughout."
    elif not shards.split("test"):
        yield "There are no test videos, and validation scores flatter a little. Set some aside with --splits."

    group_splits, copies = defaultdict(set), defaultdict(list)
    for video in shards.videos:
        group_splits[video.group].add(video.split)
        copies[shards.rows_digest(video)].append(video.name)
    if divided := [group for group, splits in group_splits.items() if group and len(splits) > 1]:
        yield f"Groups in more than one split, which flatters the scores: {some(divided)}."
    if same := [" = ".join(names) for names in copies.values() if len(names) > 1]:
        yield f"Videos that look like copies of one recording: {some(same)}."


def _about_classes(shards: Shards, splits: dict[str, Any]) -> Iterator[str]:
    description = shards.description
    actions = description.action_names
    for split in [name for name in splits if name not in ("challenge", UNLABELLED)]:
        if missing := [label for label in actions if not splits[split]["classes"][label]["bouts"]]:
            fate = "learnt" if split == "train" else "scored there"
            yield f"Classes missing from {split}, which cannot be {fate}: {some(missing)}."
    trained = splits["train"]["classes"] if "train" in splits else {}
    present = [label for label in actions if label in trained and trained[label]["bouts"]]
    if few := [label for label in present if trained[label]["bouts"] < FEW_BOUTS]:
        yield f"Classes with under {FEW_BOUTS} training bouts, too few to learn well: {some(few)}."
    if brief := [label for label in present if trained[label]["median_bout_seconds"] * description.fps < 1.5]:
        yield f"Classes whose bouts mostly last one row; unless they are points, raise --rate: {some(brief)}."


def _about_recordings(recordings: dict[str, Any]) -> Iterator[str]:
    shares = {name: each.get("missing_share", 0) for name, each in recordings.items()}
    if gappy := [f"{name} ({share:.0%})" for name, share in shares.items() if share > MANY_MISSING_SHARE]:
        yield f"Videos with over {MANY_MISSING_SHARE:.0%} of their points missing: {some(gappy)}."
    gaps = {name: each["unmeasured_seconds"] for name, each in recordings.items()}
    if lost := [f"{name} ({seconds:g} s)" for name, seconds in gaps.items() if seconds]:
        yield f"Videos with time in which nothing was measured, which is unscored: {some(lost)}."
    past = {name: each.get("clipped", 0) + each.get("left_out", 0) for name, each in recordings.items()}
    if late := [f"{name} ({count})" for name, count in past.items() if count]:
        yield f"Videos with labels past their end, which may be on another clock: {some(late)}."


def _about_endings(shards: Shards, recordings: dict[str, Any], bouts: pd.DataFrame) -> Iterator[str]:
    """A last stretch of background far longer than any before it suggests that the scorer stopped early."""
    if (background := shards.description.background_class) is None:
        return
    stopped = []
    for name, gaps in bouts[bouts["label"] == shards.description.classes[background]].groupby("video", sort=False):
        seconds, lengths = recordings[name]["seconds"], (gaps["end"] - gaps["start"]).to_numpy()
        at_end = gaps["start"].iloc[-1] > 0 and gaps["end"].iloc[-1] == seconds
        if at_end and lengths[-1] > max(30, 0.1 * seconds, 2 * lengths[:-1].max(initial=0)):
            stopped.append(f"{name} ({lengths[-1]:.0f} s)")
    if stopped:
        yield (
            f"Videos that end in a long stretch with no label, which is trained as background: {some(stopped)}. "
            "If nobody scored it, label it 'unscored'; if all was scored, check --fps."
        )
