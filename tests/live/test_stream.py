import copy
import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import ssm_hf
from ssm_hf import InputError, LiveDetector, Trigger
from ssm_hf.cli import app
from ssm_hf.description import Description
from ssm_hf.inference.detector import Detector
from ssm_hf.live.pipes import parse_line
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.writer import LabelledRecording, write_shards
from tests.builders import scores_of, tiny_model
from tests.live.builders import AT_ONCE, CLASSES, STORED, Case, Printed, field, run, start
from tests.recording_builders import KEYPOINTS, moving_square, walk, write_dlc

EXPORTED = STORED / "default.onnx"


@pytest.mark.parametrize("kind", ["pose", "video"])
def test_stream_gives_the_scores_of_predict(request, tmp_path, kind):
    case = request.getfixturevalue(kind)
    ssm_hf.predict(case.model, case.path, tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/scores/cage.csv")
    lines = run(case.model, case.path)
    streamed = pd.DataFrame(field(lines, "detection"))
    np.testing.assert_allclose(streamed[["groom", "rear"]], table[["groom", "rear"]], atol=2e-5)
    ahead = [[list(scores.values()) for scores in row.values()] for row in field(lines, "anticipation")]
    np.testing.assert_allclose(ahead, scores_of(case.model, case.features).anticipation, atol=2e-5)
    assert (lines[0]["type"], lines[-1]["rows"], lines[-1]["dropped_frames"]) == ("start", len(table), 0)


def onsets_of(lines):
    """The label and row of each detected onset."""
    found = [line for line in lines if line["type"] == "onset" and line["ahead_seconds"] == 0]
    return sorted((line["label"], round(10 * line["seconds"]) - 1) for line in found)


def test_stream_predict_live_and_evaluate_give_the_same_onsets(pose, tmp_path):
    path, model = write_dlc(tmp_path / "long.csv", walk(300)), copy.deepcopy(pose.model)
    model.fit_scaling(pose.features)
    on, off = np.quantile(scores_of(model, pose.features).detection, [0.7, 0.5], axis=0).tolist()
    rules = {name: {"on": on[i], "off": off[i], "off_rows": 2} for i, name in ((1, "groom"), (2, "rear"))}
    model.config.events = {name: {"detection": rule, "anticipation": [rule] * 3} for name, rule in rules.items()}
    detector = Detector(model)
    lines, result = run(detector, path), detector(path, live=True)
    onsets, bouts, classes = onsets_of(lines), result.detected, detector.description.classes
    assert len(onsets) > 3
    assert onsets == sorted((classes[i], row) for i, row in zip(bouts.class_id, bouts.start, strict=True))
    # With what was streamed as the truth, evaluate must find every bout at its first row, and nothing else.
    truth = np.array([[not active, *(name in active for name in classes[1:])] for active in field(lines, "active")])
    video = LabelledRecording("long", result.rows.features.copy, RowLabels.from_targets(truth.astype(np.int8)), "test")
    events = ssm_hf.evaluate(detector.model, write_shards(tmp_path / "data", detector.description, [video]))["events"]
    figures = [events[name] for name in ("bouts", "recall", "onset_delay_seconds", "false_alarms_per_hour")]
    assert figures == [len(onsets), 1, 0, 0]


def always_grooming(pose):
    rule, model = {"on": 1e-6, "off": 1e-7, "off_rows": 1}, copy.deepcopy(pose.model)
    model.config.events = {"groom": {"detection": rule, "anticipation": [rule] * 3}}
    return model


def test_lost_time_gives_no_onset_or_trigger_and_is_told(pose, tmp_path):
    frames = walk(200)
    frames[50:150] = np.nan
    path = write_dlc(tmp_path / "lost.csv", frames)
    model = always_grooming(pose)
    lines = run(model, path, triggers=[Trigger("groom", refractory_seconds=0), Trigger("rear", threshold=0.5)])
    assert (field(lines, "seconds", "lost"), field(lines, "seconds", "found")) == ([2.6], [6.1])
    assert not [line for line in lines if line["type"] in ("onset", "trigger") and 2 < line["seconds"] <= 6]
    assert field(lines, "active")[19] and not any(field(lines, "active")[25:60])
    assert field(lines, "measured") == [True] * 20 + [False] * 40 + [True] * 20
    assert lines[-1]["lost_seconds"] == 4
    assert len(onsets_of(lines)) == len(Detector(model)(path, live=True).detected.start)


def test_the_rats_that_vanish_raise_no_trigger(real_data):
    model = STORED.parents[2] / "model_cards/ssm-rat-social"
    lines = run(model, real_data / "cases/lost-tracking/lost_after_40s.csv", triggers=[Trigger("social")], rows=False)
    assert field(lines, "seconds", "lost") == [40.6]
    assert max(field(lines, "seconds", "onset") + field(lines, "seconds", "trigger")) <= 40


def test_no_bout_spans_a_pause_that_was_skipped(pose):
    detector = LiveDetector(always_grooming(pose))
    *_, last = (reading for frame in walk(50) for reading in detector.step(frame))
    detector.skip_to(60)
    (first,) = (reading for frame in walk(3) for reading in detector.step(frame))
    assert last.active
    assert {(each.label, each.seconds) for each in first.offsets if not each.ahead_seconds} == {
        (label, 2.6) for label in last.active
    }
    assert first.lost_seconds == 58


def test_a_limit_on_false_alarms_picks_the_rule_and_a_lack_of_foresight_is_told(pose, caplog):
    validation = {"hours": 1, "trade_off": {"1e-06": 50, "0.9999": 1}, "onsets": 20, "foreseen": 2, "baseline": 2}
    rule, model = {"on": 0.5, "off": 1e-7, "off_rows": 1, "validation": validation}, copy.deepcopy(pose.model)
    model.config.events = {"groom": {"detection": rule, "anticipation": [rule] * 3}}
    triggers = [Trigger("groom"), Trigger("groom", ahead_seconds=1)]
    fired = [field(run(model, pose.path, triggers=triggers, false_alarms=n), "seconds", "trigger") for n in (60, 2)]
    assert fired == [[0.1, 0.1], []]
    assert caplog.text.count("'groom@1': Validation showed no foresight") == 2


def test_the_start_says_which_rate_was_taken(pose, send):
    starts = [run(pose.model, "-", **options)[0] for options in ({}, {"fps": 50, "realtime": True})]
    assert [(start["source_fps"], start["timed_by"]) for start in starts] == [(25, "count"), (50, "arrival")]


def test_a_trigger_given_as_text_or_a_refractory_time_alone_gets_a_clear_message(pose):
    for triggers in ("groom@1", ["groom@1"]):
        with pytest.raises(InputError, match=r"Pass \[ssm_hf.Trigger.parse\('groom@1'\)\]"):
            LiveDetector(pose.model, triggers)
    error = CliRunner().invoke(app, ["stream", str(EXPORTED), "-", "--refractory", "5"]).exception
    assert str(error).startswith("--refractory: sets when a trigger fires")


def test_the_python_step_answers_on_a_rows_last_frame(pose):
    detector = LiveDetector(pose.model)
    steps = [detector.step(keypoints) for keypoints in walk(120)]
    assert [frame for frame, readings in enumerate(steps) if readings][:4] == [2, 4, 7, 9]
    pose.assert_scores(reading.detection for readings in steps for reading in readings)


def test_untimed_frames_go_on_from_where_a_pause_ended(pose):
    detector = LiveDetector(pose.model)
    detector.step(walk(1)[0])
    detector.skip_to(60)
    assert [reading.row for keypoints in walk(5) for reading in detector.step(keypoints)] == [600, 601]


def test_keypoints_with_the_animals_second_are_refused(pose):
    with pytest.raises(InputError, match=r"Put the animals first: \(2, 4, 3\)"):
        LiveDetector(pose.model).step(walk(1)[0].swapaxes(0, 1))


def test_the_python_step_takes_timed_pictures_from_a_reused_buffer(video):
    detector, readings = LiveDetector(video.model), []
    buffer = np.empty_like(moving_square()[0])
    for index, picture in enumerate(moving_square(61)):
        buffer[:] = picture
        readings += detector.step(buffer, seconds=1000 + index / 30)
    video.assert_scores(reading.detection for reading in readings)
    with pytest.raises(InputError, match="does not follow"):
        detector.step(buffer, seconds=5)
    with pytest.raises(InputError, match="uint8 RGB"):
        detector.step(buffer / 255, seconds=1003)
    with pytest.raises(InputError, match="needs a time"):
        detector.step(buffer)


def test_a_line_may_name_its_points_in_any_order(pose, send):
    frames = walk(120).reshape(120, 2, -1, 3).tolist()
    send(json.dumps([dict(sorted(zip(KEYPOINTS, body, strict=True))) for body in frame]) for frame in frames)
    pose.assert_scores(field(run(pose.model, "-"), "detection"))


def test_standard_input_takes_raw_keypoints_or_a_video_models_rows(pose, video, send):
    send(json.dumps(frame.tolist()) for frame in walk(120))
    pose.assert_scores(field(run(pose.model, "-"), "detection"))
    send(" ".join(map(str, row.tolist())) for row in video.features)
    sys.stdin.seek(0)
    video.assert_scores(field(run(video.model, "-"), "detection"))


@pytest.mark.parametrize("line", ["1.5,,2\n", "1.5 nan  2\r\n", "1,5;NA;2\n", "1.5\t\t2\n", "[[1.5, null], [2]]\n"])
def test_lines_may_be_spelled_in_the_usual_ways(line):
    np.testing.assert_array_equal(parse_line(line, "input"), [1.5, np.nan, 2])


@pytest.mark.parametrize("realtime", [False, True])
@pytest.mark.parametrize(
    ("line", "cause"),
    [("1,2,3", "has 3 values.*16 or 24"), ("x,y", "'x' is not a number"), ("{a", "is not valid JSON")],
)
def test_a_bad_line_is_named(pose, send, line, cause, realtime):
    send(["1 " * 24, "", line])
    with pytest.raises(InputError, match=f"line 3: {cause}"):
        run(pose.model, "-", realtime=realtime)


@pytest.mark.parametrize("value", [np.inf, -3e38, 1e9])
@pytest.mark.parametrize("kind", ["sensors", "rows", "default", "paper", "default.onnx"])
def test_one_saturated_value_does_not_end_a_stream(tmp_path, send, kind, value):
    if kind == "sensors":
        pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=[*"xyz"]).to_csv(
            tmp_path / "a.csv", index=False
        )
        model, width, frames = Case.of(tmp_path / "a.csv", fps=50).model, 3, 50
    else:
        model = (
            tiny_model(Description(CLASSES, 10, {"x": 6}, 0), change_input=True) if kind == "rows" else STORED / kind
        )
        width, frames = Detector.from_pretrained(model).processor.width, 10
    values = np.ones((frames, width))
    values[3, 0] = value
    np.save(tmp_path / "rows.npy", values)
    send(" ".join(map(str, frame)) for frame in values)
    lines = run(model, "-" if kind in ("sensors", "rows") else tmp_path / "rows.npy")
    assert [sum(row.values()) > 0 for row in field(lines, "detection")] == [True] * 10


