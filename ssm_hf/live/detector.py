"""The live step: raw frames of one source or of many in; scores, events and triggers out."""

import logging
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError, quote
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.live.follower import Follower
from ssm_hf.live.readings import UNNAMED, Reading
from ssm_hf.live.saving import SavedStream, read_streams, write_streams
from ssm_hf.live.sending import Output, Sender, Unsent
from ssm_hf.live.triggers import Trigger
from ssm_hf.processing.recording import Frames

logger = logging.getLogger(__name__)

# A name is written into lines that an apparatus reads.
SOURCE_NAME = r"[\w.-]+"


class LiveDetector:
    """Follows live sources a frame at a time, and gives each the scores that `predict` gives for a recording of it.

    A source joins with its first frame, under any name or none. All share the model, and nothing else.

    Args:
        model: A checkpoint's folder or Hub id, a loaded model, or an exported .onnx file.
        triggers: What to act on, in each source.
        send: Where triggers go: a serial port, "osc://HOST:PORT", or a function that is called on a thread of its own.
        on_unsent: Called, perhaps on such a thread, with each trigger that an output did not take.
        false_alarms: Use the earliest rules that raised at most so many false alarms an hour on validation.
        fps: Frames a second, for frames that come without times; by default that of the training files.
        realtime: Time such frames by their arrival, for a tracker whose pace varies. `fps` is then a first guess.
        ready_made: Whether `step` is given rows of features, and not the model's raw input.
        revision: The branch, tag or commit of a model on the Hub.
        device: Where a checkpoint runs, such as "cpu" or "cuda:1".
    """

    def __init__(
        self,
        model: ModelSource,
        triggers: Iterable[Trigger] = (),
        *,
        send: Iterable[str | Output] | str = (),
        on_unsent: Callable[[Unsent], object] | None = None,
        false_alarms: float | None = None,
        fps: float | None = None,
        realtime: bool = False,
        ready_made: bool = False,
        revision: str | None = None,
        device: str | None = None,
    ) -> None:
        self._triggers, outputs = _checked(triggers), [send] if isinstance(send, str) else list(send)
        if outputs and not self._triggers:
            raise InputError("--send: passes triggers on, and there is none. Name one with --trigger LABEL.")
        self._detector = detector = Detector.from_pretrained(model, revision=revision, device=device)
        self.description, self.horizon_seconds = detector.description, detector.horizon_seconds
        self.processor = detector.processor.ready_made() if ready_made else detector.processor
        self.fps, self._realtime = self.processor.source_rate(fps, "The source"), realtime
        self._rules = detector.rules if false_alarms is None else detector.rules.within(false_alarms)
        self._followers: dict[str, Follower] = {}
        self._batch = detector.runtime.new_batch(0)
        # These also do what is slow the first time, so that no experiment waits for it.
        for _, armed in Follower(UNNAMED, detector, self.processor, self._rules, self._triggers).triggers:
            if armed.caveat:
                logger.warning("%s", armed.caveat)
        self._fingerprint = detector.runtime.new_batch(1).step(np.zeros((1, self.processor.width)), [0])
        with ExitStack() as opened:
            self._senders = [opened.enter_context(Sender(output, on_unsent)) for output in outputs]
            self._close = weakref.finalize(self, opened.pop_all().close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self._followers)

    def step(self, frame: Any, seconds: float | None = None, *, source: str = UNNAMED) -> list[Reading]:
        """Take one frame, and return the rows that it completes: mostly none or one.

        Args:
            frame: For a pose model, keypoints [animals, keypoints, 3] as x, y and likelihood, NaN where lost. For
                video, uint8 RGB [height, width, 3]. Otherwise one sample or row [width].
            seconds: When it was taken. Without it, frames are taken to come evenly at `fps`, unless `realtime`.
            source: Whose frame it is.
        """
        return self.step_many({source: frame}, seconds)

    def step_many(self, frames: Mapping[str, Any], seconds: float | Mapping[str, float] | None = None) -> list[Reading]:
        """As `step`, for a frame from each of any sources, by name. Their rows are scored as one batch.

        Args:
            seconds: One time for all, or each source's own.
        """
        times = seconds if isinstance(seconds, Mapping) else dict.fromkeys(frames, seconds)
        pieces = {name: self._timed(name, frame, times.get(name)) for name, frame in frames.items()}
        for name, piece in pieces.items():
            self.put(piece, source=name)
        return list(self.score())

    def put(self, piece: Frames, *, source: str = UNNAMED) -> None:
        """Make rows from frames that are already in the processor's form. They wait for `score`."""
        self._follower(source).add(piece)

    def score(self) -> Iterator[Reading]:
        """Score the rows that wait, in batches of one from each source, and act on their triggers."""
        while due := {place: each for place, each in enumerate(self._followers.values()) if each.rows}:
            scores = self._batch.step(np.stack([each.rows[0].features for each in due.values()]), list(due))
            readings = [follower.read(own) for follower, own in zip(due.values(), scores, strict=True)]
            fired = [pair for follower in due.values() for pair in follower.fired]
            for sender in self._senders:
                sender.send([event for _, event in fired])
            for trigger, event in fired:
                if trigger.callback:
                    trigger.callback(event)
            yield from readings

    def skip_to(self, seconds: float, *, source: str = UNNAMED) -> None:
        """Give up the rows that end by this time, to catch up after a pause. The next frame may be this late."""
        self._follower(source).skip_to(seconds)

    def add(self, source: str, *, ready_made: bool = False) -> float:
        """Let a source join before its first frame, and return the earliest time that its next frame may have.

        Args:
            ready_made: Whether it gives rows of features, whatever the others give.
        """
        processor = self.processor.ready_made() if ready_made else self.processor
        if source not in self._followers:
            if not (isinstance(source, str) and re.fullmatch(f"({SOURCE_NAME})?", source)):
                raise InputError(f"{source!r}: a source's name must be text of letters, digits, '_', '-' and '.'.")
            self._followers[source] = Follower(source, self._detector, processor, self._rules, self._triggers)
            self._batch.add()
        if self._followers[source].processor != processor:
            raise InputError(f"{source or 'The source'}: cannot change between raw frames and rows of features.")
        return self._followers[source].until_seconds

    def remove(self, source: str = UNNAMED) -> None:
        """Forget a source. If its name comes again, it starts afresh."""
        if source in self._followers:
            self._batch.remove(self.sources.index(source))
            del self._followers[source]

    def save_state(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Write all that is remembered of every source to one safetensors file."""
        model, raw = self._batch.state, self._detector.processor
        streams = [
            SavedStream(name, each.processor != raw, each.state | {"model": {k: v[place] for k, v in model.items()}})
            for place, (name, each) in enumerate(self._followers.items())
        ]
        write_streams(Path(path), streams, self._fingerprint, overwrite)

    def load_state(self, path: Path | str) -> None:
        """Go on with the sources in a file, exactly from where they were saved. Other sources stay as they are."""
        for saved in read_streams(Path(path), self._fingerprint):
            self.remove(saved.name)
            self.add(saved.name, ready_made=saved.ready_made)
            try:
                self._followers[saved.name].state, model = saved.parts, self._batch.state
                for name, part in model.items():
                    part[-1] = saved.parts["model"][name]
            except (KeyError, ValueError) as error:
                self.remove(saved.name)
                raise InputError(f"{path}: does not fit this version of ssm-hf. Start without it.") from error
            self._batch.state = model

    def close(self) -> None:
        """Give the outputs a moment to finish, and close them."""
        self._close()

    def _timed(self, source: str, frame: Any, seconds: float | None) -> Frames:
        if self._realtime and seconds is None:
            return self._follower(source).arriving(frame, self.fps or self.processor.fps)
        return self._follower(source).timed(frame, seconds, self.fps)

    def _follower(self, source: str) -> Follower:
        if source not in self._followers:
            self.add(source)
        return self._followers[source]


def _checked(triggers: Iterable[Trigger]) -> list[Trigger]:
    listed = [triggers] if isinstance(triggers, str | Trigger) else list(triggers)
    for each in listed:
        if not isinstance(each, Trigger):
            text = quote(str(each))
            raise InputError(f"triggers: {text} is not a Trigger. Pass [ssm_hf.Trigger.parse({text})].")
    return listed  # type: ignore[return-value]
