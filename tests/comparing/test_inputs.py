import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf import InputError, compare
from tests.comparing.builders import COLUMNS, arms, compared, methods, read

pytestmark = pytest.mark.usefixtures("no_figures")
KINDS = ["dig", "rear", "unscored"]
LINES = pd.DataFrame([("v0", 10, 20, "dig"), ("v1", 5, 10, "dig"), ("v2", None, None, None)], columns=COLUMNS)


def shares(result):
    table = read(result, "recordings").query("measure == 'share'")
    return table.set_index(["video", "label"])["value"].round(6).to_dict()


def test_a_table_of_conditions_as_people_save_it(tmp_path):
    LINES.to_csv(tmp_path / "labels.csv", index=False)
    text = "Study 4;;;\n\nFile name;Group;Mouse ID;Seconds\n"
    text += "D:\\a\\V0.mp4;Saline;07;1:40\nv1;drug;7;50\n;;;\nv2;SALINE;8;\nv9;drug;9;\n"
    (tmp_path / "arms.csv").write_text(text, encoding="utf-8-sig")
    result = compare(
        tmp_path / "labels.csv", tmp_path / "out", conditions=tmp_path / "arms.csv", by="group", seconds=200
    )
    assert shares(result) == {("v0", "dig"): 0.1, ("v1", "dig"): 0.1, ("v2", "dig"): 0}
    assert result.differences.loc[0, ["condition", "reference", "reference_units", "pairs"]].tolist() == [
        "drug",
        "Saline",
        2,
        1,
    ]
    assert "no results: v9" in result.page.read_text(encoding="utf-8") and "Another 1 recording had" in methods(result)
    assert str(result).startswith("Animals: 2 in Saline, 1 in drug. Paired, as they are in more than one condition: 1.")


def test_genotypes_differ_by_letter_case(tmp_path):
    result = compared(tmp_path, LINES, arms(3).assign(condition=["AA", "Aa", "aa"]), seconds=60, bin_seconds=1e300)
    assert str(result).startswith("Recordings: 1 in AA, 1 in Aa, 1 in aa. No column is called 'animal'")


def test_a_column_that_ties_whole_arms_together_is_named(tmp_path):
    result = compared(tmp_path, LINES, arms(2, 1).assign(Group=list("AAB")), seconds=60)
    assert "Groups: 1 in arm 0, 1 in arm 1. A group is all recordings that share their Group." in str(result)


def test_animals_that_met_and_cages_are_one_unit(tmp_path):
    lines = pd.DataFrame([(f"v{index}", 0, index + 1, "dig") for index in range(5)], columns=COLUMNS)
    conditions = arms(4, 1).assign(animal=["a+b", "b + c", "d", "e", "f"], cage=["", "", "1", "1", "2"])
    result = compared(tmp_path, lines, conditions, seconds=10)
    assert result.means.loc[0, ["units", "mean"]].tolist() == [2, pytest.approx(0.25)]
    assert "tied by animal or cage" in methods(result)


def test_a_last_bout_is_not_taken_for_the_end_of_its_recording(tmp_path):
    with pytest.raises(InputError, match=r"for how long v0, v1, v2 went on.*--seconds"):
        compared(tmp_path, LINES, arms(2, 1))
    ends = pd.DataFrame([(name, 30, 40, "background") for name in LINES["video"]], columns=COLUMNS)
    assert shares(compared(tmp_path, pd.concat([LINES, ends]), arms(2, 1)))["v0", "dig"] == 0.25


def test_a_stated_length_cuts_longer_recordings_and_says_so(tmp_path):
    result = compared(tmp_path, LINES, arms(2, 1), seconds=8)
    assert shares(result) == {("v0", "dig"): 0, ("v1", "dig"): 0.375, ("v2", "dig"): 0}
    assert "stated length: 1." in result.page.read_text(encoding="utf-8")


def test_a_stated_length_adds_no_time_to_a_recording_that_was_scored_to_its_end(tmp_path, caplog):
    lines = [("v0", 0, 20, "background"), ("v0", 20, 40, "dig"), ("v1", 0, 50, "dig"), ("v1", 50, 200, "background")]
    result = compared(tmp_path, pd.DataFrame([*lines, ("v2", 0, 30, "dig")], columns=COLUMNS), arms(1, 2), seconds=100)
    assert shares(result) == {("v0", "dig"): 0.5, ("v1", "dig"): 0.5, ("v2", "dig"): 0.3}
    assert "annotations of v2 stop well before" in caplog.text and "end of 1 recording." in methods(result)
    assert "last 100 s in arm 1, but 40 s in arm 0" in caplog.text


