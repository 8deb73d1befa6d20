import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from ssm_hf.cli import app
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.inference import result
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import Shards
from ssm_hf.workflows.predict import predict
from tests.builders import scores_of, tiny_model
from tests.recording_builders import processor_for, walk, write_dlc, write_video
from tests.score_builders import Echo, foresight, one_hot, runs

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
    out = predict(echo(), save_features(tmp_path / "007.npy"), tmp_path / "out").folder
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
        "video,label,bouts,total_seconds,share,mean_seconds,first_start",
        "007,'=SUM(A1),2,3.5,0.4375,1.75,1.75",
    ]
    assert all(Image.open(out / name).width > 1000 for name in ("ethogram.png", "timelines/007.png"))


@pytest.mark.parametrize("fps", [3, 29.97])
def test_prepare_reads_the_bouts_back_row_for_row_even_of_a_quiet_video(tmp_path, fps):
    videos = {"007": LABELS, "quiet": 0 * LABELS}
    for name, labels in videos.items():
        save_features(tmp_path / "in" / f"{name}.npy", labels)
    prediction = predict(echo(fps), tmp_path / "in", tmp_path / "out")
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
    (out / "corrected.xlsx").touch()
    with pytest.raises(InputError, match=r"corrected\.xlsx.*would be lost"):
        predict(echo(), path, out, overwrite=True)
    (out / "corrected.xlsx").unlink()
    predict(echo(), path.rename(path.with_name("w.npy")), out, overwrite=True)
    assert [path.name for path in (out / "scores").iterdir()] == ["w.csv"]
