"""From a checkpoint and a recording to a result. Every command, the pipeline and the demo go through here."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from itertools import repeat, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ssm_hf.bouts import BoutFinder
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.events.bout_fitting import fit_bout_rules
from ssm_hf.events.debouncer import Debouncer, LatestAlarm
from ssm_hf.events.decoding import BoutDecoder
from ssm_hf.events.stored import read_rules
from ssm_hf.formats.folders import recording_name
from ssm_hf.inference.batching import Named, in_batches
from ssm_hf.inference.familiarity import Familiar, Judgement
from ssm_hf.inference.inputs import are_several
from ssm_hf.inference.onnx_runtime import OnnxRuntime
from ssm_hf.inference.result import KeptScores, MemoryViews, Result, shown_horizon
from ssm_hf.inference.runtime import Runtime
from ssm_hf.metrics.agreement import Truth
from ssm_hf.metrics.comparison import HINDSIGHT, LIVE, Comparison
from ssm_hf.metrics.scores import Scores
from ssm_hf.metrics.split import SplitScores
from ssm_hf.processes import ALONE, Processes
from ssm_hf.processing.crops import GivenCrops, cage_name, parse_crops
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.processing.pose.renaming import GivenKeypoints, parse_keypoints
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.rows import Rows
from ssm_hf.shards.gaps import in_gaps
from ssm_hf.shards.store import Shards, StoredRecording

if TYPE_CHECKING:
    from ssm_hf.inference.loading import Architecture
    from ssm_hf.modeling import SSMPreTrainedModel

ModelSource: TypeAlias = "Detector | SSMPreTrainedModel | Path | str"


class Detector:
    """A model, with the processor that makes its rows and the rules that turn its scores into bouts.

    Attributes:
        name: What to call it in a message.
        description: Its classes, rate and features.
        horizon_rows: How far ahead each anticipation looks.
        rules: When each class switches on and off, live.
        bout_rules: How a finished recording's scores are cut into bouts.
        familiar: What its training rows were like, if that was kept.
    """

    def __init__(self, model: "SSMPreTrainedModel | Runtime") -> None:
        if not isinstance(model, Runtime):
            from ssm_hf.inference.torch_runtime import TorchRuntime

            model = TorchRuntime(model)
        self.runtime, self.name = model, model.name
        self.description = Description.from_config(model.config)
        self.horizon_seconds = tuple(model.config["horizon_seconds"])
        self.horizon_rows = tuple(round(seconds * self.description.fps) for seconds in self.horizon_seconds)
        self.rules, self.bout_rules = read_rules(model.config, self._bout_source)
        self.familiar = Familiar.stored(model.config)

    @classmethod
    def from_pretrained(
        cls,
        model: ModelSource,
        *,
        revision: str | None = None,
        device: str | None = None,
        architecture: "Architecture | None" = None,
    ) -> "Detector":
        """Open a checkpoint's folder or Hub id, or an exported .onnx file, which needs no torch.

        A model or detector that is loaded already is taken as it is.

        Args:
            revision: The branch, tag or commit of a Hub id.
            device: Where to run, such as "cpu", "cuda:1" or "mps". By default a GPU if there is one.
            architecture: The class of a checkpoint of one's own model, unless it is imported already.
        """
        if architecture and not (isinstance(model, str | Path) and Path(model).suffix.lower() != ".onnx"):
            raise InputError("--architecture: applies only to a checkpoint's folder or Hub id. Leave it out.")
        if not isinstance(model, str | Path):
            if revision or device:
                raise InputError("revision and device do not apply to a model that is loaded already. Leave them out.")
            return model if isinstance(model, Detector) else cls(model)
        if Path(model).suffix.lower() == ".onnx" and not Path(model).is_dir():
            if revision is not None or str(device or "cpu").strip().lower() != "cpu":
                option = "--device" if revision is None else "--revision"
                raise InputError(f"{option}: does not apply to {model}, a file that runs on the CPU. Leave it out.")
            return cls(OnnxRuntime(model))
        from ssm_hf.inference.loading import load_model
        from ssm_hf.inference.torch_runtime import TorchRuntime

        loaded = load_model(model, revision, device, architecture)
        if architecture and loaded.own_class is None:
            raise InputError(f"--architecture: {model} is no checkpoint of a model of your own. Leave it out.")
        return cls(TorchRuntime(loaded, str(model)))

    @property
    def model(self) -> "SSMPreTrainedModel":
        if not hasattr(self.runtime, "model"):
            raise InputError(f"{self.name}: is an exported step, but this needs the checkpoint that it was made from.")
        return self.runtime.model

    @cached_property
    def processor(self) -> Processor:
        return stored_processor(self.description)

    def processor_for(self, crop: GivenCrops, keypoints: GivenKeypoints) -> Processor:
        """For recordings with other cages, or other names for their points, than those of training."""
        cropped = self.processor.with_crops(parse_crops(crop), self.name)
        return cropped.with_keypoints(parse_keypoints(keypoints), self.name)

    def judge(self, rows: Rows) -> Judgement:
        return self.familiar.judge(rows) if self.familiar else Judgement(np.zeros(len(rows.measured), bool))

    def __call__(
        self,
        recording: Any,
        *,
        fps: float | None = None,
        crop: GivenCrops = None,
        keypoints: GivenKeypoints = None,
        live: bool = False,
    ) -> Any:
        """The `Result` of a recording, with its scores, bouts and totals, or a list for a list. Nothing is written.

        A video with several cages is as a list of recordings, one for each cage.

        Args:
            recording: The path of a video, pose file, sensor table or .npy file, or an array of rows [rows, width].
            fps: The frames a second of a file that does not hold its own; by default that of the training files.
            crop: The cage to take from a video, as (x, y, width, height) or "X,Y,W,H"; several, by name; or "none".
                By default, those of the training videos.
            keypoints: The file's name for each of the model's points that it calls otherwise: "MODEL=FILE,...".
            live: Give the bouts that a live detector would have, in place of those of hindsight.
        """
        processor, several = self.processor_for(crop, keypoints), are_several(recording)
        named = (
            (cage_name(recording_name(each) if isinstance(each, str | Path) else "array", cage), rows)
            for each in (recording if several else [recording])
            for cage, rows in processor.process_cages(each, fps).items()
        )
        results = list(self.detect_all(named, live=live))
        return results if several or len(results) > 1 else results[0]

    def detect_all(
        self, recordings: Iterable[Named], *, live: bool = False, best_only: bool = False
    ) -> Iterator[Result]:
        """What `detect` gives for each name and its rows, in order. Short recordings share a call of the model."""
        detect = partial(self.detect, live=live, best_only=best_only)
        for batch in in_batches(recordings, self.runtime.batch_rows):
            if len(batch) == 1:
                yield from (detect(rows, name) for name, rows in batch)
                continue
            features = [rows.features for _, rows in batch]
            finished = self.runtime.hindsight_together(features) if self._uses_hindsight(live) else []
            for (name, rows), scores, later in zip_longest(batch, self.runtime.run_together(features), finished):
                yield detect(rows, name, live_scores=[scores], hindsight_scores=[later])

    def detect(
        self,
        rows: Rows,
        name: str,
        *,
        live: bool = False,
        best_only: bool = False,
        inspected_rows: np.ndarray | None = None,
        live_scores: Iterable[Scores] | None = None,
        hindsight_scores: Iterable[np.ndarray] | None = None,
    ) -> Result:
        """The result of rows that were made already. `live` is as for a call.

        Args:
            best_only: Of very many classes keep only each row's best few, since the rest would fill the memory.
            inspected_rows: The rows at which to note what the memory holds.
            live_scores: Those of the rows in consecutive chunks, if the model has given them already.
            hindsight_scores: Likewise, of the hindsight network.
        """
        run = self.runtime.run(rows.features, inspected_rows) if live_scores is None else zip(live_scores, repeat(None))
        classes, shown = len(self.description.classes), 1 + shown_horizon(self.horizon_seconds)
        debouncer, latest = Debouncer(self.rules), LatestAlarm()
        detected, foreseen = BoutFinder(classes), BoutFinder(classes)
        judgement = self.judge(rows)
        judged = rows.measured & ~judgement.unfamiliar
        in_gap = in_gaps(judged, rows.fps)
        decoder = BoutDecoder(self.bout_rules, in_gap)
        kept, views, stop = [], [], 0
        for chunk, memory in run:
            scores, start, stop = chunk.stacked(), stop, stop + len(chunk)
            # A live detector needs a moment to tell that its source is lost. The bout ended with the measurements.
            active = debouncer.run(scores, judged[start:stop]) & ~in_gap[start:stop, None, None]
            detected.add(latest.run(active[:, 0]) if self.bout_rules.exclusive_live else active[:, 0], scores[:, 0])
            foreseen.add(active[:, shown])
            kept.append(KeptScores.of(scores, best_only))
            views += [memory] if memory else []
            if not live and not self.runtime.has_hindsight:
                decoder.add(chunk.detection)
        hindsight = None
        if self._uses_hindsight(live):
            finished = self.runtime.finished_scores(rows.features) if hindsight_scores is None else hindsight_scores
            hindsight = _decode_and_keep(decoder, finished, best_only)
        live_bouts = detected.bouts()
        return Result(
            name,
            self.description,
            self.horizon_seconds,
            rows,
            kept=KeptScores.joined(kept),
            detected=live_bouts if live else decoder.bouts(),
            live_bouts=live_bouts,
            foreseen=foreseen.bouts(),
            memory=MemoryViews.joined(views) if views else None,
            judgement=judgement,
            hindsight=hindsight,
        )

    def fitted_bout_rules(self, split_scores: SplitScores) -> dict[str, Any]:
        """The value for `config.bout_rules`, given this detector's `score_split`."""

        def scores_of(recording: StoredRecording) -> Iterable[np.ndarray]:
            if self.runtime.has_hindsight:
                return self.runtime.finished_scores(split_scores.shards.features(recording))
            return (scores.detection for scores in split_scores.scores_of(recording))

        rules = fit_bout_rules(split_scores.shards, split_scores.split, scores_of)
        return rules.to_config(self.description, self._bout_source)

    def score_split(
        self, shards: Shards, split: str, processes: Processes = ALONE, show_progress: bool = False
    ) -> SplitScores:
        def scores_of(recording: StoredRecording) -> Iterator[Scores]:
            return (scores for scores, _ in self.runtime.run(shards.features(recording)))

        unfamiliar_in = cache(lambda recording: self.judge(shards.rows(recording)).unfamiliar)
        return SplitScores(
            shards, split, self.horizon_rows, scores_of, processes, show_progress, unfamiliar_in
        ).cached()

    def compare(self, split_scores: SplitScores, recording: StoredRecording) -> Comparison:
        """The bouts that `predict` would write without and with `live`, given this detector's `score_split`."""
        truth = Truth.of(split_scores.shards.labels(recording), split_scores.description)
        rows, live_scores = split_scores.shards.rows(recording), split_scores.scores_of(recording)
        result = self.detect(rows, recording.name, best_only=True, live_scores=live_scores)
        return Comparison(recording, truth, {HINDSIGHT: result.detected, LIVE: result.live_bouts}, result.quality)

    @property
    def _bout_source(self) -> str:
        return "hindsight" if self.runtime.has_hindsight else "live"

    def _uses_hindsight(self, live: bool) -> bool:
        return self.runtime.has_hindsight and not live


def _decode_and_keep(decoder: BoutDecoder, chunks: Iterable[np.ndarray], best_only: bool) -> KeptScores:
    kept = []
    for scores in chunks:
        decoder.add(scores)
        kept.append(KeptScores.of(scores[:, None], best_only))
    return KeptScores.joined(kept)
