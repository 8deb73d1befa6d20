"""Trackers' .h5 files, told apart by what they hold."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ssm_hf.errors import InputError
from ssm_hf.formats.pose.deeplabcut import is_filtered, read_deeplabcut_hdf5
from ssm_hf.formats.pose.jabs import read_jabs
from ssm_hf.formats.pose.sleap import read_analysis, read_slp
from ssm_hf.formats.pose.tracks import Tracks
from ssm_hf.formats.recording_format import ReadOptions, RecordingFormat


def read_hdf5(path: Path, _: ReadOptions) -> Tracks:
    with _opened(path) as file:
        reader = _reader(path, file)
        if reader is None:
            raise ValueError("it is not from DeepLabCut, SLEAP or JABS")
        return reader()


def _reader(path: Path, file: Any) -> Callable[[], Tracks] | None:
    if "tracks" in file and "node_names" in file:
        return partial(read_analysis, path, file)
    if "poseest" in file:
        return partial(read_jabs, path, file)
    if "frames" in file and "videos_json" in file:
        return partial(read_slp, path, file)
    for group in file.values():
        if "pandas_type" in group.attrs and (b"coords" in _level_names(group)):
            return partial(read_deeplabcut_hdf5, path, group)
    return None


def _level_names(group: Any) -> bytes:
    """Text that holds the names of the levels of a pandas table's columns."""
    levels = (each.attrs.get("name", b"") for name, each in group.items() if name.startswith("axis0_level"))
    return b" ".join(map(bytes, [group.attrs.get("info", b""), *levels]))


def _holds_tracks(path: Path) -> bool:
    try:
        with _opened(path) as file:
            return _reader(path, file) is not None
    except InputError:
        return True  # A damaged recording must not be passed over: reading it names the cause.


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    def leads_elsewhere(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.SoftLink):
            return None
        if isinstance(link, h5py.ExternalLink):
            return name
        return name if isinstance(file[name], h5py.Dataset) and (file[name].external or file[name].is_virtual) else None

    try:
        with h5py.File(path, "r") as file:
            if name := file.visititems_links(leads_elsewhere):
                raise ValueError(f"{name} is kept in another file")
            yield file
    except InputError:
        raise
    except Exception as error:  # h5py and sleap-io raise many kinds for a file that is not as they expect.
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{path}: is cut off or holds no pose tracks ({cause}). Export it again.") from None


FORMAT = RecordingFormat(
    "pose",
    (".h5", ".hdf5"),
    read_hdf5,
    recognises=_holds_tracks,
    added_to_name=r"(?<=.)_pose_est_v\d+$",
    looks_ahead=is_filtered,
)
# As in labels.v001.000_<video>.analysis and <video>.mp4.240131_120000.predictions.slp.
_ADDED_BY_SLEAP = r"^.+?\.\d{3}_(?=.+\.analysis$)|((\.\d{6}_\d{6})?\.predictions)?(\.slp)?(\.analysis)?$"
SLP_FORMAT = RecordingFormat("pose", (".slp",), read_hdf5, added_to_name=_ADDED_BY_SLEAP)
