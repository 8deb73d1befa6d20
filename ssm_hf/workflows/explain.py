"""`explain`: the paper's pictures for any checkpoint and recording."""

import logging
import math
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from ssm_hf.bouts import Bouts
from ssm_hf.errors import InputError
from ssm_hf.formats.folders import recording_name
from ssm_hf.formats.registry import find_format
from ssm_hf.formats.sensor_folders import sensor_files
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.outputs import output_folder, refuse_output
from ssm_hf.preparing.as_shards import as_shards
from ssm_hf.reports.figures import save_figure
from ssm_hf.reports.memory_pictures import MIN_TSNE_ROWS, draw_memory, draw_tsne
from ssm_hf.reports.timeline import Strips, Timelines
from ssm_hf.shards.store import MANIFEST, Shards, StoredRecording

logger = logging.getLogger(__name__)

# About one for each pixel, and few enough for t-SNE to take seconds.
MAX_SAMPLES = 1200


def explain(
    model: ModelSource,
    input: Shards | Path | str,
    out: Path | str,
    *,
    name: str | None = None,
    fps: float | None = None,
    revision: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Draw one recording's scores against the truth, its critical frames and attention, and t-SNE of its memory.

    It returns the pictures' paths. The arguments that are not listed here are as for `predict`.

    Args:
        input: Shards (a folder or Hub id), which know the truth; or one recording, as for `predict`.
        name: Which recording of the shards. By default, the first of validation.
    """
    out = Path(out)
    refuse_output(out, "explain", overwrite, (model, input))
    detector = Detector.from_pretrained(model, revision=revision, device=device)
    row_rate = detector.description.fps
    if not isinstance(input, Shards) and _is_recording(Path(input)):
        if name is not None:
            raise InputError(f"{input}: is one recording, and --name chooses among those of shards. Leave it out.")
        name, rows, truth = recording_name(input), detector.processor.process(input, fps), None
    else:
        shards = as_shards(Shards.open(input), fps=fps, like=detector.description)
        detector.description.require_match(shards.description, detector.name, shards.name)
        recording = _choose_recording(shards, name)
        name, rows, truth = recording.name, shards.rows(recording), Bouts.from_spans(shards.labels(recording).spans())

    inspected_rows = np.arange(0, len(rows.features), math.ceil(len(rows.features) / MAX_SAMPLES))
    result = detector.detect(rows, name, best_only=True, inspected_rows=inspected_rows)
    figures, strips = {}, Strips.of(result, truth)
    if result.memory is None:
        logger.warning("The model has no memory to show, so only its scores are drawn.")
    else:
        figures["memory.png"] = draw_memory(result.memory, strips, row_rate, name)
        if len(inspected_rows) >= MIN_TSNE_ROWS:
            figures["tsne.png"] = draw_tsne(result.memory, rows.features, strips, row_rate, name)
        else:
            logger.warning("%s has too few rows for t-SNE.", name)
    with output_folder(out, "explain", overwrite) as stage:
        Timelines().write(stage / "scores.png", result, truth)
        for file_name, figure in figures.items():
            save_figure(figure, stage / file_name)
    return [out / file_name for file_name in ("scores.png", *figures)]


def _is_recording(path: Path) -> bool:
    """A missing file with a recording's suffix counts, so that it is not taken for a Hub id."""
    if path.is_dir():
        return not (path / MANIFEST).exists() and bool(sensor_files(path))
    return path.is_file() or find_format(path) is not None


def _choose_recording(shards: Shards, name: str | None) -> StoredRecording:
    if name is None:
        recording = (shards.split("validation") or shards.videos)[0]
        logger.info("Drawing %s of the %s split. Choose another with --name.", recording.name, recording.split)
        return recording
    recordings = {recording.name: recording for recording in shards.videos}
    if name not in recordings:
        nearest = get_close_matches(name, recordings, cutoff=0)
        raise InputError(f"{shards.name}: has no recording {name!r}. The nearest names are {', '.join(nearest)}.")
    return recordings[name]
