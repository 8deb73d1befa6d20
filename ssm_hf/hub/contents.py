"""Which of a folder's files belong on the Hub. Files are chosen by name, so whatever else lies there stays at home."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open

from ssm_hf.errors import InputError, damaged
from ssm_hf.hub.locate import WEIGHTS, WEIGHTS_INDEX, weight_files
from ssm_hf.outputs import list_files, work_folder

RepoKind = Literal["model", "dataset", "space", "metric"]

SPACE_MANIFEST = "space.json"
# What transformers calls the file of a processor, and of a feature extractor.
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
# The line of a card's snippet that names the checkpoint, which has no id until it is published.
CHECKPOINT_LINE = 'checkpoint = "."  # this folder'
# transformers can follow these too, but importing it would take ten times as long as all the rest of a dry run.
_RELATIVE_IMPORT = re.compile(r"^\s*from\s+\.(\w+)\s+import", re.MULTILINE)
_LOCAL_PATH = re.compile(r"""(?<![^\s"'`=])(?:~?/|[A-Za-z]:[\\/]+|\\\\+)[\w.-][\w. -]*(?<! )[\\/]+[\w.-][^\s"'`]*""")


@dataclass(frozen=True)
class Contents:
    """What a folder is, and the names of its files within it. Some are sent under another name, or changed."""

    kind: RepoKind
    files: tuple[str, ...]
    renamed: dict[str, str] = field(default_factory=dict)
    rewritten: dict[str, bytes] = field(default_factory=dict)

    @property
    def repo_type(self) -> str:
        return "space" if self.kind == "metric" else self.kind

    @property
    def sources(self) -> dict[str, str]:
        """Each file's name in the folder, by its name on the Hub."""
        return {self.renamed.get(name, name): name for name in self.files}


def read_contents(folder: Path, repo_name: str) -> Contents:
    """Recognise a checkpoint, a metric or a Space, and check that it is whole and fit to share."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give a checkpoint, shards, a metric or a Space.")
    try:
        if (folder / SPACE_MANIFEST).is_file():
            return Contents("space", _space_files(folder))
        if (folder / "config.json").is_file():
            return Contents("model", (*model_files(folder), *_remote_code(folder)))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder}: its description is damaged. Make or copy it again.") from error
    if scripts := present(folder, [f"{folder.resolve().name}.py", f"{repo_name}.py"]):
        return _metric(folder, scripts[0], repo_name)
    raise InputError(
        f"{folder}: is not a checkpoint, shards, a metric or a Space. Give a folder made by `ssm-hf train`, "
        "`ssm-hf prepare` or `ssm-hf demo --space`, or one that holds a metric's script under the folder's name."
    )


def refuse_unfinished(folder: Path) -> None:
    """Raise if it is, or lies in, the place where a command works, or is so far only being worked on."""
    path = folder.resolve()
    inside = any(each.parent.suffix == ".partial" and each.name.startswith("ssm-hf") for each in (path, *path.parents))
    if inside or path.suffix == ".partial" or (not path.exists() and work_folder(path).is_dir()):
        raise InputError(f"{folder}: is unfinished work. Run the command that makes it again, and publish the result.")


def model_files(folder: Path) -> tuple[str, ...]:
    """A checkpoint's files, less the code that only users without this package need."""
    if _read_json(folder / "config.json").get("model_type") != "ssm":
        raise InputError(f"{folder}: is not an SSM checkpoint. Give a folder made by `ssm-hf train`.")
    weights = _whole_weights(folder)
    texts = present(folder, ["README.md", "config.json", *PROCESSOR_FILES, "training.json"])
    refuse_local_paths(folder, texts)
    return (*texts, *weights)


def _whole_weights(folder: Path) -> list[str]:
    parts = weight_files(folder)
    for name in parts:
        try:
            with safe_open(folder / name, framework="numpy"):
                pass
        except (OSError, SafetensorError) as error:
            raise damaged(folder / name) from error
    return parts if parts == [WEIGHTS] else [WEIGHTS_INDEX, *parts]


def _metric(folder: Path, script: str, repo_name: str) -> Contents:
    """`evaluate.load` asks a Space for the script that has the Space's name, and imports it under that name."""
    if "." in repo_name:
        raise InputError(f"{repo_name}: evaluate.load cannot open a metric with a dot in its name. Choose another.")
    files = require_inside(folder, ["README.md", "requirements.txt", script])
    refuse_local_paths(folder, files)
    return Contents("metric", tuple(files), {script: f"{repo_name}.py"})


def _remote_code(folder: Path) -> list[str]:
    """The modules that the config names, and those that they import: what `trust_remote_code` will ask for."""
    references = _read_json(folder / "config.json").get("auto_map", {}).values()
    wanted, found = set(re.findall(r"(\w+)\.\w+$", "\n".join(references), re.MULTILINE)), set[str]()
    try:
        while unread := wanted - found:
            wanted.update(_RELATIVE_IMPORT.findall(_read_text(folder / f"{min(unread)}.py")))
            found.add(min(unread))
    except FileNotFoundError as error:
        raise damaged(Path(error.filename)) from error
    return sorted(f"{name}.py" for name in found)


def _space_files(folder: Path) -> tuple[str, ...]:
    listed = require_inside(folder, _read_json(folder / SPACE_MANIFEST)["files"])
    model_files(folder / "model")
    refuse_local_paths(folder, ["README.md", "app.py", "requirements.txt"])
    return (*listed, SPACE_MANIFEST)


def require_inside(folder: Path, names: list[str]) -> list[str]:
    """A manifest may come from anyone, so it can name only files that really are in its folder."""
    if missing := set(names) - set(list_files(folder)):
        raise damaged(folder / min(missing))
    return names


def present(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if (folder / name).is_file()]


def refuse_local_paths(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if match := _LOCAL_PATH.search(_read_text(folder / name)):
            raise InputError(
                f"{folder / name}: holds the local path {match.group()}, which others cannot use and should not see. "
                "Take it out, or put a Hub id in its place if it is an encoder's folder."
            )


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise damaged(path) from error


def with_repo_id(card: str, repo_id: str) -> str:
    card = re.sub(r'(?<=evaluate\.load\(")OWNER/[\w-]+', repo_id, card)
    return card.replace(CHECKPOINT_LINE, f'checkpoint = "{repo_id}"')
