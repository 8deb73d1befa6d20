"""The model card that every training run leaves beside its weights."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from huggingface_hub import EvalResult, ModelCardData

from ssm_hf.description import Description
from ssm_hf.errors import some
from ssm_hf.events.stored import read_rules
from ssm_hf.hub.contents import CHECKPOINT_LINE
from ssm_hf.hub.locate import is_hub_id
from ssm_hf.modeling import SSMConfig
from ssm_hf.processing.kinds import stored_processor
from ssm_hf.reports.rendering import render

MAX_LISTED_CLASSES = 200
METRIC_NAMES = {"map": "mAP", "mcap": "mcAP"}


class CardScore(NamedTuple):
    task: str
    metric: str
    metric_name: str
    value: float


_NAMED_ALIKE = ("architecture", "keypoints")


def write_model_card(
    folder: Path,
    name: str,
    config: SSMConfig,
    training: dict[str, Any],
    scores: dict[str, Any] | None,
    test: dict[str, Any] | None = None,
) -> Path:
    """Write README.md in `folder`, from an `SSMConfig`, the content of training.json and the validation scores.

    The scores of a `test` split, if they are given, take the place of those.
    """
    description = Description.from_config(config)
    scores = test or scores
    results = list(_results(scores)) if scores else []
    card = render(
        "model_card.md",
        metadata=_metadata(name, description, training, results, "test" if test else "validation").to_yaml(),
        test=test,
        encoder=_encoder(description),
        name=name,
        description=description,
        training=training,
        results=results,
        actions=len(description.action_classes),
        horizons=", ".join(f"{seconds:.3g}" for seconds in config.horizon_seconds),
        memory_seconds=config.memory_rows / description.fps,
        streams=", ".join(f"{group}: {width}" for group, width in description.streams.items()),
        classes=_classes(description, scores),
        foresight=_foresight(description, config),
        settings={key: training[key] for key in ("preset", "seed", "best_step")} | training["settings"],
        command=_command(name, training),
        checkpoint_line=CHECKPOINT_LINE,
    )
    path = folder / "README.md"
    path.write_text(card, encoding="utf-8")
    return path


def _results(scores: dict[str, Any]) -> Iterator[CardScore]:
    tasks = {"Detection": scores.get("detection", {})}
    tasks |= {f"Anticipation, {ahead['seconds']:.3g} s ahead": ahead for ahead in scores.get("anticipation", [])}
    for task, values in tasks.items():
        for metric, metric_name in METRIC_NAMES.items():
            if values.get(metric) is not None:
                yield CardScore(task, metric, metric_name, float(values[metric]))
    for target, recall in scores.get("segments", {}).get("overall", {}).items():
        if recall is not None:
            yield CardScore(f"Anticipation of each segment's {target}", "recall", "class-mean top-5 recall", recall)


def _metadata(
    name: str, description: Description, training: dict[str, Any], results: list[CardScore], split: str
) -> ModelCardData:
    # The Hub accepts only its own list of tasks, which has none for pose or sensors.
    task = stored_processor(description).hub_task
    data, start_from = training["data"], training["start_from"]
    measured = [
        EvalResult(
            task_type=task,
            task_name="Online action detection and anticipation",
            dataset_type=data if is_hub_id(data) else re.sub(r"[^\w.-]+", "-", data, flags=re.ASCII),
            dataset_name=data,
            dataset_split=split,
            metric_type=result.metric,
            metric_name=f"{result.task}: {result.metric_name}",
            metric_value=round(result.value, 4),
        )
        for result in results
    ]
    return ModelCardData(
        model_name=name if measured else None,
        library_name="transformers",
        pipeline_tag=task,
        tags=["ssm-hf", "online-action-detection", "action-anticipation"],
        datasets=[data] if is_hub_id(data) else None,
        base_model=start_from if start_from and is_hub_id(start_from) else None,
        eval_results=measured or None,
    )


def _encoder(description: Description) -> str:
    """Its Hub id or its folder's bare name, or nothing."""
    extractor = description.extractor or {}
    name = extractor.get("video", extractor).get("encoder") or ""
    return name if is_hub_id(name) else Path(name).name


def _classes(description: Description, scores: dict[str, Any] | None) -> list[dict[str, Any]]:
    precisions = (scores or {}).get("detection", {}).get("per_class", {})
    roles = {description.background_class: " (background)", description.ignored_class: " (not scored)"}
    return [
        {"name": name, "role": roles.get(index, ""), "ap": precisions.get(name)}
        for index, name in enumerate(description.classes[:MAX_LISTED_CLASSES])
    ]


def _foresight(description: Description, config: SSMConfig) -> list[dict[str, Any]]:
    """For each horizon, what validation showed of its warnings. Empty if it showed nothing, one way or the other."""
    records = read_rules(vars(config))[0].records
    horizons = []
    for task, seconds in enumerate(config.horizon_seconds, start=1):
        judged = {description.classes[i]: r for (its_task, i), r in records.items() if its_task == task and r.onsets}
        if judged:
            counts = {key: sum(getattr(r, key) for r in judged.values()) for key in ("onsets", "foreseen", "baseline")}
            shown = [name for name, record in judged.items() if record.shows_foresight]
            horizons.append(counts | {"seconds": seconds, "classes": some(shown, MAX_LISTED_CLASSES)})
    return horizons


def _command(name: str, training: dict[str, Any]) -> str:
    words = ["ssm-hf", "train", training["data"], name]
    for option, key in (("--recipe", "recipe"), ("--from", "start_from"), *((f"--{key}", key) for key in _NAMED_ALIKE)):
        if value := training.get(key):
            words += [option, value]
    words += ["--preset", training["preset"], "--seed", str(training["seed"])]
    for key, value in training.get("overrides", {}).items():
        spelled = yaml.safe_dump([value], default_flow_style=True, width=10_000).strip()[1:-1]
        words += ["--set", f"{key}={spelled}"]
    # A line break in a name would end the code block.
    return " ".join(shlex.join(words).splitlines())
