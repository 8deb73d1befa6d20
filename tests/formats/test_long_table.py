import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.errors import InputError
from ssm_hf.formats import spool
from ssm_hf.formats.pose import sleap, tracks
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.sensors import read_samples
from ssm_hf.formats.tables import body, dates, sheets, table
from ssm_hf.formats.tables.table import read_table
from tests.recording_builders import processor_for, walk, write_dlc, write_simba, write_sleap


def make_short_files_long(patch):
    patch.setattr(sheets, "_block_rows", lambda *_: 100)
    patch.setattr(body, "_LONG_CELLS", 200)
    patch.setattr(body, "FIRST_ROWS", 50)
    patch.setattr(table, "FIRST_ROWS", 50)
    patch.setattr(table, "BLOCK_VALUES", 1000)
    patch.setattr(dates, "_ROWS_AT_ONCE", 70)
    patch.setattr(spool, "MAX_HELD_BYTES", 1000)
    patch.setattr(spool, "BLOCK_VALUES", 100)
    patch.setattr(tracks, "BLOCK_VALUES", 100)
    patch.setattr(sleap, "_VALUES_AT_ONCE", 100)


def outcome(read, columns, missing):
    try:
        return repr(read.numbers(columns, missing=missing).tolist())
    except InputError as error:
        return str(error).replace("'NA'", "the empty cell")  # Floats do not keep how NaN was spelled.


ODD_CELLS = ["", "NA", "inf", "oops", "1,234", "1.234", "0,5", "0.5", "1.234,5", "1 234", "−2", " 7 ", '"8"']


@given(
    separator=st.sampled_from("\t;"),
    usual=st.lists(st.sampled_from(["1", "1.5", "1,5", "1,234", "1.234", ""]), min_size=2, max_size=2),
    odd=st.lists(st.tuples(st.integers(0, 499), st.integers(0, 1), st.sampled_from(ODD_CELLS)), max_size=3),
    missing=st.booleans(),
)
def test_a_long_table_gives_the_numbers_and_errors_of_its_text(tmp_path, separator, usual, odd, missing):
    rows = [[*usual, str(number)] for number in range(500)]
    for row, column, cell in odd:
        rows[row][column] = cell
    path = tmp_path / "a.csv"
    path.write_text("\n".join(separator.join(row) for row in [["a", "b", "n"], *rows]), encoding="utf-8")
    text, some = read_table(path), np.arange(500) % 3 > 0
    expected = [
        outcome(text, [0], missing),
        outcome(text, [2, 1, 0], missing),
        outcome(text.select(some), [0, 1], missing),
    ]
    with pytest.MonkeyPatch.context() as patch:
        make_short_files_long(patch)
        long = read_table(path, compact=True)
        assert isinstance(long.stored.base, np.memmap)
        found = [
            outcome(long, [0], missing),
            outcome(long, [2, 1, 0], missing),
            outcome(long.select(some), [0, 1], missing),
        ]
    assert found == expected


def test_a_long_table_keeps_plain_numbers_as_floats_but_not_dates_without_marks(tmp_path, monkeypatch):
    make_short_files_long(monkeypatch)
    stamps = np.datetime64("2024-05-31T23:55:00") + np.arange(900)
    lines = (f"{stamp.item():%Y%m%d%H%M%S},{at % 7}.5,{int(at != 500)}" for at, stamp in enumerate(stamps))
    (tmp_path / "a.csv").write_text("\n".join(["when,x,valid", *lines]))
    assert [kind == "str" for kind in read_table(tmp_path / "a.csv", compact=True).cells.dtypes] == [True, False, False]
    samples, at = read_samples(tmp_path / "a.csv", ReadOptions()), np.arange(900)
    np.testing.assert_array_equal(samples.seconds, at)
    np.testing.assert_array_equal(samples.values[:, 0], np.where(at == 500, np.nan, at % 7 + 0.5))


def test_a_long_table_that_starts_with_its_date_and_rate_keeps_them(tmp_path, monkeypatch):
    make_short_files_long(monkeypatch)
    (tmp_path / "a.csv").write_text("1495437325.000000, 1495437325.000000\n32.000000, 32.000000\n" + "1,2\n" * 400)
    samples = read_samples(tmp_path / "a.csv", ReadOptions())
    assert (samples.values.tolist(), samples.fps, samples.timing.start_seconds) == ([[1, 2]] * 400, 32, 1495437325)


def test_a_long_sensor_table_keeps_its_dates_switches_and_late_channels(tmp_path, monkeypatch):
    make_short_files_long(monkeypatch)
    stamps = np.datetime64("2024-05-31T23:55:00") + np.arange(900)
    lines = [
        f"{stamp.item():%d.%m.%Y;%H:%M:%S};{at % 7},5;{at % 2 == 0};{at % 5 if at > 600 else ''}"
        for at, stamp in enumerate(stamps)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["date;time;x;on;late", *lines]))
    samples, at = read_samples(tmp_path / "a.csv", ReadOptions()), np.arange(900)
    np.testing.assert_array_equal(samples.seconds, at)
    np.testing.assert_array_equal(samples.values.T, [at % 7 + 0.5, at % 2 == 0, np.where(at > 600, at % 5, np.nan)])


def test_a_time_that_falls_far_down_a_long_table_is_named(tmp_path, monkeypatch):
    make_short_files_long(monkeypatch)
    (tmp_path / "a.csv").write_text("time (s),x\n" + "".join(f"{at % 800}.50,{at % 3}\n" for at in range(900)))
    with pytest.raises(InputError, match=r"row 802: '0\.5' in column 'time"):
        read_samples(tmp_path / "a.csv", ReadOptions())


@pytest.mark.parametrize("write", [write_dlc, write_simba])
def test_long_tracks_out_of_order_give_the_rows_of_short_ones(tmp_path, monkeypatch, write):
    path = write(tmp_path / "a.csv", walk(400, 2 if write is write_dlc else 1))
    processor = processor_for([path], fps=30)
    expected, lines = processor.process(path), path.read_text().splitlines()
    path.write_text("\n".join(lines[:-400] + lines[:-401:-1]))
    make_short_files_long(monkeypatch)
    rows = processor.process(path)
    assert isinstance(rows.features.base, np.memmap)
    np.testing.assert_array_equal(rows.features, expected.features)
    assert rows.missing_share == expected.missing_share


def test_an_animal_keeps_its_place_when_its_track_is_renumbered_far_down_a_file(tmp_path, monkeypatch):
    points = walk(400, missing=0) + np.array([[[0, 0, 0]], [[5000, 0, 0]]])
    whole = write_sleap(tmp_path / "whole.h5", points)
    broken = np.full((400, 4, *points.shape[2:]), np.nan)
    broken[:333, :2], broken[333:, 2:] = points[:333], points[333:, ::-1]
    processor = processor_for([whole], fps=30)
    expected = processor.process(whole)
    make_short_files_long(monkeypatch)
    rows = processor.process(write_sleap(tmp_path / "broken.h5", broken))
    np.testing.assert_array_equal(rows.features, expected.features)