def test_a_recording_without_times_gets_no_length_of_zero(tmp_path):
    with pytest.raises(InputError, match="for how long v2 went on"):
        compared(tmp_path, LINES.assign(start=[0, 0, None]), arms(2, 1))


def test_per_frame_tables_have_their_own_length_and_unscored_behaviours(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    pd.DataFrame({"frame": range(8), "dig": [0, 1, 1, 0] * 2, "rear": [1, 0, 0, 0] + [-1] * 4}).to_csv(
        folder / "v0.csv", index=False
    )
    pd.DataFrame({"frame": range(4), "dig": [1, 0, 0, 0]}).to_csv(folder / "v1.csv", index=False)
    with pytest.raises(InputError, match="Pass --fps"):
        compared(tmp_path, folder, arms(1, 1))
    found = pd.Series(shares(compared(tmp_path, folder, arms(1, 1), fps=2))).fillna(-1)
    assert found.tolist() == [0.5, 0.25, 0.25, -1]


def test_annotations_take_the_options_of_prepare(tmp_path):
    options = {"column": "label=type", "rename": ["dig=burrow"], "times": "frames", "fps": 10, "seconds": 5}
    assert (
        shares(compared(tmp_path, LINES.rename(columns={"label": "type"}), arms(2, 1), **options))["v0", "burrow"]
        == 0.2
    )


def test_two_raters_are_never_added_up(tmp_path):
    lines = pd.concat([LINES[:2].assign(rater="ann"), LINES[:2].assign(rater="bo", end=30)])
    with pytest.raises(InputError, match="--rater"):
        compared(tmp_path, lines, arms(1, 1), seconds=100)
    assert shares(compared(tmp_path, lines, arms(1, 1), seconds=100, rater="bo"))["v0", "dig"] == 0.2


@pytest.mark.parametrize(
    ("conditions", "options", "cause"),
    [
        (arms(2, 1), {"by": "dose"}, "no such column. It has video, condition"),
        (arms(3), {}, "2 to 12 conditions"),
        (arms(2, 1).assign(video=["a", "b", "c"]), {}, "the results are of v0"),
        (arms(2, 1).assign(video=["v0", "v1", "v0"]), {}, "row 4.*differs from an earlier row"),
        (arms(2, 1).assign(condition=["a", "", "b"]), {}, "needs a value"),
        (arms(2, 1).assign(animal=["a", "", "b"]), {}, "names no animal"),
        (arms(2, 1).assign(seconds=[60, -1, 60]), {}, "no length"),
        (pd.concat(arms(2, 1).assign(seconds=each) for each in (60, 90)), {}, "row 5.*'seconds' differs"),
        (arms(2, 1), {"by": "video"}, "names the recordings"),
        (arms(2, 1), {"behaviours": "fly"}, "no such behaviour"),
        (arms(2, 1), {"fps": 30}, "Say which with --times"),
        (arms(2, 1), {"column": "rater=who"}, "rater=who.*no such column"),
        (arms(2, 1), {"seconds": 0}, "above 0"),
        (arms(2, 1), {"seconds": 1e9}, "over 120 days"),
        (arms(2, 1), {"bin_seconds": 0}, "at least 0.3 s"),
        (arms(2, 1), {"validation": "nowhere"}, "no measures.csv"),
    ],
)
def test_bad_input_gets_its_cause_and_writes_nothing(tmp_path, conditions, options, cause):
    with pytest.raises(InputError, match=cause):
        compared(tmp_path, LINES, conditions, **{"seconds": 60} | options)
    assert not list(tmp_path.glob("out*"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12), st.sampled_from([0, 1, 20]), st.sampled_from(KINDS))),
    st.lists(st.integers(0, 1), min_size=4, max_size=4),
)
def test_recordings_that_are_empty_or_never_scored_still_give_a_page(tmp_path, spans, animals):
    lines = [(f"v{video}", start, start + length, label) for video, start, length, label in spans]
    lines += [("v0", 0, 1, "dig"), *((f"v{video}", None, None, None) for video in range(4))]
    result = compared(tmp_path, pd.DataFrame(lines, columns=COLUMNS), arms(2, 2).assign(animal=animals), seconds=10)
    assert not re.search(r"\bnan\b", re.sub(r'src="[^"]*"', "", result.page.read_text(encoding="utf-8")))
    assert result.animals["value"].dropna().between(-1, 600).all()
