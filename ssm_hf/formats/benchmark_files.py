"""Finding and reading the benchmarks' annotation files, wherever their archives were unpacked."""

from collections.abc import Iterator
from pathlib import Path

from ssm_hf.errors import InputError
from ssm_hf.formats.tables.table import read_table

MAX_ANNOTATION_BYTES = 200_000_000
_DEPTHS = ("", "[!._]*/", "[!._]*/[!._]*/")


class NearbyFiles:
    """The .csv and .txt files up to two folders below some roots. Earlier roots and shallower files come first."""

    def __init__(self, *roots: Path) -> None:
        self._paths: dict[str, list[Path]] = {}
        for root in roots:
            for depth in _DEPTHS:
                level: dict[str, list[Path]] = {}
                for path in sorted(root.glob(f"{depth}[!.]*.[cCtT][sSxX][vVtT]")):
                    level.setdefault(path.name.casefold(), []).append(path)
                self._paths = level | self._paths

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._paths

    def __iter__(self) -> Iterator[str]:
        """The names, in lower case."""
        return iter(sorted(self._paths))

    def find(self, name: str) -> Path | None:
        paths = self._paths.get(name.casefold(), [])
        if len(paths) > 1:
            raise InputError(f"{paths[0]}: there is also {paths[1]}. Give --labels the folder that is meant.")
        return paths[0] if paths else None


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that hold something, stripped, each with its number."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_ANNOTATION_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_ANNOTATION_BYTES:,} bytes.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error
    return [(number, text) for number, line in enumerate(lines, 1) if (text := line.strip())]


def read_durations(files: NearbyFiles) -> dict[str, float]:
    """Each video's seconds, from any `*durations.csv` and from EPIC-Kitchens' `EPIC_100_video_info.csv`."""
    durations: dict[str, float] = {}
    for name in files:
        if name.endswith(("durations.csv", "video_info.csv")) and (path := files.find(name)):
            table = read_table(path, max_bytes=MAX_ANNOTATION_BYTES)
            videos, seconds = table.require("video", "video_id"), table.require("seconds", "duration")
            durations.update(zip(table.texts(videos), table.numbers([seconds])[:, 0].tolist(), strict=True))
    return durations
