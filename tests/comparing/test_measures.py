"""Every table and plotted point, against a calculation that shares no code with them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.comparing.plots import draw_all
from ssm_hf.comparing.results import as_ethograms
from ssm_hf.metrics.measures import Latencies, Tally, measure_keys
from tests.comparing import oracle
from tests.comparing.builders import COLUMNS, arms, compared, methods, random_lines, read

KEYS, LABELS = ["label", "measure", "next"], ["dig", "rear", "bite"]
pytestmark = pytest.mark.usefixtures("no_figures")


def assert_same(ours, theirs, keys):
    ours, theirs = (table.set_index(keys).sort_index() for table in (ours, theirs))
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, check_dtype=False, rtol=1e-6, atol=1e-7)


def assert_as_oracle(result, lines, conditions, labels, fps):
    animals, means, differences = oracle.expected(lines, conditions, labels, fps)
    ours = read(result, "animals")
    ours["shown"] = ours["value"].fillna(ours["at_least"])
    assert_same(ours, animals.drop(columns=["unit", "tested"]), ["condition", "animal", *KEYS])
    assert_same(read(result, "differences"), differences, [*KEYS, "condition", "reference"])
    means = means.merge(read(result, "means")[[*KEYS, "condition", "limit_seconds"]])
    top = means["limit_seconds"].fillna(np.inf).mask(means["measure"].isin(["share", "transition", "trend"]), 1)
    for name in ("mean", "mean_low", "mean_high"):
        means[name] = means[name].clip(-1.0 * (means["measure"] == "trend"), top)
    assert_same(read(result, "means"), means, [*KEYS, "condition"])
    return animals, means


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(1, 9), st.sampled_from([*LABELS, "unscored"])), min_size=1))
def test_any_recording_is_measured_as_frame_by_frame(spans):
    lines = pd.DataFrame([("v", 6 * at, 6 * (at + length), label) for at, length, label in spans], columns=COLUMNS)
    ethograms = as_ethograms(lines.assign(scored=True), pd.Series({"v": 240}), LABELS)
    latencies, frames = Latencies.of(ethograms, range(3)), oracle.Frames(lines, LABELS, 1, 240)
    values = Tally.of(ethograms, range(3), 180).values(latencies.seconds)[0]
    ours = dict(zip(measure_keys(LABELS).itertuples(index=False), values, strict=True))
    for at, label in enumerate(LABELS):
        theirs = oracle.measures([frames], label, 180)
        np.testing.assert_allclose([ours[label, *key] for key in theirs], list(theirs.values()), atol=1e-9)
        waits = np.nan_to_num([latencies.seconds[0, at], latencies.seen[0, at], latencies.watched_seconds[0, at]])
        np.testing.assert_allclose(waits, frames.latency(label))


@pytest.mark.parametrize(
    ("sizes", "animals", "groups", "tests"),
    [
        ((6, 9, 7), range(22), None, {"Welch"}),
        ((8, 8), [*range(8), *range(8)], None, {"paired", "partly paired"}),
        ((12, 9), [0, 0, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 0, 1, 2, 2, 3, 4, 5, 6, 9], None, {"partly paired"}),
        (
            (13, 13),
            range(26),
            [0, *(index // 2 for index in range(12)), 6, *(6 + i // 2 for i in range(12))],
            {"Welch"},
        ),
    ],
    ids=["three arms", "paired", "partly paired and repeated", "groups"],
)
def test_every_design_gives_the_independent_figures(tmp_path, sizes, animals, groups, tests):
    conditions = arms(*sizes).assign(
        animal=[f"m{each}" for each in animals], seconds=90 + 13 * (np.arange(sum(sizes)) % 7)
    )
    lines = random_lines(conditions.set_index("video")["seconds"], LABELS)
    result = compared(tmp_path, lines, conditions.assign(group=groups) if groups else conditions)
    assert_as_oracle(result, lines, conditions.assign(unit=groups or conditions["animal"]), LABELS, 1)
    assert set(result.differences["test"]) - {""} == tests
    assert ("partially overlapping" in methods(result)) == ("partly paired" in tests)
    assert f"unit of analysis was the {'group' if groups else 'animal'}" in methods(result)
    assert f"over all {result.differences['p'].count()} tests" in methods(result)


def test_young_against_adult_mice_equals_an_independent_calculation(tmp_path, real_data):
    folder = real_data / "data" / "mouse_3d"
    lines, listed = pd.read_csv(folder / "segments.csv"), pd.read_csv(folder / "recordings.csv", dtype="str")
    result = compared(tmp_path, folder / "segments.csv", listed, by="age")
    labels, conditions = ["grooming", "rearing", "standing", "walking"], listed[listed["video"].isin(lines["video"])]
    conditions = conditions.assign(condition=conditions["age"], unit=conditions["animal"])
    animals, means = assert_as_oracle(result, lines, conditions, labels, 20)
    assert result.differences["p"].count() == 36 and set(result.differences["pairs"]) == {1}

    frames = {name: oracle.Frames(own, labels, 20) for name, own in lines.groupby("video")}
    course = read(result, "time_course")
    theirs = [frames[f"{e.condition}_{e.animal}"].between(e.label, e.bin_start, e.bin_end) for e in course.itertuples()]
    np.testing.assert_allclose(course["share"], [oracle.divided(*each) for each in theirs], atol=1e-9)

    tables = {name: getattr(result, name) for name in ("animals", "means")} | {"time_course": course}
    for label, measure, figure in draw_all(tables, ["adult", "young"]):
        # One young mouse alone was recorded for an eleventh minute.
        for line, age in zip(figure.axes[0].lines[1::2], ("adult", "young"), strict=True) if measure == "trend" else ():
            shares = course[(course["label"] == label) & (course["condition"] == age) & (course["bin_end"] <= 600)]
            np.testing.assert_allclose(
                pd.Series(line.get_ydata()).dropna(), 100 * shares.groupby("bin_start")["share"].mean()
            )
        scale = 100 if measure in ("share", "transition") else 1
        for table, column, markers in ((animals, "shown", "o^"), (means, "mean", "_")) if measure != "trend" else ():
            drawn = np.concatenate([line.get_ydata() for line in figure.axes[0].lines if line.get_marker() in markers])
            own = table.loc[(table["label"] == label) & (table["measure"] == measure), column]
            np.testing.assert_allclose(np.sort(drawn), np.sort(scale * own), atol=1e-6)


def test_nothing_is_measured_across_unscored_time_and_never_is_no_latency_of_zero(tmp_path):
    lines = [("v0", 10, 30, "dig"), ("v0", 15, 25, "unscored"), ("v0", 40, 45, "unscored"), ("v0", 50, 52, "bite")]
    lines += [("v1", 0, 4, "unscored"), ("v1", 6, 7, "unscored"), ("v1", 9, 12, "dig"), ("v1", 20, 51, "unscored")]
    lines += [("v1", 60, 61, "bite")]
    result = compared(tmp_path, pd.DataFrame(lines, columns=COLUMNS), arms(1, 1), seconds=75)
    table = read(result, "recordings").set_index(["video", *KEYS])
    assert [table.loc[("v0", "dig", name, ""), "value"] for name in ("bouts_per_minute", "bout_seconds")] == [1, 10]
    assert np.isnan(table.loc[("v0", "dig", "transition", "bite"), "value"])
    latencies = table.xs("latency_seconds", level="measure")[["value", "at_least"]].fillna(-1)
    assert latencies.to_numpy().tolist() == [[35, -1], [10, -1], [-1, 15], [4, -1]]
    figures = draw_all({name: read(result, name) for name in ("animals", "means", "time_course")}, ["arm 0", "arm 1"])
    explained = [(label, measure) for label, measure, figure in figures if figure.axes[0].texts]
    assert explained == [("bite", "latency_seconds")]


def test_many_recordings_of_few_animals_get_a_statement_and_no_p_value(tmp_path):
    conditions = arms(20, 20).assign(animal=np.arange(40) // 5)
    result = compared(tmp_path, random_lines(dict.fromkeys(conditions["video"], 90), LABELS), conditions, seconds=90)
    assert result.differences[["p", "difference_low"]].isna().all(axis=None) and not result.differences["differs"].any()
    page = result.page.read_text(encoding="utf-8")
    assert "Too few animals to test" in page and "Nothing is tested" in page and "t-tests" not in page


def test_a_real_effect_is_reported_and_chosen_behaviours_keep_their_transitions(tmp_path):
    conditions = arms(8, 8)
    more = pd.DataFrame([(video, 30, 60, "bite") for video in conditions["video"][8:]], columns=COLUMNS)
    lines = pd.concat([random_lines(dict.fromkeys(conditions["video"], 90), LABELS), more])
    every = compared(tmp_path, lines, conditions, seconds=90).differences.set_index(KEYS)
    some = compared(tmp_path, lines, conditions, seconds=90, behaviours="Bite, dig")
    own = some.differences.set_index(KEYS)
    pd.testing.assert_series_equal(own["p"], every.loc[own.index, "p"])
    assert own.loc[("bite", "share", ""), "differs"] and "rear" not in own.index
    assert "higher in arm 1 than in arm 0" in some.page.read_text(encoding="utf-8")


def test_point_events_are_counted_and_have_no_length(tmp_path):
    lines = pd.DataFrame([("v0", 0, 0, "jump"), ("v0", 7, 7, "jump"), ("v1", 3, 3, "jump")], columns=COLUMNS)
    values = compared(tmp_path, lines, arms(1, 1), seconds=60).animals.groupby("measure")["value"].agg(list)
    assert values.to_dict() == {"bouts_per_minute": [2, 1], "latency_seconds": [0, 3]}
