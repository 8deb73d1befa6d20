"""The loop of labelling: suggest clips, take their labels, and guess anew. The page and notebooks both drive it."""

import threading
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ssm_hf.bouts import Bouts
from ssm_hf.errors import InputError, quote
from ssm_hf.events.decoding import BoutDecoder, BoutRules
from ssm_hf.events.tables import bout_table
from ssm_hf.formats.annotations.segment import BACKGROUND_LABEL
from ssm_hf.guessing.clips import CLIP_SECONDS, likely_clips, useful_clips
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.labelling.editor import Editor, behaviour_called
from ssm_hf.labelling.guesses import Evidence, Guesses, columns_as, rows_for
from ssm_hf.labelling.quality import Quality, judged
from ssm_hf.labelling.queue import COLUMNS, Queue
from ssm_hf.shards.label_table import BOUT, SPOT_CHECK, TRUTH, WATCHED, joined_spans
from ssm_hf.shards.store import Shards, StoredRecording


class Labeller:
    """Labels shards in place. Any method may be called while another thread is in `refit`."""

    def __init__(self, editor: Editor, model: Detector | None, rater: str, seed: int | None) -> None:
        self.rater, self._editor, self._model, self._rng = rater, editor, model, np.random.default_rng(seed)
        self._seed, self._queue = seed or 0, Queue(editor.shards)
        self._evidence: Evidence | None = None
        self._guesses: Guesses | None = None
        self._choosing, self._refitting, self._summarising = threading.Lock(), threading.Lock(), threading.Lock()

    @classmethod
    def open(
        cls,
        data: Shards | Path | str,
        *,
        behaviours: Iterable[str] | str = (),
        model: "ModelSource | None" = None,
        rater: str = "",
        seed: int | None = None,
    ) -> Self:
        """
        Args:
            data: Shards that were prepared on this machine, with or without labels, or their folder.
            behaviours: Those to `add_behaviour`, as names or as "A,B".
            model: An earlier checkpoint. Its behaviours are added, and its scores are the first guesses.
            rater: Who is labelling.
            seed: Makes the clips repeatable.
        """
        editor, detector = Editor(data), None if model is None else Detector.from_pretrained(model)
        names = behaviours.split(",") if isinstance(behaviours, str) else list(behaviours)
        if detector:
            rows_for(detector, editor.shards)
            names += detector.description.action_names
        # Opening it again in the same way must not bring back a name that was changed since.
        for name in editor.shards.behaviour_edits.names_of(names).values():
            editor.add_behaviour(name)
        return cls(editor, detector, rater, seed)

    @property
    def shards(self) -> Shards:
        """With the labels as they are on disk now."""
        return self._editor.shards

    @property
    def behaviours(self) -> list[str]:
        return self.shards.description.action_names

    def suggest(
        self, count: int, *, behaviour: str | None = None, like: tuple[str, float, float] | None = None
    ) -> pd.DataFrame:
        """The `video`, `start` and `end` of the most useful clips to label; fewer than `count` if no more are left.

        None is from the test split, was watched or spot-checked, or was offered before.

        Args:
            behaviour: Give likely examples of this one instead.
            like: Give clips that resemble this video, start and end instead.
        """
        shards = self.shards
        behaviour = None if behaviour is None else behaviour_called(behaviour, shards.description)
        distances, guesses = None if like is None else self._distances(shards, *like), self._current(shards)
        with self._choosing:
            queue = self._queue_for(shards)
            free = queue.to_label(shards, behaviour)
            scores, labelled = np.zeros((len(free), len(self.behaviours))), np.zeros(len(self.behaviours))
            if guesses:
                scores = self._columns(np.concatenate(list(guesses.clip_scores.values()))[free], guesses, shards)
                labelled = self._labelled_clips(shards)
            if distances is not None:
                order: Iterable[int] = np.argsort(distances[free], kind="stable")
            elif behaviour:
                own = scores[:, shards.description.action_names.index(behaviour)]
                order = likely_clips(own, queue.recordings[free], self._rng)
            else:
                order = useful_clips(scores, queue.recordings[free], labelled, self._rng, int(queue.offered.sum()))
            clips = free[list(islice(order, _checked(count)))]
            queue.offered[clips] = True
            return queue.table(clips)

    def spot_checks(self, count: int) -> pd.DataFrame:
        """Clips drawn evenly from all measured time. Label them without a guess, and `add` them with `spot_check`."""
        shards = self.shards
        with self._choosing:
            queue = self._queue_for(shards)
            clips = self._rng.permutation(queue.to_check(shards))[: _checked(count)]
            queue.offered_to_check[clips] = True
            return queue.table(clips)

    def add(self, table: pd.DataFrame, *, spot_check: bool = False) -> None:
        """Say what happens in some stretches, as `add_labels` does. It is on disk when this returns."""
        self._editor.add(table, self.rater, spot_check)

    def undo(self) -> pd.DataFrame:
        """Take back this labeller's last `add`. Returns the `video`, `start` and `end` of what was restored."""
        return pd.DataFrame(self._editor.undo(), columns=COLUMNS)

    def add_behaviour(self, name: str) -> None:
        """Nobody looked for it in the time that was watched so far, so that time is unscored for it."""
        self._editor.add_behaviour(name)

    def rename(self, old: str, new: str) -> None:
        """If `new` is a behaviour already, the two are merged."""
        self._editor.rename(old, new)

    def labels(self, video: str, *, spot_check: bool = False) -> pd.DataFrame:
        """The `start`, `end` and `label` of all watched time, as "background", and then of the bouts in it."""
        shards, use = self.shards, SPOT_CHECK if spot_check else TRUTH
        lines = [line for line in shards.lines.get(_recording(shards, video).name, ()) if line.use == use]
        watched = [(*span, BACKGROUND_LABEL) for span in joined_spans(x for x in lines if x.kind == WATCHED)]
        bouts = []
        for name in shards.description.action_names:
            own = [line for line in lines if line.kind == BOUT and line.label == name]
            points = {(line.start, line.end) for line in own if line.start == line.end}
            bouts += [(*span, name) for span in (*joined_spans(own), *points)]
        return pd.DataFrame([*watched, *sorted(bouts)], columns=["start", "end", "label"])

    def refit(self) -> None:
        """Guess anew from all labels, but for the spot checks and the test split."""
        with self._refitting:
            shards = self.shards
            guesses = Guesses(shards, self._evidence_for(shards), self._seed)
            self._guesses = guesses if guesses.exist else None

    def guesses(self, video: str) -> np.ndarray | None:
        """Probabilities [rows, behaviours], or None until a `refit` has had something to go by."""
        shards = self.shards
        recording, guesses = _recording(shards, video), self._current(shards)
        return self._columns(guesses.of(recording), guesses, shards) if guesses else None

    def guessed_bouts(self, video: str) -> pd.DataFrame:
        """Their `start`, `end` and `label`."""
        shards = self.shards
        bouts = self._bouts(shards, self._current(shards), _recording(shards, video))
        return bout_table(video, bouts, shards.description)[["start", "end", "label"]]

    def quality(self) -> Quality:
        """How well the guessed bouts agree with the spot checks."""
        shards = self.shards
        guesses = self._current(shards)
        return judged(shards, guesses, lambda recording: self._bouts(shards, guesses, recording))

    def close(self) -> None:
        """Renew the copy of the labels that `datasets` and `publish` read. Nothing is lost without this."""
        self._editor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _current(self, shards: Shards) -> Guesses | None:
        """`prepare` may have made other rows since the last refit."""
        guesses = self._guesses
        return guesses if guesses and guesses.shards.recordings == shards.recordings else None

    def _queue_for(self, shards: Shards) -> Queue:
        if self._queue.stored != shards.recordings:
            self._queue = Queue(shards)
        return self._queue

    def _evidence_for(self, shards: Shards) -> Evidence:
        with self._summarising:
            if self._evidence is None or self._evidence.summaries.recordings != shards.recordings:
                self._evidence = Evidence(shards, self._model)
            return self._evidence

    @staticmethod
    def _columns(scores: np.ndarray, guesses: Guesses, shards: Shards) -> np.ndarray:
        return columns_as(scores, guesses.behaviours, shards.description.action_names, shards.behaviour_edits)

    @staticmethod
    def _labelled_clips(shards: Shards) -> np.ndarray:
        seconds = dict.fromkeys(shards.description.action_names, 0.0)
        for recording in (*shards.split("train"), *shards.split("validation")):
            for line in shards.lines[recording.name]:
                if line.label in seconds and (line.kind, line.use) == (BOUT, TRUTH):
                    seconds[line.label] += line.end - line.start
        return np.array(list(seconds.values())) / CLIP_SECONDS

    def _distances(self, shards: Shards, video: str, start: float, end: float) -> np.ndarray:
        """[clips] How unlike this stretch each is."""
        recording, summaries = _recording(shards, video), self._evidence_for(shards).summaries
        if not 0 <= start <= end < np.inf or start > (recording.rows + 1) / summaries.row_rate:
            raise InputError(f"{video}: {start:g} to {end:g} is no stretch of it. Give its start and end in seconds.")
        own, rate = summaries.values[summaries.places[video]], summaries.row_rate / summaries.step_rows
        first = min(round(start * rate), len(own) - 1)
        with self._choosing:
            queue = self._queue_for(shards)
        return queue.distances(summaries, own[first : max(first + 1, round(end * rate))].mean(axis=0))

    def _bouts(self, shards: Shards, guesses: Guesses | None, recording: StoredRecording) -> Bouts:
        if guesses is None:
            return Bouts.from_spans([])
        description = shards.description
        scores = np.zeros((recording.rows, len(description.classes)), np.float32)
        scores[:, description.action_classes] = self._columns(guesses.of(recording), guesses, shards)
        return BoutDecoder(BoutRules.default(description), guesses.evidence.gaps[recording.name]).add(scores).bouts()


def _recording(shards: Shards, name: str) -> StoredRecording:
    for recording in shards.recordings:
        if recording.name == name:
            return recording
    raise InputError(f"{shards.name}: has no recording {quote(name)}.")


def _checked(count: int) -> int:
    if count < 0:
        raise InputError(f"{count}: is no number of clips.")
    return count