def test_a_source_that_cannot_be_read_ends_alone(pose, tmp_path, monkeypatch):
    out = Printed()
    with (tmp_path / "only for writing").open("w") as file, pytest.raises(InputError, match="input: cannot be read"):
        monkeypatch.setattr(sys, "stdin", file)
        ssm_hf.stream(pose.model, {"bad": "-", "good": pose.path}, out=out)
    pose.assert_scores(field(out.lines, "detection"))


def test_a_trigger_calls_back_and_prints_before_its_row(pose):
    calls = []
    lines = run(pose.model, pose.path, triggers=[AT_ONCE(callback=calls.append)])
    assert [(call.label, call.seconds) for call in calls] == [("groom", 0.1)]
    assert (lines[1]["type"], lines[1]["label"], lines[1]["seconds"]) == ("trigger", "groom", 0.1)
    assert not field(run(pose.model, pose.path, rows=False), "row")


def test_what_a_stream_keeps_does_not_grow(pose):
    processor = Detector(pose.model).processor
    maker, sizes = processor.new_maker("test"), []
    for second, frames in enumerate(walk(25 * 30).reshape(30, 25, -1, 3)):
        maker.add(processor.frames(second + np.arange(25) / 25, frames, second + 1))
        list(maker.rows_until(second + 1))
        sizes.append(len(pickle.dumps(maker)))
    assert sizes[-1] <= sizes[2] + 8


