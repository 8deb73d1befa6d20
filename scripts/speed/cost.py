"""What a process costs, by the operating system's account.

A process inherits its parent's peak memory. So this file, run as a small process of its own, starts and watches it.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path

import psutil

THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
_SAMPLES_A_SECOND = 50


@dataclass(frozen=True)
class Cost:
    """
    Attributes:
        cpu_seconds: User and system time, of the process and the children that it waited for.
        peak_mb: The most resident memory of any one of them.
        unmapped_mb: The most that they held together, mapped files aside. It is sampled, and Linux alone tells it.
    """

    cpu_seconds: float
    wall_seconds: float
    peak_mb: float
    unmapped_mb: float


def measure(command: Sequence[str], folder: Path, environment: Mapping[str, str], cores: int = 1) -> Cost:
    """Run a command in `folder`, where its `stdout` and `stderr` are kept. Raises `CalledProcessError` if it fails."""
    environment = {**os.environ, **dict.fromkeys(THREADS, str(cores)), **environment}
    watcher = [sys.executable, "-P", __file__, str(cores), *command]
    done = subprocess.run(watcher, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode:
        raise subprocess.CalledProcessError(done.returncode, command, stderr=(folder / "stderr").read_text())
    return Cost(**json.loads(done.stdout))


def _watch(cores: int, command: Sequence[str]) -> int:
    """Print the command's cost, and return its exit status."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    start, unmapped_bytes = time.perf_counter(), 0
    with Path("stdout").open("wb") as stdout, Path("stderr").open("wb") as stderr:
        process = psutil.Popen(command, stdout=stdout, stderr=stderr)
    family = [process]
    for sample in count(1):
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        if ended:
            break
        with suppress(psutil.NoSuchProcess):
            # Listing children reads every process on the machine, so it is done less often.
            family = family if sample % 10 else [process, *process.children(recursive=True)]
            held = [each.memory_info() for each in family]
            unmapped_bytes = max(unmapped_bytes, sum(each.rss - getattr(each, "shared", 0) for each in held))
        time.sleep(1 / _SAMPLES_A_SECOND)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cost = Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak_bytes / 1e6, unmapped_bytes / 1e6)
    print(json.dumps(asdict(cost)))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_watch(int(sys.argv[1]), sys.argv[2:]))
