"""Ready-made features, laid out as THUMOS'14's and EPIC-Kitchens' are. Half of the videos are for training."""

import json
from pathlib import Path

import numpy as np

THUMOS_STREAMS = {"rgb_kinetics_resnet50": 2048, "flow_kinetics_bninception": 1024}
EPIC_STREAMS = {"obj_ek55_fasterrcnn": 352}
EPIC_ACTIONS = 3806
USUAL_VIDEO_ROWS, LONG_VIDEO_ROWS = 850, 7000
LEAST_ROWS = 800
SEGMENT_ROWS = 16


def one_video(folder: Path, rows: float) -> None:
    """rows.npy, as wide as THUMOS'14's."""
    shape = max(SEGMENT_ROWS, round(rows)), sum(THUMOS_STREAMS.values())
    np.save(folder / "rows.npy", np.random.default_rng(0).random(shape, np.float32))


def thumos(folder: Path, rows: float) -> None:
    videos, rng = _write_videos(folder, rows, THUMOS_STREAMS), np.random.default_rng(0)
    (folder / "target_perframe").mkdir()
    for video, length in videos.items():
        labels = rng.integers(0, 22, length).repeat(SEGMENT_ROWS)[:length]
        np.save(folder / "target_perframe" / f"{video}.npy", np.eye(22)[labels])
    info = {"class_names": ["Background", *map(str, range(21))], "ignore_index": 21, "fps": 4}
    sessions = {"train_session_set": list(videos)[::2], "test_session_set": list(videos)[1::2]}
    (folder / "data_info.json").write_text(json.dumps({"THUMOS": info | sessions}))


def epic(folder: Path, rows: float) -> None:
    """RULSTM's files, with a segment every four seconds. Actions are long-tailed, as in the real set."""
    videos = _write_videos(folder, rows, EPIC_STREAMS)
    pairs = [f"{action % 97},{action % 300}" for action in range(EPIC_ACTIONS)]
    actions = [f"{action},{pair},verb{pair.replace(',', ' noun')}" for action, pair in enumerate(pairs)]
    (folder / "actions.csv").write_text("\n".join(["id,verb,noun,action", *actions]))
    (folder / "durations.csv").write_text("\n".join(["video,seconds", *(f"{v},{n / 4}" for v, n in videos.items())]))
    for name, members in (("training.csv", list(videos)[::2]), ("validation.csv", list(videos)[1::2])):
        lines = []
        for index, video in enumerate(members):
            # Videos come in twins, because one that alone holds a class cannot be taken for validation.
            rng = np.random.default_rng(index // 2)
            for frame in range(0, int((videos[video] - SEGMENT_ROWS) * 7.5), int(SEGMENT_ROWS * 7.5)):
                action = int(EPIC_ACTIONS ** rng.random()) - 1
                lines.append(f"{video}_{frame},{video},{frame},{frame + 90},{pairs[action]},{action}")
        (folder / name).write_text("\n".join(lines))


def _write_videos(folder: Path, rows: float, streams: dict[str, int]) -> dict[str, int]:
    """Random float32 features, in videos of THUMOS'14's mean length and two long ones. Returns their lengths."""
    rows = max(LEAST_ROWS, round(rows))
    long_rows = min(LONG_VIDEO_ROWS, rows // 4)
    usual = max(4, (rows - 2 * long_rows) // USUAL_VIDEO_ROWS)
    lengths = [long_rows] * 2 + [(rows - 2 * long_rows) // usual] * usual
    videos = {f"P01_{index:03d}": length for index, length in enumerate(lengths)}
    rng = np.random.default_rng(0)
    for stream, width in streams.items():
        (folder / stream).mkdir()
        for video, length in videos.items():
            np.save(folder / stream / f"{video}.npy", rng.random((length, width), np.float32))
    return videos
