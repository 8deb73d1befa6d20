from dataclasses import replace

import numpy as np
import pytest

from ssm_hf.demo import replay
from ssm_hf.demo.page import MAX_LANES, player_html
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
    assert html.count('class="row lane"') == MAX_LANES
    assert f"The {MAX_LANES} likeliest of 300 actions" in html
    assert "critical moment" not in html.lower()


def test_bouts_are_called_live_or_hindsight_as_they_were_found_and_the_cards_stay_live(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((9, 6)))
    shown = replay.replay(Detector(tiny_model()), tmp_path / "a.npy")
    other = replace(shown.result.kept, values=1 - shown.result.kept.values[:, :1])
    live, later = (player_html(replace(shown, result=replace(shown.result, hindsight=each))) for each in (None, other))
    assert "hindsight" not in live
    assert later == live.replace("detected live too", "found in hindsight, with the whole recording in view")
    assert later != live
