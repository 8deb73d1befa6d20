"""A pose model beside another tracker, another skeleton, and tracks that are no animal."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st

import ssm_hf
from ssm_hf import Detector, InputError, LiveDetector, Shards
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.pose.disturbing import CHANCES, Disturber, names_a_side
from ssm_hf.training.retracking import Copies
from tests.builders import QUICK_TRAINING, tiny_model
from tests.lab_builders import HEADER, write_rows
from tests.recording_builders import KEYPOINTS, processor_for, walk, write_dlc

SETTINGS = QUICK_TRAINING | {"max_steps": 30, "eval_steps": 30, "stem_branches": 1, "memory_rows": 0, "track_copies": 1}
THEIRS, MAPPING = ("tail_base", "ear", "snout", "Neck", "hip"), "nose=snout,tail=tail_base"
POINTS = walk(600, seed=9, missing=0.05)


def prepare(folder, write=write_dlc):
    (folder / "pose").mkdir()
    for seed in range(4):
        write(folder / "pose" / f"m{seed}.csv", walk(600, seed=seed, missing=0.05))
    labels = write_rows(folder / "labels.csv", [HEADER, *((f"m{seed}", 1, 19, "walk") for seed in range(4))])
    return ssm_hf.prepare(folder / "pose", folder / "data", labels=labels, fps=30)


def as_theirs(path, points, names=THEIRS):
    return write_dlc(path, points[:, :, [3, 1, 0, 1, 2][: len(names)]], names)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    return ssm_hf.train(prepare(folder), folder / "model", settings=SETTINGS)


def spoiled(how):
    points = POINTS.copy()
    if how == "jumpy posture":
        points[..., :2] = np.random.default_rng(0).uniform(0, 600, points[..., :2].shape)
    else:
        points[:, :, 3] = np.nan
    return points


def test_likelihoods_change_no_score_and_like_tracks_are_familiar(model, tmp_path):
    detector = Detector.from_pretrained(model)
    own, less_sure = (detector(write_dlc(tmp_path / f"{k}.csv", POINTS * [1, 1, k])) for k in (1, 0.6))
    np.testing.assert_array_equal(own.detection, less_sure.detection)
    assert (own.quality["unfamiliar_seconds"], len(own.bouts)) == (0, 1)


@pytest.mark.parametrize("cause", ["jumpy posture", "no tail"])
def test_what_the_model_cannot_judge_is_named_and_gives_no_bout_or_trigger(model, cause, tmp_path):
    path, out = write_dlc(tmp_path / "a.csv", spoiled(cause)), io.StringIO()
    prediction = ssm_hf.predict(model, path, tmp_path / "out")
    (line,) = pd.read_csv(tmp_path / "out" / "recordings.csv").itertuples()
    assert prediction.bouts.empty and line.unfamiliar_seconds > 19 and cause in line.differs
    summary = ssm_hf.stream(model, path, triggers=[ssm_hf.Trigger.parse("walk")], out=out)
    said = next(line for line in map(json.loads, out.getvalue().splitlines()) if line["type"] == "unfamiliar")
    assert (summary.triggers, said["seconds"] < 0.5, cause.split()[1] in str(said["differs"])) == (0, True, True)


def test_a_stream_that_is_saved_half_way_doubts_the_rows_that_predict_doubts(model, tmp_path):
    points = np.concatenate([POINTS[:150], spoiled("jumpy posture")[:150], POINTS[:150]])
    first, second = LiveDetector(model), LiveDetector(model)
    readings = [reading for frame in points[:170] for reading in first.step(frame)]
    first.save_state(tmp_path / "state")
    second.load_state(tmp_path / "state")
    readings += [reading for frame in points[170:] for reading in second.step(frame)]
    unfamiliar = Detector.from_pretrained(model)(write_dlc(tmp_path / "a.csv", points)).judgement.unfamiliar
    assert [bool(reading.unfamiliar) for reading in readings] == unfamiliar.tolist()
    assert unfamiliar[[40, 90]].tolist() == [False, True]


def test_rows_of_any_kind_in_other_units_are_unscored_until_the_scaling_is_fitted_to_them(model):
    detector = Detector.from_pretrained(model)
    rows = 30 * Shards.open(model.parent / "data").features(Shards.open(model.parent / "data").videos[0])
    assert detector(rows).in_gaps.all()
    detector.model.fit_scaling(rows.astype(float))
    assert not Detector(detector.model)(rows).in_gaps.any()


def test_a_report_gives_each_recordings_quality(model, tmp_path):
    ssm_hf.evaluate(model, model.parent / "data", out=tmp_path / "report")
    assert pd.read_csv(tmp_path / "report" / "quality.csv")["missing_share"][0] == pytest.approx(0.05, abs=0.02)
    assert "What differs" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")


def test_other_names_and_further_points_give_the_same_scores(model, tmp_path):
    detector, path = Detector.from_pretrained(model), as_theirs(tmp_path / "theirs.csv", POINTS[:90])
    expected = detector(write_dlc(tmp_path / "ours.csv", POINTS[:90])).detection
    np.testing.assert_array_equal(detector(path, keypoints=MAPPING).detection, expected)
    live = LiveDetector(model, keypoints={"nose": "snout", "tail": "tail_base"})
    names = ("snout", "neck", "hip", "tail_base")
    frames = [[{"ear": (1, 2), **dict(zip(names, body, strict=True))} for body in frame] for frame in POINTS[:90]]
    scores = [list(reading.detection.values()) for frame in frames for reading in live.step(frame)]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    with pytest.raises(InputError, match="must name its points"):
        live.step(POINTS[0])


@pytest.mark.parametrize(
    ("keypoints", "cause"),
    [
        (None, "lacks nose, tail.*--keypoints MODEL=FILE"),
        ("snout=nose", "has no keypoint 'snout'"),
        ("nose", "as in nose=snout"),
        ("nose=snout,tail=snout", "twice"),
        ("nose=beak,tail=tail_base", "lacks beak"),
    ],
)
def test_a_skeleton_that_does_not_fit_is_refused(model, keypoints, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        Detector.from_pretrained(model)(as_theirs(tmp_path / "a.csv", POINTS[:30]), keypoints=keypoints)


def test_fine_tuning_to_a_skeleton_without_one_point_keeps_the_input_layer(model, tmp_path):
    data = prepare(tmp_path, lambda path, points: as_theirs(path, points, THEIRS[:4]))
    settings = {"max_steps": 1, "learning_rate": 0, "window_rows": 48, "track_copies": 1}
    tuned = ssm_hf.train(data, tmp_path / "tuned", start_from=model, keypoints=MAPPING, settings=settings)
    old, new = (Detector.from_pretrained(each) for each in (model, tuned))
    assert new.model.stem.branches[0].projection.weight.equal(old.model.stem.branches[0].projection.weight)
    without_hip = POINTS * np.array([1, 1, np.nan, 1])[:, None]
    result = new(as_theirs(tmp_path / "a.csv", POINTS, THEIRS[:4]))
    np.testing.assert_allclose(result.detection, old(write_dlc(tmp_path / "b.csv", without_hip)).detection, atol=1e-5)
    assert not result.in_gaps.any()
    assert ssm_hf.evaluate(tuned, data)["videos"] == 1


def test_copies_differ_from_the_rows_and_are_left_out_without_tracks(model, tmp_path, caplog):
    shards = Shards.open(shutil.copytree(model.parent / "data", tmp_path / "data"))
    copies, again = (Copies(shards, shards.videos, 3, 1500, seed=0) for _ in range(2))
    own, *others = (copies.features(shards.videos[1], copy, 0, 200) for copy in range(1 + copies.count))
    assert [0.5 < np.corrcoef(own.ravel(), each.ravel())[0, 1] < 1 for each in others] == [True, True]
    np.testing.assert_array_equal(again.features(shards.videos[1], 2, 0, 200), others[1])
    shutil.rmtree(tmp_path / "data" / "tracks")
    with caplog.at_level("INFO"):
        assert Copies(shards, shards.videos, 3, 1500, seed=0).count == 0
    assert "no pose tracks" in caplog.text


def test_a_mirror_swaps_left_and_right(tmp_path, monkeypatch):
    for name in CHANCES:
        monkeypatch.setitem(CHANCES, name, float(name == "mirror"))
    points = walk(30, 1, missing=0)
    processor = processor_for([write_dlc(tmp_path / "a.csv", points, ("nose", "Ear_L", "Ear_R", "tail"))], fps=30)
    piece = processor.frames(np.arange(30) / 30, points[:, 0], 1)
    mirrored = Disturber(processor, True, np.random.default_rng(0))(piece)
    np.testing.assert_array_equal(mirrored.values, points[:, 0, [0, 2, 1, 3]])
    assert [names_a_side(name) for name in ("Turn left", "paw_R", "rear", "fighting")] == [True, True, False, False]


@given(st.integers(0, 999), st.sampled_from([0, 0.5, 1]), st.sampled_from([1, 2, 40]))
def test_a_disturbed_stretch_keeps_its_start_and_its_end(model, seed, missing, frames):
    processor = stored_processor(Shards.open(model.parent / "data").description)
    piece = processor.frames(np.arange(frames) / 30, walk(frames, missing=missing).reshape(frames, -1, 3), frames / 30)
    changed = Disturber(processor, True, np.random.default_rng(seed))(piece)
    assert (changed.seconds[0], changed.until_seconds) == (0, frames / 30)
    assert changed.values.shape[1:] == (2 * len(KEYPOINTS), 3) and np.diff(changed.seconds).max(initial=0) < 0.101


def test_a_model_that_is_tuned_on_another_order_of_points_takes_live_arrays_in_that_order(model, tmp_path):
    order = [0, 2, 1, 3]
    data = prepare(tmp_path, lambda path, points: write_dlc(path, points[:, :, order], [KEYPOINTS[i] for i in order]))
    tuned = ssm_hf.train(data, tmp_path / "tuned", start_from=model, settings={"max_steps": 1, "window_rows": 48})
    live, frames = LiveDetector(tuned), walk(600, seed=0, missing=0.05)[:60, :, order]
    scores = [list(reading.detection.values()) for frame in frames for reading in live.step(frame)]
    np.testing.assert_allclose(
        scores, Detector.from_pretrained(tuned)(tmp_path / "pose/m0.csv").detection[:20], atol=1e-4
    )


def test_a_model_that_read_likelihoods_is_tuned_without_them_and_keeps_its_other_inputs(model, tmp_path):
    description = Shards.open(model.parent / "data").description
    before = description.streams["posture"]
    streams = {"posture": before, "visibility": 7} | description.streams
    old = tiny_model(replace(description, streams=streams, extractor=description.extractor | {"version": 1}))
    settings = {"max_steps": 1, "learning_rate": 0, "window_rows": 48}
    new = Detector.from_pretrained(
        ssm_hf.train(model.parent / "data", tmp_path / "new", start_from=old, settings=settings)
    )
    assert (new.processor.version, new.description.streams) == (2, description.streams)
    weights = old.stem.branches[0].projection.weight
    assert new.model.stem.branches[0].projection.weight.equal(weights[:, np.r_[:before, before + 7 : weights.shape[1]]])


def test_a_rare_class_that_is_far_from_all_else_is_familiar_and_alarms_are_scored_as_they_would_fire(tmp_path):
    rng, labels = np.random.default_rng(0), np.zeros(20_000, int)
    labels[900:908] = 1
    features = [rng.normal(size=(len(labels), 3)) + 12 * labels[:, None] for _ in range(3)]
    data = Dataset.from_dict({"features": features, "labels": [np.array(["background", "fall"])[labels].tolist()] * 3})
    model = ssm_hf.train(data, tmp_path / "model", fps=4, settings=SETTINGS | {"max_steps": 1, "track_copies": 0})
    detector = Detector.from_pretrained(model)
    assert not detector(rng.normal(size=(1000, 3)) + 12 * labels[:1000, None]).in_gaps.any()
    rule = {"on": 1e-9, "off": 1e-10, "off_rows": 1}
    detector.model.config.events = {"fall": {"detection": rule, "anticipation": [rule] * 3}}
    far_off = Dataset.from_dict({"features": [features[0][890:920] - 99], "labels": [labels[890:920].tolist()]})
    assert ssm_hf.evaluate(detector.model, far_off)["events"]["recall"] == 0
