"""Outputs that appear whole or not at all, and that replace only what this package wrote.

Each output folder holds a record of its files. While a command works, `OUT.partial` holds its lock, the folder that it
is filling, and whatever it could resume from. Nothing else in there is ever touched.
"""

import gc
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock, Timeout

from ssm_hf.errors import InputError

RECORD_OF_FILES = ".ssm-hf.json"
_LOCK, _NEW, _OLD, _WORK = "ssm-hf.lock", "ssm-hf-new", "ssm-hf-old", "ssm-hf-work"
_PLAN = "plan.json"
_RETRY_SECONDS = (0, 0.1, 0.4, 1.5, 0)
# People correct bouts and write cards in place, and their work is not ours to replace.
_EDITABLE = (".csv", ".md")
_LITTER = (".DS_Store", "Thumbs.db", "__pycache__", ".????????.partial")  # The last is of a killed `output_file`.


@contextmanager
def output_folder(out: Path, command: str, overwrite: bool, inputs: tuple[object, ...] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill, which takes the name `out` only if the block ends without an error.

    The `work_folder` of `out` outlives an error, so that the same command can go on from there.
    """
    refuse_output(out, command, overwrite, inputs)
    new, old, work = partial_path(out) / _NEW, partial_path(out) / _OLD, work_folder(out)
    with locked(out):
        try:
            if old.exists() and not out.exists():  # The last command was killed between its two moves.
                old.rename(out.resolve())
                refuse_output(out, command, overwrite)
            _remove(new, old)
            new.mkdir()
            yield new
            _write_record(new, command, {name: _digest(new / name) for name in list_files(new)})
            refuse_output(out, command, overwrite)
            if out.exists():
                _move(out.resolve(), old, out)
            try:
                _move(new, out.resolve(), out)
            finally:
                if old.exists() and not out.exists():
                    old.rename(out.resolve())
            _remove(work)
        finally:
            _remove(new, *([old] if out.exists() else []))
            with suppress(OSError):
                work.rmdir()


@contextmanager
def resumable_folder(out: Path, command: str, plan: object, overwrite: bool) -> Iterator[Path]:
    """As `output_folder`, for training. Weights left in the `work_folder` are kept for a run with the same `plan`."""
    work, text = work_folder(out), json.dumps(plan, sort_keys=True, default=str)

    def has_weights() -> bool:
        return any(work.rglob("*.safetensors"))

    with output_folder(out, command, overwrite) as stage:
        if not (work / _PLAN).exists() or (work / _PLAN).read_text() != text:
            if has_weights() and not overwrite:
                raise InputError(
                    f"{partial_path(out)}: holds an unfinished run with other data or settings. "
                    "Repeat its command to resume it, or pass --overwrite to start again."
                )
            _remove(work)
        try:
            work.mkdir(exist_ok=True)
            (work / _PLAN).write_text(text)
            yield stage
        finally:
            if not has_weights():
                _remove(work)


def refuse_output(out: Path, command: str, overwrite: bool, inputs: tuple[object, ...] = ()) -> None:
    """Raise unless `out` is free, or may be replaced and holds nothing but what `command` wrote there."""
    for source in inputs:
        path = Path(source).expanduser() if isinstance(source, str | Path) else None
        if path and path.exists() and path.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out}: writing here would replace the input {source}. Choose another name.")
    if Path.cwd().is_relative_to(out.resolve()):
        raise InputError(f"{out}: holds the current folder, so it will not be replaced. Name a new folder.")
    if partial_path(out).is_file():
        raise InputError(f"{partial_path(out)}: is in the way. Move it, or choose another name.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    writer, written = _read_record(out)
    if writer != command:
        raise InputError(
            f"{out}: already exists and was not written by {command}, so it will not be replaced. Choose another name."
        )
    if not overwrite:
        raise _exists(out)
    for name in list_files(out):
        if (
            name != RECORD_OF_FILES
            and not any(fnmatch(part, litter) for part in name.split("/") for litter in _LITTER)
            and written.get(name) != _digest(out / name)
        ):
            fate = f"was edited since {command} wrote it" if name in written else f"was not written by {command}"
            raise InputError(f"{out / name}: {fate}, and would be lost. Move it, or choose another name.")


def add_to_record(path: Path) -> None:
    """Note a file that one command adds to another's output folder."""
    command, written = _read_record(path.parent)
    if command:
        _write_record(path.parent, command, written | {path.name: _digest(path)})


def partial_path(out: Path) -> Path:
    out = out.resolve()
    return out.with_name(f"{out.name}.partial")


def work_folder(out: Path) -> Path:
    """Where unfinished work on `out` is kept. Whoever has some makes it."""
    return partial_path(out) / _WORK


def refuse_existing_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path}: is a folder, but a file name is needed.")
    if path.exists() and not overwrite:
        raise _exists(path)


@contextmanager
def output_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a file of the same name in another folder, which is moved to `path` if the block ends without an error."""
    refuse_existing_file(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=path.parent) as folder:
        yield Path(folder, path.name)
        refuse_existing_file(path, overwrite)
        _move(Path(folder, path.name), path, path)


def replace_file(path: Path, content: bytes, synced: bool = False) -> None:
    """If `synced`, it is on the disk when this returns, and outlives a power cut."""
    with output_file(path, overwrite=True) as stage, stage.open("wb") as file:
        file.write(content)
        if synced:
            file.flush()
            os.fsync(file.fileno())
    if synced:
        with suppress(OSError):  # Windows and some network disks cannot sync a folder.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def list_files(folder: Path) -> list[str]:
    """Every file and link under `folder`, by its name from there."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


@contextmanager
def locked(out: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Keep other commands from writing this file or folder. The lock ends with the process, however that ends."""
    partial, deadline = partial_path(out), time.monotonic() + wait_seconds
    lock = FileLock(partial / _LOCK, blocking=False)
    while True:
        # Whoever lets go of the lock removes its folder, perhaps at this very moment.
        with suppress(Timeout, FileNotFoundError, FileExistsError):
            partial.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            break
        if time.monotonic() >= deadline:
            raise InputError(f"{out}: another command is writing it now. Wait for that, or choose another name.")
        time.sleep(0.005)
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes the file as the lock is released.
            (partial / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            partial.rmdir()


def _read_record(folder: Path) -> tuple[str | None, dict[str, str]]:
    try:
        record = json.loads((folder / RECORD_OF_FILES).read_bytes())
        return record["command"], dict(record["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return None, {}


def _write_record(folder: Path, command: str, files: dict[str, str]) -> None:
    (folder / RECORD_OF_FILES).write_text(json.dumps({"command": command, "files": files}, indent=1))


def _digest(path: Path) -> str:
    if path.suffix not in _EDITABLE:
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _exists(path: Path) -> InputError:
    return InputError(f"{path}: already exists. Choose another name, or pass --overwrite to replace it.")


def _move(source: Path, target: Path, out: Path) -> None:
    """Windows moves nothing that is open or mapped, as by a virus scanner or by an object that awaits collection."""
    for seconds in _RETRY_SECONDS:
        with suppress(PermissionError):
            source.replace(target)
            return
        if source.is_dir():  # A live stream saves a file, and could not spare the time.
            gc.collect()
        time.sleep(seconds)
    raise InputError(f"{out}: is in use, or may not be changed. Close what has it open, and repeat the command.")


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
