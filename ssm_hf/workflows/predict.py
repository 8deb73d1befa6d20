"""`predict`: from recordings, as they are, to tables and pictures."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ssm_hf.errors import InputError, import_extra, some
from ssm_hf.events.tables import require_bin
from ssm_hf.formats.folders import MOST_FILES_NAMED, recording_name, unused_files, video_beside
from ssm_hf.formats.remembering import remembering
from ssm_hf.formats.tables.table import write_table
from ssm_hf.inference.batching import Named
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.inference.result import Result
from ssm_hf.inference.to_check import choose_to_check, stretches_to_check
from ssm_hf.outputs import output_folder, refuse_output, work_folder
from ssm_hf.processing.crops import GivenCrops, cage_name, name_cages
from ssm_hf.processing.pose.renaming import GivenKeypoints
from ssm_hf.processing.processor import Processor
from ssm_hf.reports.ethogram import draw_ethogram
from ssm_hf.reports.figures import save_figure
from ssm_hf.reports.labelled_video import write_labelled_video
from ssm_hf.reports.timeline import Timelines
from ssm_hf.shards.provenance import labelled_seconds
from ssm_hf.shards.store import MANIFEST
from ssm_hf.teamwork import is_first, require_no_failures, teamwork, use_own_gpu
from ssm_hf.workflows.lots import Lot, gather, in_lots

logger = logging.getLogger(__name__)

MOSTLY_MISSING, NOTABLY_UNFAMILIAR = 0.75, 0.02


@dataclass(frozen=True)
class Prediction:
    """Where `predict` wrote, with its tables. `bouts` holds the bouts alone, without bouts.csv's other lines."""

    folder: Path
    bouts: pd.DataFrame
    totals: pd.DataFrame
    to_check: pd.DataFrame
    recordings: pd.DataFrame
    totals_by_bin: pd.DataFrame | None = None

    def __str__(self) -> str:
        seconds = {kind: self.recordings[f"{kind.lower()}_seconds"].sum() for kind in ("Unmeasured", "Unfamiliar")}
        lost = "".join(f" {kind}: {total:,.1f} s." for kind, total in seconds.items() if total)
        return f"Bouts: {len(self.bouts):,}. Recordings: {len(self.recordings):,}.{lost} Written to {self.folder}."


