"""The model's settings, and the description of the data that it was trained on."""

import math
from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 1
MAX_HORIZON_ROWS = 10_000

CHOICES = {
    "preset": ("default", "paper"),
    "selection": (
        *("uniform", "stratified", "kmeans", "kmedoids", "gmm"),
        *("propos_kmeans", "propos_kmedoids", "propos_gmm"),
    ),
    "temporal_weighting": ("kernel", "penalty"),
    "graph": ("complete", "star"),
    "edges": ("vector", "direction", "adjacency", "similarity", "change"),
    "interaction": ("none", "past_present", "past_intention", "present_to_intention", "intention_to_present", "all"),
}

# Where the presets differ.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "stem_layers": 0,
        "temporal_weighting": "kernel",
        "state_age": False,
        "novelty": 0.0,
        "graph": "complete",
        "graph_layers": 2,
        "consistency_weight": 0.7,
    },
    "default": {
        "stem_layers": 2,
        "memory_size": 32,
        "temporal_weighting": "penalty",
        "state_age": True,
        "novelty": 1.5,
        "graph": "star",
        "graph_layers": 1,
        "consistency_weight": 0.0,
    },
}

_UNSET: Any = None
_LEAST = {
    **dict.fromkeys(("feature_size", "num_labels", "hidden_size", "memory_size", "projection_size"), 1),
    **dict.fromkeys(("clusters", "refit_rows", "em_steps", "graph_layers", "stem_branches", "contrast_rows"), 1),
    **dict.fromkeys(("memory_rows", "memory_share", "stem_layers", "novelty"), 0),
    **dict.fromkeys(("anticipation_weight", "consistency_weight", "propos_weight"), 0),
}


