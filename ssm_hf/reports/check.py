"""`check`: what is in the shards, and what looks wrong."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts, runs_of
from ssm_hf.errors import InputError, some
from ssm_hf.formats.annotations.segment import UNSCORED_LABEL
from ssm_hf.outputs import add_to_record, output_file
from ssm_hf.reports.ethogram import draw_ethogram
from ssm_hf.reports.figures import save_figure
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.store import SPLITS, Shards, Video

logger = logging.getLogger(__name__)

ETHOGRAM = "ethogram.png"
FEW_BOUTS = 5
MANY_MISSING_SHARE = 0.5


def check(data: Shards | Path | str, *, ethogram: Path | str | None = None, overwrite: bool = False) -> dict[str, Any]:
    """Count the time and bouts of each class in each split, list what looks wrong, and draw an ethogram.

    Args:
        data: The shards' folder or Hub id.
        ethogram: The picture's file. By default it goes in the shards' folder, if that is the user's to write in.
        overwrite: Whether `ethogram` may replace a file.
    """
    shards = Shards.open(data)
    description = shards.description
    walked = [_walk(shards, video) for video in shards.videos]
    bouts, unscored = (pd.concat(tables, ignore_index=True) for tables in zip(*walked, strict=True))
    videos = {
        video.name: {"split": video.split, "group": video.group, "seconds": video.rows / description.fps}
        | {"unscored_seconds": int(own["rows"].sum()) / description.fps}
        | {"unmeasured_seconds": float(in_gaps(shards.measured(video), description.fps).sum() / description.fps)}
        | shards.notes.videos.get(video.name, {})
        for video, (_, own) in zip(shards.videos, walked, strict=True)
    }
    splits = {split: _summarise(shards, split, bouts, videos) for split in SPLITS if shards.split(split)}
    warnings = [
        *_about_splits(shards),
        *_about_classes(shards, splits),
        *_about_videos(shards, bouts, videos),
    ]
    picture = _draw(shards, data, pd.concat([bouts, unscored], ignore_index=True), videos, ethogram, overwrite)
    return {
        "data": shards.name,
        "fps": description.fps,
        "streams": description.streams,
        "multi_label": description.multi_label,
        "splits": splits,
        "videos": videos,
        "warnings": warnings,
        "notes": list(shards.notes.messages),
        "ethogram": str(picture) if picture else None,
    }


def _walk(shards: Shards, video: Video) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The video's bouts, and its runs of rows that leave some class unscored."""
    description, bouts, labels = (
        shards.description,
        Bouts.from_spans(shards.labels(video).spans()),
        shards.labels(video),
    )
    is_unscored = np.zeros(video.rows, bool)
    is_unscored[labels.unscored[:, 0]] = True
    is_unscored[labels.active[labels.active[:, 1] == description.ignored_class, 0]] = True

    def table(label: object, start: np.ndarray, stop: np.ndarray) -> pd.DataFrame:
        times = {"start": start / description.fps, "end": stop / description.fps, "rows": stop - start}
        return pd.DataFrame({"video": video.name, "split": video.split, "label": label, **times})

    names = pd.Series([description.classes[i] for i in bouts.class_id], dtype="str")
    return table(names, bouts.start, bouts.stop), table(UNSCORED_LABEL, *runs_of(is_unscored).T)


def _summarise(shards: Shards, split: str, bouts: pd.DataFrame, videos: dict[str, dict[str, Any]]) -> dict[str, Any]:
    fps, members = shards.description.fps, [videos[video.name] for video in shards.split(split)]
    by_label = bouts[bouts["split"] == split].groupby("label")
    counts = by_label.agg(rows=("rows", "sum"), bouts=("rows", "size"), median=("rows", "median"))
    counts = counts.reindex(shards.description.classes, fill_value=0)
    return {
        "videos": len(members),
        "groups": len({video["group"] for video in members} - {None}),
        "seconds": sum(video["seconds"] for video in members),
        "unscored_seconds": sum(video["unscored_seconds"] for video in members),
        "unmeasured_seconds": sum(video["unmeasured_seconds"] for video in members),
        "missing_share": float(
            np.average([video.get("missing_share", 0) for video in members], weights=[v["seconds"] for v in members])
        ),
        "classes": {
            label: {"seconds": rows / fps, "bouts": number, "median_bout_seconds": median / fps}
            for label, rows, number, median in counts.itertuples()
        },
    }


