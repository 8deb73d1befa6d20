import pytest

from ssm_hf.errors import InputError
from ssm_hf.formats.sensors import read_samples


def read(tmp_path, text, fps=None):
    (tmp_path / "a.csv").write_text(text)
    return read_samples(tmp_path / "a.csv", fps)


@pytest.mark.parametrize(
    ("header", "times", "fps"),
    [
        ("time", "0 0.02 0.04", None),
        ("Time (ms)", "500 520 540", None),
        ("time", "500 520 540", 50),
        ("Elapsed time (s)", "0 0.02 0.04", None),
        ("TimeMs", "1700000000500 1700000000520 1700000000540", None),
        ("time (µs)", "0 20000 40000", None),
        ("time (min)", "0 0.000333333333 0.000666666667", None),
        ("Time (mm:ss.f)", "00:59.98 01:00.00 01:00.02", None),
        ("seconds_elapsed", "1 1.02 1.04", None),
        ("timestamp", "1700000000.50 1700000000.52 1700000000.54", None),
        ("Time", "00:59.98 01:00.00 01:00.02", None),
        ("datetime", "2024-05-01T23:59:59.98 2024-05-02T00:00:00 2024-05-02T00:00:00.02", None),
    ],
)
def test_a_time_column_gives_times_and_is_no_channel(tmp_path, header, times, fps):
    rows = "".join(f"{i},{time},{i + 7}\n" for i, time in enumerate(times.split()))
    samples = read(tmp_path, f",{header},x\n{rows}", fps)
    assert (samples.channels, samples.values.tolist(), samples.fps) == (("x",), [[7], [8], [9]], 50)
    assert samples.seconds.tolist() == [0, 0.02, 0.04]


def test_a_table_with_no_header_loses_no_sample(tmp_path):
    samples = read(tmp_path, "1,2\n3,4\n")
    assert (samples.values.tolist(), samples.seconds) == ([[1, 2], [3, 4]], None)


def test_labels_and_remarks_never_become_features(tmp_path, caplog):
    assert read(tmp_path, "x,Label,dead,remark\n1,0,,\n2,1,NaN,loose strap\n").channels == ("x", "dead")
    assert "Label, remark" in caplog.text


@pytest.mark.parametrize("name", ["action", "activityID", "Behaviour_label", "subject id", "frame_idx"])
def test_a_numbered_label_or_frame_is_no_channel(tmp_path, name):
    assert read(tmp_path, f"x,{name}\n1,0\n2,1\n").channels == ("x",)


@pytest.mark.parametrize(("step", "warns"), [(10, True), (1, False)])
def test_times_that_fit_no_unit_at_the_given_rate_are_not_ignored_in_silence(tmp_path, caplog, step, warns):
    assert read(tmp_path, f"time,x\n0,1\n{step},1\n{2 * step},1\n", fps=50).seconds is None
    assert ("taken to come 50 a second" in caplog.text) == warns


def test_a_temperature_beside_the_time_is_a_channel(tmp_path):
    samples = read(tmp_path, "T,time,T_min\n37,0,30\n36,0.5,31\n")
    assert (samples.channels, samples.fps) == (("T", "T_min"), 2)


def test_channels_are_matched_by_name(tmp_path):
    samples = read(tmp_path, "Y,x\n1,2\n3,4\n")
    assert samples.arranged_as(("x", "y")).tolist() == [[2, 1], [4, 3]]
    with pytest.raises(InputError, match=r"has the columns Y, x, but .* x, z"):
        samples.arranged_as(("x", "z"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,x\n0,1\n20,1\n", "seconds, milliseconds or frames"),
        ("time,x\n0,1\n0.2,1\n0.1,1\n", "row 4.*Sort"),
        ("x,y\n1,2\n2,oops\n", "row 3: 'oops' in column 'y'"),
        ("x,pressure\n1,101325\n2,101326\n", "row 2.*'pressure'.*larger unit"),
        ("frame,x\n0,1\n1,1\n5,1\n", "row 4.*skips or repeats"),
        ("track,frame_idx,nose.x\na,0,1\nb,0,1\na,1,1\n", "row 3.*skips or repeats.*SLEAP"),
        ("x,x\n1,2\n3,4\n", "same name"),
        ("x,y\n", "no measurements"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        read(tmp_path, text)
