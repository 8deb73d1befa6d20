"""The page's button that trains the full model and scores the recordings, in a process of its own."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import psutil

from ssm_hf.errors import InputError
from ssm_hf.outputs import partial_path
from ssm_hf.shards.store import Shards


class Training:
    """One run at a time, on the labels as they are at its start.

    Attributes:
        status: None before the first. Then whether it is `running`, a `text`, and the `share` of the steps done.
    """

    def __init__(self) -> None:
        self.status: dict[str, Any] | None = None
        self._process: subprocess.Popen[str] | None = None
        self._follower: threading.Thread | None = None
        self._lock = threading.Lock()

    def start(self, shards: Shards) -> None:
        with self._lock:
            if self.status and self.status["running"]:
                raise InputError("A model is being trained already. Wait for it, or stop it.")
            if not any(shards.class_rows(each)[shards.description.action_classes].any() for each in shards.videos):
                raise InputError("No bout is labelled yet. Label some clips of each behaviour first.")
            outputs = _free_names(shards.path)
            # -P: a file in the current folder must not stand in for a module.
            command = [
                sys.executable,
                "-P",
                "-m",
                f"{__package__}.training_process",
                *map(str, [shards.path, *outputs]),
            ]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            with suppress(psutil.Error):  # The page comes first.
                psutil.Process(self._process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
            self.status = {"running": True, "text": "Starting…", "share": None}
            self._follower = threading.Thread(target=self._follow, args=[self._process, outputs], daemon=True)
            self._follower.start()

    def stop(self) -> None:
        with self._lock:
            if self._process and self._follower and self._process.poll() is None:
                self._process.terminate()
                self._follower.join()
                self.status = {"running": False, "text": "Stopped.", "share": None}

    def _follow(self, process: subprocess.Popen[str], outputs: list[Path]) -> None:
        said = {"running": True}
        with process:
            for line in process.stdout or ():
                with suppress(ValueError):
                    said = json.loads(line)
                    self.status = said | {"running": True}
        # The next run has other labels, so nothing could be resumed.
        for path in outputs:
            shutil.rmtree(partial_path(path), ignore_errors=True)
        failed = {"running": False, "text": "Training failed. The terminal says why.", "share": None}
        self.status = failed if said["running"] else said


def _free_names(data: Path) -> list[Path]:
    """For the model and its results, beside the data. Earlier ones may be in use or edited, so none is replaced."""
    endings = (f"-{number}" if number > 1 else "" for number in count(1))
    pairs = ([data.with_name(f"{data.name}-{kind}{ending}") for kind in ("model", "results")] for ending in endings)
    return next(pair for pair in pairs if not any(path.exists() or partial_path(path).exists() for path in pair))
