"""`transformers.pipeline("online-action-detection")`: from a recording or an array to bouts and scores."""

from typing import Any

import numpy as np
import torch
from transformers import Pipeline, PreTrainedModel

from ssm_hf.errors import InputError
from ssm_hf.inference.detector import Detector
from ssm_hf.inference.inputs import are_several
from ssm_hf.inference.loading import choose_device
from ssm_hf.inference.result import Result
from ssm_hf.modeling import SSMPreTrainedModel


class OnlineActionPipeline(Pipeline):
    """Takes the path of a video, pose file, sensor table or .npy file, or an array [rows, width], or a list of these.

    `fps` is the rate of a file that does not hold its own. `live=True` gives the bouts that a live detector would
    have, in place of those of hindsight. Each result is a dict:

    - `bouts`: a list of dicts of start, end, label, duration and score, as in the table that `predict` writes.
    - `seconds` [rows]: when each row ends.
    - `in_gaps` [rows]: where nothing was measured. The probabilities mean nothing there.
    - `detection` [rows, classes] and `anticipation` [rows, horizons, classes]: probabilities.
    - `classes` and `horizon_seconds`: what those axes stand for.
    """

    # Left at None, each of these would be looked for in the checkpoint.
    _load_processor: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False
    _load_tokenizer: Any = False

    def __init__(self, model: PreTrainedModel, **options: Any) -> None:
        if not isinstance(model, SSMPreTrainedModel):
            raise InputError(f"{model.name_or_path}: is not an SSM. Give a checkpoint made by `ssm-hf train`.")
        if isinstance(options.get("device"), str | torch.device):
            options["device"] = choose_device(options["device"])
        super().__init__(model.eval(), **options)
        self.detector = Detector(model)

    def __call__(self, inputs: Any, *args: Any, **options: Any) -> Any:
        """transformers takes a list, and nothing else that is in memory, for several inputs."""
        if are_several(inputs):
            inputs = list(inputs)
        elif isinstance(inputs, list):
            inputs = np.asarray(inputs)
        return super().__call__(inputs, *args, **options)

    def _sanitize_parameters(
        self, fps: float | None = None, live: bool | None = None, **unknown: Any
    ) -> tuple[dict, dict, dict]:
        if unknown:
            raise InputError(f"{', '.join(unknown)}: this pipeline has no such option. It takes only fps and live.")
        return {} if fps is None else {"fps": fps}, {} if live is None else {"live": live}, {}

    def get_iterator(
        self,
        inputs: Any,
        num_workers: int,
        batch_size: int,
        preprocess_params: dict[str, Any],
        forward_params: dict[str, Any],
        postprocess_params: dict[str, Any],
    ) -> Any:
        """Whatever the batch size, the detector batches a list as suits it. Other inputs are answered one by one."""
        if num_workers or not isinstance(inputs, list):
            return super().get_iterator(inputs, num_workers, 1, preprocess_params, forward_params, postprocess_params)
        named = (("", self.preprocess(each, **preprocess_params)["rows"]) for each in inputs)
        return map(self.postprocess, self.detector.detect_all(named, **forward_params))

    def preprocess(self, input_: Any, **options: Any) -> dict[str, Any]:
        return {"rows": self.detector.processor.process(input_, options.get("fps"))}

    def _forward(self, input_tensors: dict[str, Any], **options: Any) -> Any:
        return self.detector.detect(input_tensors["rows"], "", **options)

    def postprocess(self, model_outputs: Any, **_: Any) -> dict[str, Any]:
        result: Result = model_outputs
        return {
            "bouts": result.bouts.drop(columns="video").to_dict("records"),
            "seconds": result.seconds,
            "in_gaps": result.in_gaps,
            "detection": result.detection,
            "anticipation": result.anticipation,
            "classes": list(result.description.classes),
            "horizon_seconds": list(result.horizon_seconds),
        }
