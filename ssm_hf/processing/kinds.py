"""The processor for each kind of recording."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.registry import is_plain_table, require_format
from ssm_hf.processing.options import FeatureOptions
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.processor import Processor, ReadyMadeProcessor
from ssm_hf.processing.recording import require_rate
from ssm_hf.processing.sensors import SensorProcessor
from ssm_hf.processing.video.processor import VideoProcessor
from ssm_hf.processing.video.tracked import TrackedVideoProcessor

PROCESSORS: dict[str, type[Processor]] = {
    each.kind: each for each in (VideoProcessor, PoseProcessor, SensorProcessor, ReadyMadeProcessor)
}


def choose_processor(paths: Sequence[Path], options: FeatureOptions) -> Processor:
    """The processor for new recordings, all of one kind."""
    require_rate(options.fps, "--fps")
    require_rate(options.rate, "--rate")
    kind = "table" if options.channels and is_plain_table(paths[0]) else require_format(paths[0]).kind
    options.require_kind(kind, paths[0])
    if kind == "pose" and options.wants_pictures:
        return TrackedVideoProcessor.for_recordings(paths, options)
    return PROCESSORS[kind].for_recordings(paths, options)


def stored_processor(description: Description) -> Processor:
    """The processor that made the rows of a data set or a model."""
    stored = description.extractor or {"kind": ReadyMadeProcessor.kind, "version": 1}
    kind, version = str(stored.get("kind")), stored.get("version")
    if kind not in PROCESSORS or version not in range(1, PROCESSORS[kind].newest_version + 1):
        raise InputError(
            f"The model's features ({kind}, version {version}) are not the ones that this ssm-hf makes. "
            "Install the version that trained it, or prepare and train again."
        )
    try:
        return TypeAdapter(TrackedVideoProcessor if "video" in stored else PROCESSORS[kind]).validate_python(
            stored | {"fps": description.fps, "streams": description.streams, "precision": description.precision}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"config.json: extractor: {first['loc'][0]}: {first['msg']}.") from error
