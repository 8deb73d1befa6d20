from datetime import datetime, timedelta

import numpy as np
import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.recording_format import ReadOptions
from ssm_hf.formats.sensor_folders import read_sensor_folder
from ssm_hf.formats.sensors import read_samples

# Samples at 50 a second, of which some are lost.
NUMBERS = np.r_[0:130, 140:700]
VALUES = np.random.default_rng(0).normal(size=(len(NUMBERS), 2)).round(3)


def read(tmp_path, text, fps=None, **options):
    (tmp_path / "a.csv").write_text(text)
    return read_samples(tmp_path / "a.csv", ReadOptions(fps, **options))


def table(header, clock):
    rows = [f"{clock(int(n))},{x},{y}\n" for n, (x, y) in zip(NUMBERS, VALUES, strict=True)]
    return (f"{header},x,y\n" if header is not None else "") + "".join(rows)


def moment(spelling):
    """The recording runs past midnight, into a day that could be read as a month."""

    def spelled(number):
        now = datetime(2024, 3, 5, 23, 59, 55) + timedelta(milliseconds=20 * number)
        return now.strftime(spelling.replace("%f", f"{now.microsecond // 1000:03d}"))

    return spelled


CLOCKS = [
    ("time", lambda n: 7 + n / 50, None),
    ("Time (ms)", lambda n: 500 + 20 * n, None),
    ("time", lambda n: 500 + 20 * n, 50),
    ("Elapsed time (s)", lambda n: n / 50, None),
    ("TimeMs", lambda n: 1700000000500 + 20 * n, None),
    ("time (µs)", lambda n: 20000 * n, None),
    ("time (min)", lambda n: n / 3000, None),
    ("timestamp", lambda n: f"{1700000000.5 + n / 50:.2f}", None),
    ("timestamp", lambda n: 1700000000500 + 20 * n, None),
    ("stamp", lambda n: 1700000000500000 + 20000 * n, None),
    ("host", lambda n: 1700000000500000000 + 20000000 * n, None),
    ("Zeit", lambda n: 3 + n / 50, None),
    ("temps [ms]", lambda n: 20 * n, None),
    ("t", lambda n: n / 50, None),
    ("time", lambda n: 45356.5 + n / 50 / 86400, None),
    ("millis", lambda n: (65000 + 20 * n) % 2**16, None),
    ("SampleTimeFine", lambda n: (2**32 - 10**6 + 20000 * n) % 2**32, 50),
    ("ticks", lambda n: 640 * n, 50),
    ("time", lambda n: n, 50),
    ("frame", lambda n: n + 1, 50),
    ("PacketCounter", lambda n: (65400 + n) % 2**16, 50),
    ("seq", lambda n: (77 + n) % 256, 50),
    ("k", lambda n: (7 + n) % 100, 50),
    ("", lambda n: n, 50),
    ("// Update Rate: 50.0Hz\npacket", lambda n: n + 9, None),
    ("Filter: low-pass at 20 Hz\nSampling interval,20 ms,\nsample", lambda n: n, None),
    ("fs,sample", lambda n: f"50,{n}", None),
    (",time,device clock,n", lambda n: f"{n},{n / 50},{9000 + 20 * n},{n % 256}", None),
    ("sec,nanosec", lambda n: f"{1700000000 + n // 50},{n % 50 * 20000000}", None),
    ("Time (mm:ss.f)", moment("%M:%S.%f"), None),
    ("when", moment("%H:%M:%S.%f"), None),
    ("when", moment("%H:%M:%S:%f"), None),
    ("Timestamp", moment("%d.%m.%Y %H:%M:%S.%f"), 50),
    ("Timestamp", moment("%m/%d/%Y %I:%M:%S.%f %p"), None),
    ("Timestamp", moment("%d-%b-%y %H:%M:%S.%f"), None),
    ("Timestamp", moment("%a %b %d %H:%M:%S.%f %Y"), None),
    ("datetime", moment("%Y-%m-%dT%H:%M:%S.%f+01:00"), None),
    ("datetime", moment("%Y%m%d_%H%M%S.%f"), None),
    ("Date,Time", moment("%d/%m/%Y,%H:%M:%S.%f"), None),
    ("Year,Month,Day,Hour,Minute,Second", moment("%Y,%m,%d,%H,%M,%S.%f"), None),
    ("min,sec,ms", moment("%M,%S,%f"), None),
    ("PacketCounter,SampleTimeFine", lambda n: f"{n},", 50),
    (None, moment("%Y-%m-%d %H:%M:%S.%f"), None),
    (None, moment("%Y/%m/%d,%H:%M:%S.%f"), None),
    (None, lambda n: f"{n},{n / 50}", None),
    (None, lambda n: 1700000000500 + 20 * n, None),
    (None, lambda n: n % 256, 50),
]


