"""`check`: what is in the shards, and what looks wrong."""

import logging
import os
from pathlib import Path
from typing import Any

import pandas as pd

from ssm_hf.errors import InputError
from ssm_hf.outputs import add_to_record, output_file
from ssm_hf.reports.boxes import draw_boxes
from ssm_hf.reports.check_counts import count_recording, count_split
from ssm_hf.reports.check_warnings import warnings_about
from ssm_hf.reports.ethogram import draw_ethogram
from ssm_hf.reports.figures import save_figure
from ssm_hf.shards.store import ETHOGRAM, Shards

logger = logging.getLogger(__name__)


def check(data: Shards | Path | str, *, ethogram: Path | str | None = None, overwrite: bool = False) -> dict[str, Any]:
    """Count the time and bouts of each class in each split, list what looks wrong, and draw an ethogram.

    Args:
        data: The shards' folder or Hub id.
        ethogram: The picture's file. By default it goes in the shards' folder, if that is the user's to write in.
        overwrite: Whether `ethogram` may replace a file.
    """
    shards = Shards.open(data)
    description = shards.description
    counted = {each.name: count_recording(shards, each, split) for split, own in shards.parts.items() for each in own}
    videos = {name: facts for name, (facts, _, _) in counted.items()}
    bouts, unscored = (pd.concat([each[at] for each in counted.values()], ignore_index=True) for at in (1, 2))
    splits = {
        split: count_split([videos[each.name] for each in own], bouts[bouts["split"] == split], description)
        for split, own in shards.parts.items()
    }
    picture = _draw(shards, data, pd.concat([bouts, unscored], ignore_index=True), videos, ethogram, overwrite)
    boxes = _draw_boxes(shards, picture, ethogram is None, overwrite) if picture else None
    return {
        "data": shards.name,
        "fps": description.fps,
        "streams": description.streams,
        "multi_label": description.multi_label,
        "splits": splits,
        "videos": videos,
        "warnings": warnings_about(shards, splits, videos, bouts),
        "notes": list(shards.notes.messages),
        "ethogram": str(picture) if picture else None,
        "boxes": str(boxes) if boxes else None,
    }


def _draw_boxes(shards: Shards, ethogram: Path, is_in_shards: bool, overwrite: bool) -> Path | None:
    """Beside the ethogram, if subjects were followed and their videos are at hand."""
    path = ethogram.with_name("boxes.png" if is_in_shards else f"{ethogram.stem}-boxes.png")
    if is_in_shards and path.exists() and not overwrite:
        return path
    if (figure := draw_boxes(shards)) is None:
        return None
    with output_file(path, overwrite) as stage:
        save_figure(figure, stage)
    if is_in_shards:
        add_to_record(path)
    return path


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
            return path  # `add_labels` removes it, so it is still right.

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
