"""Simulated sensor recordings, from their files to shards, reports and bouts."""

import logging
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.errors import InputError
from ssm_hf.inference.detector import Detector
from ssm_hf.live.detector import LiveDetector
from ssm_hf.preparing.prepare import prepare
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.reports.check import check
from ssm_hf.shards.store import Shards
from ssm_hf.workflows.predict import predict
from tests.builders import tiny_model
from tests.lab_builders import HEADER, marked_rows, write_rows

SHAKEN_ROWS = list(range(40, 60))


def shake(seconds, start=4):
    """About 1 for two seconds, and otherwise about 0."""
    return round((start <= seconds + 1e-9 < start + 2) + 0.01 * np.sin(1000 * seconds), 4)


def dated(seconds, spelling="%Y-%m-%d %H:%M:%S.%f"):
    return (datetime(2024, 3, 5, 9) + timedelta(seconds=float(seconds))).strftime(spelling)[:-3]


def prepared(folder, files, start=4, end=6, **options):
    for name, rows in files.items():
        write_rows(folder / "rec" / name, rows)
    names = {name.split("/")[0].removesuffix(".csv") for name in files}
    labels = write_rows(folder / "labels.csv", [HEADER, *((name, start, end, "shake") for name in names)])
    return Shards.open(prepare(folder / "rec", folder / "data", labels=labels, **options))


def signal_and_label(shards, column=0, least=0.5):
    video = shards.videos[0]
    signal = (shards.features(video)[:, column] > least) & shards.measured(video)
    return np.flatnonzero(signal).tolist(), marked_rows(shards, video.name)["shake"]


def always_on(description):
    """A detector whose bouts only the lack of measurements can end."""
    detector = Detector(tiny_model(description))
    detector.model.probabilities = lambda logits: logits.new_tensor([0, 1]).expand_as(logits)
    return detector


SPELLINGS = {
    "time (s)": lambda n, fps, shift: f"{shift + n / fps:.6f}",
    "Zeit": lambda n, fps, shift: f"{shift + n / fps:.6f}",
    "t": lambda n, fps, shift: round((shift + n / fps) * 1e3),
    "clock": lambda n, fps, shift: round((shift + n / fps) * 1e6) % 2**32,
    "stamp": lambda n, fps, shift: (1_700_000_000 + shift) * 10**9 + n * 10**9 // fps,
    "when": lambda n, fps, shift: dated(shift + n / fps, "%d/%m/%Y %H:%M:%S.%f"),
    "packet": lambda n, fps, shift: (shift + n) % 2**16,
}


