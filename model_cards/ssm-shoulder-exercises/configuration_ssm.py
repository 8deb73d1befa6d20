# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.
"""The model's settings, and the description of the data that it was trained on."""

import math
from dataclasses import fields
from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 3
MAX_HORIZON_ROWS = 10_000

CHOICES = {
    "preset": ("default", "paper"),
    "selection": (
        *("uniform", "stratified", "kmeans", "kmedoids", "gmm"),
        *("propos_kmeans", "propos_kmedoids", "propos_gmm"),
    ),
    "temporal_weighting": ("log_kernel", "kernel", "penalty"),
    "graph": ("complete", "star"),
    "readout": ("current", "mean"),
    "edges": ("vector", "direction", "adjacency", "similarity", "change"),
    "interaction": ("none", "past_present", "past_intention", "present_to_intention", "intention_to_present", "all"),
}

# Where the presets differ.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "stem_layers": 0,
        "temporal_weighting": "log_kernel",
        "attention_heads": 4,
        "novelty": 0.0,
        "consistency_weight": 0.7,
        "hindsight_branches": 0,
    },
    "default": {
        "stem_layers": 2,
        "memory_size": 32,
        "temporal_weighting": "penalty",
        "attention_heads": 1,
        "novelty": 1.5,
        "consistency_weight": 0.0,
        "hindsight_branches": 2,
    },
}
# What a config of each earlier format means by leaving out the fields that came later.
_FORMAT_2: dict[str, Any] = {
    "attention_heads": 1,
    "readout": "mean",
    "embedding_layers": 1,
    "dropout": 0.0,
    "memory_change": False,
}
_LEFT_OUT = {1: _FORMAT_2 | {"hindsight_branches": 0, "input_limit": 1e12}, 2: _FORMAT_2}

# Fields that come of training on one data set. They are cleared when the classes, the width or the timing change.
FITTED_FIELDS = ("events", "bout_rules", "familiar", "rare_classes", "class_weights", "credit")
# The settings that say what the data is, in the order that overrides are applied, and what else each one outdates.
_OUTDATES = {
    "id2label": ("label2id", "background_class", "ignored_class", "factors"),
    "multi_label": (),
    "feature_size": ("streams", "extractor"),
    "fps": (),
    "horizon_seconds": (),
}
_MULTI_LABEL = {"single_label_classification": False, "multi_label_classification": True}

_UNSET: Any = None
# None says that there is no background, so "not given" needs a value of its own.
_BY_NAME: Any = object()
_LEAST = {
    **dict.fromkeys(("feature_size", "num_labels", "hidden_size", "memory_size", "projection_size"), 1),
    **dict.fromkeys(("clusters", "refit_rows", "em_steps", "graph_layers", "stem_branches", "contrast_rows"), 1),
    **dict.fromkeys(("hindsight_size", "input_limit", "attention_heads", "embedding_layers"), 1),
    **dict.fromkeys(("memory_rows", "memory_share", "stem_layers", "novelty", "hindsight_branches"), 0),
    **dict.fromkeys(("anticipation_weight", "consistency_weight", "propos_weight", "teacher_weight"), 0),
}


