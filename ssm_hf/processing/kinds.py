"""The processor for each kind of recording."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.registry import is_plain_table, require_format
from ssm_hf.processing.options import FeatureOptions
from ssm_hf.processing.pose.processor import PoseProcessor
from ssm_hf.processing.processor import FEATURES_VERSION, KIND_NAMES, Processor, ReadyMadeProcessor
from ssm_hf.processing.recording import require_rate
from ssm_hf.processing.sensors import SensorProcessor
from ssm_hf.processing.video.processor import VideoProcessor

PROCESSORS: dict[str, type[Processor]] = {
    each.kind: each for each in (VideoProcessor, PoseProcessor, SensorProcessor, ReadyMadeProcessor)
}


def processor_type(path: Path) -> type[Processor]:
    return PROCESSORS[require_format(path).kind]


def choose_processor(paths: Sequence[Path], options: FeatureOptions) -> Processor:
    """The processor for new recordings, all of one kind."""
    require_rate(options.fps, "--fps")
    require_rate(options.rate, "--rate")
    chosen = SensorProcessor if options.channels and is_plain_table(paths[0]) else processor_type(paths[0])
    chosen.require_own_options(options, paths[0])
    chosen.require_croppable(options.crops, paths[0])
    if options.encoder and not chosen.takes_pictures:
        raise InputError(
            f"{paths[0]}: is {KIND_NAMES[chosen.kind]}, and --encoder applies only to videos. Leave it out."
        )
    if options.features_version not in (None, *range(1, chosen.newest_version + 1)):
        raise InputError(
            f"--features-version {options.features_version}: the newest for {KIND_NAMES[chosen.kind]} is "
            f"{chosen.newest_version}, and the first is 1."
        )
    return chosen.for_recordings(paths, options)


def stored_processor(description: Description) -> Processor:
    """The processor that made the rows of a data set or a model."""
    stored = description.extractor or {"kind": ReadyMadeProcessor.kind, "version": FEATURES_VERSION}
    kind, version = str(stored.get("kind")), stored.get("version")
    if kind not in PROCESSORS or version not in range(1, PROCESSORS[kind].newest_version + 1):
        raise InputError(
            f"The model's features ({kind}, version {version}) are not the ones that this ssm-hf makes. "
            "Install the version that trained it, or prepare and train again."
        )
    try:
        return TypeAdapter(PROCESSORS[kind]).validate_python(
            stored | {"fps": description.fps, "streams": description.streams, "precision": description.precision}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"config.json: extractor: {first['loc'][0]}: {first['msg']}.") from error
