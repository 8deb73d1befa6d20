"""The bundled sample: smartwatch recordings of shoulder exercises, in the LSTR layout. Its README gives the credit."""

import json
from pathlib import Path
from typing import Any

SAMPLE_FOLDER = Path(__file__).parent


def sample_classes() -> tuple[str, ...]:
    return tuple(_info()["class_names"])


def unseen_recordings() -> list[Path]:
    """The feature files of the test split, whose people a model of the sample was not trained on."""
    return [SAMPLE_FOLDER / "watch" / f"{name}.npy" for name in _info()["test_session_set"]]


def _info() -> dict[str, Any]:
    return json.loads((SAMPLE_FOLDER / "data_info.json").read_bytes())["sample"]
