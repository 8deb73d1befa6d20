"""`prepare`: from the files that a user holds to shards."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from ssm_hf.errors import InputError, some
from ssm_hf.formats.remembering import remembering
from ssm_hf.hub.locate import locate
from ssm_hf.outputs import output_folder, work_folder
from ssm_hf.preparing.grouping import require_still_held_out
from ssm_hf.preparing.layouts import LAYOUTS
from ssm_hf.preparing.layouts.datasets import IN_MEMORY, AnyDataset, holds_dataset, opened_dataset
from ssm_hf.preparing.options import GivenColumns, PrepareOptions
from ssm_hf.preparing.source import Earlier, Source
from ssm_hf.preparing.steps import settled
from ssm_hf.processing.crops import GivenCrops
from ssm_hf.processing.saved_rows import RowCache
from ssm_hf.recipes import Recipe, load_recipe
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import write_shards
from ssm_hf.teamwork import teamwork

logger = logging.getLogger(__name__)


def prepare(
    source: "AnyDataset | Path | str",
    out: Path | str,
    *,
    labels: Path | str | None = None,
    splits: Path | str | None = None,
    recipe: Recipe | Path | str | None = None,
    fps: float | None = None,
    rate: float | None = None,
    streams: str | Iterable[str] | None = None,
    encoder: str | None = None,
    follow: bool = False,
    rename: Mapping[str, str] | Iterable[str] | None = None,
    subject: str | None = None,
    times: str | None = None,
    rater: str | None = None,
    column: GivenColumns = None,
    channels: str | Iterable[str] | None = None,
    keypoints: str | Iterable[str] | None = None,
    animals: int | None = None,
    crop: GivenCrops = None,
    fold: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the shards of `source` to the folder `out`, and return it. `PrepareOptions` explains the options.

    `source` is a folder, or a Hugging Face data set, which may be streamed; or the folder or Hub id of one.
    No rows are made twice: not those of a call that was interrupted, nor those of the shards that are replaced.
    The processes of a launch must all call this, and share the recordings.
    """
    options, out = PrepareOptions.parse(locals()), Path(out)
    name = Path(source) if isinstance(source, str | Path) else IN_MEMORY
    if isinstance(source, str | Path):
        if name.is_file():
            raise InputError(f"{source}: is a file. Give the folder that holds the recordings.")
        source = locate(name, "dataset")
    arguments = {"source": str(source.absolute()), **options.as_arguments()} if isinstance(source, Path) else None
    with (
        teamwork(output_folder(out, "prepare", overwrite, (source, labels, splits, encoder, recipe))) as (team, stage),
        ExitStack() as stack,
    ):
        cache = RowCache(work_folder(out), out)
        opened = Source(source if isinstance(source, Path) else name, options, cache, Earlier.in_folder(out), team=team)
        if not isinstance(source, Path) or holds_dataset(source):
            team.dismiss_others()
            opened = stack.enter_context(opened_dataset(source, replace(opened, path=name), stage.parent))
        write_source(opened, stage, arguments)
    if team.rank:
        return out
    shards = Shards.open(out)
    for recording in shards.recordings:
        cache.hand_over(recording.key, shards.path / recording.files[0])
    if reused := sum(each.key in cache.found for each in shards.recordings):
        logger.info("The features of %d of %d recordings were made already.", reused, len(shards.recordings))
    logger.info("Wrote %s", _summary(shards))
    return out


@remembering()
def write_source(source: Source, folder: Path, arguments: dict[str, Any] | None = None) -> None:
    layout = next(layout for layout in LAYOUTS if layout.recognises(source))
    source.options.allow_only(layout.name, *layout.options)
    if "column" not in layout.options:
        source.require_columns((), f"has no meaning for {layout.name}")
    logger.info("Found %s in %s.", layout.name, source.path)
    if layout.recipe and source.options.recipe is None:
        logger.info("Using the recipe %s, which goes with it.", layout.recipe)
        source = replace(source, options=replace(source.options, recipe=load_recipe(layout.recipe)))
    collection = layout.read(source)
    source.team.dismiss_others()
    collection, recipe = settled(collection, source), source.options.recipe
    require_still_held_out(collection, source)
    description, names = collection.description, {each.name for each in collection.recordings}
    write_shards(
        folder,
        replace(description, credit=description.credit or (recipe.credit if recipe else "")),
        collection.recordings,
        recipe=recipe,
        notes=source.notes,
        segments=collection.segments,
        earlier=source.earlier.splits if layout.grows else None,
        labels_decide_overlap=source.options.labels_decide_overlap,
        spare_lines={name: own for name, own in source.earlier.added_labels.items() if name not in names},
        behaviour_edits=source.earlier.behaviour_edits,
        prepare_arguments=arguments,
    )


def _summary(shards: Shards) -> str:
    description = shards.description
    counts = ", ".join(f"{len(members)} {name}" for name, members in shards.parts.items())
    groups = some(f"{name} ({width})" for name, width in description.streams.items())
    kind = "overlapping " * description.multi_label + ("classes" if description.classes[1:] else "class")
    return (
        f"{counts} videos; {sum(each.rows for each in shards.recordings):,} rows at {description.fps:g} a second; "
        f"{len(description.classes):,} {kind}; features {groups}."
    )