@remembering()
def predict(
    model: ModelSource,
    input: Path | str,
    out: Path | str,
    *,
    fps: float | None = None,
    crop: GivenCrops = None,
    keypoints: GivenKeypoints = None,
    live: bool = False,
    bin_seconds: float | None = None,
    video: bool = False,
    revision: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Prediction | None:
    """Write bouts.csv, totals.csv, recordings.csv, to_check.csv, ethogram.png, scores/ and timelines/.

    An interrupted call goes on when it is repeated. The processes of a launch share the recordings, and all but the
    first get None.

    Args:
        model: A checkpoint's folder or Hub id, or a loaded model.
        input: A video, pose file, sensor table or .npy file of features, or a folder of them.
        out: The folder to make.
        fps, crop, keypoints, live: As for a call of a `Detector`.
        bin_seconds: Also write totals_by_bin.csv, with the totals of each stretch of this length.
        video: Also write videos/ with the labels drawn on. A pose file's video must lie beside it.
        revision, device: As for `Detector.from_pretrained`.
        overwrite: Whether an earlier prediction in `out` may be replaced.
    """
    source, out = Path(input), Path(out)
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if (source / MANIFEST).is_file():
        raise InputError(f"{source}: holds shards, but predict takes recordings. Use evaluate or explain for shards.")
    if is_first():
        refuse_output(out, "predict", overwrite, (source, model))
    use_own_gpu()
    detector = Detector.from_pretrained(model, revision=revision, device=device)
    description, processor = detector.description, detector.processor_for(crop, keypoints)
    if bin_seconds is not None:
        require_bin(bin_seconds, description.fps)
    paths = processor.find(source, ignore=tuple(out.rglob("*")))
    if source.is_dir() and (unused := unused_files(source, paths)):
        logger.warning("Left out, as of another kind or in a subfolder: %s.", some(unused, MOST_FILES_NAMED))
    cages = name_cages((path, cage) for path in paths for cage in processor.for_file(path).cages)
    footage = {path: _footage(path) for path in paths} if video else {}
    # Reading every header first means that a wrong file is not found hours into the work.
    for path in paths if processor.is_slow else ():
        with processor.for_file(path).open(path, fps):
            pass

    timelines = Timelines()

    def score(lot: Lot) -> None:
        if lot.folder.exists():
            return
        with lot.writing() as folder:
            parts = []
            for result in detector.detect_all(_read(processor, lot.paths, fps), live=live, best_only=True):
                name = result.name
                write_table(result.scores, _in(folder / "scores", f"{name}.csv"), decimals=6)
                timelines.write(_in(folder / "timelines", f"{name}.png"), result)
                if video:
                    path, cage = cages[name]
                    box = processor.cages.get(cage)
                    write_labelled_video(footage[path], _in(folder / "videos", f"{name}.mp4"), result, fps, box)
                labelled = labelled_seconds(detector.runtime.config.get("trained_on"), *cages[name])
                parts.append(_tables(result, bin_seconds) | {"to_check": stretches_to_check(result, labelled)})
            lot.save_tables(folder, parts)

    with teamwork(output_folder(out, "predict", overwrite)) as (team, stage):
        settings = detector.runtime.digest, processor.extractor, fps, live, bin_seconds, video
        lots = in_lots(paths, processor.is_slow, work_folder(out), settings)
        failures = team.share(sorted(lots, key=lambda lot: -lot.size), score, "Predicting")
        require_no_failures(failures.values(), len(failures) < len(lots))
        tables = gather(lots, stage)
        tables["to_check"], annotations = choose_to_check(tables["to_check"]), tables.pop("annotations")
        for key, table in (tables | {"bouts": annotations}).items():
            write_table(table, stage / f"{key}.csv")
        title = "Bouts detected live" if live else "Bouts detected in hindsight"
        durations = tables["recordings"].set_index("video")["seconds"].to_dict()
        save_figure(draw_ethogram(annotations, durations, description.action_names, title), stage / "ethogram.png")
    return None if team.rank else Prediction(out, **tables)


def _read(processor: Processor, paths: Sequence[Path], fps: float | None) -> Iterator[Named]:
    for path in paths:
        for cage, rows in processor.process_cages(path, fps).items():
            if rows.missing_share > MOSTLY_MISSING:
                logger.warning("%s: %.0f%% of it is missing, so doubt its bouts.", path, 100 * rows.missing_share)
            yield cage_name(recording_name(path), cage), rows


def _tables(result: Result, bin_seconds: float | None) -> dict[str, pd.DataFrame]:
    """All that is kept of one recording until the last is done."""
    tables = {"bouts": result.bouts, "annotations": result.annotations, "totals": result.totals}
    if bin_seconds is not None:
        tables["totals_by_bin"] = result.totals_by_bin(bin_seconds)
    quality = result.quality
    if quality["unfamiliar_seconds"] > NOTABLY_UNFAMILIAR * quality["seconds"]:
        message = "%s: %g s are unlike what the model was trained on (%s), and are unscored."
        logger.warning(message, result.name, quality["unfamiliar_seconds"], quality["differs"])
    return tables | {"recordings": pd.DataFrame([quality])}


def _footage(path: Path) -> Path:
    """The video to draw a recording's labels on: itself, or the one of the same name beside it."""
    import_extra("av", "video")
    if footage := video_beside(path):
        return footage
    raise InputError(f"{path}: --video needs the video {recording_name(path)!r} in the same folder. Put it there.")


def _in(folder: Path, name: str) -> Path:
    folder.mkdir(exist_ok=True)
    return folder / name
