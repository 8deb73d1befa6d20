import numpy as np
import pytest

import ssm_hf
from ssm_hf import InputError, LiveDetector, Trigger
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.runtime import Batch
from ssm_hf.live.sources import name_sources
from tests.builders import tiny_model
from tests.live.builders import AT_ONCE, STORED, Printed, as_lines, assert_same_readings, field, run
from tests.recording_builders import moving_square, walk, write_dlc


def alone(model, triggers, frames, **options):
    detector = LiveDetector(model, triggers, **options)
    return [reading for frame in frames for reading in detector.step(frame)]


@pytest.mark.parametrize("name", ["default", "default.onnx"])
def test_sixteen_uneven_streams_together_give_what_each_gives_alone(name):
    model, triggers, rng = (
        Detector.from_pretrained(STORED / name),
        [Trigger("walk", threshold=0.3)],
        np.random.default_rng(0),
    )
    tracks = {f"cage{n}": walk(rng.integers(15, 45), keypoints=3, seed=n) for n in range(16)}
    joins, paces = ({name: rng.uniform(*span) for name in tracks} for span in ((0, 30), (0.3, 1)))
    detector, left, readings = LiveDetector(model, triggers), {name: list(t) for name, t in tracks.items()}, []
    for tick in range(400):
        due = [name for name in left if tick >= joins[name] and rng.random() < paces[name]]
        readings += detector.step_many({name: left[name].pop(0) for name in due})
        for name in (name for name in due if not left[name]):
            detector.remove(name)
            del left[name]
    assert detector.sources == () and any(reading.fired for reading in readings)
    assert all(event.source == each.source for each in readings for event in each.fired + each.onsets + each.offsets)
    for name, frames in tracks.items():
        assert_same_readings([each for each in readings if each.source == name], alone(model, triggers, frames))


def test_one_command_follows_several_files_and_outlives_one_that_fails(pose, tmp_path, send):
    short, out = write_dlc(tmp_path / "cage 2.csv", walk(50, seed=1)), Printed()
    np.save(tmp_path / "rows.npy", pose.features)
    send([*as_lines(walk(13)).splitlines(), "x"])
    sources = [f"left={pose.path}", short, tmp_path / "rows.npy", "broken=-"]
    with pytest.raises(InputError, match="line 14"):
        ssm_hf.stream(pose.model, sources, out=out)
    own = {
        name: [line for line in out.lines if line.get("source") == name] for name in field(out.lines, "source", "end")
    }
    assert [name for name in own if name != "broken"] == ["cage_2", "rows", "left"]
    pose.assert_scores(field(own["left"], "detection"))
    pose.assert_scores(field(own["rows"], "detection"))
    assert field(own["cage_2"], "seconds", "onset") == field(run(pose.model, short), "seconds", "onset")
    assert "not a number" in own["broken"][-1]["error"] and out.lines[-1]["rows"] == 48 + 20 + 48 + 5


def test_sources_are_named_as_given_or_after_themselves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dose=5.csv").touch()
    given = ["a=0", 1, "dose=5.csv", "rtsp://lab:secret@camera/?channel=1", "b=-"]
    assert [source.name for source in name_sources(given)] == ["a", "camera1", "dose_5", "source4", "b"]
    for sources, cause in ((["a/x.csv", "b/x.csv"], "called 'x'"), (["a=-", "b=-"], "only one"), ([], "no source")):
        with pytest.raises(InputError, match=cause):
            name_sources(sources)


def test_a_name_cannot_forge_a_line_on_the_serial_port(pose):
    with pytest.raises(InputError, match="name must be"):
        LiveDetector(pose.model).step(walk(1)[0], source="a\nb")


@pytest.mark.parametrize(("kind", "cut"), [("pose", 1), ("pose", 61), ("pose", 78), ("video", 26)])
def test_a_restored_stream_goes_on_exactly(request, tmp_path, kind, cut):
    model, frames = request.getfixturevalue(kind).model, walk(120) if kind == "pose" else moving_square()
    if kind == "pose":
        frames[70:90] = np.nan
    triggers, fps = [AT_ONCE(), Trigger("rear", refractory_seconds=3)], 25
    first, second = (LiveDetector(model, triggers, fps=fps) for _ in range(2))
    before = [each for frame in frames[:cut] for each in first.step_many({"a": frames[0], "b": frame})]
    first.save_state(tmp_path / "state")
    second.step(frames[0], source="c")
    second.load_state(tmp_path / "state")
    after = [each for frame in frames[cut:] for each in second.step(frame, source="b")]
    assert_same_readings(
        [each for each in before if each.source == "b"] + after, alone(model, triggers, frames, fps=fps)
    )


def test_the_command_goes_on_from_its_state_file_also_with_the_models_export(tmp_path):
    frames, state = walk(90, keypoints=3), tmp_path / "state.safetensors"
    whole, first, second = (
        write_dlc(tmp_path / f"{n}.csv", part) for n, part in enumerate((frames, frames[:40], frames[40:]))
    )
    lines = run(STORED / "default", first, state=state) + run(STORED / "default.onnx", second, state=state)
    expected = run(STORED / "default.onnx", whole)
    assert field(lines, "seconds", "start") == pytest.approx([0, 40 / 30])
    assert field(lines, "seconds") == field(expected, "seconds")
    scores = ([list(row.values()) for row in field(each, "detection")] for each in (lines, expected))
    np.testing.assert_allclose(*scores, atol=2e-4)


def test_a_state_file_that_cannot_be_written_is_refused_before_the_experiment(pose):
    out = Printed()
    with pytest.raises(OSError):
        ssm_hf.stream(pose.model, pose.path, state=pose.path / "state", out=out)
    assert not out.lines


def test_another_models_state_and_other_files_are_refused_and_kept(pose, tmp_path):
    other = LiveDetector(tiny_model(Detector(pose.model).description, seed=1))
    other.step(walk(1)[0])
    other.save_state(tmp_path / "other")
    (tmp_path / "cut").write_bytes((tmp_path / "other").read_bytes()[:-9])
    (tmp_path / "weights").write_bytes((STORED / "default/model.safetensors").read_bytes())
    (tmp_path / "notes").write_text("mine")
    for name in ("other", "cut", "weights", "notes"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match="another model" if name == "other" else "not a stream's saved state"):
            run(pose.model, pose.path, state=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(InputError, match="already exists"):
        other.save_state(tmp_path / "notes")


def test_a_runtimes_state_is_saved_and_restored_whatever_its_arrays_are_called(tmp_path):
    class Counting(Batch):
        state = None

        def __init__(self, streams):
            self.state = {"any name": np.zeros((streams, 2, 3), np.int16)}

        def step(self, rows, places):
            self.state["any name"][places] += 1
            return np.ones((len(places), 4, 4)) / self.state["any name"][places, :1, :1]

    model = Detector(tiny_model())
    model.runtime.new_batch = Counting
    first, second = LiveDetector(model), LiveDetector(model)
    for source in "abb":
        first.step(np.zeros(6), source=source)
    first.save_state(tmp_path / "state")
    second.load_state(tmp_path / "state")
    readings = second.step_many(dict.fromkeys("abc", np.zeros(6)))
    assert {each.source: max(each.detection.values()) for each in readings} == {"a": 1 / 2, "b": 1 / 3, "c": 1}