def hidden_size_for(feature_size: int, preset: str) -> int:
    """A twelfth of the features' width, in steps of 32, from 96 to 256; or to 128 for each of the stem's branches."""
    return min(128 if PRESETS[preset]["stem_layers"] else 256, max(96, feature_size // 384 * 32))


class SSMConfig(PreTrainedConfig):
    """Settings of an `SSMModel`. Those left unset follow from the `preset` and the data.

    A row is the features of one moment. The stem is a few small recurrent networks that follow the recent rows. The
    memory is the paper's three modules, which look further back.

    Args:
        preset: "default", or "paper" for the model as published, which has no stem.
        format_version: The version of the checkpoint's layout.
        feature_size: The width of a row.
        fps: Rows a second.
        horizon_seconds: How far ahead each anticipation looks, rounded to whole rows.
        multi_label: Whether classes are independent (sigmoids) or exclusive (a softmax).
        background_class: The id of the class that means "nothing of interest", and so gives no bouts.
        ignored_class: The id of a class whose rows count in neither the loss nor the metrics.
        streams: The name and width of each group of features, in the order that a row joins them.
        factors: Coarser label sets, such as verbs, that each add a loss:
            `{"verb": {"names": [...], "of_class": [the verb id of each class]}}`.
        extractor: How rows are made from a recording; None for ready-made features.
        events: For each class name, the thresholds and waits that turn its scores into alarms.
        credit: Who made the training data, and on what terms.
        hidden_size: The width of each branch of the stem, or without a stem that of the frame embedding.
        stem_layers: Recurrent blocks in each branch. 0 switches the stem off.
        stem_branches: How many branches are trained apart and averaged.
        contrast_rows: The span of the running average that each row is contrasted with. 1 switches that off.
        memory_share: How much of the memory's correction is added to the stem's logits. The memory can learn the
            training rows by heart, so only part of it counts.
        memory_rows: How many past rows the memory holds. 0 switches it off.
        memory_size: The width of the memory's modules.
        selection: How the critical frames are chosen from the memory (the paper's table I).
        projection_size: The width of the ProPos space, in which rows are clustered.
        clusters: How many critical frames stand for the past (the paper's K).
        em_steps: Iterations of each clustering.
        refit_rows: Rows between clusterings. The paper clusters at every row.
        temporal_weighting: How attention falls with distance in time. The paper's "kernel" multiplies the logits,
            and "penalty" subtracts a learned multiple of the distance.
        delta: The width of that kernel, in rows (the paper's δ).
        state_age: Whether each critical state is told how old it is.
        novelty: How hard the current frame's attention leans away from the memory's mean. Needs a stem.
        graph: "complete", or "star", in which only the current state takes messages.
        graph_layers: Gated GCN layers.
        edges: What an edge of the graph holds (the paper's figure 5).
        interaction: Which of past, present and intention attend to one another (the paper's table II).
        shared_classifier: Whether the memory has one classifier for now and ahead.
        anticipation_weight: The weight of the anticipation loss (the paper's λ₁).
        consistency_weight: The weight of the logical consistency loss (the paper's λ₂).
        propos_weight: The weight of the ProPos loss, which alone trains the projector.
        rare_classes: Ids of the classes that the equalisation loss mostly leaves out of other classes' softmax.
    """

    model_type = "ssm"
    keys_to_ignore_at_inference = ("state",)

    preset: str = "default"
    format_version: int = FORMAT_VERSION

    # What a row is, and what is said about it.
    feature_size: int = 3072
    fps: float = 4.0
    horizon_seconds: list[float] = _UNSET
    multi_label: bool = False
    background_class: int | None = None
    ignored_class: int | None = None
    streams: list[list[Any]] | None = None
    factors: dict[str, dict[str, list[Any]]] | None = None
    extractor: dict[str, Any] | None = None
    events: dict[str, Any] | None = None
    credit: str = ""

    # The stem, which the paper does not have.
    hidden_size: int = _UNSET
    stem_layers: int = _UNSET
    stem_branches: int = 3
    contrast_rows: int = 32
    memory_share: float = 0.5

    # Critical state-based memory compression.
    memory_rows: int = 511
    memory_size: int = _UNSET
    selection: str = "propos_gmm"
    projection_size: int = 16
    clusters: int = 4
    em_steps: int = 3
    refit_rows: int = 32
    temporal_weighting: str = _UNSET
    delta: float = 1.0
    state_age: bool = _UNSET
    novelty: float = _UNSET

    # Action pattern learning and cross-temporal interaction.
    graph: str = _UNSET
    graph_layers: int = _UNSET
    edges: str = "vector"
    interaction: str = "all"
    shared_classifier: bool = True

    # The loss.
    anticipation_weight: float = 1.1
    consistency_weight: float = _UNSET
    propos_weight: float = 0.1
    rare_classes: list[int] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self._check_choice("preset")
        for name, value in PRESETS[self.preset].items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        if self.hidden_size is None:
            self.hidden_size = hidden_size_for(self.feature_size, self.preset)
        if self.memory_size is None:
            self.memory_size = self.hidden_size * 2 // 3
        if self.horizon_seconds is None:
            self.horizon_seconds = [0.5, 1.0, 2.0]
        self.validate()
        self.horizon_seconds = [rows / self.fps for rows in self.horizon_rows]

    @property
    def horizon_rows(self) -> list[int]:
        """How many rows ahead each anticipation looks: the whole numbers nearest `horizon_seconds`."""
        return sorted({max(1, math.floor(seconds * self.fps + 0.5)) for seconds in self.horizon_seconds})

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
        if not self.horizon_seconds or not all(0 < seconds < math.inf for seconds in self.horizon_seconds):
            raise ValueError(f"horizon_seconds must list times above 0, not {self.horizon_seconds}")
        if self.horizon_rows[-1] > MAX_HORIZON_ROWS:
            raise ValueError(f"horizon_seconds may reach at most {MAX_HORIZON_ROWS:,} rows ahead")
        if not self.memory_rows and not self.stem_layers:
            raise ValueError("memory_rows must be at least 1 in a model without a stem")

    def _check_choice(self, name: str) -> None:
        if getattr(self, name) not in CHOICES[name]:
            raise ValueError(f"{name} must be one of {', '.join(CHOICES[name])}, not {getattr(self, name)!r}")
