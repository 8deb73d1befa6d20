"""Photograph the labelling page for the README: python -m scripts.screenshot_label RAT_SOCIAL docs/images/label.png

The data set's own labels stand in for a user's, on the clips that the queue offers.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from playwright.sync_api import expect, sync_playwright

import ssm_hf
from scripts.screenshot_demo import open_chromium

ROUNDS, CLIPS, SPOT_CHECKS = 5, 40, 120


def answers(clips: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """The table of one who watches these clips and sees the true bouts."""
    pairs = truth.merge(clips, on="video", suffixes=("", "_clip"))
    start, end = pairs[["start", "start_clip"]].max(axis=1), pairs[["end", "end_clip"]].min(axis=1)
    bouts = pairs.assign(start=start, end=end)[end > start]
    return pd.concat([clips.assign(label="background"), bouts])[["video", "start", "end", "label"]]


def label_some(data: Path, truth: pd.DataFrame) -> None:
    with ssm_hf.Labeller.open(data, behaviours=sorted(set(truth["label"])), seed=0) as labeller:
        labeller.add(answers(labeller.spot_checks(SPOT_CHECKS), truth), spot_check=True)
        for _ in range(ROUNDS):
            labeller.add(answers(labeller.suggest(CLIPS), truth))
            labeller.refit()


def main(rat_social: str, picture: str, video: str = "rat46", seconds: str = "259") -> None:
    source, middle = Path(rat_social), float(seconds)
    truth = pd.read_csv(source / "segments.csv")
    with TemporaryDirectory() as folder:
        data = ssm_hf.prepare(source / "pose", Path(folder, "rats"), splits=source / "splits.csv", fps=30)
        label_some(data, truth)
        ssm_hf.add_labels(data, answers(pd.DataFrame([{"video": video, "start": middle - 12, "end": middle}]), truth))
        with (
            ssm_hf.label(data, browser=False, wait=False) as served,
            sync_playwright() as playwright,
            open_chromium(playwright) as browser,
        ):
            page = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=2)
            page.goto(served.url)
            expect(page.locator("#scores li").first).to_be_visible(timeout=120_000)
            page.evaluate(
                """async ([video, end]) => {
                    await (await import("./clips.js")).open(video, { video, start: end - 3, end }, end - 1);
                    (await import("./zoom.js")).zoom(4);
                }""",
                [video, middle],
            )
            page.wait_for_timeout(1000)
            page.screenshot(path=picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
