"""Another lab's names for the points that a model reads."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from ssm_hf.errors import InputError, quote

# "MODEL=FILE,...", a list of such pairs, or a mapping from the model's names to the files'.
GivenKeypoints: TypeAlias = Mapping[str, str] | Iterable[str] | str | None


def parse_keypoints(given: GivenKeypoints) -> dict[str, str]:
    """The files' name for each of the model's."""
    if given is None or isinstance(given, Mapping):
        pairs = list((given or {}).items())
    else:
        texts = [text for text in (given.split(",") if isinstance(given, str) else given) if text.strip()]
        pairs = [(ours.strip(), theirs.strip()) for ours, _, theirs in (text.partition("=") for text in texts)]
    if given is not None and not (pairs and all(ours and theirs for ours, theirs in pairs)):
        raise InputError("--keypoints: write the model's name and then the file's, as in nose=snout,tail=tail_base.")
    for names in zip(*pairs, strict=True):
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"--keypoints: names {quote(twice[0])} twice. Each point can stand for one other.")
    return dict(pairs)
