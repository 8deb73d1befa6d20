"""Upload a checkpoint, shards or a Space to the Hub, in one commit."""

import logging
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from rich.filesize import decimal

from ssm_hf.errors import InputError
from ssm_hf.hub.contents import Contents, RepoKind, read_contents, with_repo_id
from ssm_hf.hub.failures import LOG_IN, explaining_failures
from ssm_hf.hub.locate import is_hub_id
from ssm_hf.outputs import RECORD_OF_FILES, list_files

# The Hub puts these in a new repository, so they do not show that anything was published there.
_FIRST_FILES = {".gitattributes", "README.md"}
# Left from an earlier upload, these would be read as part of the new one.
_STALE = {
    "model": ["training.json"],
    "dataset": ["data/*.arrow", "segments.arrow"],
    "space": ["examples/*", "model/*", "ssm_hf/*"],
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Publication:
    """What was sent, and where it is. A dry run has no address."""

    kind: RepoKind
    files: tuple[str, ...]
    url: str | None


def publish(
    path: Path | str, repo_id: str, *, public: bool = False, dry_run: bool = False, overwrite: bool = False
) -> Publication:
    """Upload the folder `path` as `repo_id` (owner/name), which is private unless `public`.

    A dry run checks the folder and lists its files, and needs neither a token nor a network.
    `overwrite` allows replacing what the repository already holds.
    """
    folder = Path(path).expanduser()
    if not is_hub_id(repo_id):
        raise InputError(f"{repo_id}: is not a Hub id. Write owner/name, in letters, digits, '-', '_' and '.'.")
    contents = read_contents(folder)
    _announce(folder, contents, f"the {'public' if public else 'private'} {contents.kind} {repo_id}", dry_run)
    if dry_run:
        return Publication(contents.kind, contents.files, None)
    if not get_token():
        raise InputError(f"{repo_id}: publishing needs a Hub token with write access, and none is set. {LOG_IN}")
    with explaining_failures(f"{repo_id}: not published"):
        url = _upload(folder, contents, repo_id, public, overwrite)
    return Publication(contents.kind, contents.files, url)


def _announce(folder: Path, contents: Contents, destination: str, dry_run: bool) -> None:
    logger.info("%s to %s:", "Would send" if dry_run else "Sending", destination)
    for name in contents.files:
        logger.info("%10s  %s", decimal((folder / name).stat().st_size), name)
    others = sorted(set(list_files(folder)) - {*contents.files, RECORD_OF_FILES})
    if others:
        more = f" and {len(others) - 10} more" if len(others) > 10 else ""
        logger.info("Left out: %s%s", ", ".join(others[:10]), more)


def _upload(folder: Path, contents: Contents, repo_id: str, public: bool, overwrite: bool) -> str:
    api, kind = HfApi(), contents.kind
    sdk = "gradio" if kind == "space" else None
    url = api.create_repo(repo_id, repo_type=kind, private=not public, space_sdk=sdk, exist_ok=True)
    # A repository that existed keeps its visibility, whatever was just asked for.
    private = api.repo_info(repo_id, repo_type=kind).private
    if not private and not public:
        raise InputError(f"{repo_id}: exists and is public. Choose another name, or pass --public.")
    held = set(api.list_repo_files(repo_id, repo_type=kind))
    if held - _FIRST_FILES and not overwrite:
        raise InputError(f"{repo_id}: already holds files. Choose another name, or pass --overwrite to replace them.")
    stale = [name for name in held - set(contents.files) if any(fnmatchcase(name, each) for each in _STALE[kind])]
    additions = [CommitOperationAdd(name, _payload(folder, name, repo_id)) for name in contents.files]
    operations: list[CommitOperation] = [*additions, *map(CommitOperationDelete, sorted(stale))]
    api.create_commit(repo_id, operations, repo_type=kind, commit_message="Publish with ssm-hf")
    if private and public:
        if held - _FIRST_FILES:
            # Its history and its other files would become public too, and they have not been checked.
            logger.warning("%s was private and stays so. Make it public on its settings page.", repo_id)
        else:
            api.update_repo_settings(repo_id, repo_type=kind, private=False)
    return str(url)


def _payload(folder: Path, name: str, repo_id: str) -> Path | bytes:
    if name == "README.md":
        return with_repo_id((folder / name).read_text(encoding="utf-8"), repo_id).encode()
    return folder / name
