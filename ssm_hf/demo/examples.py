"""The recordings that the demo offers."""

from collections.abc import Sequence
from pathlib import Path

from ssm_hf.demo.replay import most_minutes
from ssm_hf.description import Description
from ssm_hf.errors import InputError
from ssm_hf.formats.arrays import read_features
from ssm_hf.formats.folders import recording_name
from ssm_hf.inference.detector import Detector
from ssm_hf.processing.recording import require_length
from ssm_hf.processing.video.tracked import TrackedVideoProcessor
from ssm_hf.sample import sample_classes, unseen_recordings

MAX_EXAMPLES = 24


def find_examples(sources: Sequence[Path | str], detector: Detector) -> dict[str, Path]:
    """Recordings by name: the files and folders given, or else the bundled sample's if the model was made for them."""
    if isinstance(detector.processor, TrackedVideoProcessor):
        raise InputError(f"{detector.name}: needs a video with its pose file, and the demo takes single files.")
    if not sources:
        return _bundled(detector.description)
    examples: dict[str, Path] = {}
    for source in map(Path, sources):
        for path in detector.processor.find(source):
            if examples.setdefault(recording_name(path), path) != path:
                raise InputError(f"{path}: has the name of the example {examples[recording_name(path)]}. Rename one.")
        if len(examples) > MAX_EXAMPLES:
            raise InputError(f"{source}: makes more than {MAX_EXAMPLES} examples. Name a few files with --example.")
    for path in examples.values():
        processor = detector.processor.for_file(path)
        with processor.open(path) as recording:
            require_length(path, recording.stated_seconds, 60 * most_minutes(processor))
    return examples


def _bundled(description: Description) -> dict[str, Path]:
    paths = unseen_recordings()
    suits = description.classes == sample_classes() and description.feature_size == read_features(paths[0]).shape[1]
    return {path.stem: path for path in paths} if suits else {}
