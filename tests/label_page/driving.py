"""Using the page as a person does, and reading what is on disk without the page's help."""

import numpy as np
import pandas as pd
from playwright.sync_api import expect


def press(page, *keys):
    """Returns when all that the keys set off is done and drawn."""
    for key in keys:
        page.keyboard.press(key)
    page.evaluate("""async () => {
        const { act } = await import("./state.js");
        await new Promise((resolve) => act(resolve));
        await new Promise(requestAnimationFrame);
    }""")


def at_clip_start(page):
    """Let the clip play to its end, and go back to its first frame. Returns its recording and that frame."""
    press(page)
    expect(page.locator("#advice")).to_contain_text("labels the whole clip")
    last = frame(page)
    press(page, "j", "j", "j", "ArrowRight")
    assert frame(page) < last
    return page.locator("#recordings").input_value(), frame(page)


def open_recording(page, name):
    press(page)
    page.locator("#recordings").select_option(name)
    press(page)
    assert frame(page) == 0


def frame(page):
    return int(page.locator("#frame").inner_text())


def saved(page):
    press(page)
    expect(page.locator("#saved")).to_have_text("All saved")


def stored(data, video, seconds, use="truth"):
    """For "watched" and each behaviour, the numbers of the frames that the table gives it, from the frames' times."""
    lines, seconds = pd.read_parquet(data / "labels.parquet"), np.asarray(seconds)
    frames = {}
    for line in lines[(lines.video == video) & (lines.use == use) & (lines.kind != "unscored")].itertuples():
        inside = np.flatnonzero((seconds > line.start - 1e-4) & (seconds < line.end - 1e-4))
        frames.setdefault(line.label if line.kind == "bout" else "watched", set()).update(inside.tolist())
    return frames


def between(first, last):
    return set(range(first, last + 1))
