"""From flickering probabilities to steady events. `predict`, `evaluate` and `stream` all step this one debouncer."""

from collections.abc import Mapping

import numpy as np

from ssm_hf.events.rules import EventRules


class Debouncer:
    """Debounces one stream. `active` [tasks, classes] is what is on now, decided from past rows alone."""

    def __init__(self, rules: EventRules) -> None:
        self.rules = rules
        self.active = np.zeros(rules.on.shape, bool)
        self._contrary_rows = np.zeros(rules.on.shape, np.int32)
        self._unmeasured_rows = 0

    @property
    def is_lost(self) -> bool:
        """Whether nothing has been measured for longer than can be bridged."""
        return self._unmeasured_rows > self.rules.bridged_rows

    @property
    def state(self) -> dict[str, np.ndarray]:
        """All that it remembers. Assign it to another debouncer of the same model to go on from here."""
        return {
            "active": self.active.copy(),
            "contrary_rows": self._contrary_rows.copy(),
            "unmeasured_rows": np.array(self._unmeasured_rows),
        }

    @state.setter
    def state(self, state: Mapping[str, np.ndarray]) -> None:
        self.active, self._contrary_rows = np.array(state["active"], bool), np.array(state["contrary_rows"], np.int32)
        self._unmeasured_rows = int(state["unmeasured_rows"])

    def run(self, scores: np.ndarray, measured: np.ndarray | None = None) -> np.ndarray:
        """Take the next rows [rows, tasks, classes], and return what is on after each of them.

        Nothing switches on in a row that was not `measured` [rows], and all is off once the source is lost.
        """
        return self.run_strengths(self.rules.strengths(scores), measured)

    def run_strengths(self, strengths: np.ndarray, measured: np.ndarray | None = None) -> np.ndarray:
        """As `run`, given the rules' strengths of the scores."""
        holds = strengths >= self.rules.off
        if self.rules.only_likeliest:
            holds &= np.where(holds, strengths, -1).argmax(axis=-1, keepdims=True) == np.arange(holds.shape[-1])
        for_on, for_off = holds & (strengths >= self.rules.on), ~holds
        measured = np.ones(len(for_on), bool) if measured is None else np.asarray(measured, bool)
        history = np.repeat(self.active[None], len(for_on), axis=0)
        if not len(history):
            return history
        contrary = np.where(self.active, for_off, for_on)
        # In most live rows nothing changes, and in most chunks few of thousands of classes do.
        if measured.all() and not contrary.any():
            self._contrary_rows[:], self._unmeasured_rows = 0, 0
            return history
        busy = np.flatnonzero((contrary.any(axis=0) | self.active | (self._contrary_rows > 0)).any(axis=0))
        history[..., busy] = self._switch(for_on[..., busy], for_off[..., busy], measured[:, None, None], busy)
        self.active = history[-1].copy()
        return history

    def _switch(self, for_on: np.ndarray, for_off: np.ndarray, measured: np.ndarray, busy: np.ndarray) -> np.ndarray:
        """The states of the classes `busy`. Each is on if it was told to switch on more lately than off."""
        rules, active, waited = self.rules, self.active[:, busy], self._contrary_rows[:, busy]
        unmeasured_rows = _streaks(~measured, measured, self._unmeasured_rows)
        lost = unmeasured_rows > rules.bridged_rows
        on_rows = _streaks(measured & for_on, (measured & ~for_on) | lost, waited * ~active)
        off_rows = _streaks(measured & for_off, (measured & ~for_off) | lost, waited * active)
        starts, stops = on_rows >= rules.on_rows[:, busy], (off_rows >= rules.off_rows[:, busy]) | lost
        if rules.only_likeliest:
            stops |= starts.any(axis=-1, keepdims=True)
        # The lowest bit of the latest order says which it was.
        rows = 2 * np.arange(1, len(for_on) + 1, dtype=np.int32)[:, None, None]
        orders = np.maximum((starts | stops) * rows + starts, active)
        history = (np.maximum.accumulate(orders, axis=0) & 1).astype(bool)
        self._contrary_rows[:, busy] = np.where(history[-1], off_rows[-1], on_rows[-1])
        self._unmeasured_rows = int(unmeasured_rows[-1, 0, 0])
        return history


class LatestAlarm:
    """Gives each row of a stream to the class that switched on last, of those that are on."""

    def __init__(self) -> None:
        self._rows_on: np.ndarray | int = 0

    def run(self, active: np.ndarray) -> np.ndarray:
        """Take what is on in the next rows [rows, classes], and leave one class in each. A tie goes to the first."""
        rows_on = _streaks(active, ~active, self._rows_on)
        self._rows_on = rows_on[-1].copy()
        return active & (np.where(active, rows_on, np.inf).argmin(axis=1)[:, None] == np.arange(active.shape[1]))


def _streaks(counted: np.ndarray, broken: np.ndarray, before: np.ndarray | int) -> np.ndarray:
    """Along the first axis, the rows `counted` since the last that was `broken`. The first starts at `before`."""
    total = np.cumsum(counted, axis=0, dtype=np.int32) + before
    return total - np.maximum.accumulate(total * broken, axis=0)
