import logging
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests use tiny models, which threads only slow down; child processes inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A background job ignores Ctrl-C and hands that on to the processes which the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `data/` and `formats/`."""
    if not os.environ.get("SSM_HF_DATA"):
        pytest.skip("SSM_HF_DATA is not set")
    return Path(os.environ["SSM_HF_DATA"])


@pytest.fixture(autouse=True)
def no_leftovers():
    """A command run in this process leaves a handler on a closed stream, and `evaluate.load` a package in a cache."""
    yield
    logging.getLogger("ssm_hf").handlers = []
    for name in [name for name in sys.modules if name.startswith("evaluate_modules")]:
        del sys.modules[name]