def hidden_size_for(feature_size: int, preset: str) -> int:
    """A twelfth of the features' width, in steps of 32, from 96 to 256; or to 128 for each of the stem's branches."""
    return min(128 if PRESETS[preset]["stem_layers"] else 256, max(96, feature_size // 384 * 32))


def _is_multi_label(problem_type: str | None, multi_label: bool | None) -> bool:
    if problem_type is None:
        return bool(multi_label)
    if problem_type not in _MULTI_LABEL:
        raise ValueError(f"problem_type must be one of {', '.join(_MULTI_LABEL)}, not {problem_type!r}")
    if multi_label not in (None, _MULTI_LABEL[problem_type]):
        raise ValueError(f"problem_type={problem_type!r} contradicts multi_label={multi_label}; give only one")
    return _MULTI_LABEL[problem_type]


class SSMConfig(PreTrainedConfig):
    """Settings of an `SSMModel`. Those left unset follow from the `preset` and the data.

    A row is the features of one moment. The stem is a few small recurrent networks that follow the recent rows. The
    memory is the paper's three modules, which look further back. Hindsight is a network beside them that looks both
    ways, for recordings that are over.

    Changing the classes, `feature_size`, `fps` or `horizon_seconds` of a config, by assignment or as an argument of
    `from_pretrained`, clears the fields that described the old data.

    Args:
        preset: "default", or "paper" for the model as published, which has no stem.
        format_version: The version of the checkpoint's layout.
        feature_size: The width of a row.
        fps: Rows a second.
        horizon_seconds: How far ahead each anticipation looks, rounded to whole rows.
        multi_label: Whether classes are independent (sigmoids) or exclusive (a softmax). `problem_type` says the
            same, and setting either sets both.
        background_class: The id of the class that means "nothing of interest", and so gives no bouts. Unless
            given, it is the class named background, if there is one.
        ignored_class: The id of a class whose rows count in neither the loss nor the metrics.
        streams: The name and width of each group of features, in the order that a row joins them.
        factors: Coarser label sets, such as verbs, that each add a loss:
            `{"verb": {"names": [...], "of_class": [the verb id of each class]}}`.
        extractor: How rows are made from a recording; None for ready-made features.
        events: For each class name, the rules that turn its live scores into alarms.
        bout_rules: How the scores of a finished recording are cut into bouts.
        familiar: What the training rows were like, so that the package can leave other rows unscored.
        trained_on: Digests of the recordings that the model was trained and validated on, by split.
        credit: Who made the training data, and on what terms.
        precision: The type that the package rounds rows to, as the training rows were.
        input_limit: Scaled features are cut off this many spreads from their mean, so that one saturated sample is
            soon forgotten.
        change_input: Whether the stem and hindsight are also given each feature's change since the row before.
        embedding_layers: How many layers work on each row alone, before the stem's blocks, hindsight's or the memory.
        dropout: The share of hidden channels that each training window goes without.
        hidden_size: The width of each branch of the stem, or without a stem that of the frame embedding.
        stem_layers: Recurrent blocks in each branch. 0 switches the stem off.
        stem_branches: How many branches are trained apart and averaged.
        contrast_rows: The span of the running average that each row is contrasted with. 1 switches that off.
        memory_share: How much of the memory's correction is added to the stem's logits. The memory can learn the
            training rows by heart, so only part of it counts.
        memory_rows: How many past rows the memory holds. 0 switches it off.
        memory_size: The width of the memory's modules.
        memory_change: Whether the memory too reads the change, where `change_input` is on.
        selection: How the critical frames are chosen from the memory (the paper's table I).
        projection_size: The width of the ProPos space, in which rows are clustered.
        clusters: How many critical frames stand for the past (the paper's K).
        em_steps: Iterations of each clustering.
        refit_rows: Rows between clusterings. The paper clusters at every row.
        temporal_weighting: How attention falls with distance in time. "log_kernel" weights it by the paper's kernel,
            as the paper's text says. "kernel" multiplies the logits, as its formula does. "penalty" is "log_kernel"
            with a width that is learned.
        attention_heads: How many heads share the memory's channels.
        delta: The kernel's width in the first head, in rows (the paper's δ). Each further head doubles it.
        state_age: Whether each critical state is told how old it is.
        novelty: How hard the current frame's attention leans away from the memory's mean. Needs a stem.
        graph: "complete", or "star", in which only the current state takes messages.
        graph_layers: Gated GCN layers.
        readout: Whether the intention is read from the graph's "current" node, or from the "mean" of its nodes.
        edges: What an edge of the graph holds (the paper's figure 5).
        interaction: Which of past, present and intention attend to one another (the paper's table II).
        shared_classifier: Whether the memory has one classifier for now and ahead.
        hindsight_branches: How many networks that look both ways are trained apart and averaged. 0 switches them off.
        hindsight_size: The width of each.
        teacher_weight: The weight of the loss that draws live detection towards what hindsight says.
        anticipation_weight: The weight of the anticipation loss (the paper's λ₁).
        consistency_weight: The weight of the logical consistency loss (the paper's λ₂).
        propos_weight: The weight of the ProPos loss, which alone trains the projector.
        rare_classes: Ids of the classes that the equalisation loss mostly leaves out of other classes' softmax.
        class_weights: How much a row of each class counts in the loss.
        architecture: The class of a user's own model, as "module:Class". None for an `SSMModel` itself.
    """

    model_type = "ssm"
    # `Trainer` gathers the other outputs for `compute_metrics`, which leaves the detection logits. It needs a list.
    keys_to_ignore_at_inference = ["anticipation_logits", "state", "hidden_states"]  # noqa: RUF012

    preset: str = "default"
    format_version: int = FORMAT_VERSION
    architecture: str | None = None

    # What a row is, and what is said about it.
    feature_size: int = 3072
    fps: float = 4.0
    horizon_seconds: list[float] = _UNSET
    multi_label: bool = _UNSET
    background_class: int | None = _BY_NAME
    ignored_class: int | None = None
    streams: list[list[Any]] | None = None
    factors: dict[str, dict[str, list[Any]]] | None = None
    extractor: dict[str, Any] | None = None
    events: dict[str, Any] | None = None
    bout_rules: dict[str, Any] | None = None
    familiar: dict[str, Any] | None = None
    trained_on: dict[str, list[str]] | None = None
    credit: str = ""
    precision: str = "float16"
    input_limit: float = 50.0
    change_input: bool = False
    embedding_layers: int = 2
    dropout: float = 0.1

    # The stem, which the paper does not have.
    hidden_size: int = _UNSET
    stem_layers: int = _UNSET
    stem_branches: int = 3
    contrast_rows: int = 32
    memory_share: float = 0.5

    # Critical state-based memory compression.
    memory_rows: int = 511
    memory_size: int = _UNSET
    memory_change: bool = _UNSET
    selection: str = "propos_gmm"
    projection_size: int = 16
    clusters: int = 4
    em_steps: int = 3
    refit_rows: int = 32
    temporal_weighting: str = _UNSET
    attention_heads: int = _UNSET
    delta: float = 1.0
    state_age: bool = False
    novelty: float = _UNSET

    # Action pattern learning and cross-temporal interaction.
    graph: str = "complete"
    graph_layers: int = 1
    readout: str = "current"
    edges: str = "vector"
    interaction: str = "all"
    shared_classifier: bool = True

    # Hindsight, which the paper does not have.
    hindsight_branches: int = _UNSET
    hindsight_size: int = 64
    teacher_weight: float = 1.0

    # The loss.
    anticipation_weight: float = 1.1
    consistency_weight: float = _UNSET
    propos_weight: float = 0.1
    rare_classes: list[int] | None = None
    class_weights: list[float] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        self._check_choice("preset")
        for name, value in PRESETS[self.preset].items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        if self.hidden_size is None:
            self.hidden_size = hidden_size_for(self.feature_size, self.preset)
        if self.memory_size is None:
            self.memory_size = max(1, self.hidden_size * 2 // 3 // self.attention_heads) * self.attention_heads
        if self.memory_change is None:
            self.memory_change = not self.stem_layers
        if self.horizon_seconds is None:
            self.horizon_seconds = [0.5, 1.0, 2.0]
        self.multi_label = _is_multi_label(self.problem_type, self.multi_label)
        super().__post_init__(**kwargs)
        self._derive_fields()

    def __setattr__(self, name: str, value: Any) -> None:
        if not vars(self).get("_post_init_done") or name not in (*_OUTDATES, "problem_type"):
            super().__setattr__(name, value)
        elif name == "problem_type":
            self.multi_label = self.multi_label if value is None else _is_multi_label(value, None)
        else:
            self._change_data(name, value)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Overrides that change the data go first, so that they clear stored fields and never other overrides."""
        config_dict = _LEFT_OUT.get(config_dict.get("format_version", FORMAT_VERSION), {}) | config_dict
        if (preset := kwargs.get("preset")) not in (None, config_dict.get("preset", cls.preset)):
            raise ValueError(f"The checkpoint is no {preset!r} model. Build one from SSMConfig(preset={preset!r}).")
        count = kwargs.pop("num_labels", None)
        if kwargs.get("label2id") and not kwargs.get("id2label"):
            kwargs["id2label"] = {i: name for name, i in kwargs["label2id"].items()}
        if count is not None and kwargs.get("id2label") and count != len(kwargs["id2label"]):
            raise ValueError(f"num_labels is {count}, but id2label names {len(kwargs['id2label'])} classes")
        if count is not None and not kwargs.get("id2label") and count != cls(**config_dict).num_labels:
            kwargs["id2label"] = {i: f"LABEL_{i}" for i in range(count)}
        if problem_type := kwargs.pop("problem_type", None):
            kwargs["multi_label"] = _is_multi_label(problem_type, kwargs.get("multi_label"))
        first = {name: value for name in _OUTDATES if (value := kwargs.pop(name, None)) is not None}
        return super().from_dict(config_dict, **first, **kwargs)

    @property
    def horizon_rows(self) -> list[int]:
        """How many rows ahead each anticipation looks: the whole numbers nearest `horizon_seconds`."""
        return sorted({max(1, math.floor(seconds * self.fps + 0.5)) for seconds in self.horizon_seconds})

    @property
    def input_size(self) -> int:
        """How many values of a row the stem and hindsight read."""
        return self.feature_size * (2 if self.change_input else 1)

    @property
    def output_size(self) -> int:
        """How many logits a row gets: one for each class now, and at each horizon."""
        return (1 + len(self.horizon_rows)) * len(self.id2label or ())

    @property
    def memory_input_size(self) -> int:
        return self.input_size if self.memory_change else self.feature_size

    def describes_other_data(self, other: "SSMConfig") -> bool:
        """Whether a model's weights or scaling may mean something else under the other config."""
        names = ("id2label", "multi_label", "feature_size", "input_size", "horizon_seconds")
        return any(getattr(self, name) != getattr(other, name) for name in names)

    def validate(self) -> None:
        """Raise a `ValueError` that names the first setting that cannot work."""
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"format version {self.format_version} needs a newer ssm-hf")
        for name in CHOICES:
            self._check_choice(name)
        for name, least in _LEAST.items():
            if not least <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)}")
        for name in ("fps", "delta"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be from 0 to under 1, not {self.dropout}")
        if self.memory_size % self.attention_heads:
            raise ValueError(f"memory_size must be a multiple of attention_heads, which is {self.attention_heads}")
        if not self.horizon_seconds or not all(0 < seconds < math.inf for seconds in self.horizon_seconds):
            raise ValueError(f"horizon_seconds must list times above 0, not {self.horizon_seconds}")
        if self.horizon_rows[-1] > MAX_HORIZON_ROWS:
            raise ValueError(f"horizon_seconds may reach at most {MAX_HORIZON_ROWS:,} rows ahead")
        if not self.memory_rows and not self.stem_layers:
            raise ValueError("memory_rows must be at least 1 in a model without a stem")

    def _change_data(self, name: str, value: Any) -> None:
        before = getattr(self, name)
        vars(self)[name] = {int(i): label for i, label in value.items()} if name == "id2label" else value
        self._derive_fields()
        if getattr(self, name) != before:
            defaults = {field.name: field.default for field in fields(self)}
            vars(self).update({outdated: defaults[outdated] for outdated in (*_OUTDATES[name], *FITTED_FIELDS)})
            self._derive_fields()

    def _derive_fields(self) -> None:
        """Work out the fields that follow from others. They are written past `__setattr__`, being no change."""
        self.validate()
        values = vars(self)
        values["horizon_seconds"] = [rows / self.fps for rows in self.horizon_rows]
        # transformers refuses a single-label problem with one class.
        single_label = "single_label_classification" if len(values["id2label"]) > 1 else None
        values["problem_type"] = "multi_label_classification" if self.multi_label else single_label
        values["label2id"] = self.label2id or {name: i for i, name in values["id2label"].items()}
        if self.background_class is _BY_NAME:
            named = (i for i, name in values["id2label"].items() if str(name).strip().casefold() == "background")
            values["background_class"] = next(named, None)

    def _check_choice(self, name: str) -> None:
        if getattr(self, name) not in CHOICES[name]:
            raise ValueError(f"{name} must be one of {', '.join(CHOICES[name])}, not {getattr(self, name)!r}")
