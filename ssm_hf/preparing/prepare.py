"""`prepare`: from the files that a user holds to shards."""

import logging
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ssm_hf.errors import InputError, some
from ssm_hf.outputs import partial_path, refuse_other_folder, refuse_replacing_inputs, staged_folder
from ssm_hf.preparing.layouts import LAYOUTS
from ssm_hf.preparing.options import PrepareOptions, parse_renames, parse_streams
from ssm_hf.preparing.source import Source
from ssm_hf.preparing.steps import settled
from ssm_hf.recipes import Recipe, load_recipe
from ssm_hf.shards.store import MANIFEST, SEGMENTS, SPLITS, Shards
from ssm_hf.shards.writer import write_shards

logger = logging.getLogger(__name__)

_CACHE = "cache"
# What prepare and check write, and what file managers leave.
_REPLACEABLE = (MANIFEST, SEGMENTS, "README.md", "data/*.arrow", "ethogram.png")


def prepare(
    source: Path | str,
    out: Path | str,
    *,
    labels: Path | str | None = None,
    splits: Path | str | None = None,
    recipe: Recipe | Path | str | None = None,
    fps: float | None = None,
    rate: float | None = None,
    streams: str | Iterable[str] | None = None,
    encoder: str | None = None,
    rename: Mapping[str, str] | Iterable[str] | None = None,
    subject: str | None = None,
    times: str | None = None,
    fold: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the shards of `source` to the folder `out`, and return it. `PrepareOptions` explains the options.

    Features that take long to make are kept if the work is interrupted, and the same call goes on from there.
    """
    source, out = Path(source), Path(out)
    if not source.is_dir():
        cause = "is a file. Give the folder that holds the recordings" if source.exists() else "no such folder"
        raise InputError(f"{source}: {cause}.")
    options = PrepareOptions(
        labels=Path(labels) if labels else None,
        splits=Path(splits) if splits else None,
        recipe=load_recipe(recipe) if recipe else None,
        fps=fps,
        rate=rate,
        streams=parse_streams(streams),
        encoder=encoder,
        rename=parse_renames(rename),
        subject=subject,
        times=times,
        fold=fold,
    )
    for path in (out, partial_path(out)):
        refuse_replacing_inputs(path, source, labels, splits, encoder, None if isinstance(recipe, Recipe) else recipe)
    _refuse_other_content(out, overwrite)

    with staged_folder(out, overwrite, resumable=True) as stage:
        _clear(stage)
        try:
            _write(Source(source, options, stage / _CACHE), stage)
        except BaseException:
            _clear(stage)
            raise
        shutil.rmtree(stage / _CACHE, ignore_errors=True)
    logger.info("Wrote %s", _summary(Shards.open(out)))
    return out


def _write(source: Source, folder: Path) -> None:
    layout = next(layout for layout in LAYOUTS if layout.recognises(source))
    source.options.allow_only(layout.name, *layout.options)
    logger.info("Found %s in %s.", layout.name, source.path)
    if layout.recipe and source.options.recipe is None:
        logger.info("Using the recipe %s, which goes with it.", layout.recipe)
        source = replace(source, options=replace(source.options, recipe=load_recipe(layout.recipe)))
    collection, recipe = settled(layout.read(source), source), source.options.recipe
    description = replace(
        collection.description, credit=collection.description.credit or (recipe.credit if recipe else "")
    )
    write_shards(
        folder, description, collection.videos, recipe=recipe, notes=source.notes, segments=collection.segments
    )


def _refuse_other_content(out: Path, overwrite: bool) -> None:
    """Only shards are ever replaced, and only an unfinished `prepare` is ever resumed."""
    refuse_other_folder(out, _REPLACEABLE, overwrite, "prepare")
    stage = partial_path(out)
    ours = {_CACHE, "data", "README.md", MANIFEST, SEGMENTS}
    if stage.exists() and (stage.is_file() or any(path.name not in ours for path in stage.iterdir())):
        raise InputError(f"{stage}: is in the way, and is not left from 'prepare'. Move it, or choose another name.")


def _clear(stage: Path) -> None:
    """Remove half-written shards, and keep only features that are worth resuming from."""
    for path in list(stage.iterdir()):
        if path.is_file():
            path.unlink()
        elif path.name != _CACHE or not any(path.iterdir()):
            shutil.rmtree(path)


def _summary(shards: Shards) -> str:
    description = shards.description
    counts = ", ".join(f"{len(videos)} {split}" for split in SPLITS if (videos := shards.split(split)))
    streams = some(f"{name} ({width})" for name, width in description.streams.items())
    return (
        f"{counts} videos; {sum(video.rows for video in shards.videos):,} rows at {description.fps:g} a second; "
        f"{len(description.classes):,} {'overlapping ' if description.multi_label else ''}classes; features {streams}."
    )
