from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from scripts import benchmark_comparing as benchmark
from ssm_hf import InputError, add_labels, prepare
from ssm_hf.comparing.analysis import analyse
from ssm_hf.comparing.results import as_ethograms, read_annotated
from ssm_hf.preparing.options import PrepareOptions
from ssm_hf.shards.label_table import LABELS, UNSCORED, WATCHED, as_file, read_lines
from tests.comparing.builders import COLUMNS, arms, compared, methods, random_lines

pytestmark = pytest.mark.usefixtures("no_figures")
SECONDS = {f"v{index}": 240 if index % 5 else 60 for index in range(10)}


@pytest.fixture
def data(tmp_path):
    (tmp_path / "rows").mkdir()
    for seed, (name, seconds) in enumerate(SECONDS.items()):
        np.save(tmp_path / "rows" / f"{name}.npy", np.random.default_rng(seed).normal(size=(2 * seconds, 3)))
    pd.DataFrame([(name, 1, 2, "dig") for name in SECONDS], columns=COLUMNS).to_csv(tmp_path / "known.csv", index=False)
    prepare(tmp_path / "rows", tmp_path / "data", labels=tmp_path / "known.csv", fps=2)
    return tmp_path / "data"


def check(data, lines):
    add_labels(data, pd.DataFrame(lines, columns=COLUMNS), spot_check=True)


def corrected(tmp_path, data, lines):
    conditions = arms(5, 5).assign(seconds=list(SECONDS.values()))
    result = compared(tmp_path, pd.DataFrame(lines, columns=COLUMNS), conditions, checks=data)
    return result, *(own[own["measure"] == "corrected_share"] for own in (result.means, result.differences))


def test_the_bias_counts_animals_equally_and_an_edited_clip_once(tmp_path, data):
    """The detector is wrong throughout a short recording, which is a fifth of its arm and has 1 / 17 of its clips."""
    clips = [(name, start, start + 3) for name, seconds in SECONDS.items() for start in range(10, seconds, 60)]
    check(data, [(*clip, "background") for clip in clips])
    check(data, [("v1", 11, 12, "Dig"), ("v2", 11, 12, "unscored")])
    found = [("v5", 0, 60, "dig"), ("v1", 11, 12, "dig"), ("v2", 11, 12, "dig"), ("v3", 9, 14, "unscored")]
    result, means, difference = corrected(tmp_path, data, found + [(name, 0, 0.5, "sniff") for name in SECONDS])
    dig = means[means["label"] == "dig"]
    np.testing.assert_allclose(dig[["checks", "bias", "mean"]], [[16, 0, 2 / 240 / 5], [17, 0.2, 0]], atol=1e-9)
    assert difference["label"].tolist() == ["dig"] and difference["p"].notna().all()

    shares = result.differences[result.differences["measure"] == "share"].set_index("label")
    assert shares.loc["dig", "difference"] > 0.19 and shares["p"].isna().tolist() == [True, False]
    page = result.page.read_text(encoding="utf-8")
    assert "Not corrected" in page and f"About {difference['more_checks'].item():.0f} more checks" in page
    assert "Shares of time of dig were corrected" in methods(result) and "(16 in arm 0, 17 in arm 1)" in methods(result)


def test_checks_that_found_no_error_do_not_prove_that_there_is_none(tmp_path, data):
    check(
        data, [(name, at, at + 3, "background") for name, seconds in SECONDS.items() for at in range(10, seconds, 30)]
    )
    lines = [(name, 5, 5 + index / 10, "dig") for index, name in enumerate(SECONDS, 1)]
    _, means, difference = corrected(tmp_path, data, lines)
    # The share of wrong clips that would leave all 34 right in 2.5% of trials.
    assert (means["bias"] == 0).all() and (means["bias_high"] > 1 - 0.025 ** (1 / 34)).all()
    assert difference["more_checks"].item() == 68


def test_a_check_from_before_a_behaviour_was_added_says_nothing_of_it(tmp_path, data):
    """The detector is right: each animal digs in every clip, which nobody looked for in the first 30 s."""
    clips = [(name, at, at + 3) for name in SECONDS for at in range(10, 60, 10)]
    check(data, [(*clip, "background" if clip[1] < 30 else "dig") for clip in clips])
    lines = read_lines(data)
    for own in lines.values():
        own += [x._replace(kind=UNSCORED, label="dig") for x in own if x.added and x.kind == WATCHED and x.start < 30]
    (data / LABELS).write_bytes(as_file(lines))
    _, means, _ = corrected(tmp_path, data, [(*clip, "dig") for clip in clips])
    assert means[["checks", "bias"]].to_numpy().tolist() == [[15, 0], [15, 0]]


def test_too_few_checks_are_not_called_a_correction(tmp_path, data):
    check(data, [(name, 10, 13, "background") for name in SECONDS])
    page = corrected(tmp_path, data, [(name, 1, 2, "dig") for name in SECONDS])[0].page.read_text(encoding="utf-8")
    assert "No difference is corrected" in page and "Only the shares" not in page


def test_shards_without_spot_checks_are_refused(tmp_path, data):
    with pytest.raises(InputError, match="has no spot checks"):
        corrected(tmp_path, data, [(name, 1, 2, "dig") for name in SECONDS])


@pytest.fixture(scope="module")
def simulated():
    seconds = pd.Series({f"v{index}": 90 + 200 * (index % 3) for index in range(40)})
    return as_ethograms(
        random_lines(seconds, ["dig", "rear", "bite"]).assign(scored=True), seconds, ["dig", "rear", "bite"]
    )


def test_the_promised_further_checks_halve_their_part_of_the_interval(simulated):
    rng, animals = np.random.default_rng(0), benchmark.dealt(benchmark.inflated(simulated, 20), (20, 20))

    def of_checks(clips):
        tables = (analyse(animals, benchmark.checked(simulated, clips, rng))["differences"] for _ in range(10))
        lines = pd.concat(tables).query("measure == 'corrected_share' and label == 'dig'")
        return (lines["bias_high"] - lines["bias"]).mean(), round(lines["more_checks"].mean())

    reach, more = of_checks(150)
    assert of_checks(150 + more)[0] / reach == pytest.approx(0.5, abs=0.07)


def test_a_detector_that_misses_much_does_not_hide_how_animals_differ(simulated):
    """It finds nothing, so the detected shares alone would have no variance."""
    blind = as_ethograms(
        pd.DataFrame(columns=[*COLUMNS, "scored"]), pd.Series(simulated.lengths / simulated.rate), simulated.labels
    )
    blind = replace(blind, scored=simulated.scored)
    table = benchmark.coverage(simulated, blind, size=6, clips=1500, draws=40)
    assert table.xs("corrected_share", level="measure")["holds"].mean() >= 0.92


@pytest.fixture(scope="module")
def rats(real_data):
    found = read_annotated(real_data / "data" / "rat_social" / "segments.csv", PrepareOptions())
    return found.ethograms(found.seconds)


def test_shuffled_rats_seldom_show_an_effect(rats):
    assert np.mean([benchmark.false_effects(rats, sizes, 0, 100) for sizes in ((29, 29), (50, 8))]) <= 0.06


def test_a_biased_detector_misleads_until_it_is_corrected(rats):
    holds = benchmark.coverage(rats, rats, size=29, clips=200, draws=60)["holds"].unstack()
    assert (holds["corrected_share"] >= 0.92).all() and (holds["share"] < 0.8).all()
