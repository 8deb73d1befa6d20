"""The live step: a raw frame in; scores, events and triggers out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ssm_hf.errors import InputError
from ssm_hf.events.debouncer import Debouncer
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.live.triggers import ArmedTrigger, Signal, Trigger
from ssm_hf.processing.recording import Frames


@dataclass(frozen=True)
class Reading:
    """What the model makes of one row.

    Attributes:
        row: Its number.
        seconds: Its end, on the source's clock.
        last_frame_seconds: The time of the newest frame that it used.
        detection: Each class's probability now.
        anticipation: The same for each horizon, by its seconds ahead.
        active: The behaviours that are on, after debouncing.
        onsets: What switched on at this row, detected or anticipated.
        offsets: What switched off.
        fired: The triggers that fired.
    """

    row: int
    seconds: float
    last_frame_seconds: float
    detection: dict[str, float]
    anticipation: dict[float, dict[str, float]]
    active: tuple[str, ...]
    onsets: tuple[Signal, ...]
    offsets: tuple[Signal, ...]
    fired: tuple[Signal, ...]


class LiveDetector:
    """Follows one stream, a frame at a time, and gives the scores that `predict` gives for a recording of it.

    Args:
        model: A checkpoint's folder or Hub id, a loaded model, or an exported .onnx file.
        triggers: What to act on.
        fps: Frames a second, for frames that come without times; by default that of the training files.
        ready_made: Whether `step` is given rows of features, and not the model's raw input.
    """

    def __init__(
        self,
        model: ModelSource,
        triggers: Iterable[Trigger] = (),
        *,
        fps: float | None = None,
        ready_made: bool = False,
    ) -> None:
        detector = Detector.from_pretrained(model)
        self.description, self.horizon_seconds = detector.description, detector.horizon_seconds
        self.processor = detector.processor.ready_made() if ready_made else detector.processor
        self.fps = self.processor.source_rate(fps, "The source")
        self._triggers = [ArmedTrigger(trigger, self.description, (0.0, *self.horizon_seconds)) for trigger in triggers]
        self._score, self._debouncer = detector.runtime.new_stream(), Debouncer(detector.rules)
        self._maker = self.processor.new_maker("The source")
        self._start_seconds, self._counted = 0.0, 0

    def step(self, frame: Any, seconds: float | None = None) -> list[Reading]:
        """Take one frame, and return the rows that it completes: mostly none or one.

        Args:
            frame: For a pose model, keypoints [animals, keypoints, 3] as x, y and likelihood, or [..., 2] without the
                last, NaN where lost. For video, uint8 RGB [height, width, 3]. Otherwise one sample or row [width].
            seconds: When it was taken. Without it, frames are taken to come evenly at `fps`.
        """
        frame = self.processor.as_frame(frame, "The source")
        if seconds is not None:
            self._start_seconds, self._counted = seconds, 1
            return list(self.feed(self.processor.frames([seconds], [frame], seconds)))
        if self.fps is None:
            raise InputError("A picture needs a time: pass step(frame, seconds), or fps to LiveDetector.")
        seconds, until_seconds = (self._start_seconds + (self._counted + later) / self.fps for later in (0, 1))
        self._counted += 1
        return list(self.feed(self.processor.frames([seconds], [frame], until_seconds)))

    def feed(self, piece: Frames) -> Iterator[Reading]:
        """As `step`, for frames that are already in the processor's form."""
        self._maker.add(piece)
        for made in self._maker.rows_until(piece.until_seconds):
            for index, features in enumerate(made.features):
                yield self._read(
                    made.first_row + index,
                    features,
                    float(made.cut.seconds[made.cut.lasts[index]]),
                    made.cut.measured[index],
                )

    def skip_to(self, seconds: float) -> None:
        """Give up the rows that end by this time, to catch up after a pause. The next frame may be this late."""
        self._maker.skip_to(seconds)
        if self.fps and seconds > self._start_seconds + self._counted / self.fps:
            self._start_seconds, self._counted = seconds, 0

    def _read(self, row: int, features: np.ndarray, last_frame_seconds: float, measured: bool) -> Reading:
        classes, seconds = self.description.classes, (row + 1) / self.processor.fps
        scores = self._score(features)
        before, active = self._debouncer.active, self._debouncer.run(scores[None], np.array([measured]))[0]
        fired = [signal for each in self._triggers if (signal := each.step(seconds, scores, active))]

        def signals(changed: np.ndarray) -> tuple[Signal, ...]:
            ahead, places = (0.0, *self.horizon_seconds), np.argwhere(changed).tolist()
            return tuple(Signal(classes[i], seconds, ahead[lane], float(scores[lane, i])) for lane, i in places)

        detection, *anticipation = (dict(zip(classes, lane, strict=True)) for lane in scores.tolist())
        return Reading(
            row=row,
            seconds=seconds,
            last_frame_seconds=last_frame_seconds,
            detection=detection,
            anticipation=dict(zip(self.horizon_seconds, anticipation, strict=True)),
            active=tuple(classes[class_id] for class_id in np.flatnonzero(active[0])),
            onsets=signals(active & ~before),
            offsets=signals(before & ~active),
            fired=tuple(fired),
        )
