from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from ssm_hf.cli import app
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.inference import result
from ssm_hf.inference.detector import Detector
from ssm_hf.preparing.prepare import prepare
from ssm_hf.processing.processor import ReadyMadeProcessor
from ssm_hf.shards.store import Shards
from ssm_hf.workflows.predict import predict
from tests.builders import scores_of, tiny_model
from tests.recording_builders import processor_for, walk, write_dlc, write_video
from tests.score_builders import Echo, foresight, one_hot, runs
from tests.study_builders import Hindsight

CLASSES = ("background", "=SUM(A1)", "$\\frac{ rear$")
LABELS = runs((0, 7), (1, 10), (2, 5), (0, 6), (1, 4))


def echo(fps=4):
    """Switches at once, so that its bouts are exactly the labels that it is shown."""
    rule = {"threshold": 0.5, "anticipation_thresholds": [0.5], "on_rows": 1, "off_rows": 1}
    description = Description(CLASSES, fps, {"scores": 6}, background_class=0)
    return Echo(description, [2], events=dict.fromkeys(CLASSES, rule))


def save_features(path, labels=LABELS):
    path.parent.mkdir(exist_ok=True)
    np.save(path, 0.75 * foresight(one_hot(labels, 3), (0, 2)).reshape(len(labels), -1))
    return path


@pytest.fixture(scope="module")
def pose(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pose")
    path = write_dlc(folder / "cageDLC_resnet50_cageJan1shuffle1_100.csv", walk(60))
    processor = processor_for([path], fps=30)
    model = tiny_model(Description(CLASSES, processor.fps, processor.streams, 0, extractor=processor.extractor))
    model.save_pretrained(folder / "model")
    return path, processor, model


def test_tables_hold_the_scores_bouts_and_totals(tmp_path):
    out = predict(echo(), save_features(tmp_path / "007.npy"), tmp_path / "out", live=True).folder
    scores = pd.read_csv(out / "scores" / "007.csv")
    assert scores["time"].tolist() == [(row + 1) / 4 for row in range(len(LABELS))]
    assert scores["'=SUM(A1)"].tolist() == (0.75 * (LABELS == 1)).tolist()
    assert scores["'=SUM(A1) +0.5s"].tolist()[:-2] == (0.75 * (LABELS[2:] == 1)).tolist()
    assert (out / "bouts.csv").read_text().splitlines() == [
        "video,start,end,label,duration,score",
        "007,1.75,4.25,'=SUM(A1),2.5,0.75",
        "007,4.25,5.5,$\\frac{ rear$,1.25,0.75",
        "007,7.0,8.0,'=SUM(A1),1.0,0.75",
    ]
    assert (out / "totals.csv").read_text().splitlines()[:2] == [
        "video,label,bouts,total_seconds,share,mean_seconds,first_start,measured_seconds,unmeasured_seconds",
        "007,'=SUM(A1),2,3.5,0.4375,1.75,1.75,8.0,0.0",
    ]
    assert all(Image.open(out / name).width > 1000 for name in ("ethogram.png", "timelines/007.png"))


@pytest.mark.parametrize("fps", [3, 29.97])
def test_prepare_reads_the_bouts_back_row_for_row_even_of_a_quiet_video(tmp_path, fps):
    videos = {"007": LABELS, "quiet": 0 * LABELS}
    for name, labels in videos.items():
        save_features(tmp_path / "in" / f"{name}.npy", labels)
    prediction = predict(echo(fps), tmp_path / "in", tmp_path / "out", live=True)
    assert prediction.totals["bouts"].tolist() == [2, 1, 0, 0]
    prepare(tmp_path / "in", tmp_path / "data", labels=tmp_path / "out" / "bouts.csv", fps=fps)
    shards = Shards.open(tmp_path / "data")
    read = {v.name: [shards.description.classes[i] for i in shards.targets(v).argmax(1)] for v in shards.videos}
    assert read == {name: [CLASSES[i] for i in labels] for name, labels in videos.items()}


def test_of_many_classes_the_best_five_are_written(tmp_path, monkeypatch):
    monkeypatch.setattr(result, "MAX_FULL_CLASSES", 8)
    model, features = tiny_model(num_labels=30), np.random.default_rng(0).normal(size=(9, 6)).astype(np.float16)
    np.save(tmp_path / "v.npy", features)
    table = pd.read_csv(predict(model, tmp_path / "v.npy", tmp_path / "out").folder / "scores" / "v.csv")
    expected = scores_of(model, features).anticipation[:, 1]
    assert table["label 2 +1s"].tolist() == [f"LABEL_{i}" for i in np.argsort(-expected)[:, 1]]
    assert table["score 5 +1s"].to_numpy() == pytest.approx(np.sort(expected)[:, -5], abs=1e-6)


def test_the_command_takes_a_pose_file_as_it_is_and_labels_the_video_beside_it(pose, tmp_path):
    path, processor, model = pose
    with pytest.raises(InputError, match="--video needs the video 'cage'"):
        predict(model, path, tmp_path / "out", video=True)
    write_video(path.with_name("cage.mp4"))
    arguments = [path.with_name("model"), path.parent, "--out", tmp_path / "out", "--video"]
    assert CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False).exit_code == 0
    written = pd.read_csv(tmp_path / "out" / "scores" / "cage.csv").to_numpy()[:, 1:4]
    assert written == pytest.approx(scores_of(model, processor.process(path).features).detection, abs=1e-5)
    assert (tmp_path / "out" / "videos" / "cage.mp4").is_file()


