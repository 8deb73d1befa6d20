import sys

import pytest

from ssm_hf.live import pacing, sending
from tests.live.builders import Case
from tests.recording_builders import save_tiny_encoder, walk, write_dlc, write_video


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine any thread may be held up, which must drop no frame and give up no trigger."""

    class Backlog(pacing.Backlog):
        def put(self, arrival, moment):
            super().put(arrival, 0)

    monkeypatch.setattr(pacing, "Backlog", Backlog)
    monkeypatch.setattr(sending, "LATEST_SECONDS", 60)


@pytest.fixture(scope="session")
def pose(tmp_path_factory):
    return Case.of(write_dlc(tmp_path_factory.mktemp("pose") / "cage.csv", walk(120)), fps=25)


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    path = write_video(folder / "cage.mp4", lossless=True, options={"movflags": "faststart"})
    return Case.of(path, encoder=str(save_tiny_encoder(folder / "encoder")))


@pytest.fixture
def send(tmp_path, monkeypatch):
    """Put lines on standard input."""
    (tmp_path / "input").touch()
    with (tmp_path / "input").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield lambda lines: (tmp_path / "input").write_text("".join(f"{line}\n" for line in lines))
