import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ssm_hf import InputError, evaluate, predict
from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording, write_shards
from tests.comparing.builders import arms, compared, methods, random_lines, read
from tests.score_builders import Echo, one_hot

LABELS = ["<img src=x onerror=\"document.title='ran'\">", "=1+1 $x^$ {{ 7 * 7 }} ../" + "long" * 20]
CONDITIONS = ["<b>a</b> & $\\frac", "-1+2"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    conditions = arms(6, 6).assign(**{"<i>arm": np.repeat(CONDITIONS, 6), "animal": [*range(6), *range(2, 8)]})
    conditions.to_csv(folder / "arms.csv", index=False)
    random_lines(dict.fromkeys(conditions["video"], 90), LABELS).to_csv(folder / "labels.csv", index=False)
    command = ["compare", *(folder / name for name in ("labels.csv", "out")), "--conditions", folder / "arms.csv"]
    command = [sys.executable, "-X", "importtime", "-m", "ssm_hf", *command, "--by", "<i>arm", "--seconds", "90"]
    return folder / "out", subprocess.run(command, capture_output=True, text=True, check=True)


def test_the_command_writes_every_figure_twice_without_torch(run):
    out, process = run
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "pandas" in imported and not imported & {"torch", "transformers"} and "report.html" in process.stdout
    figures = sorted((out / "figures").glob("*.svg"))
    assert len(figures) == 12 and all(Image.open(path.with_suffix(".png")).width >= 700 for path in figures)
    texts = {text for path in figures for text in ElementTree.parse(path).getroot().itertext()}
    assert set(CONDITIONS) <= texts
    assert ",'-1+2," in (out / "means.csv").read_text() and "\n'=1+1" in (out / "means.csv").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_stands_alone_fits_a_phone_prints_and_keeps_names_as_text(run):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((run[0] / "report.html").as_uri())
        assert all(name in page.inner_text("body") for name in (*LABELS, *CONDITIONS, "<i>arm"))
        assert page.inner_text(".methods") == (run[0] / "methods.txt").read_text(encoding="utf-8").strip()
        assert page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth > 0)") == [True] * 12
        assert len(requests) == 1 and page.evaluate("document.documentElement.scrollWidth") == 360
        cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).length"
        assert page.locator(".card .scroll").evaluate_all(cut_off) == 0
        page.set_viewport_size({"width": 700, "height": 1000})
        page.emulate_media(media="print")
        assert page.locator(".scroll, html").evaluate_all(cut_off) == 0 and page.pdf().startswith(b"%PDF")


@pytest.mark.usefixtures("no_figures")
def test_predictions_keep_their_totals_and_show_their_agreement_and_tracking(tmp_path):
    description = Description(("background", "dig", "rear", "never"), 3, {"scores": 8}, background_class=0)
    rng, conditions, detector, recordings = np.random.default_rng(0), arms(5, 5), Detector(Echo(description, [2])), []
    (tmp_path / "rows").mkdir()
    for name in conditions["video"]:
        true = rng.integers(3, size=rng.integers(20, 40)).repeat(5)
        rows = np.tile(one_hot(np.where(rng.random(len(true) // 5).repeat(5) < 0.2, 1, true), 4), 2).astype(np.float32)
        np.save(tmp_path / "rows" / name, rows)
        recordings.append(LabelledRecording(name, rows.copy, RowLabels.from_targets(one_hot(true, 4)), "test"))
    evaluate(detector, write_shards(tmp_path / "data", description, recordings), out=tmp_path / "report")
    totals = predict(detector, tmp_path / "rows", tmp_path / "results").totals
    quality = pd.read_csv(tmp_path / "results/recordings.csv").assign(missing_share=np.arange(10) / 100)
    quality[::-1].to_csv(tmp_path / "results/recordings.csv", index=False)

    result = compared(tmp_path, tmp_path / "results", conditions, validation=tmp_path / "report")
    values = read(result, "recordings")
    for measure, column in (("share", "share"), ("bout_seconds", "mean_seconds"), ("latency_seconds", "first_start")):
        np.testing.assert_allclose(values.loc[values["measure"] == measure, "value"], totals[column], atol=1e-4)
    np.testing.assert_allclose(
        read(result, "quality")[["missing_share", "missing_share_worst"]], [[0.02, 0.04], [0.07, 0.09]]
    )
    agreement = pd.read_csv(tmp_path / "report/measures.csv").iloc[0]
    assert f"in 10 recordings: r = {agreement['correlation']:.2f}" in result.page.read_text(encoding="utf-8")
    doubts = re.findall(r'note caution">Against a human([^<]*)', result.page.read_text(encoding="utf-8"))
    assert ": unknown, since no recording had a value from both." in doubts
    assert any("no correlation can be given; bias +0.0" in each for each in doubts)
    assert "detected automatically" in methods(result) and "No measure was corrected" in methods(result)
    with pytest.raises(InputError, match="is a report"):
        compared(tmp_path, tmp_path / "report", conditions)