@pytest.mark.parametrize(("header", "clock", "fps"), CLOCKS, ids=[f"{h} {c(1)}" for h, c, _ in CLOCKS])
def test_any_clock_times_the_samples_and_is_no_channel(tmp_path, header, clock, fps):
    samples = read(tmp_path, table(header, clock), fps)
    np.testing.assert_array_equal(samples.values, VALUES)
    np.testing.assert_allclose(samples.seconds, NUMBERS / 50, atol=1e-6)
    assert samples.fps == 50


@pytest.mark.parametrize(
    ("header", "clock", "start"),
    [("frame", lambda n: n + 60, 1.2), ("seconds_elapsed", lambda n: n / 50 + 2, 2), ("time", lambda n: n / 50 + 2, 0)],
)
def test_frames_and_elapsed_time_keep_their_zero(tmp_path, header, clock, start):
    np.testing.assert_allclose(read(tmp_path, table(header, clock), 50).seconds, start + NUMBERS / 50)


def test_samples_that_share_a_stamp_are_spread_over_its_time(tmp_path):
    samples = read(tmp_path, "time,x\n" + "".join(f"09:00:{n // 50:02d},1\n" for n in range(20, 230)))
    np.testing.assert_allclose(samples.seconds, np.arange(210) / 50)


@pytest.mark.parametrize(
    "top",
    [
        "Device,A1,fw,2,\nGain,8,,,\n100,,\n\ntime (ms),x,y\n",
        "time,x,y\nms,g,m/s^2\n",
        "time (ms),x,y\n-----\n",
        "time (ms),x,y\n-,-,-\n",
        "time (ms),x,y\n,\N{EN DASH},--\n",
        "".join(f"key {n},{n}\n" for n in range(100)) + "time (ms),x,y\n",
    ],
)
def test_a_preamble_and_a_row_of_units_hold_no_sample(tmp_path, top):
    samples = read(tmp_path, top + table(None, lambda n: 20 * n))
    np.testing.assert_array_equal(samples.values, VALUES)
    assert samples.fps == 50


@pytest.mark.parametrize(("top", "lost"), [("x,y\n-,-", 0), ("x,y\n-,-\n-,-", 2), ("x,y\ng,g\n-,-", 1), ("-,-", 1)])
def test_dashes_are_units_only_in_a_single_row_straight_under_the_names(tmp_path, top, lost):
    np.testing.assert_array_equal(read(tmp_path, top + "\n1,2" * 9).values, [[np.nan] * 2] * lost + [[1, 2]] * 9)


def test_a_date_alone_among_times_is_midnight(tmp_path):
    samples = read(tmp_path, "time,x\n2024-03-05 23:59:59.5,1\n2024-03-06,2\n2024-03-06 00:00:00.5,3\n")
    assert samples.seconds.tolist() == [0, 0.5, 1]


def test_a_start_and_a_rate_in_place_of_a_header_are_no_samples(tmp_path):
    samples = read(tmp_path, "1495437325.000000, 1495437325.000000\n32.000000, 32.000000\n1,2\n3,4\n")
    assert (samples.values.tolist(), samples.fps) == ([[1, 2], [3, 4]], 32)


@pytest.mark.parametrize("text", ["1,2\n3,4\n", "1 2\n 3  4\n", "1,2,walk\n3,4,run\n"])
def test_a_table_with_no_header_loses_no_sample(tmp_path, text):
    samples = read(tmp_path, text)
    assert (samples.values.tolist(), samples.seconds) == ([[1, 2], [3, 4]], None)


def test_a_distance_that_only_grows_is_a_channel(tmp_path):
    distance = np.abs(VALUES[:, 0]).cumsum().round(3)
    samples = read(tmp_path, "distance,steps\n" + "".join(f"{d},{d // 3:.0f}\n" for d in distance), 50)
    assert (samples.channels, samples.seconds) == (("distance", "steps"), None)


def test_labels_and_remarks_never_become_features(tmp_path):
    samples = read(tmp_path, "x,Label,dead,remark\n1,0,,\n2,1,NaN,loose strap\n")
    assert (samples.channels, samples.left_out) == (("x", "dead"), ("Label", "remark"))


@pytest.mark.parametrize("name", ["action", "activityID", "Behaviour_label", "subject id", "frame_idx"])
def test_a_numbered_label_or_frame_is_no_channel(tmp_path, name):
    assert read(tmp_path, f"x,{name}\n1,0\n2,1\n").channels == ("x",)


