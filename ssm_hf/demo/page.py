"""A replay as HTML. The page holds all that its cursor can show, so the server keeps nothing about a visitor."""

import base64
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ssm_hf.demo.replay import Replay
from ssm_hf.description import Description
from ssm_hf.formats.tables.table import write_table
from ssm_hf.processing.pose.sketches import Sketches
from ssm_hf.reports import rendering
from ssm_hf.reports.figures import OTHER, class_colors, time_ticks

TEMPLATES = Path(__file__).with_name("templates")
MAX_CURVES = 12
MAX_TRACES = 4
MAX_LISTED_BOUTS = 200
GUESSES = 3

render = partial(rendering.render, package="ssm_hf.demo")


def message_html(text: str, is_error: bool = False, advice: str = "") -> str:
    return render("message.html", text=text, is_error=is_error, advice=advice)


def player_script() -> str:
    """Gradio runs it as the body of a function, which can import nothing."""
    drawing = rendering.DRAWING_SCRIPT.read_text(encoding="utf-8").replace("export ", "")
    return drawing + (TEMPLATES / "player.js").read_text(encoding="utf-8")


def player_html(replay: Replay) -> str:
    result, description = replay.result, replay.result.description
    colors = class_colors(description.action_names)
    return render(
        "player.html",
        replay=replay,
        result=result,
        seconds=result.duration_seconds,
        headings=["Now", *(f"In {seconds:.3g} s" for seconds in result.horizon_seconds)],
        guesses=min(GUESSES, len(description.classes)),
        traces=_traces(replay, description),
        curves=_curves(replay, description, colors),
        gaps=result.gap_seconds.tolist(),
        ticks=time_ticks(result.duration_seconds),
        actions=len(description.action_classes),
        bouts=result.bouts.head(MAX_LISTED_BOUTS).to_dict("records"),
        bouts_uri=_csv_uri(replay),
        data=_cursor_data(replay, description, colors),
    )


def _cursor_data(replay: Replay, description: Description, colors: dict[str, str]) -> dict[str, Any]:
    """What player.js reads. For each stop `guesses` is [tasks, rank, (class id, percent)], or None in a gap."""
    scores = replay.result.kept.values[replay.stops]
    best = np.argsort(-scores, axis=-1, kind="stable")[..., :GUESSES]
    percent = np.rint(100 * np.take_along_axis(scores, best, -1)).astype(np.int64)
    guesses = zip(np.stack([best, percent], -1).tolist(), replay.result.in_gaps[replay.stops], strict=True)
    return {
        "fps": description.fps,
        "rows": len(replay.result.detection),
        "stops": replay.stops.tolist(),
        "classes": [[name, colors.get(name, OTHER)] for name in description.classes],
        "guesses": [None if in_gap else each for each, in_gap in guesses],
        "critical": [sorted({row for row in rows if row >= 0}) for rows in replay.critical_rows.tolist()],
        "pictures": {row: _data_uri(*file) for row, file in replay.pictures.items()},
        "sketches": _sketch_data(replay.sketches) if replay.sketches else None,
    }


def _sketch_data(sketches: Sketches) -> dict[str, Any]:
    return asdict(sketches) | {"points": base64.b64encode(sketches.points.astype("<i2").tobytes()).decode()}


def _curves(replay: Replay, description: Description, colors: dict[str, str]) -> list[dict[str, Any]]:
    actions, bouts = np.array(description.action_classes, np.int64), replay.result.bouts
    detection = replay.result.detection[replay.stops] * ~replay.result.in_gaps[replay.stops, None]
    likeliest = actions[np.argsort(-detection.sum(0)[actions])[:MAX_CURVES]]
    return [
        {
            "name": name,
            "color": colors[name],
            "points": _points(replay, detection[:, class_id]),
            "bouts": bouts.loc[bouts["label"] == name, ["start", "duration"]].to_numpy().tolist(),
        }
        for class_id, name in enumerate(description.classes)
        if class_id in likeliest
    ]


def _traces(replay: Replay, description: Description) -> dict[str, str]:
    """Some columns from across the input's width, by their group and place, each stretched from 0 to 1."""
    names = [f"{group} {place + 1}" for group, width in description.streams.items() for place in range(width)]
    columns = replay.result.rows.features[replay.stops].astype(np.float32)
    low, high = np.percentile(columns, [1, 99], axis=0)
    varying = np.flatnonzero(high > low) if (high > low).any() else np.arange(len(names))
    chosen = varying[np.unique(np.linspace(0, len(varying) - 1, MAX_TRACES).astype(int))]
    heights = ((columns - low) / np.maximum(high - low, 1e-9)).clip(0, 1)
    return {names[column]: _points(replay, heights[:, column]) for column in chosen}


def _points(replay: Replay, heights: np.ndarray) -> str:
    """SVG points in seconds across, and from 100 at the bottom to 0 at the top."""
    points = zip(replay.result.seconds[replay.stops], heights, strict=True)
    return " ".join(f"{seconds:.2f},{100 - 100 * height:.0f}" for seconds, height in points)


def _csv_uri(replay: Replay) -> str:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "bouts.csv"
        write_table(replay.result.annotations, path)
        return _data_uri("text/csv", path.read_bytes())


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
