"""The checkpoints of a run under way, which the same command resumes from."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers.trainer import TRAINER_STATE_NAME

from ssm_hf.errors import InputError
from ssm_hf.outputs import output_folder, partial_path, work_folder

RECORD = "training.json"
_PLAN = "plan.json"
_TENSORBOARD_LOGS = "runs"


@contextmanager
def running(out: Path, plan: dict[str, Any], overwrite: bool) -> Iterator[Path]:
    """Yield the folder for the finished model. Only a run with this `plan` of data and settings is resumed."""
    work, text = work_folder(out), json.dumps(plan, sort_keys=True)
    with output_folder(out, "train", overwrite) as stage:
        if not (work / _PLAN).exists() or (work / _PLAN).read_text() != text:
            if last_checkpoint(work) and not overwrite:
                raise InputError(
                    f"{partial_path(out)}: holds an unfinished run with other data or settings. "
                    "Repeat its command to resume it, or pass --overwrite to start again."
                )
            shutil.rmtree(work, ignore_errors=True)
        try:
            work.mkdir(exist_ok=True)
            (work / _PLAN).write_text(text)
            yield stage
        finally:
            if last_checkpoint(work) is None:
                shutil.rmtree(work, ignore_errors=True)
        if (work / _TENSORBOARD_LOGS).is_dir():
            shutil.copytree(work / _TENSORBOARD_LOGS, stage / _TENSORBOARD_LOGS)


@contextmanager
def saving(folder: Path) -> Iterator[None]:
    """torch and safetensors each report a full disk in a way of their own, which names no file."""
    try:
        yield
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{folder}: could not be written, most likely because the disk is full. "
            "Make room, and repeat the command to go on from the last checkpoint."
        ) from error


def last_checkpoint(folder: Path) -> Path | None:
    """The latest checkpoint that was written to its end: the trainer's state is the last file in each."""
    for checkpoint in sorted(folder.glob("checkpoint-*"), key=lambda path: -int(path.name.split("-")[-1])):
        try:
            json.loads((checkpoint / TRAINER_STATE_NAME).read_bytes())
        except (OSError, ValueError):
            continue
        return checkpoint
    return None
