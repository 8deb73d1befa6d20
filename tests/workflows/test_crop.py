"""The oracle for a crop is a lossless video of that part of the picture alone."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ssm_hf
from ssm_hf.cli import app
from ssm_hf.errors import InputError
from ssm_hf.formats.video import VideoReader, open_video
from ssm_hf.live import live_stream
from ssm_hf.processing.crops import Crop, parse_crops
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.shards.folds import subject_of
from ssm_hf.shards.provenance import digests
from ssm_hf.shards.store import Shards
from tests.builders import scores_of, tiny_model
from tests.lab_builders import HEADER, marked_rows, prepare_lab, write_rows
from tests.live.builders import Case, assert_same_readings, field, run
from tests.recording_builders import moving_square, processor_for, walk, write_dlc, write_video

FPS = 8
CAGES = {"left": moving_square(16, 48, 40), "right": moving_square(32, 56, 40)[::-2]}
BOXES = {"left": (0, 6, 48, 40), "right": (50, 2, 56, 40)}
FLAGS = ["--crop", "left=0,6,48,40", "--crop", "right=50,2,56,40"]
RACK = np.random.default_rng(0).integers(0, 255, (16, 48, 108, 3), np.uint8)
for cage, (x, y, width, height) in BOXES.items():
    RACK[:, y : y + height, x : x + width] = CAGES[cage]
LABELS = [("rack_left", 0, 1, "groom"), ("rack_right", 1, 2, "rear")]


def film(path, pictures, **options):
    path.parent.mkdir(exist_ok=True)
    return write_video(path, pictures, FPS, lossless=True, **options)


def prepared(folder, video, rows, header=HEADER, **options):
    labels = write_rows(folder / "labels.csv", [header, *rows])
    return Shards.open(ssm_hf.prepare(video.parent, folder / "data", labels=labels, streams="flow", **options))


def features(shards):
    return {video.name: shards.features(video) for video in shards.videos}


@pytest.fixture(scope="module")
def rack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rack")
    path = film(folder / "videos" / "rack.mp4", RACK)
    alone = {cage: film(folder / f"{cage}.mp4", pictures) for cage, pictures in CAGES.items()}
    plain = processor_for([path], streams=["flow"])
    shards = prepared(folder, path, LABELS, crop=BOXES)
    model = tiny_model(shards.description)
    model.save_pretrained(folder / "model")
    cases = {cage: Case(file, model, plain.process(file).features) for cage, file in alone.items()}
    return SimpleNamespace(folder=folder, path=path, shards=shards, model=model, cases=cases, plain=plain)


def assert_result(result, case):
    np.testing.assert_allclose(result.detection, scores_of(case.model, case.features).detection, atol=1e-6)


def test_each_cage_is_prepared_as_a_recording_of_its_own(rack):
    assert features(rack.shards).keys() == {"rack_left", "rack_right"}
    for cage, case in rack.cases.items():
        np.testing.assert_array_equal(features(rack.shards)[f"rack_{cage}"], case.features)
    assert marked_rows(rack.shards, "rack_left") == {"groom": [0, 1, 2, 3]}
    assert marked_rows(rack.shards, "rack_right") == {"rear": [4, 5, 6, 7]}
    left, right = rack.shards.videos
    assert subject_of(left) != subject_of(right)
    assert digests(rack.shards, left).isdisjoint(digests(rack.shards, right))


def test_a_cage_is_known_again_after_its_box_has_moved(rack, tmp_path):
    moved = prepared(tmp_path, rack.path, LABELS, crop={"left": (1, 6, 47, 40)})
    known = {video.name for video in rack.shards.videos if digests(rack.shards, video) & digests(moved, *moved.videos)}
    assert known == {"rack_left"}


def test_subjects_and_splits_name_cages(rack, tmp_path):
    rows = [("rack.mp4", 0, 1, "groom", "Left"), ("rack.mp4", 1, 2, "rear", "right"), ("rack.mp4", 0, 2, "rear", "top")]
    rows += [("rack.mp4", 0.5, 1, "unscored", "")]
    splits = write_rows(tmp_path / "splits.csv", [("video", "split"), ("rack_left", "train"), ("rack_right", "test")])
    shards = prepared(tmp_path, rack.path, rows, (*HEADER, "subject"), crop=BOXES, splits=splits)
    assert {video.name: video.split for video in shards.videos} == {"rack_left": "train", "rack_right": "test"}
    assert marked_rows(shards, "rack_left") == {"groom": [0, 1, 2, 3]}
    assert marked_rows(shards, "rack_right") == {"rear": [4, 5, 6, 7]}
    assert (shards.targets(shards.split("test")[0])[2:4] < 0).all()
    with pytest.raises(InputError, match="row 3: 'rear' is in no cage"):
        rows = [rows[0], ("rack.mp4", 1, 2, "rear", "")]
        prepared(tmp_path / "again", rack.path, rows, (*HEADER, "subject"), crop=BOXES)


def test_predict_takes_the_models_cages_and_its_bouts_go_back_through_prepare(rack, tmp_path):
    # With two classes and no background, even an untrained model gives bouts.
    classes = ["groom", "rear"]
    model = tiny_model(replace(rack.shards.description, classes=classes, background_class=None))
    out = ssm_hf.predict(model, rack.path, tmp_path / "out", video=True).folder
    bouts = pd.read_csv(out / "bouts.csv")
    for cage, case in rack.cases.items():
        scores = pd.read_csv(out / "scores" / f"rack_{cage}.csv")
        replace(case, model=model).assert_scores(scores[classes].to_dict("records"))
        with open_video(out / "videos" / f"rack_{cage}.mp4") as video:
            shown = next(video.frames()).rgb()[:40].mean(-1)
        assert np.abs(shown - CAGES[cage][0].mean(-1)).mean() < 6
    arguments = ["prepare", rack.path.parent, tmp_path / "data", "--labels", out / "bouts.csv", "--streams", "flow"]
    assert CliRunner().invoke(app, [*map(str, arguments), *FLAGS], catch_exceptions=False).exit_code == 0
    again = Shards.open(tmp_path / "data")
    for name in ("rack_left", "rack_right"):
        seconds = bouts[bouts["video"] == name].groupby("label")["duration"].sum().to_dict()
        assert seconds and {label: len(rows) / 4 for label, rows in marked_rows(again, name).items()} == seconds


def test_a_video_is_decoded_once_for_all_cages(rack, monkeypatch):
    decodings, frames = [], VideoReader.frames
    monkeypatch.setattr(VideoReader, "frames", lambda reader: decodings.append(reader) or frames(reader))
    results = ssm_hf.Detector(rack.model)(rack.path)
    assert [result.name for result in results] == ["rack_left", "rack_right"]
    assert len(decodings) == 1


def test_one_crop_is_the_models_default_and_can_be_overruled(rack, tmp_path):
    shards = prepared(tmp_path, rack.path, [("rack", 0, 1, "groom"), ("rack", 1, 2, "rear")], crop=BOXES["left"])
    detector, (left, right) = ssm_hf.Detector(tiny_model(shards.description)), rack.cases.values()
    assert_result(detector(rack.path), left)
    assert_result(detector(rack.path, crop="50,2,56,40"), right)
    assert_result(detector(right.path, crop="none"), right)
    assert_result(detector(left.features), left)
    np.testing.assert_array_equal(detector.processor.process(rack.path).features, left.features)
    left.assert_scores(field(run(detector, rack.path), "detection"))
    with pytest.raises(InputError, match="frames of 56×48, but the model's crops are for 108×48"):
        detector(film(tmp_path / "other.mp4", RACK[:, :, :56]))
    for other in (rack.shards.description, replace(shards.description, extractor=rack.plain.extractor)):
        assert not shards.description.feature_differences(other)


def test_what_takes_one_recording_refuses_several_cages(rack):
    with pytest.raises(InputError, match=r"several cages for this model \(left, right\)"):
        stored_processor(rack.shards.description).process(rack.path)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_box_is_in_the_picture_as_a_player_shows_it(rack, tmp_path, mirrored):
    stored = np.rot90(RACK[:, :, ::-1] if mirrored else RACK, -1, (1, 2))
    path = film(tmp_path / "phone.mp4", stored, rotation=90, mirrored=mirrored)
    for result, case in zip(ssm_hf.Detector(rack.model)(path, crop=BOXES), rack.cases.values(), strict=True):
        assert_result(result, case)


def test_stream_gives_each_cage_its_offline_scores(rack):
    flags = [flag.replace("left", "a").replace("right", "b") for flag in FLAGS]
    printed = CliRunner().invoke(app, ["stream", str(rack.folder / "model"), str(rack.path), *flags]).stdout
    lines = [*map(json.loads, printed.splitlines()), *run(rack.model, {"one": rack.path, "two": rack.path})]
    for names, case in zip(("a one_left two_left", "b one_right two_right"), rack.cases.values(), strict=True):
        for name in names.split():
            own = [line for line in lines if line.get("source") == name]
            assert (own[0]["type"], own[-1]["type"]) == ("start", "end")
            case.assert_scores(field(own, "detection"))


def test_a_live_detector_follows_cages_across_a_saved_state(rack, tmp_path):
    first, state = ssm_hf.LiveDetector(rack.model, fps=FPS), tmp_path / "state.safetensors"
    first.step(RACK[0], source="gone")
    readings = [reading for picture in RACK[:7] for reading in first.step(picture)]
    first.remove("gone")
    first.save_state(state)
    second = ssm_hf.LiveDetector(rack.model, fps=FPS, crop=dict(reversed(BOXES.items())))
    second.load_state(state)
    readings += [reading for picture in RACK[7:] for reading in second.step(picture)]
    for cage, case in rack.cases.items():
        case.assert_scores([reading.detection for reading in readings if reading.source == cage])
    with pytest.raises(InputError, match=r"other named crops \(left, right\)"):
        ssm_hf.LiveDetector(rack.model, crop="none").load_state(state)


def test_a_pause_is_given_up_in_every_cage(rack, monkeypatch):
    def readings(pictures, crop):
        clock = SimpleNamespace(perf_counter=lambda: 0.0)
        monkeypatch.setattr(live_stream, "time", clock)
        detector = ssm_hf.LiveDetector(rack.model, fps=FPS, realtime=True, crop=crop)
        for index, picture in enumerate(pictures):
            clock.perf_counter = lambda index=index: index / FPS + 100 * (index > 7)
            yield from detector.step(picture)

    together = list(readings(RACK, None))
    assert len(together) < 40 and together[-1].seconds > 100
    for cage, pictures in CAGES.items():
        assert_same_readings([each for each in together if each.source == cage], list(readings(pictures, "none")))


@pytest.mark.parametrize(
    "given", ["1,2,30,40", " 1, 2, 30, 40 ", "(1 2 30 40)", "1;2;30.0;40", (1, 2, 30, 40), np.array([1, 2, 30, 40])]
)
def test_spellings_of_a_box(given):
    assert parse_crops(given) == (Crop("", 1, 2, 30, 40),)
    assert parse_crops({"käfig-1": given}) == (Crop("käfig-1", 1, 2, 30, 40),)


@pytest.mark.parametrize(
    ("crop", "cause"),
    [
        ("60,0,49,48", "60,0,49,48 reaches outside its frames of 108×48"),
        ({"a": (0, 0, 9, 9), "b": (0, 1, 9, 48)}, "b=0,1,9,48 reaches outside"),
        ("0,0,9", "write X,Y,W,H"),
        ((0, 0, 0.5, 0.5), "whole pixels"),
        ("-1,0,9,9", "0 or more"),
        ("0,0,0,9", "8 pixels or more"),
        ("a/b=0,0,9,9", "a name must be"),
        (["a=0,0,9,9", "A=9,9,9,9"], "two crops are called 'A'"),
        (["a=0,0,9,9", "9,9,9,9"], "each needs a name"),
        (["a=0,0,9,9", "b=0,0,9,9"], "the same box"),
    ],
)
def test_a_bad_crop_is_refused_before_any_row_is_made(rack, tmp_path, monkeypatch, crop, cause):
    monkeypatch.setattr("ssm_hf.processing.rows.RowMaker.add", None)
    for command in (
        lambda: prepared(tmp_path, rack.path, [(name, 0, 1, "groom") for name in ("rack", "rack_a")], crop=crop),
        lambda: ssm_hf.predict(rack.model, rack.path, tmp_path / "out", crop=crop),
        lambda: run(rack.model, rack.path, crop=crop),
        lambda: ssm_hf.LiveDetector(rack.model, fps=FPS, crop=crop).step(RACK[0]),
    ):
        with pytest.raises(InputError, match=cause):
            command()
    assert not (tmp_path / "out").exists() and not (tmp_path / "data").exists()


def test_videos_must_agree_in_size_and_cages_differ_in_name(rack, tmp_path):
    film(tmp_path / "videos" / "a.mp4", RACK)
    path, rows = film(tmp_path / "videos" / "a_b.mp4", CAGES["left"]), [(name, 0, 1, "groom") for name in ("a", "a_b")]
    with pytest.raises(InputError, match=r"108×48 in a\.mp4, 48×40 in a_b\.mp4"):
        prepared(tmp_path, path, rows, crop="0,0,9,9")
    crop = ["b_c=0,0,9,9", "c=9,9,9,9"]
    with pytest.raises(InputError, match="both have a cage called 'a_b_c'"):
        ssm_hf.predict(rack.model, path.parent, tmp_path / "out", crop=crop)
    with pytest.raises(InputError, match="Two streams would be called 'a_b_c'"):
        run(rack.model, {"a": path, "a_b": path}, crop=crop)


def test_only_video_is_cropped(rack, tmp_path):
    pose, rows = Case.of(write_dlc(tmp_path / "a.csv", walk(30)), fps=25), rack.cases["left"].features
    np.save(tmp_path / "rows.npy", rows)
    for kind, command in (
        ("a sensor table", lambda: prepare_lab(tmp_path / "lab", [("a", 0, 1, "groom")], crop=BOXES)),
        ("pose tracks", lambda: ssm_hf.predict(pose.model, pose.path, tmp_path / "out", crop=BOXES)),
        ("pose tracks", lambda: ssm_hf.LiveDetector(pose.model, crop=BOXES)),
        ("ready-made", lambda: ssm_hf.Detector(rack.model)(rows, crop=BOXES)),
        ("ready-made", lambda: run(rack.model, tmp_path / "rows.npy", crop=BOXES)),
    ):
        with pytest.raises(InputError, match=f"--crop applies only to videos, and not to {kind}"):
            command()
    rack.cases["left"].assert_scores(field(run(rack.model, tmp_path / "rows.npy"), "detection"))


@pytest.mark.parametrize("name", ["right", "a/b"])
def test_a_checkpoints_crops_are_checked_like_a_users(rack, name):
    description = rack.shards.description
    left, right = description.extractor["crops"]
    with pytest.raises(InputError, match=r"config\.json: extractor: crops"):
        stored_processor(
            replace(description, extractor=description.extractor | {"crops": [left | {"name": name}, right]})
        )
