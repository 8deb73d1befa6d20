"""What was not measured is not scored, in a file and live. The recordings are simulated."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ssm_hf
from ssm_hf.description import Description
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.processor import ReadyMadeProcessor
from tests.builders import tiny_model
from tests.recording_builders import processor_for, walk, write_dlc, write_simba

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RAT = Path(__file__).parents[2] / "model_cards/ssm-rat-social"


def stored(paths, **options):
    made = processor_for(paths, **options)
    extractor = json.loads(json.dumps(made.extractor))
    return stored_processor(Description(("a",), made.fps, made.streams, extractor=extractor, precision=made.precision))


def unmeasured(rows):
    return np.flatnonzero(~rows.measured).tolist()


def live(processor, frames, fps, restart_at=None):
    """The features and which rows were measured. At `restart_at`, a new maker goes on from the saved state."""
    maker, made = processor.new_maker("test"), []
    for number, frame in enumerate(frames):
        if number == restart_at:
            state, maker = maker.state, processor.new_maker("test")
            maker.state = state
        maker.add(processor.frames([number / fps], [processor.as_frame(frame, "test")], (number + 1) / fps))
        made += maker.rows_until((number + 1) / fps)
    return np.concatenate([each.features for each in made]), np.concatenate([each.cut.measured for each in made])


def signal(seconds=30, seed=0):
    """Three channels at 20 samples a second."""
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(20 * seconds, 3)).round(3), columns=list("abc"))


def sensor_rows(path, table, **options):
    table.to_csv(path, index=False)
    return stored([path], fps=20, **options).process(path)


@pytest.mark.parametrize("nowhere", [0, -1, -9999])
def test_a_point_that_a_tracker_puts_nowhere_is_lost(tmp_path, nowhere):
    blank, filled = walk(90, 1, missing=0), walk(90, 1, missing=0)
    blank[30:60, 0, 0, :2], filled[30:60, 0, 0, :2] = np.nan, nowhere
    processor = stored([write_simba(tmp_path / "blank.csv", blank)], fps=30)
    expected = processor.process(tmp_path / "blank.csv").features
    np.testing.assert_array_equal(processor.process(write_simba(tmp_path / "a.csv", filled)).features, expected)
    np.testing.assert_array_equal(live(processor, filled, 30)[0], expected)


def test_a_pair_is_unscored_once_one_has_been_lost_for_five_seconds(tmp_path):
    points = walk(900, missing=0)
    points[:15, 1] = points[30:170, 0] = points[300:600, 1] = np.nan
    path = write_dlc(tmp_path / "a.csv", points)
    processor = stored([path], fps=30)
    rows = processor.process(path)
    assert unmeasured(rows) == [*range(5), *range(150, 200)]
    np.testing.assert_array_equal(live(processor, points, 30, restart_at=400)[1], rows.measured)


def test_a_group_is_measured_while_two_are_seen_unless_they_are_told_apart(tmp_path):
    points = walk(600, 3, missing=0)
    points[300:, 2] = np.nan
    path = write_dlc(tmp_path / "a.csv", points)
    assert unmeasured(stored([path], fps=30).process(path)) == []
    assert unmeasured(stored([path], fps=30, identity=True).process(path)) == list(range(150, 200))


def test_a_lone_rat_has_no_bout_and_fires_no_trigger(tmp_path):
    points = walk(1200, keypoints=5, missing=0)
    points[:, 1] = points[:, 0] + [25, 25, 0]
    points[300:, 1] = np.nan
    path = write_dlc(tmp_path / "lone.csv", points, ("top", "body", "tail", "tail-m", "tail-e"))
    result = ssm_hf.Detector.from_pretrained(RAT)(path)
    assert unmeasured(result.rows) == list(range(150, 400))
    assert result.bouts["end"].max() <= 15
    detector = ssm_hf.LiveDetector(RAT, [ssm_hf.Trigger("social", threshold=1e-6)])
    readings = [reading for frame in points[:600] for reading in detector.step(frame)]
    assert any(reading.fired for reading in readings[:150])
    assert not any(reading.fired or reading.onsets for reading in readings[150:])
    assert all(reading.is_lost and not reading.active for reading in readings[155:])


@pytest.mark.parametrize("code", [-9999, -999, 9999, -999.9, -99999, "-", "--"])
@pytest.mark.parametrize(("channels", "first"), [(["a", "b", "c"], 50), (["b"], 100)])
def test_a_loggers_code_for_nothing_is_as_an_empty_cell(tmp_path, code, channels, first):
    blank, coded = (signal().assign(time=np.arange(600) / 20).astype(object) for _ in range(2))
    blank.loc[100:499, channels], coded.loc[100:499, channels] = np.nan, code
    expected, rows = sensor_rows(tmp_path / "blank.csv", blank), sensor_rows(tmp_path / "a.csv", coded)
    assert unmeasured(rows) == unmeasured(expected) == list(range(first, 250))
    np.testing.assert_array_equal(rows.features, expected.features)


def test_a_signal_may_rest_at_or_pass_through_a_code(tmp_path):
    table = pd.DataFrame({"mg": [-1001] + [-999] * 299, "ramp": np.arange(-9900, -10200, -1)})
    rows = sensor_rows(tmp_path / "a.csv", table)
    assert rows.measured.all()
    np.testing.assert_array_equal(rows.features[:, :2], table.to_numpy().reshape(-1, 2, 2).mean(1))


@given(seed=st.integers(0, 99), start=st.integers(0, 150), length=st.integers(1, 150), code=st.booleans())
def test_losses_are_found_alike_in_a_file_and_live(tmp_path_factory, seed, start, length, code):
    path, table = tmp_path_factory.mktemp("sensor") / "a.csv", signal(12, seed)
    table.to_csv(path, index=False)
    processor = stored([path], fps=20)
    table.loc[start : start + length, "b"] = -9999 if code else np.nan
    table.to_csv(path, index=False)
    rows, (features, measured) = processor.process(path), live(processor, table.to_numpy(), 20, restart_at=start + 9)
    np.testing.assert_array_equal(features, rows.features)
    np.testing.assert_array_equal(measured, rows.measured)


def test_a_dead_channel_is_named(tmp_path, caplog):
    signal().to_csv(tmp_path / "a.csv", index=False)
    signal().assign(b=np.nan).to_csv(tmp_path / "dead.csv", index=False)
    with caplog.at_level(logging.WARNING):
        rows = stored([tmp_path / "a.csv"], fps=20).process(tmp_path / "dead.csv")
    assert unmeasured(rows) == list(range(300))
    assert "dead.csv: time is unscored where one of these has had no value for 5 s: b." in caplog.text


@pytest.mark.parametrize("is_recorded", [True, False], ids=["new model", "older model"])
def test_slow_sensors_markers_and_empty_columns_do_not_die(tmp_path, is_recorded):
    table = signal().assign(slow=signal()["a"].iloc[::160], marker=pd.Series({250: 1.0}), spare=np.nan)
    table.loc[400:, "c"] = np.nan
    table.to_csv(tmp_path / "a.csv", index=False)
    processor = stored([tmp_path / "a.csv"], fps=20)
    processor = processor if is_recorded else replace(processor, idle_channels=None)
    assert unmeasured(processor.process(tmp_path / "a.csv")) == list(range(250, 300))


def test_a_constant_column_does_not_make_a_sample_measured(tmp_path):
    table = signal().assign(gain=8)
    table.loc[100:139, ["a", "b", "c"]] = np.nan
    assert unmeasured(sensor_rows(tmp_path / "a.csv", table)) == list(range(50, 70))


@pytest.mark.parametrize(("name", "good", "lost"), [("success", 1, 0), ("isLost", False, True), ("frame_valid", 1, 0)])
def test_frames_that_a_column_flags_as_lost_are_not_measured(tmp_path, name, good, lost):
    flags = {name: [good] * 60 + [lost] * 60 + [good] * 180}
    signal(15).assign(**flags).to_csv(tmp_path / "sensor.csv", index=False)
    for path in (tmp_path / "sensor.csv", write_simba(tmp_path / "pose.csv", walk(300, 1, missing=0), **flags)):
        processor = stored([path], fps=30)
        assert name not in processor.extractor.get("channels", ())
        assert unmeasured(processor.process(path)) == list(range(20, 40))


def test_a_column_of_other_values_or_one_chosen_as_a_channel_is_no_flag(tmp_path):
    assert sensor_rows(tmp_path / "a.csv", signal().assign(success=np.arange(600) % 3)).measured.all()
    table = signal().assign(success=np.arange(600) // 300)
    assert sensor_rows(tmp_path / "b.csv", table, channels=("a", "success")).measured.all()


@pytest.mark.parametrize("lost", [slice(None), 1], ids=["all values", "one value"])
def test_a_live_row_with_nan_is_no_measurement_and_the_source_goes_on(lost):
    rows = np.random.default_rng(0).normal(size=(20, 4))
    rows[[0, 7], lost] = np.nan
    detector = ssm_hf.LiveDetector(tiny_model(Description(("background", "a"), 10, {"features": 4}, 0)))
    readings = [reading for row in rows for reading in detector.step(row)]
    assert [reading.row for reading in readings if not reading.measured] == [0, 7]
    assert np.isfinite([list(reading.detection.values()) for reading in readings]).all()
    features, _ = live(ReadyMadeProcessor(fps=10, streams={"features": 4}), rows, 10)
    np.testing.assert_array_equal(features, pd.DataFrame(rows).ffill().fillna(0).to_numpy(np.float32).astype("f2"))
