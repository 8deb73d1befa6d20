import pytest

import ssm_hf
from tests.demo.conftest import browser, visit  # noqa: F401
from tests.recording_builders import walk, write_dlc


@pytest.fixture
def pose(tmp_path):
    """Three recordings of 12 s at 30 frames a second."""
    (folder := tmp_path / "pose").mkdir()
    for seed in range(3):
        write_dlc(folder / f"m{seed}.csv", walk(360, seed=seed, missing=0))
    return folder


@pytest.fixture
def serve(tmp_path):
    """Serve the page of some recordings from this process, with the work in `tmp_path / "data"`."""
    pages = []

    def start(source, **options):
        options = {"behaviours": "rear,groom", "browser": False} | options
        pages.append(ssm_hf.label(source, tmp_path / "data", wait=False, **options))
        return pages[-1].url

    yield start
    for page in pages:
        page.close()
