import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.errors import InputError
from ssm_hf.formats import spool
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.sensors import read_samples
from ssm_hf.formats.tables import dates, long_table, sheets
from ssm_hf.formats.tables.long_table import LongTable
from ssm_hf.formats.tables.table import open_table, read_table
from tests.recording_builders import processor_for, walk, write_dlc, write_simba


def make_short_files_long(patch):
    patch.setattr(sheets, "_PIECE_CHARACTERS", 700)
    patch.setattr(long_table, "FIRST_ROWS", 50)
    patch.setattr(dates, "_ROWS_AT_ONCE", 70)
    patch.setattr(spool, "MAX_HELD_BYTES", 1000)
    patch.setattr(spool, "BLOCK_VALUES", 100)


def outcome(table, columns, missing):
    try:
        return repr(table.numbers(columns, missing=missing).tolist())
    except InputError as error:
        return str(error)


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
    with pytest.MonkeyPatch.context() as patch:
        make_short_files_long(patch)
        with open_table(path) as opened:
            long = LongTable.read(opened)
        assert 2 not in long.kept
        text, some = read_table(path), np.arange(500) % 3 > 0
        for columns in ([0], [2, 1, 0]):
            assert outcome(long, columns, missing) == outcome(text, columns, missing)
        assert outcome(long.select(some), [0, 1], missing) == outcome(text.select(some), [0, 1], missing)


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
    with pytest.raises(InputError, match=r"row 802: '0\.50' in column 'time"):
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