def test_an_exported_model_gives_the_same_scores_without_torch():
    out, errors = start(EXPORTED, STORED / "mouse.csv", "--trigger", "walk@1", "--threshold", "1e-9").communicate()
    assert "Traceback" not in errors
    lines = [json.loads(line) for line in out.splitlines()]
    expected = Detector.from_pretrained(STORED / "default")
    scores = scores_of(expected.model, expected.processor.process(STORED / "mouse.csv").features).detection
    np.testing.assert_allclose([list(row.values()) for row in field(lines, "detection")], scores, atol=1e-4)
    assert field(lines, "ahead_seconds", "trigger") == [1]


@pytest.mark.parametrize("kind", ["pose", "sensors", "rows"])
@pytest.mark.parametrize("lost", ["every value", "one value", "a lone NaN"])
def test_frames_of_nan_are_unmeasured_and_end_no_source(pose, tmp_path, send, kind, lost):
    model, frames = pose.model, walk(75).reshape(75, -1)
    if kind == "sensors":
        frames = np.random.default_rng(0).normal(size=(75, 3))
        pd.DataFrame(frames, columns=[*"xyz"]).to_csv(tmp_path / "a.csv", index=False)
        model = Case.of(tmp_path / "a.csv", fps=25).model
    elif kind == "rows":
        model, frames = tiny_model(Description(CLASSES, 10, {"x": 6}, 0)), np.random.default_rng(0).normal(size=(30, 6))
    a_second = len(frames) // 3
    frames[a_second : 2 * a_second, : 1 if lost == "one value" else None] = np.nan
    given = frames.tolist()
    if lost == "a lone NaN":
        given[a_second : 2 * a_second] = [None] * a_second
    send(map(json.dumps, given))
    lines, detector = run(model, "-", triggers=[AT_ONCE(refractory_seconds=0)]), LiveDetector(model)
    readings = [reading for frame in given for reading in detector.step(frame)]
    assert field(lines, "measured") == [reading.measured for reading in readings]
    assert np.isfinite([list(row.values()) for row in field(lines, "detection")]).all() and len(readings) == 30
    if lost != "one value" or kind == "rows":
        assert field(lines, "measured") == [True] * 10 + [False] * 10 + [True] * 10
        assert field(lines, "seconds", "trigger") == [0.1, 2.1]


def test_a_file_of_rows_may_start_with_nan(pose, tmp_path):
    np.save(tmp_path / "rows.npy", np.where(np.arange(48)[:, None] < 2, np.nan, pose.features))
    lines = run(pose.model, tmp_path / "rows.npy", triggers=[AT_ONCE()])
    assert (field(lines, "measured"), field(lines, "seconds", "trigger")) == ([False] * 2 + [True] * 46, [0.3])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--reconnect 5", "only to a camera or a URL"),
        ("--trigger walk:end --refractory 5", "does not apply to LABEL:end"),
        ("--trigger walk --threshold 0.5 --false-alarms 10", "Give only one"),
        ("--trigger walk --threshold 0.5 --trigger rear --threshold 0.9", "--threshold: is given 2 times"),
        ("--device cuda", "--device: does not apply"),
        ("--revision main", "--revision: does not apply"),
        ("--crop 0,0,9,9", "only to videos"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(options, cause):
    error = CliRunner().invoke(app, ["stream", str(EXPORTED), str(STORED / "mouse.csv"), *options.split()]).exception
    assert isinstance(error, InputError) and cause in str(error)
