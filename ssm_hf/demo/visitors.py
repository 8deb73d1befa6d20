"""What a visitor is told about a file. They have no command line, and have not seen the training data."""

import re
from pathlib import Path

from ssm_hf.demo.page import message_html, player_html
from ssm_hf.demo.replay import replay
from ssm_hf.errors import InputError, OptionError, quote
from ssm_hf.formats.registry import RECORDING_FORMATS
from ssm_hf.inference.detector import Detector
from ssm_hf.processing.processor import Processor
from ssm_hf.processing.recording import require_rate

UPLOAD_LIFE_SECONDS = 600
_NAMED_SUFFIXES = 8


def upload_html(detector: Detector, path: Path, fps: str = "") -> str:
    """The player for a file, or why there is none and what to bring instead. `fps` is as it was typed."""
    if not path.exists():
        minutes = UPLOAD_LIFE_SECONDS // 60
        return message_html(f"{path.name}: uploads are deleted after {minutes} minutes. Upload it again.", True)
    if not re.fullmatch(r"(\d+\.?\d*|\d+,(?!\d{3}$)\d*)?", fps := fps.strip()):
        return message_html(f"The frame rate {quote(fps)} is unclear. Write it like 30, 29.97 or 1000.", True)
    try:
        require_rate(rate := float(fps.replace(",", ".")) if fps else None, "The frame rate")
        _require_suitable(detector.processor, path)
        return player_html(replay(detector, path, rate))
    except InputError as error:
        return message_html(_for_visitor(error, path), True, f"Upload {wanted(detector.processor)}.")


def wanted(processor: Processor) -> str:
    """The recordings that a model reads, and how their names end."""
    formats = [each for each in RECORDING_FORMATS if each.kind == processor.kind]
    suffixes = dict.fromkeys(suffix for each in formats for suffix in each.suffixes if suffix.count(".") == 1)
    named = [suffix for suffix in suffixes if suffix not in processor.accepts]
    more = " and others" if len(named) > _NAMED_SUFFIXES else ""
    return processor.accepts + (f" ({', '.join(named[:_NAMED_SUFFIXES])}{more})" if named else "")


def _for_visitor(error: InputError, path: Path) -> str:
    """Where the server keeps a file is no business of a visitor's."""
    return (error.cause if isinstance(error, OptionError) else str(error)).replace(str(path), path.name)


def _require_suitable(processor: Processor, path: Path) -> None:
    """Any text passes for a table, so what a file of another kind was taken for is not worth telling."""
    if not path.stat().st_size:
        raise InputError(f"{path}: is empty.")
    try:
        processor.for_file(path)
    except InputError as error:
        raise InputError(f"{path}: is not a recording that this model reads.") from error
