"""Recipes: what a data set is made of, how it is scored and how to train on it. Each is a YAML file."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ssm_hf.errors import InputError

_FOLDER = Path(__file__).parent
MAX_RECIPE_BYTES = 1_000_000
PREPARING_KEYS = {"data_set", "rate", "classes", "test", "multi_label", "streams", "stream_names", "credit"}

_Setting = bool | int | float | str | None
_Settings = dict[str, _Setting | list[_Setting]]


class Recipe(BaseModel):
    """A data set's conventions.

    Attributes:
        name: Short name, shown in cards.
        data_set: The entry of an LSTR `data_info.json` to read.
        metric: The score that picks a checkpoint.
        rate: Rows a second.
        classes: Action names, in order, for labels that come as a table.
        test: The names of the recordings to test on, for such a table. `*` stands for any letters.
        multi_label: Forces sigmoids (true) or a softmax (false); by default the labels decide.
        streams: The feature streams used when `--streams` is not given.
        stream_names: Short names for `--streams`, each standing for one or more feature folders.
        settings: Training settings, with the keys of `--set`.
        default_settings: More of them, for the preset `default` alone.
        paper_settings: The same for the preset `paper`.
        credit: Who made the data, and on what terms.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str
    data_set: str | None = None
    metric: Literal["map", "mcap", "top5_recall"] = "map"
    rate: float | None = Field(None, gt=0)
    classes: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    multi_label: bool | None = None
    streams: tuple[str, ...] = ()
    stream_names: dict[str, tuple[str, ...]] = {}
    settings: _Settings = {}
    default_settings: _Settings = {}
    paper_settings: _Settings = {}
    credit: str = ""

    @field_validator("metric", mode="before")
    @classmethod
    def _any_case(cls, metric: object) -> object:
        return metric.lower() if isinstance(metric, str) else metric

    def tests_on(self, name: str) -> bool:
        return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in self.test)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def recipe_names() -> list[str]:
    """The recipes that come with the package."""
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def load_recipe(recipe: Recipe | dict[str, Any] | Path | str) -> Recipe:
    """Load one of the package's recipes by name, or a YAML file."""
    if isinstance(recipe, Recipe | dict):
        return Recipe.model_validate(recipe)
    name = str(recipe).casefold()
    path = _FOLDER / f"{name}.yaml" if name in recipe_names() else Path(recipe)
    if not path.is_file():
        raise InputError(f"{recipe}: no such recipe. Give a YAML file or one of {', '.join(recipe_names())}.")
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"{path}: is too large for a recipe; the limit is {MAX_RECIPE_BYTES:,} bytes.")
    try:
        values = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path}: a recipe is a list of 'key: value' lines, such as 'metric: map'.")
    try:
        return Recipe.model_validate({"name": path.stem} | {k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][:2]))
        if first["type"] == "extra_forbidden":
            raise InputError(f"{path}: unknown key '{key}'. A recipe has {', '.join(Recipe.model_fields)}.") from error
        raise InputError(f"{path}: {key}: {first['msg']}.") from error
