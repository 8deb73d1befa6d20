"""Turn "a folder or a Hub id" into a folder."""

import json
from pathlib import Path
from typing import Literal

from ssm_hf.errors import InputError
from ssm_hf.hub.failures import explaining_failures
from ssm_hf.outputs import work_folder

WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
# Neither list can hold code or a pickle, so nothing that is downloaded can run.
DOWNLOADED = {
    "model": ["config.json", WEIGHTS, WEIGHTS_INDEX, "model-*.safetensors", "training.json", "README.md"],
    "dataset": ["*.json", "*.arrow", "*.parquet", "times/*.npz", "tracks/*.npz", "README.md"],
}


def is_hub_id(text: str) -> bool:
    """Whether `text` has the form owner/name."""
    from huggingface_hub.utils import validate_repo_id

    try:
        validate_repo_id(text)
    except ValueError:
        return False
    return "/" in text and text.isascii()


def locate(folder_or_id: str | Path, kind: Literal["model", "dataset"], revision: str | None = None) -> Path:
    """The folder itself if there is one, or else the cached download of the Hub repository with that id."""
    if folder_or_id == "":
        raise InputError(f"The {kind} is an empty name: no folder or Hub id was given.")
    path = Path(folder_or_id).expanduser()
    if path.is_dir():
        if revision is not None:
            raise InputError(f"--revision {revision}: {path} is a folder, and only a Hub id has revisions.")
        return path
    if path.exists():
        raise InputError(f"{path}: is a file, but a {kind} is a folder. Give the folder, or a Hub id (owner/name).")
    if work_folder(path).is_dir():
        raise InputError(f"{path}: was not finished. Run the command that makes it again, and it will go on.")
    repo_id = folder_or_id if isinstance(folder_or_id, str) else path.as_posix()
    if not is_hub_id(repo_id):
        raise InputError(f"{path}: no such folder. Give a {kind}'s folder, or its Hub id (owner/name).")
    if path.parent.is_dir():
        # A slip in "runs/model" must not fetch whatever a stranger called "runs" has published.
        raise InputError(
            f"{path}: no such folder. It is not taken for a Hub id, because {path.parent} is a folder here."
        )
    return _download(repo_id, kind, revision)


def weight_files(folder: Path) -> list[str]:
    """The names of a checkpoint's safetensors files: one, or those that the index of a sharded checkpoint lists."""
    index = folder / WEIGHTS_INDEX
    if (folder / WEIGHTS).is_file() or not index.is_file():
        return [WEIGHTS]
    try:
        names = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
        # transformers would open whatever the index names, and take any other suffix for a pickle.
        if names and all(Path(name).name == name and name.endswith(".safetensors") for name in names):
            return names
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{index}: is damaged, or names other files than safetensors beside it. Copy the model again.")


def _download(repo_id: str, kind: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    with explaining_failures(f"{repo_id}: no such folder, and no download of a {kind} with this id"):
        folder = Path(snapshot_download(repo_id, repo_type=kind, revision=revision, allow_patterns=DOWNLOADED[kind]))
    if not folder.is_dir():
        raise InputError(f"{repo_id}: this Hub repository holds no {kind}. Check the id.")
    return folder
