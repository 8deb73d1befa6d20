"""Outputs that appear whole or not at all, and never replace what exists unasked."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ssm_hf.errors import InputError


def refuse_existing(path: Path, overwrite: bool = False) -> None:
    """Raise unless `path` is free, is an empty folder, or may be replaced."""
    if Path.cwd().is_relative_to(path.resolve()):
        raise InputError(f"{path}: holds the current folder, so it will not be replaced. Name a new folder.")
    if not _is_free(path) and not overwrite:
        raise InputError(f"{path}: already exists. Choose another name, or pass --overwrite to replace it.")


def refuse_existing_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder, but a file name is needed.")
    refuse_existing(path, overwrite)


def refuse_other_folder(out: Path, written: Sequence[str], overwrite: bool, command: str) -> None:
    """Raise unless `out` is free, or may be replaced and holds nothing but what the command writes.

    `written` are the patterns of the command's files. It always writes the first.
    """
    if not _is_free(out) and not (out / written[0]).is_file():
        raise InputError(
            f"{out}: already exists and was not written by {command}, so it will not be replaced. Choose another name."
        )
    refuse_existing(out, overwrite)
    own = {path for pattern in written for path in out.glob(pattern)}
    for path in out.rglob("*"):
        if not path.is_dir() and path not in own and path.name not in (".DS_Store", "Thumbs.db"):
            raise InputError(
                f"{path}: was not written by {command}, and would be lost. Move it, or choose another name."
            )


def refuse_replacing_inputs(path: Path, *inputs: Path | str | None) -> None:
    """Raise if writing `path` would destroy something that the command reads."""
    for source in inputs:
        if source is not None and Path(source).exists() and Path(source).resolve().is_relative_to(path.resolve()):
            raise InputError(f"{path}: writing here would replace the input {source}. Choose another name.")


def partial_path(path: Path) -> Path:
    """Where unfinished work on `path` is kept."""
    path = path.resolve()
    return path.with_name(f"{path.name}.partial")


@contextmanager
def staged_folder(path: Path, overwrite: bool = False, resumable: bool = False) -> Iterator[Path]:
    """Yield a folder to fill, which takes the name `path` only if the block ends without an error.

    A `resumable` folder outlives an interruption, and the next call finds it as it was left.
    """
    refuse_existing(path, overwrite)
    stage = partial_path(path)
    if not resumable:
        _remove(stage)
    stage.mkdir(parents=True, exist_ok=True)
    try:
        yield stage
    except BaseException:
        if not resumable or not any(stage.iterdir()):
            _remove(stage)
        raise
    finish(stage, path)


@contextmanager
def staged_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a file name with the suffix of `path`, renamed to `path` if the block ends without an error."""
    refuse_existing_file(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    stage = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield stage
        stage.replace(path)
    finally:
        stage.unlink(missing_ok=True)


def finish(stage: Path, path: Path) -> None:
    """Give a filled folder its real name."""
    path = path.resolve()
    _remove(path)
    stage.rename(path)


def _is_free(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