def test_a_temperature_beside_the_time_is_a_channel(tmp_path):
    samples = read(tmp_path, "T,time,T_min\n37,0,30\n36,0.5,31\n")
    assert (samples.channels, samples.fps) == (("T", "T_min"), 2)


def test_the_user_may_name_the_clock_and_the_channels(tmp_path):
    text = "time,Bild,Y,x,activity\n9,2,1,2,5\n4,3,3,4,6\n7,6,5,6,7\n"
    samples = read(tmp_path, text, 10, columns={"frame": "bild"}, channels=("x", "y", "activity"))
    assert samples.values.tolist() == [[2, 1, 5], [4, 3, 6], [6, 5, 7]]
    np.testing.assert_allclose(samples.seconds, [0.2, 0.3, 0.6])
    with pytest.raises(InputError, match=r"has the columns time, Bild, .* need z"):
        read(tmp_path, text, channels=("x", "z"))


def test_without_a_clock_a_stretch_of_empty_rows_is_lost_time(tmp_path):
    samples = read(tmp_path, "x,y\n" + ",\n" * 5 + "1,2\n\n3,4\n5,6\n" + ",\n" * 10 + "7,8\n", 10)
    np.testing.assert_allclose(samples.seconds, [0.5, 0.6, 0.7, 1.8])


