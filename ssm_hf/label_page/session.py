"""One sitting: the `Labeller` that all tabs share, and their edits, which take turns."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ssm_hf.errors import InputError, quote
from ssm_hf.label_page.changes import WATCHED, Change, Spans, as_lanes, changed_table
from ssm_hf.label_page.learning import Learning
from ssm_hf.label_page.training import Training
from ssm_hf.label_page.views import Views
from ssm_hf.labelling.labeller import Labeller
from ssm_hf.reports.figures import class_colors


class Session:
    def __init__(self, labeller: Labeller, model: Path | str | None) -> None:
        self.labeller, self.views, self.training = labeller, Views(), Training(model)
        self._learning, self._lock = Learning(labeller), threading.RLock()
        self._seconds: dict[str, dict[str, float]] = {}  # Of each label in each recording.
        self._were_checks: list[bool] = []  # For each edit that can be undone.

    @property
    def names(self) -> set[str]:
        return {recording.name for recording in self.labeller.shards.recordings}

    def close(self) -> None:
        self.training.stop()
        self._learning.close()
        self.views.close()

    def status(self) -> dict[str, Any]:
        with self._lock:
            for name in self.labeller.shards.lines.keys() & self.names - self._seconds.keys():
                lanes = self._lanes(name, spot_check=False).items()
                self._seconds[name] = {label: sum(end - start for start, end in spans) for label, spans in lanes}
            totals = Counter[str]()
            for own in self._seconds.values():
                totals.update(own)
            colors = class_colors(self.labeller.behaviours).items()
            return {
                "edits": self._learning.edits,
                "learnt": self._learning.learnt,
                "behaviours": [{"name": name, "color": color, "seconds": totals[name]} for name, color in colors],
                "watched": totals[WATCHED],
                "recordings": [[name, own.get(WATCHED, 0)] for name, own in self._seconds.items()],
                "quality": self._learning.quality,
                "trouble": self._learning.trouble,
                "training": self.training.status,
            }

    def labels(self, video: str) -> dict[str, Any]:
        with self._lock:
            truth, checks = (list(self._lanes(video, spot_check).items()) for spot_check in (False, True))
            return {"edits": self._learning.edits, "truth": truth, "checks": checks}

    def change(self, video: str, changes: Sequence[Change], spot_check: bool) -> None:
        with self._lock:
            for name in {change.label for change in changes} - {WATCHED, *self.labeller.behaviours}:
                raise InputError(
                    f"{quote(name)}: is no behaviour, perhaps since it was renamed. Label that bout again."
                )
            table = changed_table(video, self.labeller.labels(video, spot_check=spot_check), changes)
            if len(table):
                with self._editing([video]):
                    self.labeller.add(table, spot_check=spot_check)
                    self._were_checks.append(spot_check)

    def undo(self) -> list[dict[str, Any]]:
        """The stretches that were restored, each with whether it is a spot check's."""
        with self._editing(self.names):
            restored = self.labeller.undo()
            return restored.assign(spot_check=self._were_checks.pop()).to_dict("records") if len(restored) else []

    def name_behaviour(self, name: str, old: str | None) -> None:
        with self._editing([] if old is None else self.names):
            if old is None:
                self.labeller.add_behaviour(name)
            else:
                self.labeller.rename(old, name)

    def _lanes(self, video: str, spot_check: bool) -> dict[str, Spans]:
        return as_lanes(self.labeller.labels(video, spot_check=spot_check))

    @contextmanager
    def _editing(self, videos: Iterable[str]) -> Iterator[None]:
        with self._lock:
            yield
            for video in videos:
                self._seconds.pop(video, None)
            self._learning.note_edit()
