"""Reading a file with the usual library, and doing nothing with it."""

from pathlib import Path
from typing import Any

from scripts.speed.timed.clock import once


def read_csv(folder: str, options: dict[str, Any]) -> dict[str, float]:
    """Each table in the folder."""
    import pandas as pd

    return once(lambda: [pd.read_csv(path, **options).shape for path in Path(folder).glob("*.csv")])


def load_slp(path: str) -> dict[str, float]:
    from sleap_io import load_slp

    return once(lambda: load_slp(path, open_videos=False))


def copy_arrays(folder: str) -> dict[str, float]:
    """Each array under the folder, saved again as float16."""
    import numpy as np

    def copy() -> None:
        for index, path in enumerate(Path(folder).rglob("*.npy")):
            np.save(f"{index}.npy", np.load(path).astype(np.float16))

    return once(copy)
