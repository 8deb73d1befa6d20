"""What every annotation format is read as: a label with a start and an end."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from ssm_hf.errors import InputError, quote, some
from ssm_hf.formats.tables.table import HeaderTest, Table

logger = logging.getLogger(__name__)

Unit = Literal["seconds", "frames", "unstated"]
Coverage = Literal["whole", "bouts", "rows", "every frame"]
NO_SUBJECT = "No focal subject"  # BORIS's name for it, which --subject also takes.
BACKGROUND_LABEL = "background"
UNSCORED_LABEL = "unscored"
# Between labels that hold at once, in a list to check.
AND = " + "


@dataclass(frozen=True)
class Playlist:
    """One recording, or several that were scored one after another on a single clock, as the table names them.

    `seconds`, `fps` and `frames` are each one's length, rate and number of frames, where the table gives them. Where it
    names only the recordings that have events, `total_seconds` is their stated sum, which shows whether any is missing
    from `recordings`.
    """

    recordings: tuple[str, ...]
    seconds: tuple[float, ...] | None = None
    total_seconds: float | None = None
    fps: tuple[float, ...] | None = None
    frames: tuple[float, ...] | None = None


@dataclass(frozen=True, slots=True)
class Segment:
    """A label from `start` up to `end`, which are equal for a point event.

    Attributes:
        recording: The recording's name, as the table gives it. In a playlist the times are on the clock of the whole.
        source: The table, for messages.
        row: The row of that table.
        unit: Of `start` and `end`. "unstated" is for whole numbers taken as seconds, which may yet prove to be frames.
        scored: False where it is not known whether this label applies. `UNSCORED_LABEL` says so of every label.
    """

    recording: str
    start: float
    end: float
    label: str
    source: str
    row: int
    subject: str = ""
    unit: Unit = "seconds"
    scored: bool = True

    @property
    def is_action(self) -> bool:
        return self.scored and self.label not in (BACKGROUND_LABEL, UNSCORED_LABEL)

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.source}, row {self.row}: {cause}")


@dataclass(frozen=True)
class Labelling:
    """What one table says of one playlist: all of it, or what one rater, observation or tier in it says.

    Attributes:
        source: The table, for messages.
        rater: From a column of raters.
        part: The observation or tier.
        place: The table's file within the folder of labels, and its sheet.
        coverage: The time that was scored: the "whole" recording, only that of the "bouts", the "rows" of a per-frame
            table that says when each is, or "every frame", for one that does not.
        topics: The `label_key`s that it is confined to, where its columns or its name show that.
        subjects: The subjects that it names, even if their segments were not kept.
        names_recording: False if the recording's name is only that of the file or observation, which may add to it.
        is_spot_check: Whether it is a list to check, whose stretches a model chose for being hard.
        lacks_offset: Whether it looks like a binary table of BORIS, whose times hold an offset that it does not state.
    """

    playlist: Playlist
    segments: tuple[Segment, ...]
    source: str
    rater: str = ""
    part: str = ""
    place: str = ""
    coverage: Coverage = "whole"
    topics: frozenset[str] = frozenset()
    subjects: frozenset[str] = frozenset()
    names_recording: bool = True
    is_spot_check: bool = False
    lacks_offset: bool = False

    @property
    def origin(self) -> tuple[str, str, str]:
        """Equal for labellings that are apart only because the table spells a recording's name in two ways."""
        return self.source, self.rater, self.part


def label_key(label: str) -> str:
    """Labels that differ only in case or spaces are the same label."""
    return "".join(label.casefold().split())


@dataclass(frozen=True)
class AnnotationFormat:
    """A kind of table that holds labels.

    Attributes:
        is_header: Whether a row, given as the `name_key` of each cell, is this format's header.
        read: From such a table, and what --times says, to its labellings.
        roles: Those of --column that it reads, beside the video, label, subject and rater.
        per_frame: Whether it has a row for each frame, and so may be far larger than a list of events.
        needs_label_column: Whether a row that names no column of labels, such as "From, To", may be only a title.
    """

    is_header: HeaderTest
    read: Callable[[Table, str | None], list[Labelling]]
    roles: tuple[str, ...] = ()
    per_frame: bool = False
    needs_label_column: bool = False


_RESERVED = {"background": BACKGROUND_LABEL, "unscored": UNSCORED_LABEL, "notscored": UNSCORED_LABEL}


def is_unscored(label: str) -> bool:
    return _RESERVED.get(label_key(label)) == UNSCORED_LABEL


def class_names(path: object, counts: Counter[str], rename: Mapping[str, str]) -> dict[str, str]:
    """The class of each label as written; "" to drop it. Of several spellings, the commonest names the class."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        spellings[label_key(label)][" ".join(label.split())] += count
    names = {key: max(seen, key=lambda name: (seen[name], name)) for key, seen in spellings.items()}
    if merged := [" = ".join(map(quote, seen)) for seen in spellings.values() if len(seen) > 1]:
        logger.info("%s: these spellings are taken as one label: %s.", path, some(merged))

    for old in rename:
        if label_key(old) not in names:
            raise InputError(f"--rename {quote(old)}: {path} has no such label. It has {some(sorted(names.values()))}.")
    new_names = {label_key(old): " ".join(new.split()) for old, new in rename.items()}
    # The user's own spelling of a new name also holds for the label that it is merged into.
    names |= {label_key(new): new for new in reversed(new_names.values())} | _RESERVED
    return {label: names[label_key(new_names.get(label_key(label), label))] for label in counts}
