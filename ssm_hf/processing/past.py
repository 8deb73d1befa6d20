"""The only ways in which a feature may look along time. All look back, and none depends on how time is chunked."""

import numpy as np


class Past:
    """What earlier rows leave behind, of a fixed size, under a name for each use. Time is axis 0."""

    def __init__(self) -> None:
        self._kept: dict[str, np.ndarray] = {}

    def hold(self, name: str, values: np.ndarray) -> np.ndarray:
        """Each NaN replaced by the last value before it, if there was one."""
        if len(values) and not np.isnan(values).any():
            self._kept[name] = values[-1:].copy()
            return values.copy()
        joined = self._after_kept(name, values, 1, np.nan)
        steps = np.arange(len(joined)).reshape(-1, *[1] * (values.ndim - 1))
        newest = np.maximum.accumulate(np.where(np.isnan(joined), 0, steps))
        held = np.take_along_axis(joined, newest, axis=0)
        self._kept[name] = held[-1:].copy()
        return held[1:]

    def lag(self, name: str, values: np.ndarray, steps: int = 1) -> np.ndarray:
        """The values so many steps earlier; NaN before the start."""
        joined = self._after_kept(name, values, steps, np.nan)
        self._kept[name] = joined[-steps:].copy()
        return joined[:-steps]

    def mean(self, name: str, values: np.ndarray) -> np.ndarray:
        """The mean of everything so far, leaving out NaN."""
        known = ~np.isnan(values)
        terms = np.stack([np.where(known, values, 0), known], axis=-1)
        totals = np.cumsum(self._after_kept(name, terms, 1, 0.0), axis=0)
        self._kept[name] = totals[-1:].copy()
        sums, counts = totals[1:, ..., 0], totals[1:, ..., 1].real
        return sums * (1 / np.where(counts, counts, np.nan))

    def recent_mean(self, name: str, values: np.ndarray, steps: int) -> np.ndarray:
        """The mean of the last so many steps, leaving out NaN."""
        joined = self._after_kept(name, values, steps, np.nan)
        self._kept[name], known = joined[-steps:].copy(), ~np.isnan(joined)
        sums, counts = (
            totals[steps:] - totals[:-steps] for totals in (np.where(known, joined, 0).cumsum(0), known.cumsum(0))
        )
        return sums / np.where(counts, counts, np.nan)

    def get(self, name: str) -> np.ndarray | None:
        return self._kept.get(name)

    def swap(self, name: str, value: np.ndarray) -> np.ndarray | None:
        """Keep one value in place of the last, which is returned. For what goes a step at a time."""
        before, self._kept[name] = self._kept.get(name), value
        return before

    def forget(self, prefix: str) -> None:
        self._kept = {name: kept for name, kept in self._kept.items() if not name.startswith(prefix)}

    @property
    def state(self) -> dict[str, np.ndarray]:
        return dict(self._kept)

    @state.setter
    def state(self, state: dict[str, np.ndarray]) -> None:
        self._kept = dict(state)

    def _after_kept(self, name: str, values: np.ndarray, steps: int, start: float) -> np.ndarray:
        if name not in self._kept:
            self._kept[name] = np.full((steps, *values.shape[1:]), start, values.dtype)
        return np.concatenate([self._kept[name], values])


def known_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """As `np.nanmean`, without its warning where everything is NaN."""
    known = ~np.isnan(values)
    if values.size and known.all():
        return values.sum(axis) * np.float64(1 / values.shape[axis])
    counts = known.sum(axis)
    return np.where(known, values, 0).sum(axis) * (1 / np.where(counts, counts, np.nan))
