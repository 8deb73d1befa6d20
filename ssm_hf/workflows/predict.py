"""`predict`: from recordings, as they are, to tables and pictures."""

import logging
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ssm_hf.bars import with_bar
from ssm_hf.errors import InputError, import_extra
from ssm_hf.events.tables import with_quiet_videos
from ssm_hf.formats.folders import recording_name, video_beside
from ssm_hf.formats.tables.table import write_table
from ssm_hf.inference.detector import Detector, ModelSource
from ssm_hf.outputs import output_folder, refuse_output
from ssm_hf.reports.ethogram import draw_ethogram
from ssm_hf.reports.figures import save_figure
from ssm_hf.reports.labelled_video import write_labelled_video
from ssm_hf.reports.timeline import draw_timeline
from ssm_hf.shards.store import MANIFEST

logger = logging.getLogger(__name__)

MOSTLY_MISSING = 0.75


@dataclass(frozen=True)
class Prediction:
    """Where `predict` wrote, with the tables in its bouts.csv and totals.csv."""

    folder: Path
    bouts: pd.DataFrame
    totals: pd.DataFrame

    def __str__(self) -> str:
        return f"Bouts: {len(self.bouts):,}. Recordings: {self.totals['video'].nunique():,}. Written to {self.folder}."


def predict(
    model: ModelSource,
    input: Path | str,
    out: Path | str,
    *,
    fps: float | None = None,
    video: bool = False,
    overwrite: bool = False,
) -> Prediction:
    """Write bouts.csv, totals.csv and ethogram.png, and for each recording its scores/ and timelines/.

    Args:
        model: A checkpoint's folder or Hub id, or a loaded model.
        input: A video, pose file, sensor table or .npy file of features, or a folder of them.
        out: The folder to make.
        fps: The frames a second of files that do not hold their own. By default, that of the training files.
        video: Also write videos/ with the labels drawn on. A pose file's video must lie beside it.
        overwrite: Whether an earlier prediction in `out` may be replaced.
    """
    source, out = Path(input), Path(out)
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if (source / MANIFEST).is_file():
        raise InputError(f"{source}: holds shards, but predict takes recordings. Use evaluate or explain for shards.")
    refuse_output(out, "predict", overwrite, (source, model))
    detector = Detector.from_pretrained(model)
    description, processor = detector.description, detector.processor
    paths = processor.find(source, ignore=tuple(out.rglob("*")))
    footage = {path: _footage(path) for path in paths} if video else {}
    # Reading every header first means that a wrong file is not found hours into the work.
    for path in paths if processor.takes_pictures else ():
        with processor.for_file(path).open(path, fps):
            pass

    tables, durations = [], {}
    with output_folder(out, "predict", overwrite) as stage:
        for path in with_bar(paths, "Predicting"):
            name, rows = recording_name(path), processor.process(path, fps)
            if rows.missing_share > MOSTLY_MISSING:
                logger.warning("%s: %.0f%% of it is missing, so doubt its bouts.", path, 100 * rows.missing_share)
            result = detector.detect(rows, name, best_only=True)
            write_table(result.scores, _in(stage / "scores", f"{name}.csv"), float_format="%.6f")
            save_figure(draw_timeline(result), _in(stage / "timelines", f"{name}.png"))
            if video:
                write_labelled_video(footage[path], _in(stage / "videos", f"{name}.mp4"), result, fps)
            tables.append((result.bouts, result.totals))
            durations[name] = result.duration_seconds

        bouts, totals = (pd.concat(column, ignore_index=True) for column in zip(*tables, strict=True))
        write_table(with_quiet_videos(bouts, durations, description), stage / "bouts.csv")
        write_table(totals, stage / "totals.csv")
        save_figure(draw_ethogram(bouts, durations, description.action_names, "Detected bouts"), stage / "ethogram.png")
    return Prediction(out, bouts, totals)


def _footage(path: Path) -> Path:
    """The video to draw a recording's labels on: itself, or the one of the same name beside it."""
    import_extra("av", "video")
    if footage := video_beside(path):
        return footage
    raise InputError(f"{path}: --video needs the video {recording_name(path)!r} in the same folder. Put it there.")


def _in(folder: Path, name: str) -> Path:
    folder.mkdir(exist_ok=True)
    return folder / name
