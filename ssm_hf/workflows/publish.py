"""Upload a checkpoint, shards, a metric or a Space to the Hub, in one commit."""

import logging
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from rich.filesize import decimal

from ssm_hf.errors import InputError
from ssm_hf.hub.contents import PROCESSOR_FILES, Contents, RepoKind, read_contents, refuse_unfinished, with_repo_id
from ssm_hf.hub.failures import LOG_IN, explaining_failures
from ssm_hf.hub.locate import WEIGHTS, WEIGHTS_INDEX, is_hub_id
from ssm_hf.outputs import RECORD_OF_FILES, list_files
from ssm_hf.shards.sharing import SHARED_PATTERNS, shared_contents
from ssm_hf.shards.store import MANIFEST, Shards

# The Hub puts these in a new repository, so they do not show that anything was published there.
_FIRST_FILES = {".gitattributes", "README.md"}
# Left from an earlier upload, these would be read as part of the new one.
_STALE = {
    "model": ["training.json", *PROCESSOR_FILES, WEIGHTS, WEIGHTS_INDEX, "model-*.safetensors"],
    "dataset": SHARED_PATTERNS,
    "space": ["examples/*", "model/*", "ssm_hf/*"],
    "metric": [],
}
# A metric's Space only holds files, and a static one needs no machine. The Hub starts it with a page of its own.
_SDKS = {"space": "gradio", "metric": "static"}
_FIRST_PAGE = {"index.html", "style.css"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Publication:
    """What was sent, and where it is. A dry run has no address."""

    kind: RepoKind
    files: tuple[str, ...]
    url: str | None


def publish(
    path: Path | str,
    repo_id: str,
    *,
    public: bool = False,
    tracks: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
) -> Publication:
    """Upload the folder `path` as `repo_id` (owner/name), which is private unless `public`.

    A dry run checks the folder and lists its files, and needs neither a token nor a network.
    `overwrite` allows replacing what the repository already holds. `tracks` sends the pose tracks of shards too.
    """
    folder = Path(path).expanduser()
    if not is_hub_id(repo_id):
        raise InputError(f"{repo_id}: is not a Hub id. Write owner/name, in letters, digits, '-', '_' and '.'.")
    refuse_unfinished(folder)
    is_shards = (folder / MANIFEST).is_file()
    contents = (
        shared_contents(Shards.open(folder), tracks) if is_shards else read_contents(folder, repo_id.split("/")[1])
    )
    if tracks and not any(name.startswith("tracks/") for name in contents.files):
        raise InputError(f"--tracks: {folder} holds no pose tracks. Leave it out.")
    _announce(folder, contents, f"the {'public' if public else 'private'} {contents.kind} {repo_id}", dry_run)
    if dry_run:
        return Publication(contents.kind, tuple(contents.sources), None)
    if not get_token():
        raise InputError(f"{repo_id}: publishing needs a Hub token with write access, and none is set. {LOG_IN}")
    with explaining_failures(f"{repo_id}: not published"):
        url = _upload(folder, contents, repo_id, public, overwrite)
    return Publication(contents.kind, tuple(contents.sources), url)


def _announce(folder: Path, contents: Contents, destination: str, dry_run: bool) -> None:
    logger.info("%s to %s:", "Would send" if dry_run else "Sending", destination)
    for name, source in contents.sources.items():
        size = decimal((folder / source).stat().st_size)
        logger.info("%10s  %s", size, name if name == source else f"{source}, as {name}")
    others = sorted(set(list_files(folder)) - {*contents.files, RECORD_OF_FILES})
    if others:
        more = f" and {len(others) - 10} more" if len(others) > 10 else ""
        logger.info("Left out: %s%s", ", ".join(others[:10]), more)


def _upload(folder: Path, contents: Contents, repo_id: str, public: bool, overwrite: bool) -> str:
    api, repo_type, sdk = HfApi(), contents.repo_type, _SDKS.get(contents.kind)
    url = api.create_repo(repo_id, repo_type=repo_type, private=not public, space_sdk=sdk, exist_ok=True)
    # A repository that existed keeps its visibility, whatever was just asked for.
    visibility = _visibility(api, repo_id, repo_type)
    if visibility != "private" and not public:
        seen = "protected, so anyone can use its app" if visibility == "protected" else "public"
        raise InputError(f"{repo_id}: exists and is {seen}. Choose another name, or pass --public.")
    held = set(api.list_repo_files(repo_id, repo_type=repo_type))
    was_used = bool(held - _FIRST_FILES - (_FIRST_PAGE if sdk == "static" else set()))
    if was_used and not overwrite:
        raise InputError(f"{repo_id}: already holds files. Choose another name, or pass --overwrite to replace them.")
    api.create_commit(
        repo_id, _operations(folder, contents, repo_id, held), repo_type=repo_type, commit_message="Publish with ssm-hf"
    )
    if public and visibility != "public":
        if was_used:
            # Its history and its other files would become public too, and they have not been checked.
            logger.warning("%s was %s and stays so. Make it public on its settings page.", repo_id, visibility)
        else:
            api.update_repo_settings(repo_id, repo_type=repo_type, private=False)
    return str(url)


def _visibility(api: HfApi, repo_id: str, repo_type: str) -> str:
    """Public, private or protected. A protected Space counts as `private` too, though its app is open to all."""
    if repo_type == "space":
        return api.space_info(repo_id, expand=["visibility"]).visibility or "public"
    return "private" if api.repo_info(repo_id, repo_type=repo_type).private else "public"


def _operations(folder: Path, contents: Contents, repo_id: str, held: set[str]) -> list[CommitOperation]:
    sources = contents.sources
    stale = [name for name in held - set(sources) if any(fnmatchcase(name, each) for each in _STALE[contents.kind])]
    additions = [
        CommitOperationAdd(name, contents.rewritten.get(name) or _payload(folder, source, repo_id))
        for name, source in sources.items()
    ]
    return [*additions, *map(CommitOperationDelete, sorted(stale))]


def _payload(folder: Path, name: str, repo_id: str) -> Path | bytes:
    if name == "README.md":
        return with_repo_id((folder / name).read_text(encoding="utf-8"), repo_id).encode()
    return folder / name