@pytest.mark.parametrize(
    ("text", "fps", "cause"),
    [
        ("time,x\n0,1\n20,1\n", None, "seconds, milliseconds or frames"),
        ("time,x\n0,1\n10,1\n20,1\n", 50, "100 samples a second by the column 'time', but the rate given is 50"),
        (
            "Rate test, at 30 Hz,\n\nx\n1\n2\n",
            50,
            "30 samples a second by the rate that the file states, but the rate given",
        ),
        ("Sample rate: 100 Hz\ntime,x\n0,1\n0.02,1\n", None, "50 samples .* but it states 100"),
        ("index,time,x\n0,0,1\n1,0.2,1\n2,0.1,1\n", 10, "row 4.*Sort"),
        (table("packet", lambda n: n % 400 if n < 500 else n - 500), 50, "Sort"),
        ("x,y\n1,2\n2,oops\n", None, "row 3: 'oops' in column 'y'"),
        ("x,y\n1,oops\n2,3\n3,4\n", None, "row 2: 'oops' in column 'y'"),
        ("0,oops,1\n2,3,4\n3,4,5\n", None, "row 1: 'oops'"),
        ("time,x\n0,02,1,5\n0,04,1,6\n", None, "row 2: has 4 cells"),
        ("frame_idx,x\n0,1\n0,1\n1,1\n", 30, "row 3.*repeats a frame"),
        ("time,sensor,x\n" + "".join(f"{n / 50},acc,1\n{n / 50},gyro,9\n" for n in range(9)), None, "takes turns"),
        ("x,y\n" + "1,2\n3,4\n,\n" * 9, 50, "row 4: is empty.*write NaN"),
        ("x,x\n1,2\n3,4\n", None, "same name"),
        ("x,y\n", None, "no measurements"),
        ("a,b\nc,d\ne,f\n", None, "--channels A,B.*--column time=NAME"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_tables_name_the_cause(tmp_path, text, fps, cause):
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        read(tmp_path, text, fps)


def write_sensor(path, milliseconds):
    path.write_text("time,x\n" + "".join(f"{1700000000000 + ms},{ms}\n" for ms in milliseconds))


def test_each_sensor_of_a_folder_gives_its_latest_sample_and_never_a_later_or_stale_one(tmp_path):
    write_sensor(tmp_path / "fast.csv", [100, 200, 300, 400, 500, 600])
    write_sensor(tmp_path / "slow.csv", [150, 450, 750, 1050])
    (tmp_path / "device.csv").write_text("version,name\n3,phone\n")
    samples = read_sensor_folder(tmp_path, ReadOptions(10))
    assert samples.channels == ("fast/x", "slow/x")
    np.testing.assert_allclose(samples.seconds, [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.95])
    fast, slow = [100, 200, 300, 400, 500, 600, np.nan], [np.nan, 150, 150, 150, 450, 450, 1050]
    np.testing.assert_array_equal(samples.values.T, [fast, slow])


def test_sensors_that_share_no_time_are_refused(tmp_path):
    write_sensor(tmp_path / "a.csv", [0, 100, 200])
    write_sensor(tmp_path / "b.csv", [5000, 5100])
    with pytest.raises(InputError, match=r"b\.csv: runs from .* but a\.csv"):
        read_sensor_folder(tmp_path, ReadOptions())


def with_cells(text, changes):
    """`changes` has the new text of cells by line and column, from 0."""
    rows = [line.split(",") for line in text.splitlines()]
    for (line, column), cell in changes.items():
        rows[line][column] = cell
    return "\n".join(map(",".join, rows))


@pytest.mark.parametrize("bad", ["#DIV/0!", "oops"])
@pytest.mark.parametrize("top", ["time,x,y\n", "time,x,y\ns,g,g\n", "Rat 7\ntime,450,660\n", "0,1,2\n", ""])
def test_text_in_the_first_samples_is_refused_as_anywhere_else(tmp_path, top, bad):
    text, first = top + "\n".join(table(None, lambda n: n / 50).splitlines()[:60]), top.count("\n")
    for lines, columns in [(1, [0]), (1, [2]), (1, [1, 2]), (3, [0]), (30, [1])]:
        changes = {(first + line, column): bad for line in range(lines) for column in columns}
        with pytest.raises(InputError, match=f"row {first + 1}: '{bad}'"):
            read(tmp_path, with_cells(text, changes))
    with pytest.raises(InputError, match=f"row {first + 1}: '{bad}'"):
        read(tmp_path, with_cells(text, {(first, 1): bad, (first, 2): ""}))


@pytest.mark.parametrize("top", ["x\n#DIV/0!", "Err:502", "x,y\n#DIV/0!,#DIV/0!", "x,y\n#NAME?,", "#WERT!,#NV"])
def test_a_first_sample_of_failed_formulas_is_no_header_and_no_row_of_units(tmp_path, top):
    sample = "\n1.5,2.5" if "," in top else "\n1.5"
    with pytest.raises(InputError, match=f"row {len(top.splitlines())}: '(#|Err)"):
        read(tmp_path, top + sample * 9)


@pytest.mark.parametrize(
    ("top", "channels"),
    [("time,103,57", ("103", "57")), ("time,x,2.5", ("x", "2.5")), ("time,x,y\ns,1/s,1", ("x (1/s)", "y (1)"))],
)
def test_numbers_may_be_names_and_units(tmp_path, top, channels):
    samples = read(tmp_path, f"{top}\n" + table(None, lambda n: n / 50))
    assert (samples.channels, samples.values.tolist()) == (channels, VALUES.tolist())


def test_samples_whose_label_is_a_word_at_first_are_not_lost(tmp_path):
    text = "x,label\n" + "".join(f"{n % 7},{'rest' if n < 40 else 2}\n" for n in range(300))
    assert read(tmp_path, text).values[:, 0].tolist() == [n % 7 for n in range(300)]


@pytest.mark.parametrize("line", [1, 600])
@pytest.mark.parametrize(("header", "clock"), [("Zeit", lambda n: n / 50), ("sample", int), ("fs", lambda n: 50)])
def test_a_bad_cell_does_not_cost_a_table_its_clock_or_rate(tmp_path, header, clock, line):
    with pytest.raises(InputError, match=f"row {line + 1}: '#REF!' in column '{header}'"):
        read(tmp_path, with_cells(table(header, clock), {(line, 0): "#REF!"}), 50, channels=("x", "y"))


@pytest.mark.parametrize("at", [300, 2500])
@pytest.mark.parametrize(("header", "cause"), [("Zeit", "falls"), ("fs", "changes the rate")])
def test_a_reset_of_any_clock_and_a_change_of_rate_are_refused(tmp_path, header, cause, at):
    cells = [n / 50 if header == "Zeit" else 50 for n in range(at)] + [0.5 if header == "Zeit" else 25] * 9
    with pytest.raises(InputError, match=f"row {at + 2}: .* {cause}"):
        read(tmp_path, f"{header},x\n" + "".join(f"{cell},1\n" for cell in cells), channels=("x",))


@pytest.mark.parametrize("rate", ["12,5", "1.25E+01"])
def test_a_rate_in_a_column_is_spelled_as_any_number(tmp_path, rate):
    assert read(tmp_path, "fs;x\n" + f"{rate};1\n" * 9).fps == 12.5


def test_a_clock_whose_first_reading_is_missing_is_no_channel(tmp_path):
    samples = read(tmp_path, with_cells(table("Zeit", lambda n: n / 50), {(1, 0): "NaN"}))
    assert samples.channels == ("x", "y")
    np.testing.assert_allclose(np.diff(samples.seconds[2:]), np.diff(NUMBERS[2:]) / 50)
