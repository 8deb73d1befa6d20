import logging
import os
import signal
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests use tiny models, which threads only slow down; child processes inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Fixtures that outlive a test keep their features here, and never in the user's cache.
_CACHE = tempfile.TemporaryDirectory(prefix="ssm-hf-tests-")
os.environ["HF_ASSETS_CACHE"] = _CACHE.name
os.environ.pop("SSM_HF_CACHE_GB", None)

# A background job ignores Ctrl-C and hands that on to the processes which the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_unconfigure():
    _CACHE.cleanup()


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `data/` and `formats/`."""
    if not os.environ.get("SSM_HF_DATA"):
        pytest.skip("SSM_HF_DATA is not set")
    return Path(os.environ["SSM_HF_DATA"])


@pytest.fixture(autouse=True)
def assets_cache(monkeypatch):
    """A folder for this test's cached features alone, which its child processes share. It is made on first use."""
    folder = Path(_CACHE.name, uuid.uuid4().hex)
    monkeypatch.setenv("HF_ASSETS_CACHE", str(folder))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_leftovers(monkeypatch):
    """A command run in this process leaves a handler on a closed stream, and `evaluate.load` a package on the path."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    logging.getLogger("ssm_hf").handlers = []
    for name in [name for name in sys.modules if name.startswith("evaluate_modules")]:
        del sys.modules[name]
