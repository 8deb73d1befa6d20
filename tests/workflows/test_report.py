"""`evaluate --out`, on simulated recordings whose truth and predictions the tests know."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix, f1_score, precision_recall_fscore_support

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.inference.detector import Detector
from ssm_hf.shards.label_table import Line
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Shards
from ssm_hf.shards.writer import LabelledRecording, write_shards
from ssm_hf.workflows.evaluate import evaluate
from tests.builders import tiny_model
from tests.comparing import oracle
from tests.lab_builders import HEADER, prepare_lab, write_rows
from tests.score_builders import Echo, one_hot, runs
from tests.study_builders import Hindsight

CLASSES = ("background", "=1+1", "<img src=x onerror=\"document.title='ran'\">", "{{ 7 * 7 }}")
AT_ONCE = {"threshold": 0.5, "anticipation_thresholds": [0.5], "on_rows": 1, "off_rows": 1}


def case(folder, truth, hindsight, live, groups=None, measured=None, **fields):
    """A detector and shards. Each of the first three holds [rows, classes] for each recording, by name."""
    description = Description(CLASSES, 4, {"scores": 8}, background_class=0, **fields)
    videos = [
        LabelledRecording(
            name,
            np.tile(live[name], 2).astype(np.float32).copy,
            RowLabels.from_targets(targets),
            "test",
            (groups or {}).get(name),
            (measured or {}).get(name),
        )
        for name, targets in truth.items()
    ]
    spans = {name: RowLabels.from_targets(active).spans() for name, active in hindsight.items()}
    detector = Hindsight(Echo(description, [2], events=dict.fromkeys(CLASSES, AT_ONCE)), spans)
    return detector, Shards.open(write_shards(folder / "data", description, videos))


def read(out, name):
    return pd.read_csv(out / f"{name}.csv").replace({f"'{CLASSES[1]}": CLASSES[1]})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Twelve recordings of six animals. Rows 10 to 19 of each are unscored, and 40 to 49 unmeasured."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    names = ["<b>first<b>", *(f"v{index:02}" for index in range(1, 12))]
    labels = {"human": {name: rng.integers(4, size=rng.integers(15, 40)).repeat(5) for name in names}}
    for view, lateness in (("hindsight", 0), ("live", 2)):
        wrong = {name: (rng.random(len(true) // 5) < 0.3).repeat(5) for name, true in labels["human"].items()}
        labels[view] = {name: np.roll((true + wrong[name]) % 4, lateness) for name, true in labels["human"].items()}
    dense = [{name: one_hot(each, 4) for name, each in own.items()} for own in labels.values()]
    for targets in dense[0].values():
        targets[10:20] = -1
    measured = {name: np.arange(len(true)) // 10 != 4 for name, true in labels["human"].items()}
    groups = {name: f"rat {index // 2}" for index, name in enumerate(names)}
    report = evaluate(*case(folder, *dense, groups, measured), out=folder / "out")
    scored = {
        scorer: {name: np.delete(each, np.r_[10:20, 40:50]) for name, each in own.items()}
        for scorer, own in labels.items()
    }
    return SimpleNamespace(out=folder / "out", report=report, scored=scored)


@pytest.mark.parametrize("view", ["hindsight", "live"])
def test_scikit_learn_gets_the_written_figures_from_the_written_rows(study, view):
    rows = read(study.out, "rows")
    columns = ["row_precision", "row_recall", "row_f1"]

    def scores(lines):
        return precision_recall_fscore_support(
            lines["human"], lines[view], sample_weight=lines["rows"], average="binary", zero_division=np.nan
        )[:3]

    for name, keys in (("classes", ["label"]), ("recording_classes", ["video", "label"])):
        written = read(study.out, name).query("scorer == @view").set_index(keys).sort_index()[columns]
        expected = [scores(lines) for _, lines in rows.groupby(keys)]
        np.testing.assert_allclose(written, expected, atol=1e-6)
    summary = read(study.out, "summary").set_index("scorer").loc[view]
    assert summary[columns].tolist() == pytest.approx(np.mean([scores(x) for _, x in rows.groupby("label")], 0), 1e-5)
    for key in ("row_f1", "bout_f1", "time_error_per_recording", "time_error", "found", "false"):
        assert study.report["bouts"][view][key] == pytest.approx(summary[key], abs=1e-6)


@pytest.mark.parametrize("view", ["hindsight", "live"])
def test_rows_and_confusion_hold_the_scored_rows_and_no_others(study, view):
    true, predicted = (np.concatenate(list(study.scored[scorer].values())) for scorer in ("human", view))
    rows = read(study.out, "rows").query("label == @CLASSES[2]")
    assert rows["human"].repeat(rows["rows"]).tolist() == (true == 2).tolist()
    assert rows[view].repeat(rows["rows"]).tolist() == (predicted == 2).tolist()
    matrix = read(study.out, "confusion").query("scorer == @view").pivot(index="true", columns="predicted")["rows"]
    np.testing.assert_array_equal(matrix.loc[CLASSES, CLASSES].fillna(0), confusion_matrix(true, predicted))
    by_recording = read(study.out, "recordings").query("scorer == @view").set_index("video")["row_f1"]
    one = study.scored["human"]["v03"], study.scored[view]["v03"]
    assert by_recording["v03"] == pytest.approx(f1_score(*one, labels=[1, 2, 3], average="macro"), abs=1e-6)


def test_bout_f1_follows_from_the_written_bouts(study):
    bouts = read(study.out, "bouts")
    true, live = (bouts[bouts["scorer"] == scorer] for scorer in ("human", "live"))
    pairs = true.merge(live, on=["video", "label"])
    shared = pairs[["end_x", "end_y"]].min(axis=1) - pairs[["start_x", "start_y"]].max(axis=1)
    matched = (shared / (pairs["duration_x"] + pairs["duration_y"] - shared) > 0.5).sum()
    assert 0 < study.report["bouts"]["live"]["bout_f1"] == pytest.approx(2 * matched / (len(true) + len(live)))


def test_totals_agree_with_scipy_and_their_interval_draws_whole_animals(study):
    line = read(study.out, "totals").set_index(["scorer", "label"]).loc["hindsight", CLASSES[3]]
    true, model = (np.array([(v == 3).sum() / 4 for v in study.scored[s].values()]) for s in ("human", "hindsight"))
    lengths = np.array([len(each) for each in study.scored["human"].values()])
    assert line["correlation"] == pytest.approx(stats.pearsonr(true, model).statistic, abs=1e-5)
    assert line["share_correlation"] == pytest.approx(stats.pearsonr(true / lengths, model / lengths)[0], abs=1e-5)
    assert line["bias_seconds"] == pytest.approx(np.mean(model - true), abs=1e-5)
    assert line["upper_limit_seconds"] == pytest.approx(np.mean(model - true) + 1.96 * stats.tstd(model - true), 1e-5)
    by_animal = (model - true).reshape(6, 2).mean(axis=1)
    interval = stats.bootstrap([by_animal], np.mean, method="percentile", rng=1).confidence_interval
    assert [line["bias_seconds_low"], line["bias_seconds_high"]] == pytest.approx(interval, abs=0.15)


def test_each_measure_of_a_study_is_compared_with_the_humans(study):
    bouts, values = read(study.out, "bouts"), read(study.out, "recording_measures").fillna({"next": ""})
    recordings = read(study.out, "recordings").drop_duplicates("video")
    seconds = recordings.set_index("video")["scored_seconds"] + 5
    gaps = pd.DataFrame({"start": [2.5, 10], "end": [5, 12.5], "label": "unscored"})
    for (video, label), own in values.groupby(["video", "label"]):
        for scorer in ("human", "hindsight"):
            lines = pd.concat([bouts[(bouts["video"] == video) & (bouts["scorer"] == scorer)], gaps])
            frames = oracle.Frames(lines, CLASSES[1:], 4, seconds[video])
            theirs = oracle.measures([frames], label, seconds.median())
            theirs["latency_seconds", ""] = frames.latency(label)[0]
            ours = own.replace({"next": {f"'{CLASSES[1]}": CLASSES[1]}}).set_index(["measure", "next"])[scorer]
            np.testing.assert_allclose(ours[list(theirs)], list(theirs.values()), atol=1e-6)
    for line in read(study.out, "measures").fillna({"next": ""}).itertuples():
        own = values[(values[["label", "measure", "next"]] == [line.label, line.measure, line.next]).all(axis=1)]
        true, found = own[["human", line.scorer]].dropna().to_numpy().T
        theirs = len(true), stats.pearsonr(true, found)[0], np.mean(found - true), np.median(np.abs(found - true))
        assert (line.recordings, line.correlation, line.bias, line.median_error) == pytest.approx(theirs, abs=1e-4)


def test_errors_that_cancel_are_told_with_the_worst_recordings_and_the_time_that_was_scored(tmp_path):
    truth = {name: one_hot(runs((1, 20), (0, 40)), 4) for name in "abc"}
    guess = {name: one_hot(runs((1, n), (0, 60 - n)), 4) for name, n in (("a", 20), ("b", 35), ("c", 5))}
    truth["a"][50:] = -1
    truth["b"][56:, 2] = -1
    scores = evaluate(*case(tmp_path, truth, guess, guess), out=tmp_path / "o")["bouts"]["hindsight"]
    assert (scores["time_error_per_recording"], scores["time_error"]) == (0.5, 0)
    text = " ".join(re.sub("<.*?>", "", (tmp_path / "o/report.html").read_text()).split())
    for sentence in (
        "error of total time 50.0% per recording, or 0.0% pooled",
        "lowest F1 of rows: c (40.0%), b (72.7%), a (100.0%).",
        "(27.5 s) was scored as background",
        "(2.5 s) was left out",
        "In 1.0 s, only some of the classes were scored",
    ):
        assert sentence in text


def test_many_recordings_of_few_animals_give_no_interval(tmp_path):
    truth = {f"v{index}": one_hot(runs((0, index + 1), (1, 5)), 4) for index in range(8)}
    evaluate(*case(tmp_path, truth, truth, truth, {name: str(int(name[1]) % 2) for name in truth}), out=tmp_path / "o")
    assert read(tmp_path / "o", "summary")["row_f1_low"].isna().all()
    assert "There are no intervals" in (tmp_path / "o" / "report.html").read_text()


def test_overlapping_labels_are_confused_only_where_they_are_wrong(tmp_path):
    truth = {"v": np.int8([[0, 1, 1, 0]] * 7 + [[0, 1, 0, -1]] * 4)}
    guess = {"v": np.int8([[0, 1, 1, 0]] * 4 + [[0, 1, 0, 1]] * 2 + [[0, 1, 0, 0]] + [[0, 1, 1, 1]] * 4)}
    evaluate(*case(tmp_path, truth, guess, guess, multi_label=True), out=tmp_path / "out")
    cells = read(tmp_path / "out", "confusion").query("scorer == 'live'")
    found = {(CLASSES.index(c.true), CLASSES.index(c.predicted)): c.rows for c in cells.itertuples()}
    assert found == {(1, 1): 11, (2, 2): 4, (2, 3): 2, (2, 0): 1, (0, 2): 4}


def test_other_raters_stand_beside_the_model_on_the_time_that_they_scored(tmp_path):
    truth = {name: one_hot(runs((0, 4), (1, 8), (0, 4), (1, 8)), 4) for name in "ab"}
    guess = {name: one_hot(runs((0, 4), (1, 8), (0, 12)), 4) for name in "ab"}
    detector, shards = case(tmp_path, truth, guess, guess)
    lines = [("a", 0, 4, "watched", None, "Ann"), ("a", 2, 3, "bout", CLASSES[1], "Ann")]
    lines += [("a", 0, 1, "bout", "other", "Ann"), ("b", 0, 6, "watched", None, "Bo")]
    for line in [*lines, ("elsewhere", 0, 1, "bout", CLASSES[1], "Cy")]:
        shards.lines.setdefault(line[0], []).append(Line(*line, "other rater"))
    evaluate(detector, shards, out=tmp_path / "out")
    table = read(tmp_path / "out", "raters")
    assert table["scorer"].tolist() == ["rater 2", "hindsight", "live", "rater 3", "hindsight", "live"]
    assert table["row_f1"].tolist() == pytest.approx([2 / 3, 1, 1, 0, 2 / 3, 2 / 3], abs=1e-6)
    assert "Beside other raters" in (tmp_path / "out" / "report.html").read_text()


def test_a_rater_with_the_same_times_agrees_in_every_row(tmp_path):
    times = np.sort(np.random.default_rng(0).uniform(0, 10, 20)).round(3).reshape(-1, 2).tolist()
    lines = [("a", start, end, "rear", rater) for start, end in times for rater in ("one", "twin")]
    shards = prepare_lab(tmp_path, write_rows(tmp_path / "t.csv", [(*HEADER, "rater"), *lines]), rater="one")
    evaluate(Detector(tiny_model(shards.description)), shards, split="train", out=tmp_path / "out")
    assert read(tmp_path / "out", "raters")["row_f1"][0] == 1
    assert "These figures flatter" in (tmp_path / "out" / "report.html").read_text()


def test_a_report_replaces_only_a_report(tmp_path):
    truth = {"v": one_hot([0, 1, 1], 4)}
    scored = case(tmp_path, truth, truth, truth)
    evaluate(*scored, out=tmp_path / "out")
    with pytest.raises(InputError, match="already exists"):
        evaluate(*scored, out=tmp_path / "out")
    evaluate(*scored, out=tmp_path / "out", overwrite=True)
    with pytest.raises(InputError, match="not written by evaluate"):
        evaluate(*scored, out=tmp_path / "data", overwrite=True)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_stands_alone_fits_a_phone_and_keeps_names_as_text(study):
    from playwright.sync_api import sync_playwright

    assert "'=1+1" in (study.out / "classes.csv").read_text()
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((study.out / "report.html").as_uri())
        text = page.inner_text("body")
        assert all(name in text for name in (*CLASSES, "<b>first<b>")) and not page.locator("img").count()
        assert len(requests) == 1 and page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.locator("circle").count() == 2 * 12 * 3
        assert f"F1 of bouts {100 * study.report['bouts']['hindsight']['bout_f1']:.1f}%" in page.inner_text(".methods")

        page.locator(".scroll").evaluate_all("all => all.forEach(table => table.scrollLeft = 1000)")
        lefts = page.locator("th[scope]").evaluate_all("all => all.map(th => th.getBoundingClientRect().left)")
        assert min(lefts) >= 0
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = false)")
        assert page.locator("details").first.bounding_box()["height"] < 50
        page.emulate_media(media="print")
        assert page.locator("details").first.bounding_box()["height"] > 500
