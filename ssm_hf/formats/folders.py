"""Which files in a lab's folder are recordings, of what kind, and what each is called."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from ssm_hf.errors import InputError, some
from ssm_hf.formats.recording_format import Kind, RecordingFormat
from ssm_hf.formats.registry import RECORDING_FORMATS, find_format
from ssm_hf.formats.remembering import remembered
from ssm_hf.formats.sensor_folders import recording_folders
from ssm_hf.formats.unread import refuse_unread
from ssm_hf.formats.video import VIDEO_SUFFIXES
from ssm_hf.outputs import RECORD_OF_FILES

MOST_FILES_NAMED = 100

_SUFFIXES = sorted({suffix for each in RECORDING_FORMATS for suffix in each.suffixes}, key=len, reverse=True)
# Trackers write their output beside the videos, so a folder that holds both is taken for its tracks.
_PREFERENCE: tuple[Kind, ...] = ("pose", "video", "features", "table")

_Found = tuple[Path, RecordingFormat]
_DRAWN_ON = re.compile(r"(DLC_|_superanimal_).*_(labeled|full)(_\w+)?\.\w+$")


def recording_name(path: Path | str) -> str:
    """The name that annotations know a recording by: without its suffixes and what a tracker added."""
    name = _without_suffix(Path(path).name)
    for each in RECORDING_FORMATS:
        name = re.sub(each.added_to_name, "", name)
    return _without_suffix(name)


def video_beside(path: Path) -> Path | None:
    """The video that a recording was tracked in, if it is in the same folder; or the recording, if it is a video."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return path
    # By the whole stem, which rules out the copies that DeepLabCut has drawn its points on.
    videos, stem = _videos_by_stem(path.parent), recording_name(path)
    name = videos.get(stem) or videos.get(stem.removesuffix("DLC"))
    return path.parent / name if name else None


@remembered(most=1)
def _videos_by_stem(folder: Path) -> dict[str, str]:
    """Names and not paths, which would be slow to make for each of a large folder's files."""
    names = (name for name in os.listdir(folder) if name.lower().endswith(VIDEO_SUFFIXES))  # noqa: PTH208
    return {name.rpartition(".")[0]: name for name in sorted(names, reverse=True)}


def find_videos(folder: Path, names: Collection[str]) -> tuple[list[Path], list[str]]:
    """The videos with these names, at any depth, and the names of the others."""
    found = _files_by_kind(folder, "**/*", ())["video"]
    others = {recording_name(path) for path, _ in found} - set(names)
    return _one_for_each_name(folder, [each for each in found if recording_name(each[0]) in names]), sorted(others)


def find_recordings(folder: Path | str, kind: Kind | None = None, ignore: tuple[Path, ...] = ()) -> list[Path]:
    """The folder's recordings, all of one kind and one for each name. Subfolders are searched if it has none itself.

    A recording is a file, or a subfolder with a table for each sensor.

    Args:
        folder: Where to look.
        kind: The kind wanted. By default it is pose, video, features or tables: the first that is there.
        ignore: Files that are known to be something else, such as the annotations.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: {'is not a folder' if folder.exists() else 'no such folder'}.")
    wanted = (kind,) if kind else _PREFERENCE
    found = _files_by_kind(folder, "*", ignore)
    # Tables alone at the top are often the annotations of recordings further down.
    if not any(found[k] for k in wanted if k == kind or k != "table"):
        deeper = _files_by_kind(folder, "*/**/*", ignore)
        found = {k: found[k] or deeper[k] for k in found}
    chosen = next((k for k in wanted if found[k]), None)
    if chosen is None:
        if not any(found[k] for k in found if k != "table") and kind in (None, "features"):
            ignored = {path.resolve() for path in ignore}
            refuse_unread(path for path in sorted(folder.rglob("[!.]*")) if path.resolve() not in ignored)
        return []
    below = [path for path, _ in found[chosen] if chosen == "table" and path.parent != folder]
    grouped = [(path, found[chosen][0][1]) for path in recording_folders(below)]
    return _one_for_each_name(folder, grouped or found[chosen])


def unused_files(folder: Path, recordings: Collection[Path], ignore: tuple[Path, ...] = ()) -> list[str]:
    """The files in and below `folder` that may be recordings, and are neither among these nor another form of one."""
    used, by_name = {path.resolve() for path in recordings}, {recording_name(path): path for path in recordings}

    def is_used(path: Path) -> bool:
        twin = by_name.get(recording_name(path))
        is_other_form = twin is not None and (twin.parent == path.parent or twin.suffix != path.suffix)
        return is_other_form or path.parent.resolve() in used

    tracked = {video_beside(path) for path in recordings}
    unused = (path for path in _candidates(folder, "**/*", ignore) if not (path in tracked or is_used(path)))
    return [path.relative_to(folder).as_posix() for path in unused]


def _candidates(folder: Path, pattern: str, ignore: tuple[Path, ...]) -> Iterator[Path]:
    """The files with a recording's suffix, without hidden ones and without what this package has written there."""
    ignored = {path.resolve() for path in ignore}
    for path in sorted(path for path in folder.glob(pattern) if path.name.lower().endswith(tuple(_SUFFIXES))):
        within = path.relative_to(folder)
        is_hidden = any(part.startswith((".", "~$")) or part.endswith(".partial") for part in within.parts)
        is_ours = any((folder / parent / RECORD_OF_FILES).exists() for parent in within.parents[:-1])
        if not (is_hidden or is_ours or path.resolve() in ignored or _DRAWN_ON.search(path.name)) and path.is_file():
            yield path


def _without_suffix(name: str) -> str:
    return next((name[: -len(suffix)] for suffix in _SUFFIXES if name.lower().endswith(suffix)), name)


def _files_by_kind(folder: Path, pattern: str, ignore: tuple[Path, ...]) -> dict[Kind, list[_Found]]:
    found: dict[Kind, list[_Found]] = {kind: [] for kind in _PREFERENCE}
    for path in _candidates(folder, pattern, ignore):
        try:
            its_format = find_format(path)
        except InputError:
            # Unreadable notes must not stop a folder of videos; if the file is needed, reading it names the cause.
            named = (each for each in RECORDING_FORMATS if re.sub(each.added_to_name, "", path.name) != path.name)
            its_format = next(named, RECORDING_FORMATS[-1])
        if its_format:
            found[its_format.kind].append((path, its_format))
    return found


def _one_for_each_name(folder: Path, files: list[_Found]) -> list[Path]:
    """Of a tracker's several files for one video, take one that has not looked ahead, and then the first format's."""
    named: dict[str, dict[Path, tuple[bool, int]]] = defaultdict(dict)
    for path, its_format in files:
        named[recording_name(path)][path] = its_format.looks_ahead(path), RECORDING_FORMATS.index(its_format)
    chosen = []
    for name, drawbacks in named.items():
        best = [path for path in drawbacks if drawbacks[path] == min(drawbacks.values())]
        if len(best) > 1:
            rivals = some(path.relative_to(folder) for path in best)
            raise InputError(f"{folder}: {rivals} are all the recording {name!r}. Rename or move all but one.")
        chosen += best
    return chosen