def test_tracks_that_are_mostly_missing_get_a_warning(pose, tmp_path, caplog):
    predict(pose[2], write_dlc(tmp_path / "dark.csv", walk(30, missing=0.9)), tmp_path / "out")
    assert "of it is missing" in caplog.text


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((9, 5)), "width 5"),
        (np.full((9, 6), np.nan), "NaN"),
        (np.full((9, 6), 1e6), "float16"),
        (np.zeros((0, 6)), "empty"),
        (np.array([[{}]]), "pickled"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_left(tmp_path, array, cause):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(InputError, match=rf"bad\.npy.*{cause}"):
        predict(echo(), tmp_path / "bad.npy", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.npy"]


def test_input_that_the_model_cannot_take_is_refused(pose, tmp_path):
    with pytest.raises(InputError, match="no such file or folder"):
        predict(echo(), tmp_path / "nothing.npy", tmp_path / "out")
    with pytest.raises(InputError, match="no file that the model can use"):
        predict(echo(), tmp_path, tmp_path / "out")
    with pytest.raises(InputError, match="is pose tracks"):
        predict(echo(), pose[0], tmp_path / "out")
    with pytest.raises(InputError, match="--fps"):
        predict(echo(), save_features(tmp_path / "v.npy"), tmp_path / "out", fps=30)


def test_overwrite_replaces_only_what_predict_wrote(tmp_path):
    path, out = save_features(tmp_path / "in" / "v.npy"), tmp_path / "out"
    predict(echo(), path, out)
    with pytest.raises(InputError, match="already exists"):
        predict(echo(), path, out)
    with pytest.raises(InputError, match="replace the input"):
        predict(echo(), path, path.parent, overwrite=True)
    predict(echo(), path.rename(path.with_name("w.npy")), out, overwrite=True)
    assert [path.name for path in (out / "scores").iterdir()] == ["w.csv"]


@pytest.mark.parametrize("name", ["videos/cage.mp4", "scores/mine.csv", "corrected.xlsx", "to_check.csv"])
def test_overwrite_keeps_what_a_user_added_or_filled_in(tmp_path, name):
    path, own = save_features(tmp_path / "v.npy"), tmp_path / "out" / name
    predict(echo(), path, tmp_path / "out")
    own.parent.mkdir(exist_ok=True)
    own.write_text("a day's work")
    with pytest.raises(InputError, match=f"{own.name}.*would be lost"):
        predict(echo(), path, tmp_path / "out", overwrite=True)
    assert own.read_text() == "a day's work"


class GappyProcessor(ReadyMadeProcessor):
    """Nothing was measured in a row whose first number is negative."""

    def process_cages(self, source, fps=None):
        cages = super().process_cages(source, fps)
        return {cage: replace(rows, measured=rows.features[:, 0] >= 0) for cage, rows in cages.items()}


def predict_with_gaps(folder, videos, **options):
    """`videos` hold the labels of each recording by name, with -1 for a row that was not measured."""
    for name, labels in videos.items():
        path = save_features(folder / "in" / f"{name}.npy", np.maximum(labels, 0))
        np.save(path, np.where(labels[:, None] < 0, [-1, 0.6, 0.4, 0, 0, 0], np.load(path)))
    detector = Detector(echo())
    detector.processor = GappyProcessor(fps=4, streams={"scores": 6})
    return predict(detector, folder / "in", folder / "out", live=True, **options)


GAPPY = {"a": runs((0, 2), (1, 8), (-1, 12), (1, 4), (2, 6)), "quiet": runs((0, 8), (-1, 4)), "dark": runs((-1, 6))}


def test_unmeasured_time_is_in_no_total_and_goes_back_to_prepare_unscored(tmp_path):
    prediction = predict_with_gaps(tmp_path, GAPPY)
    totals = prediction.totals.set_index(["video", "label"])
    columns = ["bouts", "total_seconds", "share", "measured_seconds", "unmeasured_seconds"]
    assert totals.loc[("a", CLASSES[1]), columns].tolist() == [2, 3, 0.6, 5, 3]
    assert totals.loc["dark", "share"].isna().all() and "Unmeasured: 5.5 s" in str(prediction)
    assert set(prediction.bouts["label"]) == set(CLASSES[1:])
    scores = pd.read_csv(prediction.folder / "scores" / "a.csv", index_col="time")
    assert scores.isna().all(axis=1).tolist() == (GAPPY["a"] < 0).tolist() and scores.index[-1] == 8
    for line in prediction.to_check.itertuples():
        assert (GAPPY[line.video][round(4 * line.start) : round(4 * line.end)] >= 0).all()

    # Read like this the files have no gap, so only bouts.csv can tell of them.
    shards = Shards.open(prepare(tmp_path / "in", tmp_path / "data", labels=prediction.folder / "bouts.csv", fps=4))
    ids = np.array([CLASSES.index(name) for name in shards.description.classes])
    targets = {video.name: shards.targets(video) for video in shards.videos}
    read = {name: np.where((each < 0).all(axis=1), -1, ids[each.argmax(1)]).tolist() for name, each in targets.items()}
    assert read == {name: labels.tolist() for name, labels in GAPPY.items() if name != "dark"}


@pytest.mark.parametrize("bin_seconds", [0.25, 1.3, 2, 100])
def test_bins_hold_what_counting_short_moments_gives(tmp_path, bin_seconds):
    out = predict_with_gaps(tmp_path, {"a": GAPPY["a"]}, bin_seconds=bin_seconds).folder
    table = pd.read_csv(out / "totals_by_bin.csv").query("label == @CLASSES[2]")
    moments, size = GAPPY["a"].repeat(5), round(20 * bin_seconds)  # Twenty a second.
    bins = [moments[start : start + size] for start in range(0, len(moments), size)]
    assert table["bin_start"].tolist() == pytest.approx(np.arange(len(bins)) * bin_seconds)
    assert table["bin_end"].iloc[-1] == 8
    assert table["bouts"].tolist() == [int(index == 130 // size) for index in range(len(bins))]
    assert table["total_seconds"].tolist() == pytest.approx([(each == 2).sum() / 20 for each in bins])
    assert table["unmeasured_seconds"].tolist() == pytest.approx([(each < 0).sum() / 20 for each in bins])
    shares = [np.mean(each[each >= 0] == 2) if (each >= 0).any() else np.nan for each in bins]
    assert table["share"].tolist() == pytest.approx(shares, abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("bin_seconds", [0, -5, 0.1, np.nan, np.inf])
def test_a_bin_that_is_no_length_is_refused(tmp_path, bin_seconds):
    with pytest.raises(InputError, match=r"--bin.*at least one row \(0.25 s\)"):
        predict(echo(), save_features(tmp_path / "v.npy"), tmp_path / "out", bin_seconds=bin_seconds)


def test_live_gives_the_live_bouts(tmp_path):
    path, detector = save_features(tmp_path / "v.npy"), Hindsight(echo(), {"v": [(3, 9, 2)]})
    assert predict(detector, path, tmp_path / "a").bouts["start"].tolist() == [0.75]
    assert predict(detector, path, tmp_path / "b", live=True).bouts["start"].tolist() == [1.75, 4.25, 7]


def test_what_to_check_favours_the_rare_class_and_is_spread_over_recordings(tmp_path):
    labels = np.tile(runs((0, 200), (1, 180), (2, 12)), 8)
    for name in "ab":
        save_features(tmp_path / "in" / f"{name}.npy", labels)
    table = pd.read_csv(predict(echo(), tmp_path / "in", tmp_path / "out", live=True).folder / "to_check.csv")
    assert list(table) == ["video", "start", "end", "label", "guess", "doubt"] and table["label"].isna().all()
    for line in table.itertuples():
        (label,) = set(labels[round(4 * line.start) : round(4 * line.end)])
        assert (line.guess.lstrip("'"), line.doubt) == (CLASSES[label], 0.25 * bool(label))
    assert len(table) == 50 and table["guess"].nunique() == 3 and (table["guess"] == CLASSES[2]).sum() > 12
    assert table["video"].value_counts().min() > 15
    assert not table.duplicated(["video", "start"]).any()
