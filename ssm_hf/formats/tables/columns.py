"""What people call the columns that several kinds of table share."""

import re
from collections.abc import Mapping

VIDEO_COLUMNS = tuple(
    f"{thing}{ending}"
    for thing in ("video", "file", "media file", "recording", "movie", "clip", "session", "trial")
    for ending in ("", " name", "name", " id", "id", " file", "file", " file name", " filename", " path")
)
LABEL_COLUMNS = tuple(
    f"{thing}{ending}"
    for thing in ("label", "behavior", "behaviour", "action", "activity", "class", "annotation", "event", "category")
    for ending in ("", " name", "name", "s", " label", " type")
)
SUBJECT_WORDS = ("subject", "animal", "individual", "mouse", "rat", "person", "participant", "patient")
SUBJECT_COLUMNS = tuple(f"{thing}{ending}" for thing in SUBJECT_WORDS for ending in ("", " id", "id", " name"))
RATER_COLUMNS = (
    *(
        f"{thing}{ending}"
        for thing in ("rater", "observer", "annotator", "scorer", "coder", "labeler", "labeller", "experimenter")
        for ending in ("", " id", "id", " name", "name")
    ),
    *(f"{done} by" for done in ("rated", "observed", "annotated", "scored", "coded", "labeled", "labelled")),
)
FRAME_COLUMNS = (
    "frame",
    "frames",
    *(f"frame{gap}{ending}" for ending in ("number", "no", "nr", "num", "index", "idx", "id") for gap in (" ", "")),
)
RATE_COLUMNS = ("fps", "frame rate", "framerate", "video fps")
USUAL_NAMES = {
    "video": VIDEO_COLUMNS,
    "label": LABEL_COLUMNS,
    "subject": SUBJECT_COLUMNS,
    "rater": RATER_COLUMNS,
    "frame": FRAME_COLUMNS,
}
_WORD = re.compile(r"[^\W_]+")


def name_key(name: str) -> str:
    """A column's name without case or punctuation: "Start_Time (s)" gives "start time s"."""
    return " ".join(_WORD.findall(name.casefold()))


def with_roles(keys: list[str], roles: Mapping[str, str]) -> list[str]:
    """A row's `name_key`s and the role of each that --column names, so that it is known for a header."""
    return keys + [role for role, name in roles.items() if name_key(name) in keys]
