import queue
import socket
from urllib.parse import urlsplit

import httpx2
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command

import ssm_hf
from ssm_hf.cli import app
from ssm_hf.errors import InputError
from tests.lab_builders import write_rows
from tests.label_page.driving import stored
from tests.recording_builders import walk, write_dlc

REAR = {"start": 1, "end": 2, "label": "rear", "on": True}
SECONDS = np.arange(360) / 30


@pytest.fixture
def client(serve, pose):
    with httpx2.Client(base_url=serve(pose, fps=30), trust_env=False, timeout=60) as opened:
        yield opened


def test_it_answers_only_its_own_browser_and_serves_only_its_own_files(client, tmp_path):
    port, root = client.base_url.port, f"http://127.0.0.1:{client.base_url.port}"
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]
    assert "default-src 'none'" in client.get("").raise_for_status().headers["content-security-policy"]
    for path in ("/", "/api/status", "/main.js", f"{client.base_url.path[:-2]}/api/status", "/é/"):
        assert client.get(root + path).status_code == 403
    for headers in ({"host": "example.org"}, {"origin": "http://example.org"}, {"origin": "http://127.0.0.1:1"}):
        assert client.post("api/edit", json={"video": "m0", "changes": [REAR]}, headers=headers).status_code == 403
    for name in ("..%2Froutes.py", "%2e%2e/routes.py", "routes.py", "docs", "openapi.json"):
        assert client.get(name).status_code == 404
    assert client.get("api/recording", params={"video": str(tmp_path / "pose/m0.csv")}).status_code == 400
    assert client.post("api/edit", content=iter([b"{}"])).status_code == 413
    assert stored(tmp_path / "data", "m0", SECONDS) == {}


def test_the_address_that_the_browser_is_given_works_once(serve, pose, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened.put)
    url, given = serve(pose, fps=30, browser=True), opened.get(timeout=60)
    assert urlsplit(url).path not in given
    assert httpx2.get(given, follow_redirects=True, trust_env=False).url == url
    assert httpx2.get(given, trust_env=False).status_code == 403


def test_a_bad_request_is_refused_and_changes_nothing(client, tmp_path):
    for wrong in ({"start": -1}, {"end": 1}, {"end": "inf"}, {"label": "fly"}, {"start": 50, "end": 51}):
        assert client.post("api/edit", json={"video": "m0", "changes": [REAR, REAR | wrong]}).status_code in (400, 422)
    assert stored(tmp_path / "data", "m0", SECONDS) == {}
    assert "No bout is labelled" in client.post("api/train").json()["detail"]


def test_any_changes_give_what_they_give_frame_by_frame(client, tmp_path):
    expected = {"watched": set(), "rear": set(), "groom": set()}
    change = st.tuples(st.integers(0, 40), st.integers(1, 20), st.sampled_from(sorted(expected)), st.booleans())

    @given(st.lists(change, min_size=1, max_size=4))
    def edit(changes):
        sent = []
        for first, count, label, on in changes:
            name, frames = label.replace("watched", "background"), set(range(first, first + count))
            sent.append({"start": first / 30, "end": (first + count) / 30, "label": name, "on": on})
            for each in (label, "watched") if on else list(expected) if label == "watched" else [label]:
                expected[each] = expected[each] | frames if on else expected[each] - frames
        client.post("api/edit", json={"video": "m0", "changes": sent}).raise_for_status()
        assert stored(tmp_path / "data", "m0", SECONDS) == {label: own for label, own in expected.items() if own}

    edit()


def test_watching_again_scores_a_behaviour_that_was_added_since(client, tmp_path):
    def scored_rows():
        shards = ssm_hf.Labeller.open(tmp_path / "data").shards
        return np.flatnonzero(shards.targets(shards.videos[0])[:, -1] >= 0).tolist()

    watched = {"video": "m0", "changes": [REAR | {"label": "background"}]}
    client.post("api/edit", json=watched)
    client.post("api/behaviour", json={"name": "dig"})
    assert scored_rows() == []
    client.post("api/edit", json=watched)
    assert scored_rows() == list(range(10, 20))


def test_the_same_command_goes_on_and_overwrite_takes_in_new_recordings(pose, tmp_path):
    def recordings(*folders, **options):
        with ssm_hf.label(*folders, behaviours="rear", browser=False, wait=False, **options) as page:
            httpx2.post(f"{page.url}api/edit", json={"video": "m0", "changes": [REAR]}, trust_env=False)
            return len(httpx2.get(f"{page.url}api/project", trust_env=False).json()["recordings"])

    data = tmp_path / "data"
    assert recordings(pose, data, fps=30) == 3
    write_dlc(pose / "m3.csv", walk(360, seed=3))
    assert recordings(pose, data, fps=30) == recordings(data) == 3
    assert recordings(pose, data, fps=30, overwrite=True) == 4
    for folders, options, cause in [
        ((pose, data), {"fps": 25}, "other options"),
        ((data,), {"fps": 30}, "--fps: is for preparing"),
        ((pose,), {}, "holds no earlier work"),
    ]:
        with pytest.raises(InputError, match=cause):
            recordings(*folders, **options)


@pytest.mark.parametrize("forgotten", ["labels", "splits"])
def test_overwrite_does_not_drop_a_table_that_is_left_out(serve, pose, tmp_path, forgotten):
    tables = {
        "labels": write_rows(tmp_path / "earlier.csv", [("video", "start", "end", "label"), ("m1", 1, 2, "rear")]),
        "splits": write_rows(
            tmp_path / "splits.csv", [("video", "split"), ("m0", "test"), ("m1", "train"), ("m2", "train")]
        ),
    }
    ssm_hf.prepare(pose, tmp_path / "data", fps=30, **tables)
    with pytest.raises(InputError, match=f"was prepared with --{forgotten}"):
        serve(pose, fps=30, overwrite=True, **tables | {forgotten: None})
    serve(pose, fps=30, overwrite=True, **tables)
    assert stored(tmp_path / "data", "m1", SECONDS)["rear"] == set(range(30, 60))


def test_a_port_that_is_taken_is_refused_before_anything_is_made(serve, pose, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="is in use"):
        serve(pose, fps=30, port=taken.getsockname()[1])
    assert not (tmp_path / "data").exists()


def test_label_takes_every_option_of_prepare():
    prepare, label = ({each.name for each in get_command(app).commands[name].params} for name in ("prepare", "label"))
    assert prepare < label


def test_the_work_can_be_published_once_the_page_is_closed(pose, tmp_path):
    with ssm_hf.label(pose, tmp_path / "data", fps=30, behaviours="rear", browser=False, wait=False) as page:
        edit = {"video": "m0", "changes": [REAR]}
        httpx2.post(f"{page.url}api/edit", json=edit, trust_env=False, timeout=60).raise_for_status()
    assert "labels.parquet" in ssm_hf.publish(tmp_path / "data", "lab/data", dry_run=True).files
