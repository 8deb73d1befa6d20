"""The commands publish and demo."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ssm_hf
from ssm_hf.cli.shared import Device, Model, Revision


def publish(
    path: Annotated[Path, Argument(help="A folder made by train, prepare or demo --space, or a metric's.")],
    repo_id: Annotated[str, Argument(help="Where it goes on the Hub: owner/name.")],
    public: Annotated[bool, Option("--public", help="Let everyone see it. It is private otherwise.")] = False,
    tracks: Annotated[bool, Option("--tracks", help="Send the pose tracks of shards too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and list the files, and send nothing.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what the repository holds.")] = False,
) -> None:
    """Upload a checkpoint, shards, a metric or a Space to the Hugging Face Hub."""
    publication = ssm_hf.publish(path, repo_id, public=public, tracks=tracks, dry_run=dry_run, overwrite=overwrite)
    print(publication.url or "Dry run: nothing was sent.")


def demo(
    model: Model,
    example: Annotated[
        list[Path] | None, Option(help="A recording to offer, or a folder of them. May be repeated.")
    ] = None,
    title: Annotated[str | None, Option(help="The page's heading; by default the checkpoint's name.")] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default the first free from 7860.")] = None,
    revision: Revision = None,
    device: Device = None,
    space: Annotated[Path | None, Option(help="Write the demo as a Space in this folder, and stop.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the Space's folder.")] = False,
) -> None:
    """Show a checkpoint at work in the browser, or write that demo as a Space."""
    if space is None and overwrite:
        raise ssm_hf.InputError("--overwrite: replaces the folder of --space. Name one, or leave it out.")
    if space is not None and port is not None:
        raise ssm_hf.InputError("--port: does not apply to --space, which serves nothing. Leave it out.")
    if space is None:
        ssm_hf.serve_demo(model, examples=example or (), title=title, revision=revision, device=device, port=port)
    else:
        folder = ssm_hf.write_space(
            model, space, examples=example or (), title=title, revision=revision, device=device, overwrite=overwrite
        )
        print(folder)
