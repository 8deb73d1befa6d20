"""The live step: raw frames of one source or of many in; scores, events and triggers out."""

import logging
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from ssm_hf.errors import InputError, quote, some
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.live.feeds import Arrival
from ssm_hf.live.live_stream import Firing, LiveStream
from ssm_hf.live.readings import UNNAMED, Event, Reading
from ssm_hf.live.saving import SavedStream, encode_streams, read_streams, write_state
from ssm_hf.live.sending import Outputs, Sender, Unsent
from ssm_hf.live.triggers import Trigger
from ssm_hf.outputs import locked
from ssm_hf.processing.crops import ONLY_CAGE, GivenCrops, cage_name
from ssm_hf.processing.pose.renaming import GivenKeypoints
from ssm_hf.processing.recording import Frames

logger = logging.getLogger(__name__)

# A name is written into lines that an apparatus reads.
SOURCE_NAME = r"[\w.-]+"


class LiveDetector:
    """Scores live sources a frame at a time, and gives each the scores that `predict` gives for a recording of it.

    A source joins with its first frame, under any name or none. All share the model, and nothing else. Each cage of a
    source is a stream of its own, whose readings have the `source` SOURCE_CAGE.

    Args:
        model: A checkpoint's folder or Hub id, a loaded model, or an exported .onnx file.
        triggers: What to act on, in each source.
        send: Where triggers go: a serial port, "osc://HOST:PORT", or a function that is called on a thread of its own.
        on_unsent: Called, perhaps on such a thread, with each trigger that an output did not take.
        false_alarms: Use the earliest rules that raised at most so many false alarms an hour on validation.
        fps: Frames a second, for frames that come without times; by default that of the training files.
        realtime: Time such frames by their arrival, for a tracker whose pace varies. `fps` is then a first guess.
        ready_made: Whether `step` is given rows of features, and not the model's raw input.
        crop, keypoints, revision, device: As for a `Detector`.
    """

    def __init__(
        self,
        model: ModelSource,
        triggers: Iterable[Trigger] = (),
        *,
        send: Outputs = (),
        on_unsent: Callable[[Unsent], object] | None = None,
        false_alarms: float | None = None,
        fps: float | None = None,
        crop: GivenCrops = None,
        keypoints: GivenKeypoints = None,
        realtime: bool = False,
        ready_made: bool = False,
        revision: str | None = None,
        device: str | None = None,
    ) -> None:
        self._triggers, outputs = _checked(triggers), [send] if isinstance(send, str) or callable(send) else list(send)
        if outputs and not self._triggers:
            raise InputError("--send: passes triggers on, and there is none. Name one with --trigger LABEL.")
        if false_alarms is not None and self._triggers and all(each.threshold for each in self._triggers):
            raise InputError("--false-alarms and --threshold: each sets when a trigger fires. Give only one.")
        self._detector = detector = Detector.from_pretrained(model, revision=revision, device=device)
        self.description, self.horizon_seconds = detector.description, detector.horizon_seconds
        self._raw_processor = detector.processor_for(crop, keypoints)
        self.processor = self._raw_processor.ready_made() if ready_made else self._raw_processor
        self.fps, self._realtime = self.processor.source_rate(fps, "The source"), realtime
        self._rules = detector.rules if false_alarms is None else detector.rules.within(false_alarms)
        # In the order of the batch.
        self._streams: list[LiveStream] = []
        self._cages: dict[str, dict[str, LiveStream]] = {}
        self._batch = detector.runtime.new_batch(0)
        # These also do what is slow the first time, so that no experiment waits for it.
        for trigger in LiveStream(UNNAMED, ONLY_CAGE, detector, self.processor, self._rules, self._triggers).triggers:
            if trigger.caveat:
                logger.warning("%s", trigger.caveat)
        self._fingerprint = detector.runtime.new_batch(1).step(np.zeros((1, self.processor.width)), [0])
        with ExitStack() as opened:
            self._senders = [opened.enter_context(Sender(output, on_unsent)) for output in outputs]
            opened.callback(_release, self._streams, self._senders)
            self._close = weakref.finalize(self, opened.pop_all().close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self._cages)

    @property
    def acts(self) -> bool:
        """Whether a trigger does anything."""
        return bool(self._senders) or any(each.callback for each in self._triggers)

    def stream_names(self, source: str = UNNAMED) -> tuple[str, ...]:
        """The names that a source's readings have: its own, or one for each of its cages."""
        return tuple(each.name for each in self._cages.get(source, {}).values())

    def step(self, frame: Any, seconds: float | None = None, *, source: str = UNNAMED) -> list[Reading]:
        """Take one frame, and return the rows that it completes: mostly none or one.

        Args:
            frame: For a pose model, keypoints [animals, keypoints, 3] as x, y and likelihood, NaN where lost, with
                z after y in 3D. For video, uint8 RGB [height, width, 3]. Otherwise one sample or row [width].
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
            self.put(name, Arrival.now(piece))
        return list(self.score())

    def put(self, source: str, arrival: Arrival, is_stale: bool = False) -> None:
        """Make rows from whole frames that are already in the processor's form. They wait for `score`."""
        for cage, part in self._timer(source).processor.split(arrival.piece, source or "The source").items():
            self._cages[source][cage].add(part, arrival.moments, is_stale)

    def score(self) -> Iterator[Reading]:
        """Score the rows that wait, in batches of one from each source, and act on their triggers."""
        while due := {place: each for place, each in enumerate(self._streams) if each.rows}:
            rows = [each.rows[0] for each in due.values()]
            scores = self._batch.step(np.stack([row.features for row in rows]), list(due))
            readings = [stream.read(own) for stream, own in zip(due.values(), scores, strict=True)]
            _act([each for stream in due.values() for each in stream.fired], self._senders)
            yield from readings

    def skip_to(self, seconds: float, *, source: str = UNNAMED) -> None:
        """Give up the rows that end by this time, to catch up after a pause. The next frame may be this late."""
        for stream in self._joined(source).values():
            stream.skip_to(seconds)

    def add(self, source: str, *, ready_made: bool = False) -> float:
        """Let a source join before its first frame, and return the earliest time that its next frame may have.

        Args:
            ready_made: Whether it gives rows of features, whatever the others give.
        """
        processor = self.processor.ready_made() if ready_made else self.processor
        if source not in self._cages:
            if not (isinstance(source, str) and re.fullmatch(f"({SOURCE_NAME})?", source)):
                raise InputError(f"{source!r}: a source's name must be text of letters, digits, '_', '-' and '.'.")
            if taken := {each.name for each in self._streams} & {cage_name(source, c) for c in processor.cages}:
                raise InputError(f"Two streams would be called {some(map(quote, taken))}. Rename a source or a crop.")
            self._cages[source] = {
                cage: LiveStream(source, cage, self._detector, processor, self._rules, self._triggers)
                for cage in processor.cages
            }
            for stream in self._cages[source].values():
                self._streams.append(stream)
                self._batch.add()
        if self._timer(source).processor != processor:
            raise InputError(f"{source or 'The source'}: cannot change between raw frames and rows of features.")
        return self._timer(source).until_seconds

    def release(self, source: str = UNNAMED) -> list[Event]:
        """Fire the ":end" triggers of a source's bouts under way, since its frames have stopped, and return them."""
        return _release(self._cages.get(source, {}).values(), self._senders)

    def remove(self, source: str = UNNAMED) -> None:
        """Release and forget a source. If its name comes again, it starts afresh."""
        self.release(source)
        for stream in self._cages.pop(source, {}).values():
            self._batch.remove(self._streams.index(stream))
            self._streams.remove(stream)

    def save_state(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Write all that is remembered of every source to one safetensors file."""
        with locked(Path(path)):
            write_state(Path(path), self.state_bytes(), overwrite)

    def state_bytes(self) -> bytes:
        """What `save_state` would write."""
        model, saved = self._batch.state, []
        for place, each in enumerate(self._streams):
            parts = each.state | {"model": {name: part[place] for name, part in model.items()}}
            saved.append(SavedStream(each.source, each.cage, each.processor != self._raw_processor, parts))
        return encode_streams(saved, self._fingerprint)

    def load_state(self, path: Path | str) -> None:
        """Go on with the sources in a file, exactly from where they were saved. Other sources stay as they are."""
        streams = read_streams(Path(path), self._fingerprint)
        for source, ready_made in {each.source: each.ready_made for each in streams}.items():
            saved = {each.cage: each.parts for each in streams if each.source == source}
            if not ready_made and saved.keys() != self.processor.cages.keys():
                cages = some(filter(None, saved)) or "none"
                raise InputError(f"{path}: was saved with other named crops ({cages}). Give those, or another file.")
            self.remove(source)
            self.add(source, ready_made=ready_made)
            model = self._batch.state
            try:
                for cage, stream in self._cages[source].items():
                    stream.state = saved[cage]
                    for name, part in model.items():
                        part[self._streams.index(stream)] = saved[cage]["model"][name]
            except (KeyError, ValueError) as error:
                self.remove(source)
                raise InputError(f"{path}: does not fit this version of ssm-hf. Start without it.") from error
            self._batch.state = model

    def close(self) -> None:
        """Release every source, give the outputs a moment to finish, and close them."""
        self._close()

    def _timed(self, source: str, frame: Any, seconds: float | None) -> Frames:
        timer = self._timer(source)
        if not (self._realtime and seconds is None):
            return timer.timed(frame, seconds, self.fps)
        before_seconds, piece = timer.until_seconds, timer.arriving(frame, self.fps or self.processor.fps)
        if timer.until_seconds > before_seconds:  # It gave up the rows of a pause, and so must the other cages.
            self.skip_to(timer.until_seconds, source=source)
        return piece

    def _timer(self, source: str) -> LiveStream:
        """The stream that times a source's frames for all its cages."""
        cages = self._joined(source)
        return cages[min(cages)]

    def _joined(self, source: str) -> dict[str, LiveStream]:
        if source not in self._cages:
            self.add(source)
        return self._cages[source]


def _act(fired: Sequence[Firing], senders: Sequence[Sender]) -> None:
    for sender in senders:
        sender.send([(each.event, each.moment) for each in fired])
    for callback, event, _ in fired:
        if callback:
            callback(event)


def _release(streams: Iterable[LiveStream], senders: Sequence[Sender]) -> list[Event]:
    fired = [each for stream in streams for each in stream.release()]
    _act(fired, senders)
    return [each.event for each in fired]


def _checked(triggers: Iterable[Trigger]) -> list[Trigger]:
    listed = [triggers] if isinstance(triggers, str | Trigger) else list(triggers)
    for each in listed:
        if not isinstance(each, Trigger):
            text = quote(str(each))
            raise InputError(f"triggers: {text} is not a Trigger. Pass [ssm_hf.Trigger.parse({text})].")
    return listed  # type: ignore[return-value]