@given(
    name=st.sampled_from(list(SPELLINGS)),
    fps=st.sampled_from([50, 100, 200]),
    shift=st.integers(0, 70_000),
    lost=st.sampled_from([0, 0.1, 0.3]),
    gap=st.tuples(st.integers(5, 25), st.integers(0, 12)),
    seed=st.integers(0, 99),
)
def test_signal_and_label_share_their_rows_whatever_is_done_to_the_clock(
    tmp_path_factory, name, fps, shift, lost, gap, seed
):
    numbers = np.arange(8 * fps)
    rows = numbers * 10 // fps
    kept = (np.random.default_rng(seed).random(len(numbers)) >= lost) | (numbers % (fps // 10) == 0)
    kept &= (rows < gap[0]) | (rows >= sum(gap))
    table = [(name, "x"), *((SPELLINGS[name](n, fps, shift), shake(n / fps)) for n in numbers[kept].tolist())]
    shards = prepared(tmp_path_factory.mktemp("clock"), {"p1.csv": table}, fps=fps)
    assert signal_and_label(shards) == (SHAKEN_ROWS, SHAKEN_ROWS)
    assert np.flatnonzero(~shards.measured(shards.videos[0])).tolist() == list(range(gap[0], sum(gap)))
    assert shards.description.streams["level"] == 1


@pytest.mark.parametrize("clock", [dated, lambda seconds: f"{seconds:.4f}"])
def test_a_table_with_no_header_keeps_its_true_rate(tmp_path, clock):
    table = [(clock(s), shake(s, 54), 0.5, 1) for s in np.arange(2970) / 49.5]
    shards = prepared(tmp_path, {"p1.csv": table}, 54, 56)
    assert (shards.description.streams["level"], shards.description.extractor["source_fps"]) == (
        3,
        pytest.approx(49.5, abs=0.5),
    )
    assert signal_and_label(shards) == (list(range(540, 560)),) * 2


@pytest.mark.parametrize("spelling", ["%d.%m.%Y %H:%M:%S.%f", "%m/%d/%Y %H:%M:%S.%f", None])
def test_a_devices_preamble_is_passed_over_and_its_rate_is_heeded(tmp_path, spelling):
    top = [["--- Data File Created By a logger at 50 Hz  Filter Normal ---"], ["Epoch Period (hh:mm:ss) 00:00:00"]]
    rows = [("Timestamp", "X", "Y"), *((dated(s, spelling or "%f"), shake(s), 1) for s in np.arange(500) / 50)]
    files = {"p1.csv": top + [row[not spelling :] for row in rows]}
    with pytest.raises(InputError, match=r"50 samples a second.*the rate given is 30"):
        prepared(tmp_path, files, fps=30)
    shards = prepared(tmp_path, files)
    assert (shards.videos[0].rows, *signal_and_label(shards)) == (100, SHAKEN_ROWS, SHAKEN_ROWS)


@pytest.mark.parametrize("lost", [None, "", "NaN", "inf"])
@pytest.mark.parametrize(("start", "end"), [(0, 3), (5, 8)])
def test_time_without_samples_is_unscored_reported_and_never_a_bout(tmp_path, lost, start, end):
    rows = [(s, lost if start <= s < end else shake(s)) for s in np.arange(200) / 20]
    shards = prepared(tmp_path, {"p1.csv": [("elapsed (s)", "x"), *(row for row in rows if row[1] is not None)]})
    assert marked_rows(shards, "p1", -1) == {"shake": list(range(10 * start, 10 * end))}
    assert marked_rows(shards, "p1") == {"shake": list(range(40, 50 if start else 60))}
    assert check(shards)["videos"]["p1"]["unmeasured_seconds"] == 3
    bouts = always_on(shards.description)(tmp_path / "rec/p1.csv", live=True).bouts
    assert len(bouts)
    assert ((bouts["end"] <= start) | (bouts["start"] >= end)).all()


def test_labels_by_frame_follow_the_tables_frame_numbers(tmp_path):
    write_rows(tmp_path / "rec/p1.csv", [("frame", "x"), *((n, shake(n / 30)) for n in np.r_[60:90, 100:300])])
    labels = write_rows(tmp_path / "l.csv", [("video", "start frame", "end frame", "label"), ("p1", 120, 180, "shake")])
    shards = Shards.open(prepare(tmp_path / "rec", tmp_path / "data", labels=labels, fps=30))
    assert (shards.videos[0].rows, *signal_and_label(shards)) == (100, SHAKEN_ROWS, SHAKEN_ROWS)


def test_a_folder_of_sensors_is_one_recording_for_prepare_and_predict(tmp_path, caplog):
    def sensor(seconds):
        rows = ((1709629200 * 10**9 + round(s * 1e9), f"{s:.4f}", shake(s)) for s in seconds)
        return [("time", "seconds_elapsed", "x"), *rows]

    files = {"Accelerometer.csv": sensor(np.arange(4, 504) / 50), "Gyroscope.csv": sensor(np.arange(5, 250) / 25)}
    files["Metadata.csv"] = [("version", "device name"), (3, "phone")]
    caplog.set_level(logging.INFO, "ssm_hf")
    shards = prepared(tmp_path, {f"{name}/{file}": rows for name in ("p1", "p2") for file, rows in files.items()})
    assert "Channels (2): Accelerometer/x, Gyroscope/x." in caplog.text
    assert signal_and_label(shards, 0) == signal_and_label(shards, 1) == (SHAKEN_ROWS, SHAKEN_ROWS)

    caplog.clear()
    detector = Detector(tiny_model(shards.description))
    assert set(predict(detector, tmp_path / "rec", tmp_path / "out").totals["video"]) == {"p1", "p2"}
    assert caplog.text.count("taking 50 frames a second, by the column 'seconds_elapsed'") == 1
    assert detector.processor.find(tmp_path / "rec/p2") == [tmp_path / "rec/p2"]
    np.testing.assert_array_equal(detector(tmp_path / "rec/p1").rows.features, shards.features(shards.videos[0]))


def test_the_named_clock_and_channels_are_kept_for_later_files(tmp_path):
    table = [("time", "Bild", "x", "noise"), *((n % 7, n, shake(n / 30), 0) for n in np.r_[0:30, 60:300])]
    shards = prepared(tmp_path, {"p1.csv": table}, fps=30, column=["frame=Bild"], channels="x")
    assert signal_and_label(shards) == (SHAKEN_ROWS, SHAKEN_ROWS)
    processor = stored_processor(shards.description)
    backwards = write_rows(tmp_path / "p2.csv", [row[::-1] for row in table])
    np.testing.assert_array_equal(processor.process(backwards).features, shards.features(shards.videos[0]))
    with pytest.raises(InputError, match="has no column 'Bild'"):
        processor.process(write_rows(tmp_path / "p3.csv", [row[2:] for row in table]))


def test_a_table_with_no_header_and_another_width_is_refused(tmp_path):
    shards = prepared(tmp_path, {"p1.csv": [(shake(n / 30), 1) for n in range(300)]}, fps=30)
    with pytest.raises(InputError, match="has 3 columns and no header"):
        stored_processor(shards.description).process(write_rows(tmp_path / "b.csv", [(n, 0, 1) for n in range(30)]))


@pytest.mark.parametrize(("offset", "size"), [(1013, 0.1), (101_300, 10), (1e5, 0.01), (2**24 - 4, 1), (1.7e9, 1)])
def test_a_small_signal_on_a_large_offset_survives_in_shards_and_live(tmp_path, offset, size):
    signal = np.random.default_rng(0).normal(size=200)
    values = offset + size * signal
    shards = prepared(tmp_path, {"p1.csv": [("pressure",), *zip(values.tolist())]}, fps=20)
    features = shards.features(shards.videos[0])
    level, expected = features[:, 0].astype(float), signal.reshape(-1, 2).mean(axis=1)
    np.testing.assert_allclose((level - level.mean()) / size, expected - expected.mean(), atol=0.01)
    assert np.abs(level.mean()) < 2e5 * level.std()

    detector = Detector(tiny_model(shards.description))
    detector.model.standardiser.fit(features.copy())
    live = LiveDetector(detector)
    scores = [list(reading.detection.values()) for value in values[:20] for reading in live.step([value])]
    np.testing.assert_allclose(scores, detector(features).detection[:10], atol=1e-4)


@pytest.mark.parametrize("precision", ["float16", "float32"])
@pytest.mark.parametrize("ready_made", [False, True])
def test_one_saturated_sample_does_not_end_a_live_stream(tmp_path, precision, ready_made):
    shards = prepared(tmp_path, {"p1.csv": [("x",), *((shake(n / 10),) for n in range(80))]}, fps=10)
    live = LiveDetector(tiny_model(shards.description, precision=precision), ready_made=ready_made)
    width = shards.description.feature_size if ready_made else 1
    readings = [each for value in (0, 7e4, np.inf, -1e300, 1e25, 0) for each in live.step([value] * width)]
    assert np.isfinite([list(reading.detection.values()) for reading in readings]).all()
    assert len(readings) == 6


@pytest.mark.parametrize(
    ("case", "source", "fps", "first_row"),
    [
        ("axivity-no-header", "rec", None, 540),
        ("axivity-no-header", "relative", None, 540),
        ("actigraph-timestamp", "stamped", 50, 40),
        ("actigraph-timestamp", "us", 50, 40),
        ("sensor-logger-folders", "export", None, 40),
    ],
)
def test_the_sample_cases_shake_where_they_are_labelled(real_data, tmp_path, case, source, fps, first_row):
    folder = real_data / "cases" / case
    shards = Shards.open(prepare(folder / source, tmp_path / "data", labels=folder / "labels.csv", fps=fps))
    assert shards.description.streams["level"] == (6 if source == "export" else 3)
    x = 2 if source == "export" else 0
    assert signal_and_label(shards, x, 1) == (list(range(first_row, first_row + 20)),) * 2
