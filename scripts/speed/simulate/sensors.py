"""An accelerometer and a gyroscope, as `recordings/watch.csv` beside `labels.csv`."""

from pathlib import Path

import numpy as np

from scripts.speed.simulate import labels
from scripts.speed.simulate.tables import write_csv

CHANNELS = ("ax", "ay", "az", "gx", "gy", "gz")


def timed_in_seconds(folder: Path, seconds: float) -> None:
    """At 1 kHz."""
    _write(folder, np.arange(round(seconds * 1000)) / 1000, seconds)


def date_stamped(folder: Path, seconds: float) -> None:
    """At 100 Hz, as in 2024-05-17 23:30:00.010."""
    steps = np.arange(round(seconds * 100)) * np.timedelta64(10, "ms")
    _write(folder, np.datetime64("2024-05-17T23:30") + steps, seconds)


def _write(folder: Path, times: np.ndarray, seconds: float) -> None:
    rng = np.random.default_rng(0)
    swing = np.linspace(0, seconds, len(times)) * rng.uniform(1, 10, (len(CHANNELS), 1))
    values = (np.sin(swing) + rng.normal(0, 0.1, swing.shape)).round(4)
    write_csv(folder / "recordings" / "watch.csv", [("time", *CHANNELS)], [times, *values])
    labels.write_segments(folder, {"watch": seconds})
