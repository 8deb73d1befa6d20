"""`prepare`: from the files that a user holds to shards."""

import logging
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ssm_hf.errors import InputError, some
from ssm_hf.formats.remembering import remembering
from ssm_hf.hub.locate import locate
from ssm_hf.outputs import output_folder, work_folder
from ssm_hf.preparing.grouping import require_still_held_out
from ssm_hf.preparing.layouts import LAYOUTS
from ssm_hf.preparing.layouts.datasets import IN_MEMORY, AnyDataset, dataset_source, holds_dataset
from ssm_hf.preparing.options import GivenColumns, PrepareOptions, parse_columns, parse_names, parse_renames
from ssm_hf.preparing.source import Source
from ssm_hf.preparing.steps import settled
from ssm_hf.processing.crops import GivenCrops, parse_crops
from ssm_hf.recipes import Recipe, load_recipe
from ssm_hf.shards.raters import write_raters
from ssm_hf.shards.store import SPLITS, Shards, Video
from ssm_hf.shards.writer import write_shards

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
    features_version: int | None = None,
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

    `source` is a folder, or a Hugging Face data set: a `Dataset` or `DatasetDict`, or the folder or Hub id of one.
    Features that take long to make are kept if the work is interrupted, and the same call goes on from there.
    """
    # A shell variable that was never set gives an empty text, and --splits would then train on the test videos.
    for option, value in {
        "labels": labels,
        "splits": splits,
        "recipe": recipe,
        "rater": rater,
        "encoder": encoder,
    }.items():
        if value == "":
            raise InputError(f"--{option}: is empty. Give it a value, or leave it out.")
    out, name = Path(out), Path(source) if isinstance(source, str | Path) else IN_MEMORY
    source = _folder(name) if isinstance(source, str | Path) else source
    options = PrepareOptions(
        labels=Path(labels) if labels else None,
        splits=Path(splits) if splits else None,
        recipe=load_recipe(recipe) if recipe else None,
        fps=fps,
        rate=rate,
        streams=parse_names(streams),
        encoder=encoder,
        features_version=features_version,
        rename=parse_renames(rename),
        subject=subject,
        times=times,
        rater=rater,
        column=parse_columns(column),
        channels=parse_names(channels),
        keypoints=parse_names(keypoints),
        animals=animals,
        crop=parse_crops(crop) or (),
        fold=fold,
    )
    with output_folder(out, "prepare", overwrite, (source, labels, splits, encoder, recipe)) as stage:
        if isinstance(source, Path) and not holds_dataset(source):
            write_source(Source(source, options, work_folder(out)), stage, _videos_in(out))
        else:
            with tempfile.TemporaryDirectory(dir=stage.parent, ignore_cleanup_errors=True) as cache:
                write_source(dataset_source(source, name, options, Path(cache)), stage, _videos_in(out))
    logger.info("Wrote %s", _summary(Shards.open(out)))
    return out


def _folder(source: Path) -> Path:
    if source.is_file():
        raise InputError(f"{source}: is a file. Give the folder that holds the recordings.")
    return locate(source, "dataset")


def _videos_in(out: Path) -> Sequence[Video]:
    """Those of the shards that are to be replaced, if there are any that open."""
    with suppress(InputError):
        if out.is_dir():
            return Shards.open(out).videos
    return ()


@remembering()
def write_source(source: Source, folder: Path, earlier: Sequence[Video] = ()) -> None:
    layout = next(layout for layout in LAYOUTS if layout.recognises(source))
    source.options.allow_only(layout.name, *layout.options)
    if "column" not in layout.options:
        source.require_columns((), f"has no meaning for {layout.name}")
    logger.info("Found %s in %s.", layout.name, source.path)
    if layout.recipe and source.options.recipe is None:
        logger.info("Using the recipe %s, which goes with it.", layout.recipe)
        source = replace(source, options=replace(source.options, recipe=load_recipe(layout.recipe)))
    collection, recipe = settled(layout.read(source), source), source.options.recipe
    require_still_held_out(earlier, collection, source)
    description = replace(
        collection.description, credit=collection.description.credit or (recipe.credit if recipe else "")
    )
    write_raters(folder, collection.raters)
    write_shards(
        folder,
        description,
        collection.videos,
        recipe=recipe,
        notes=source.notes,
        segments=collection.segments,
        grows=layout.grows,
        earlier={video.name: video.split for video in earlier},
    )


def _summary(shards: Shards) -> str:
    description = shards.description
    counts = ", ".join(f"{len(videos)} {split}" for split in SPLITS if (videos := shards.split(split)))
    streams = some(f"{name} ({width})" for name, width in description.streams.items())
    return (
        f"{counts} videos; {sum(video.rows for video in shards.videos):,} rows at {description.fps:g} a second; "
        f"{len(description.classes):,} {'overlapping ' if description.multi_label else ''}classes; features {streams}."
    )
