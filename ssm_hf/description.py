"""What a row means. Shards and checkpoints both carry this, so a mismatch between them can be named."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from ssm_hf.errors import InputError

if TYPE_CHECKING:
    from ssm_hf.modeling import SSMConfig

# A processor as it is stored. Only `ssm_hf.processing` looks inside.
Extractor = dict[str, Any]
Precision = Literal["float16", "float32"]
# How a file is read does not change what its rows mean.
_READING_KEYS = {"columns", "unnamed_columns", "idle_channels", "tracked", "animals_given", "crops", "frame_size"}
_READING_KEYS |= {"renamed", "absent"}
_SET_BY = {"pixels": " (by --encoder)", "follow": " (by --follow and --animals)"}
# Where one of these is None, it is not known.
_OPTIONAL_KEYS = {"likelihoods", "digest"}


@dataclass(frozen=True)
class Description:
    """The classes, rate and features of a data set or a model.

    Attributes:
        classes: Class names in the order of their ids.
        fps: Rows a second.
        streams: The width of each feature group, in the order that they are joined.
        background_class: Id of the class that means "nothing of interest", if there is one.
        ignored_class: Id of a class whose rows are neither trained on nor scored, such as THUMOS'14's Ambiguous.
        multi_label: Whether classes are independent (sigmoids) and not exclusive (a softmax).
        extractor: How rows are made from a recording; None for ready-made features.
        factors: Coarser label sets that the classes are built from, such as verbs and nouns:
            ``{"verb": {"names": [...], "of_class": [the verb id of each class]}}``.
        credit: Who made the data, and on what terms.
        precision: The type that rows are rounded to, in shards and before the model is given them.
    """

    classes: tuple[str, ...]
    fps: float
    streams: dict[str, int]
    background_class: int | None = None
    ignored_class: int | None = None
    multi_label: bool = False
    extractor: Extractor | None = None
    factors: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    credit: str = ""
    precision: Precision = "float16"

    @property
    def feature_size(self) -> int:
        return sum(self.streams.values())

    @property
    def action_classes(self) -> list[int]:
        """Ids of the classes that are scored: all but background and the ignored class."""
        return [i for i in range(len(self.classes)) if i not in (self.background_class, self.ignored_class)]

    @property
    def action_names(self) -> list[str]:
        return [self.classes[i] for i in self.action_classes]

    @cached_property
    def label_ids(self) -> dict[str, int]:
        """Each class's id by its name in a table of labels. A name that comes again is followed by the id."""
        ids: dict[str, int] = {}
        for index, name in enumerate(self.classes):
            ids[f"{name} ({index})" if name in ids else name] = index
        return ids

    def to_dict(self) -> dict[str, Any]:
        """JSON values. Feature groups become pairs, because transformers sorts the keys of what it saves."""
        return asdict(self) | {"classes": list(self.classes), "streams": [list(s) for s in self.streams.items()]}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        known = {f.name: values[f.name] for f in fields(cls) if f.name in values}
        known.update(classes=tuple(values["classes"]), streams=dict(values["streams"]))
        return cls(**known)

    @classmethod
    def from_config(cls, config: "SSMConfig | Mapping[str, Any]") -> Self:
        """The description that an `SSMConfig`, or the content of its config.json, carries."""
        values = dict(config if isinstance(config, Mapping) else vars(config))
        classes = [name for _, name in sorted(values["id2label"].items(), key=lambda item: int(item[0]))]
        streams = values.get("streams") or [["features", values["feature_size"]]]
        return cls.from_dict(values | {"classes": classes, "streams": streams, "factors": values.get("factors") or {}})

    def config_fields(self) -> dict[str, Any]:
        """The arguments that give an `SSMConfig` this description."""
        values = self.to_dict()
        classes = values.pop("classes")
        return values | {
            "feature_size": self.feature_size,
            "id2label": dict(enumerate(classes)),
            "label2id": {name: i for i, name in enumerate(classes)},
        }

    def require_match(self, data: "Description", model_name: object, data_name: object) -> None:
        """Raise unless a model with this description can be scored on `data`."""

        def differ(what: str, ours: object, theirs: object) -> InputError:
            return InputError(f"{data_name}: {what} {theirs}, but the model {model_name} needs {ours}.")

        if data.feature_size != self.feature_size:
            raise differ("rows have width", self.feature_size, data.feature_size)
        if not math.isclose(data.fps, self.fps, rel_tol=1e-3):
            raise differ("the rate in rows a second is", f"{self.fps:g}", f"{data.fps:g}")
        if len(data.classes) != len(self.classes):
            raise differ("the number of classes is", len(self.classes), len(data.classes))
        for index, (ours, theirs) in enumerate(zip(self.classes, data.classes, strict=True)):
            if ours != theirs:
                raise differ(f"of the classes, number {index} is", repr(ours), repr(theirs))
        # A lone feature group's name is only its folder's; with several, their order decides what each column means.
        if len(self.streams) > 1 and len(data.streams) > 1 and list(data.streams) != list(self.streams):
            raise differ("the streams are", ",".join(self.streams), ",".join(data.streams))
        for key, (ours, theirs) in self.feature_differences(data).items():
            raise differ(f"features were made with {key}{_SET_BY.get(key, '')} =", ours, theirs)

    def feature_differences(self, other: "Description") -> dict[str, tuple[Any, Any]]:
        """The settings in which the two make their rows differently, where both say how they make them."""
        ours, theirs = self.extractor, other.extractor
        if not (ours and theirs):
            return {}
        unknown = {key for key in _OPTIONAL_KEYS if None in (ours.get(key), theirs.get(key))}
        keys = (ours | theirs).keys() - _READING_KEYS - unknown
        pairs = {key: (ours.get(key), theirs.get(key)) for key in sorted(keys)}
        # An older processor lacks the fields that a newer one leaves empty.
        return {key: pair for key, pair in pairs.items() if (pair[0] or None) != (pair[1] or None)}
