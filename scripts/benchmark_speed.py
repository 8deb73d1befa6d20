"""What users wait for, in CPU time and peak memory beside a baseline: python -m scripts.benchmark_speed"""

import json
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from subprocess import CalledProcessError
from typing import Annotated, Any

import typer
from typer import Option

from scripts.speed import table
from scripts.speed.bench import Bench, Skipped
from scripts.speed.jobs import SUBJECTS
from scripts.speed.table import Job


def chosen(only: str, device: str) -> Iterator[tuple[str, Job]]:
    for subject, jobs in SUBJECTS.items():
        for job in jobs:
            if re.search(only, f"{subject}: {job.name}".replace("`", ""), re.IGNORECASE) and (
                device == "cpu" or job.takes_device
            ):
                yield subject, job


def run_job(job: Job, bench: Bench) -> tuple[list[str], dict[str, Any]]:
    """The cells of a job's line, and its raw figures. One that fails does not cost the run its other lines."""
    texts, record = [job.name], dict[str, Any](job=job.name, baseline_name=job.baseline_name)
    try:
        ours, baseline = job.ours(bench), job.baseline(bench)
        texts = table.cells(job, ours, baseline)
        record |= {"ours": asdict(ours), "baseline": asdict(baseline)}
    except Skipped as reason:
        texts.append(f"Skipped: {reason}")
        record["skipped"] = str(reason)
    except CalledProcessError as error:
        print(f"{error}\n{error.stderr[-2000:]}", file=sys.stderr)
        texts.append("Failed")
        record["failed"] = error.stderr
    return texts, record


def save(path: Path, records: list[dict[str, Any]], bench: Bench) -> None:
    processes = [{"command": done.command, **done.figures} for done in bench.finished.values()]
    facts = {"platform": platform.platform(), "cores": os.cpu_count(), "device": bench.device, "scale": bench.scale}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(facts | {"jobs": records, "processes": processes}, indent=1))


def main(
    only: Annotated[str, Option(metavar="PATTERN", help="A regular expression, sought in 'subject: job'.")] = "",
    scale: Annotated[float, Option(min=0.001, help="Multiplies the inputs' sizes and the numbers of steps.")] = 1,
    device: Annotated[str, Option(help="With cuda, only PyTorch's steps are run, and timed by the clock.")] = "cpu",
    work: Annotated[Path | None, Option(help="A folder in which to keep the inputs for the next run.")] = None,
    out: Annotated[Path, Option(help="Where to save the raw figures.")] = Path("runs/speed.json"),
) -> None:
    """Print one Markdown table, line by line. Each job runs in a process of its own, on Linux or macOS."""
    jobs = list(chosen(only, device))
    if not jobs:
        raise typer.BadParameter(f"matches no job. The subjects are: {', '.join(SUBJECTS)}.", param_hint="--only")
    if work:
        work.mkdir(parents=True, exist_ok=True)
    if scale != 1:
        print(f"Inputs are {scale:g} times the sizes named.\n")
    print(table.header(), flush=True)
    records: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        bench = Bench((work or Path(scratch)) / "inputs", Path(scratch), scale, device)
        for subject, job in jobs:
            if not records or records[-1]["subject"] != subject:
                print(table.line([f"**{subject}**"]))
            texts, record = run_job(job, bench)
            print(table.line(texts), flush=True)
            records.append({"subject": subject} | record)
            save(out, records, bench)
    print("\n† Without start-up, which every other figure in seconds includes.")
    if device != "cpu":
        print("On CUDA our live and training steps are replayed as CUDA graphs. The rivals run in plain PyTorch.")
    if any("failed" in record for record in records):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