def _about_splits(shards: Shards) -> Iterator[str]:
    if not shards.split("train"):
        yield "There are no training videos, so these shards can be scored but not trained on."
    elif not shards.split("validation"):
        yield "There are no validation videos, so training can pick neither its best step nor thresholds."
    if not shards.split("test"):
        yield "There are no test videos, and validation scores flatter a little. Set some aside with --splits."

    group_splits, copies = defaultdict(set), defaultdict(list)
    for video in shards.videos:
        group_splits[video.group].add(video.split)
        middle = shards.features(video, video.rows // 2, video.rows // 2 + 64)
        copies[video.rows, hashlib.sha256(middle.tobytes()).digest()].append(video.name)
    if divided := [group for group, splits in group_splits.items() if group and len(splits) > 1]:
        yield f"Groups in more than one split, which flatters the scores: {some(divided)}."
    if same := [" = ".join(names) for names in copies.values() if len(names) > 1]:
        yield f"Videos that look like copies of one recording: {some(same)}."


def _about_classes(shards: Shards, splits: dict[str, Any]) -> Iterator[str]:
    description = shards.description
    actions = description.action_names
    for split in [name for name in splits if name != "challenge"]:
        if missing := [label for label in actions if not splits[split]["classes"][label]["bouts"]]:
            fate = "learnt" if split == "train" else "scored there"
            yield f"Classes missing from {split}, which cannot be {fate}: {some(missing)}."
    trained = splits["train"]["classes"] if "train" in splits else {}
    present = [label for label in actions if label in trained and trained[label]["bouts"]]
    if few := [label for label in present if trained[label]["bouts"] < FEW_BOUTS]:
        yield f"Classes with under {FEW_BOUTS} training bouts, too few to learn well: {some(few)}."
    if brief := [label for label in present if trained[label]["median_bout_seconds"] * description.fps < 1.5]:
        yield f"Classes whose bouts mostly last one row; unless they are points, raise --rate: {some(brief)}."


def _about_videos(shards: Shards, bouts: pd.DataFrame, videos: dict[str, dict[str, Any]]) -> Iterator[str]:
    shares = {name: video.get("missing_share", 0) for name, video in videos.items()}
    if gappy := [f"{name} ({share:.0%})" for name, share in shares.items() if share > MANY_MISSING_SHARE]:
        yield f"Videos with over {MANY_MISSING_SHARE:.0%} of their points missing: {some(gappy)}."
    if lost := [
        f"{name} ({video['unmeasured_seconds']:g} s)" for name, video in videos.items() if video["unmeasured_seconds"]
    ]:
        yield f"Videos with time in which nothing was measured, which is unscored: {some(lost)}."
    past = {name: video.get("clipped", 0) + video.get("left_out", 0) for name, video in videos.items()}
    if late := [f"{name} ({count})" for name, count in past.items() if count]:
        yield f"Videos with labels past their end, which may be on another clock: {some(late)}."

    background = shards.description.background_class
    if background is None:
        return
    # A last stretch of background far longer than any before it suggests that the scorer stopped early.
    stopped = []
    for name, gaps in bouts[bouts["label"] == shards.description.classes[background]].groupby("video", sort=False):
        seconds, lengths = videos[name]["seconds"], (gaps["end"] - gaps["start"]).to_numpy()
        at_end = gaps["start"].iloc[-1] > 0 and gaps["end"].iloc[-1] == seconds
        if at_end and lengths[-1] > max(30, 0.1 * seconds, 2 * lengths[:-1].max(initial=0)):
            stopped.append(f"{name} ({lengths[-1]:.0f} s)")
    if stopped:
        yield (
            f"Videos that end in a long stretch with no label, which is trained as background: {some(stopped)}. "
            "If nobody scored it, label it 'unscored'; if all was scored, check --fps."
        )


def _draw(
    shards: Shards,
    data: Shards | Path | str,
    bouts: pd.DataFrame,
    videos: dict[str, dict[str, Any]],
    ethogram: Path | str | None,
    overwrite: bool,
) -> Path | None:
    if ethogram is not None:
        path = Path(ethogram)
        if path.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise InputError(f"{path}: an ethogram's name must end in .png, .pdf or .svg.")
    elif isinstance(data, Shards) or not Path(data).is_dir() or not os.access(data, os.W_OK):
        logger.info("To draw an ethogram, name its file with --ethogram.")
        return None
    else:
        path = Path(data) / ETHOGRAM
        if path.exists() and not overwrite:
            return path  # Shards never change, so it is still right.

    strips = {name: f"{name} ({video['split']})" for name, video in videos.items()}
    figure = draw_ethogram(
        bouts.assign(video=bouts["video"].map(strips)),
        {strips[name]: video["seconds"] for name, video in videos.items()},
        shards.description.action_names,
        f"Labels of {shards.name}",
    )
    with output_file(path, overwrite) as stage:
        save_figure(figure, stage)
    if ethogram is None:
        add_to_record(path)
    return path
