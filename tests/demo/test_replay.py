import json
import re

import numpy as np
import pytest

from ssm_hf.demo import replay
from ssm_hf.demo.page import MAX_CURVES, player_html
from ssm_hf.inference.detector import Detector
from tests.builders import scores_of, tiny_model


@pytest.mark.parametrize("rows", [1, 40, 41, 333])
def test_the_cursor_has_few_stops_ends_at_the_last_row_and_recalls_only_the_past(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "MAX_STOPS", 40)
    model, features = tiny_model(), np.random.default_rng(0).normal(size=(rows, 6)).astype(np.float16)
    np.save(tmp_path / "a.npy", features)
    shown = replay.replay(Detector(model), tmp_path / "a.npy")
    assert min(rows, 20) <= len(shown.stops) <= 40
    assert shown.stops[-1] == rows - 1
    assert (shown.critical_rows <= shown.stops[:, None]).all()
    np.testing.assert_allclose(
        shown.result.detection[shown.stops], scores_of(model, features).detection[shown.stops], atol=1e-6
    )


def test_a_model_with_many_classes_and_no_memory_is_shown(tmp_path):
    model = tiny_model(num_labels=300, memory_rows=0)
    np.save(tmp_path / "a.npy", np.ones((9, 6)))
    html = player_html(replay.replay(Detector(model), tmp_path / "a.npy"))
    assert html.count('class="row curve"') == MAX_CURVES
    assert f"The {MAX_CURVES} likeliest of 300 actions" in html
    assert "critical moment" not in html.lower()


def test_the_bouts_are_hindsights_and_the_probabilities_live_as_the_page_says(tmp_path):
    model, features = tiny_model(), np.random.default_rng(0).normal(size=(60, 6))
    pages = []
    for ending in (1, -9):
        np.save(tmp_path / "a.npy", np.vstack([features[:30], ending * features[30:]]))
        shown = replay.replay(Detector(model), tmp_path / "a.npy")
        pages.append(player_html(shown))
    assert shown.result.detected is not shown.result.live_bouts
    assert "Bouts are found in hindsight" in pages[0]
    first, second = (json.loads(re.search("data-replay='(.*?)'", page)[1])["guesses"] for page in pages)
    assert first[:30] == second[:30]
    assert first[30:] != second[30:]
