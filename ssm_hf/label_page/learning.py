"""The threads that renew the guesses after each edit, and score them against the spot checks."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ssm_hf.errors import InputError
from ssm_hf.labelling.labeller import Labeller

logger = logging.getLogger(__name__)

# Scoring slows a refit down, so it waits for a pause in the edits, but no longer than this.
_PATIENCE_SECONDS = 10


class Learning:
    """
    Attributes:
        edits: Counts the changes to labels and behaviours. A tab that knows a lower count is out of date.
        learnt: The count of edits that the guesses know of; -1 before the first.
        quality: The labeller's, as JSON values.
        trouble: Why the last refit or scoring failed, if it did.
    """

    def __init__(self, labeller: Labeller) -> None:
        self.edits, self.learnt, self.trouble = 0, -1, ""
        self.quality: dict[str, Any] | None = None
        self._labeller, self._news, self._closed = labeller, threading.Condition(), False
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._refit, self._score)]
        for thread in self._threads:
            thread.start()

    def note_edit(self) -> None:
        with self._announcing():
            self.edits += 1

    def close(self) -> None:
        with self._announcing():
            self._closed = True
        for thread in self._threads:
            thread.join()

    def _refit(self) -> None:
        """The edits that come during one fit share the next."""
        while True:
            with self._news:
                self._news.wait_for(lambda: self._closed or self.learnt < self.edits)
                if self._closed:
                    return
                edits = self.edits
            with self._surviving("No new guesses"):
                self._labeller.refit()
                self.trouble = ""
            with self._announcing():
                self.learnt = edits

    def _score(self) -> None:
        scored = -1
        while True:
            with self._news:
                while not (self._closed or scored < self.learnt):
                    self._news.wait()
                self._news.wait_for(lambda: self._closed or self.learnt == self.edits, _PATIENCE_SECONDS)
                if self._closed:
                    return
                scored = self.learnt
            with self._surviving("The spot checks were not scored"):
                quality = self._labeller.quality()
                scores = json.loads(quality.scores.to_json(orient="records"))
                self.quality = {"scores": scores, "measure": quality.measure, "advice": quality.advice}

    @contextmanager
    def _announcing(self) -> Iterator[None]:
        with self._news:
            yield
            self._news.notify_all()

    @contextmanager
    def _surviving(self, consequence: str) -> Iterator[None]:
        """Labelling must go on whatever fails here, and the next edit may mend it."""
        try:
            yield
        except Exception as error:
            self.trouble = f"{consequence}: {error}"
            logger.warning("%s", self.trouble, exc_info=not isinstance(error, InputError))
