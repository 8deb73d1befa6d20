"""The labelling page in Chromium, by the clock. `ssm-hf label` runs in a process of its own, as it does for a user."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

import ssm_hf
from scripts.screenshot_demo import open_chromium
from scripts.screenshot_label import label_some
from scripts.speed.timed.clock import summary

_PROBES = Path(__file__).with_name("labelling.js").read_text()
_WATCHING_MS, _BETWEEN_KEYS_MS = 700, 100
_ZOOMS = 6


def sitting(rat_social: str, clips: int) -> dict[str, float]:
    """Label clip after clip on top of ten minutes of labels, with no pause in which the refits could rest."""
    source = Path(rat_social)
    data = ssm_hf.prepare(source / "pose", "data", splits=source / "splits.csv", fps=30)
    label_some(data, pd.read_csv(source / "segments.csv"))
    with ssm_hf.Labeller.open(data) as labeller:
        labeller.refit()
        start = time.perf_counter()
        labeller.refit()
        refit_seconds = time.perf_counter() - start
    with _page(data) as page:
        idle = [_press(page, "n", "clip", _WATCHING_MS) for _ in range(clips)]
        page.keyboard.press("Space")
        unused = [_press(page, "F9", "nothing", _BETWEEN_KEYS_MS) for _ in range(clips)]
        keys, turns = [], []
        for clip in range(clips):
            behaviour = str(1 + clip % 3)
            turns.append(_press(page, "Enter", "clip", _WATCHING_MS))
            for key in ("Space", behaviour, *["ArrowRight"] * 4, behaviour, "+"):
                keys.append(_press(page, key, "anything", _BETWEEN_KEYS_MS))
        guesses = page.evaluate("probes.delaysOfGuesses()")
    figures = {"refit_ms": 1000 * refit_seconds, "refitting_percent": 100 * np.mean([busy for _, busy in keys])}
    for name, presses in {"key": keys, "unused": unused, "clip": turns, "idle": idle}.items():
        figures |= _named(name, [ms for ms, _ in presses])
    return figures | _named("guesses", guesses)


def scrolling(data: str, frames: int) -> dict[str, float]:
    """From each screen frame to the next, with a turn of the wheel in every one, from the whole recording down."""
    with _page(Path(data)) as page:
        page.keyboard.press("f")
        page.keyboard.press("Space")
        return _named("frame", [ms for _ in range(_ZOOMS) for ms in page.evaluate("n => probes.scroll(n)", frames)])


@contextmanager
def _page(data: Path) -> Iterator[Page]:
    command = [sys.executable, "-m", "ssm_hf", "label", str(data), "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr or () if (found := re.search(r"http://\S+", line)))
            with sync_playwright() as playwright, open_chromium(playwright) as browser:
                page = browser.new_page(viewport={"width": 1360, "height": 820})
                page.goto(url)
                page.evaluate(_PROBES)
                yield page
        finally:
            server.terminate()


def _press(page: Page, key: str, effect: str, then_wait_ms: int) -> tuple[float, bool]:
    """The milliseconds until its effect is drawn, and whether a refit was due meanwhile."""
    page.evaluate("effect => probes.awaitKey(effect)", effect)
    page.keyboard.press(key)
    measured = page.evaluate("probes.measured")
    page.wait_for_timeout(then_wait_ms)
    return measured


def _named(name: str, ms: list[float]) -> dict[str, float]:
    return {f"{name}_{key}": value for key, value in summary(np.divide(ms, 1000)).items()}
