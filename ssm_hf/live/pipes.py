"""Frames as lines of text, on standard input or a named pipe."""

import codecs
import io
import json
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ssm_hf.errors import InputError, quote
from ssm_hf.formats.tables.numbers import MISSING
from ssm_hf.live.clock import ArrivalClock, with_waits
from ssm_hf.live.feeds import Arrival, Feed
from ssm_hf.processing.processor import Processor

MAX_LINE_CHARACTERS = 2_000_000
_READ_BYTES = 1 << 16


def open_pipe(path: Path | None, processor: Processor, fps: float | None, realtime: bool) -> Feed:
    """A named pipe, or else standard input."""
    name = str(path or "Standard input")
    rate = processor.source_rate(fps, name) or processor.fps
    arrivals = _arrivals(_frames(_lines(_chunks(path)), processor, name), processor, rate, realtime)
    return Feed(name, arrivals, rate, "arrival", "live") if realtime else Feed(name, arrivals, rate, "count", "pipe")


def parse_line(line: str, place: str) -> np.ndarray:
    """The numbers in a line of CSV, of numbers between spaces, or of a JSON list. Lost values are NaN."""
    text = re.sub(r'[\[\]"]', "", line).strip(" \r\n")
    separator = next((mark for mark in ";\t," if mark in text), None)
    values = []
    for cell in text.split(separator):
        try:
            values.append(np.nan if cell.strip().lower() in MISSING else float(cell.replace(",", ".")))
        except ValueError:
            raise InputError(f"{place}: {quote(cell)} is not a number. Send only numbers, with no header.") from None
    return np.array(values)


def _chunks(path: Path | None) -> Iterator[bytes]:
    """Whatever has arrived, so that a burst is seen as one. Opening a named pipe waits for its writer."""
    # Not through sys.stdin: Python aborts at exit if another thread is still waiting inside it.
    with io.FileIO(path or sys.stdin.fileno(), closefd=bool(path)) as file:
        yield from iter(partial(os.read, file.fileno(), _READ_BYTES), b"")


def _lines(chunks: Iterator[bytes]) -> Iterator[list[str]]:
    decoder, rest = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), True), ""
    for chunk in chunks:
        *lines, rest = (rest + decoder.decode(chunk)).split("\n")
        yield lines
        if len(rest) > MAX_LINE_CHARACTERS:
            break
    yield [rest]


def _frames(bursts: Iterator[list[str]], processor: Processor, name: str) -> Iterator[tuple[list, float, float]]:
    """The frames of each burst, with its moment and wait. Those before a bad line still come."""
    number, waited = 0, 0.0
    for lines, moment, wait in with_waits(bursts):
        frames, waited = [], waited + wait
        try:
            for line in lines:
                number += 1
                if line.strip(" "):
                    frames.append(_frame(line, processor, f"{name}, line {number}"))
        except InputError:
            yield from [(frames, moment, waited)] if frames else []
            raise
        if frames:
            yield frames, moment, waited
            waited = 0.0


def _frame(line: str, processor: Processor, place: str) -> np.ndarray:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"{place}: is over {MAX_LINE_CHARACTERS:,} characters long. Send one frame a line.")
    if "{" in line:
        try:
            named = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{place}: is not valid JSON ({error}).") from None
        return processor.as_frame(named, place)
    return processor.as_frame(parse_line(line, place), place)


def _arrivals(
    bursts: Iterator[tuple[list, float, float]], processor: Processor, fps: float, by_arrival: bool
) -> Iterator[Arrival]:
    clock, count = ArrivalClock(fps), 0
    for frames, moment, waited in bursts:
        seconds, until_seconds, moments = clock.times(len(frames), moment, waited)
        if not by_arrival:
            seconds, until_seconds = np.arange(count, count + len(frames)) / fps, (count + len(frames)) / fps
        count += len(frames)
        yield Arrival(processor.frames(seconds, frames, until_seconds), moments, held_seconds=moment - moments[0])
