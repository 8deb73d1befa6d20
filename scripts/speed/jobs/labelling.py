"""The labelling page in Chromium, which shares two cores with its server. All times are by the clock."""

import os
import shutil
from pathlib import Path

from scripts.speed.bench import Bench, Input, Run, Skipped, call, scaled
from scripts.speed.jobs.shared import HOUR, prepare
from scripts.speed.simulate import pose
from scripts.speed.table import Figure, Job, figure


def _require_chromium() -> None:
    if not shutil.which("chromium"):
        raise Skipped("chromium is not on PATH")


def _rats(_: Bench) -> Path:
    _require_chromium()
    if not os.environ.get("SSM_HF_DATA"):
        raise Skipped("SSM_HF_DATA is not set")
    return Path(os.environ["SSM_HF_DATA"], "data", "rat_social").resolve()


def _scrolling(hours: int) -> Run:
    def shards(bench: Bench) -> Path:
        _require_chromium()
        return prepare(Input("pose", pose.one_recording, hours * HOUR), "--fps", pose.FPS).wrote()(bench)

    return call("labelling.scrolling", shards, scaled(60, least=4), cores=2)


def _slowest(run: Run, name: str, which: str = "most") -> Figure:
    note = f"median {{{name}_median_ms}}, of {{{name}_steps}}"
    return figure(run, f"{name}_{which}_ms", "ms", note)


SITTING = call("labelling.sitting", _rats, scaled(30, least=2), cores=2)

DAY, ONE_HOUR = (_slowest(_scrolling(hours), "frame", "p99") for hours in (24, 1))
GUESSES, CLIP, IDLE_CLIP = (_slowest(SITTING, name) for name in ("guesses", "clip", "idle"))
KEY, UNUSED_KEY = (_slowest(SITTING, name, "p99") for name in ("key", "unused"))
REFIT = figure(SITTING, "refit_ms", "ms")

JOBS = (
    Job("New guesses after an edit, on 58 rat recordings, at worst", GUESSES, "One `Labeller.refit` alone", REFIT),
    Job("The next clip while it retrains, at worst", CLIP, "With nothing to retrain", IDLE_CLIP),
    Job("A key's effect while it retrains, 99th percentile", KEY, "An unused key, with nothing to retrain", UNUSED_KEY),
    Job("A screen frame while scrolling 24 labelled hours, 99th percentile", DAY, "One hour", ONE_HOUR),
)
