import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from ssm_hf.training.defaults import preset_settings
from ssm_hf.training.statistics import Statistics

MANUAL = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")


def default_settings(width=30, separability=0.1, rows=100_000, smoothness=0.0):
    ones = np.ones(width)
    return preset_settings("default", Statistics(rows, ones, ones, np.ones(3), separability, ones, smoothness))


def documented(kind):
    """The settings for which the manual's table gives three values, with the value for one kind of features."""
    rows = re.findall(r"^\| (`[^|]+`) \| ([\w.,]+), ([\w.,]+), ([\w.,]+) \|", MANUAL, re.MULTILINE)
    return {
        key: yaml.safe_load(values[kind].replace(",", "")) for keys, *values in rows for key in re.findall(r"\w+", keys)
    }


@pytest.mark.parametrize(
    ("kind", "width", "separability"), [(0, 6, 0.1), (0, 32, 0.9), (1, 128, 0.25), (1, 3072, 0), (2, 128, 0.45)]
)
def test_each_kind_of_features_trains_as_the_manual_says(kind, width, separability):
    expected = documented(kind)
    assert {"window_rows", "contrast_rows", "input_offset"} <= expected.keys()
    assert expected.items() <= default_settings(width, separability).items()


@pytest.mark.parametrize(("rows", "steps"), [(500, 1200), (409_600, 2400), (10**8, 4000)])
def test_training_takes_twelve_passes_within_its_bounds(rows, steps):
    assert default_settings(rows=rows)["max_steps"] == steps


@pytest.mark.parametrize(("width", "smoothness", "given"), [(60, 0.5, True), (60, 0.0, False), (3072, 0.5, False)])
def test_only_smooth_raw_signals_get_their_change_and_then_no_noise(width, smoothness, given):
    settings = default_settings(width, smoothness=smoothness)
    assert (settings["change_input"], settings["input_noise"] == 0) == (given, given)
