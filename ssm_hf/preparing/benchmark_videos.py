"""A benchmark's videos, in the place of its ready-made features."""

from collections.abc import Iterable
from dataclasses import replace

from ssm_hf.description import Description
from ssm_hf.errors import InputError, some
from ssm_hf.formats.folders import find_videos, recording_name
from ssm_hf.preparing.lab_folders import RecordingFiles
from ssm_hf.preparing.source import Source
from ssm_hf.shards.row_labels import RowLabels
from ssm_hf.shards.store import Notes
from ssm_hf.shards.writer import LabelledRecording


class BenchmarkVideos:
    """Used like `JoinedFeatures`. Only the `wanted` videos are read, since the downloads hold many more."""

    # A video has its own times, so its rows have the rate that was asked for.
    from_frames = True

    def __init__(self, source: Source, wanted: Iterable[str], row_rate: float) -> None:
        wanted = set(wanted)
        paths, self._unused = find_videos(source.path, wanted)
        if not paths:
            raise InputError(f"{source.path}: holds none of the annotated videos, such as {min(wanted)}.")
        self.path, self.names = source.path, set(map(recording_name, paths))
        files = RecordingFiles(replace(source, options=replace(source.options, rate=row_rate)), paths)
        self._processor = files.processor_for(paths)
        files.make_rows(paths, self._processor)
        self._recordings = {each.name: each for path in paths for each in files.read(path, self._processor)}

    def described(self, description: Description) -> Description:
        return replace(description, streams=self._processor.streams, extractor=self._processor.extractor)

    def rows(self, name: str) -> int:
        return self._recordings[name].labels.rows

    def recording(self, name: str, labels: RowLabels, split: str) -> LabelledRecording:
        return replace(self._recordings[name], labels=labels, split=split)

    def note_unused(self, used: Iterable[str], reason: str, notes: Notes) -> None:
        if self._unused:
            notes.add(f"Left out {len(self._unused)} videos that {reason}: {some(self._unused)}.")
