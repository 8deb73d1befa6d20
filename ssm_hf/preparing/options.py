"""What the user asked of `prepare`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from ssm_hf.errors import InputError
from ssm_hf.processing.crops import Crop, parse_crops
from ssm_hf.processing.options import FeatureOptions
from ssm_hf.processing.recording import require_rate
from ssm_hf.recipes import Recipe, load_recipe

ROLES = ("video", "start", "end", "label", "subject", "rater", "time", "frame", "group")
_REPEATABLE_ROLES = ("label", "group")

GivenColumns = Mapping[str, str | Iterable[str]] | Iterable[str] | None


@dataclass(frozen=True)
class PrepareOptions:
    """The options of `prepare`, each under the name of its flag.

    Attributes:
        labels: A file or folder of annotations. Recordings that have none are kept without labels.
        splits: A table of `video` with `split`, `group` or both.
        recipe: The data set's conventions.
        fps: The source's rate, where its files do not hold it.
        rate: Rows a second to make.
        streams: The feature groups to use.
        encoder: Hub id or folder of the image or video model that encodes videos.
        follow: Make the features of a video from a box that stays on each subject.
        rename: New names for labels; an empty new name drops the label.
        subject: Keep only this subject's events.
        times: "seconds" or "frames", where a table does not say what its numbers are.
        rater: Keep only this rater's events.
        column: Pairs of a role and the name of a column that has it, for a table whose header is not known.
        channels: The columns of a sensor table that are measurements.
        keypoints: The points of a pose file that belong to the animals' bodies.
        animals: How many animals each pose file holds, or a video with `follow`.
        crop: The cage to take from each video, or several named ones, which are then each a recording.
        fold: Which of the MS-TCN layout's splits to use.
    """

    labels: Path | None = None
    splits: Path | None = None
    recipe: Recipe | None = None
    fps: float | None = None
    rate: float | None = None
    streams: tuple[str, ...] = ()
    encoder: str | None = None
    follow: bool = False
    rename: dict[str, str] = field(default_factory=dict)
    subject: str | None = None
    times: str | None = None
    rater: str | None = None
    column: tuple[tuple[str, str], ...] = ()
    channels: tuple[str, ...] = ()
    keypoints: tuple[str, ...] = ()
    animals: int | None = None
    crop: tuple[Crop, ...] = ()
    fold: int | None = None

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From the arguments of `prepare`."""
        values = {each.name: given[each.name] for each in fields(cls) if given[each.name] is not None}
        for name in ("labels", "splits", "recipe", "rater", "encoder"):
            # A shell variable that was never set gives an empty text, and --splits would then train on test recordings.
            if values.get(name) == "":
                raise InputError(f"--{name}: is empty. Give it a value, or leave it out.")
        return cls(**values | {name: parse(values[name]) for name, parse in _PARSERS.items() if name in values})

    def as_arguments(self) -> dict[str, Any]:
        """JSON values that `parse` takes, whatever the current folder."""
        paths = {"labels": self.labels, "splits": self.splits, "encoder": self.encoder and Path(self.encoder)}
        values = vars(self) | {name: str(path.absolute()) for name, path in paths.items() if path and path.exists()}
        values |= {"column": [f"{role}={name}" for role, name in self.column], "crop": list(map(str, self.crop))}
        return {name: value for name, value in to_jsonable_python(values, fallback=float).items() if value}

    def __post_init__(self) -> None:
        for flag, value in (("--fps", self.fps), ("--rate", self.rate)):
            require_rate(value, flag)
        for path in (self.labels, self.splits):
            if path is not None and not path.exists():
                raise InputError(f"{path}: no such file or folder.")
        for role, name in self.column:
            if role not in ROLES or not name:
                raise InputError(
                    f"--column {role}={name}: write ROLE=NAME, where the role is one of {', '.join(ROLES)}."
                )
            if role not in _REPEATABLE_ROLES and len(names := self.columns_of(role)) > 1:
                raise InputError(f"--column {role}={name}: {role} is also given as {names[-1]}. Keep one.")
        if self.animals is not None and self.animals < 1:
            raise InputError(f"--animals {self.animals}: must be at least 1.")
        if self.times not in (None, "seconds", "frames"):
            raise InputError(f"--times {self.times}: must be seconds or frames.")

    def columns_of(self, role: str) -> list[str]:
        return [name for own, name in self.column if own == role]

    @property
    def roles(self) -> dict[str, str]:
        """One column for each role that annotations and recordings have."""
        return {role: name for role, name in self.column if role != "group"}

    @property
    def row_rate(self) -> float | None:
        """The rows a second that the user, or else the recipe, asks for."""
        return self.rate or (self.recipe.rate if self.recipe else None)

    @property
    def labels_decide_overlap(self) -> bool:
        """A recipe that makes overlapping classes exclusive keeps its targets as they are."""
        return self.recipe is None or self.recipe.multi_label is None

    @property
    def features(self) -> FeatureOptions:
        recipe_rate = self.recipe.rate if self.recipe else None
        # One subject's behaviour can be learnt only if the model can tell which animal is which.
        return FeatureOptions(
            self.fps,
            self.roles,
            self.channels,
            self.keypoints,
            self.animals,
            self.rate,
            recipe_rate,
            self.encoder,
            self.streams,
            identity=self.subject is not None,
            crops=self.crop,
            follow=self.follow,
        )

    def allow_only(self, layout: str, *names: str) -> None:
        everywhere = ("recipe", "splits", "fps", "rate", "column")
        self.refuse(layout, *(each.name for each in fields(self) if each.name not in (*names, *everywhere)))

    def refuse(self, source_kind: str, *names: str) -> None:
        """Raise if any of these was given, since ignoring it would give other shards than were asked for."""
        for name in names:
            if getattr(self, name) not in (None, (), {}) and getattr(self, name) is not False:
                raise InputError(f"--{name.replace('_', '-')}: has no meaning for {source_kind}. Leave it out.")


def parse_names(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Names from "A,B" or a list."""
    names = names.split(",") if isinstance(names, str) else names or ()
    return tuple(dict.fromkeys(name.strip() for name in names if name.strip()))


def parse_renames(rename: Mapping[str, str] | Iterable[str] | None) -> dict[str, str]:
    """New label names from a mapping or from "OLD=NEW" texts."""
    if isinstance(rename, Mapping):
        return dict(rename)
    renames: dict[str, str] = {}
    for text in _as_list(rename):
        old, equals, new = (part.strip() for part in text.rpartition("="))
        if not equals or not old:
            raise InputError(f"--rename {text}: write OLD=NEW, or OLD= to drop a label.")
        if renames.setdefault(old, new) != new:
            raise InputError(f"--rename {text}: '{old}' is already renamed to '{renames[old]}'.")
    return renames


def parse_columns(columns: GivenColumns) -> tuple[tuple[str, str], ...]:
    """Each role with a column, from "ROLE=NAME" texts or from a mapping to one name or several."""
    if isinstance(columns, Mapping):
        pairs = [(role, name) for role, names in columns.items() for name in _as_list(names)]
    else:
        pairs = [text.partition("=")[::2] for text in _as_list(columns)]
    return tuple(dict.fromkeys((role.strip().lower(), name.strip()) for role, name in pairs))


def _as_list(texts: str | Iterable[str] | None) -> Iterable[str]:
    return [texts] if isinstance(texts, str) else texts or ()


_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("labels", "splits"), Path),
    **dict.fromkeys(("streams", "channels", "keypoints"), parse_names),
    "recipe": load_recipe,
    "rename": parse_renames,
    "column": parse_columns,
    "crop": lambda given: parse_crops(given) or (),
}
