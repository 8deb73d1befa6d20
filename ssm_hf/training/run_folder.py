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
from ssm_hf.outputs import resumable_folder, work_folder

RECORD = "training.json"
_TENSORBOARD_LOGS = "runs"


@contextmanager
def running(out: Path, plan: dict[str, Any], overwrite: bool) -> Iterator[Path]:
    """Yield the folder for the finished model. Only a run with this `plan` of data and settings is resumed."""
    work = work_folder(out)
    with resumable_folder(out, "train", plan, overwrite) as stage:
        yield stage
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
