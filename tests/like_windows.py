"""Windows' rule that what is open or mapped cannot be renamed or deleted, for this process on Linux."""

import errno
import os
import re
from pathlib import Path

import psutil


def forbid_moving_what_is_open(monkeypatch):
    if not Path("/proc/self/maps").exists():
        return

    def guarded(function):
        def call(*paths, dir_fd=None, **options):
            mapped = re.findall(" (/.*)", Path("/proc/self/maps").read_text())
            used = {*mapped, *(each.path for each in psutil.Process().open_files())}
            folder = Path.cwd() if dir_fd is None else Path(f"/proc/self/fd/{dir_fd}").resolve()
            for path in (folder / os.fsdecode(each) for each in paths):
                # Locks are made in another way on Windows.
                if path.suffix != ".lock" and any(f"{each}/".startswith(f"{path}/") for each in used):
                    raise PermissionError(errno.EACCES, "The file is being used by another process", str(path))
            return function(*paths, **options, **({} if dir_fd is None else {"dir_fd": dir_fd}))

        return call

    for name in ("rename", "replace", "unlink", "remove"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
