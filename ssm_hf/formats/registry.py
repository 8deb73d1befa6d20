"""Every format that is read. A file or table is in the first format of its list that recognises it."""

from pathlib import Path

from ssm_hf.errors import InputError
from ssm_hf.formats import arrays, sensor_folders, sensors, video
from ssm_hf.formats.pose import FORMATS as POSE_FORMATS
from ssm_hf.formats.pose import point_table
from ssm_hf.formats.recording_format import RecordingFormat
from ssm_hf.formats.remembering import remembered
from ssm_hf.formats.unread import refuse_unread

RECORDING_FORMATS = (*POSE_FORMATS, video.FORMAT, arrays.FORMAT, sensors.FORMAT)


@remembered(most=100_000)
def find_format(path: Path) -> RecordingFormat | None:
    candidates = (each for each in RECORDING_FORMATS if path.name.lower().endswith(each.suffixes))
    return next((each for each in candidates if each.recognises is None or each.recognises(path)), None)


def require_format(path: Path) -> RecordingFormat:
    if path.is_dir() and {find_format(file) for file in sensor_folders.sensor_files(path).values()} == {sensors.FORMAT}:
        return sensor_folders.FORMAT
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, but a recording is needed' if path.is_dir() else 'no such file'}.")
    found = find_format(path)
    if found is None:
        refuse_unread([path])
        raise InputError(f"{path}: is not a video, a pose file (.csv, .h5), a table or a .npy file of features.")
    return found


def is_plain_table(path: Path) -> bool:
    """Whether its columns can be a sensor's channels, even if some are named as a tracker's points are."""
    return require_format(path) in (sensors.FORMAT, point_table.FORMAT)


def is_tracker_output(path: Path) -> bool:
    """Whether a table is in a format that only recordings are, and so holds no annotations."""
    found = find_format(path)
    return found is not None and found.recognises is not None
