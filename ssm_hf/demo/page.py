"""A replay as HTML. The page holds all that its cursor can show, so the server keeps nothing about a visitor."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jinja2
import numpy as np

from ssm_hf.demo.replay import Replay, data_uri
from ssm_hf.description import Description
from ssm_hf.formats.tables.table import write_table
from ssm_hf.reports.figures import OTHER, class_colors

TEMPLATES = Path(__file__).with_name("templates")
MAX_LANES = 12
MAX_TRACES = 4
MAX_LISTED_BOUTS = 200
GUESSES = 3


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)


def message_html(text: str, is_error: bool = False) -> str:
    return render("message.html", text=text, is_error=is_error)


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
        traces=_traces(replay, description.fps),
        lanes=_lanes(replay, description, colors),
        actions=len(description.action_classes),
        bouts=result.bouts.head(MAX_LISTED_BOUTS).to_dict("records"),
        bouts_uri=_csv_uri(replay),
        data=_cursor_data(replay, description, colors),
    )


def _cursor_data(replay: Replay, description: Description, colors: dict[str, str]) -> dict[str, Any]:
    """What player.js reads. `guesses` is [stops, 1 + horizons, rank] pairs of a class id and its percentage."""
    scores = replay.result.kept.values[replay.stops]
    best = np.argsort(-scores, axis=-1, kind="stable")[..., :GUESSES]
    percent = np.rint(100 * np.take_along_axis(scores, best, -1)).astype(np.int64)
    return {
        "fps": description.fps,
        "rows": len(replay.result.detection),
        "stops": replay.stops.tolist(),
        "classes": [[name, colors.get(name, OTHER)] for name in description.classes],
        "guesses": np.stack([best, percent], -1).tolist(),
        "critical": [sorted({row for row in rows if row >= 0}) for rows in replay.critical_rows.tolist()],
        "pictures": replay.pictures,
    }


def _lanes(replay: Replay, description: Description, colors: dict[str, str]) -> list[dict[str, Any]]:
    actions = np.array(description.action_classes, np.int64)
    detection = replay.result.detection[replay.stops]
    likeliest = actions[np.argsort(-detection.sum(0)[actions])[:MAX_LANES]]
    lanes = []
    for class_id in np.sort(likeliest):
        name = description.classes[class_id]
        lanes.append(
            {
                "name": name,
                "color": colors[name],
                "points": _points(replay, description.fps, detection[:, class_id]),
                "bouts": replay.result.bouts.loc[replay.result.bouts["label"] == name, ["start", "duration"]]
                .to_numpy()
                .tolist(),
            }
        )
    return lanes


def _traces(replay: Replay, fps: float) -> list[str]:
    """Some columns from across the input's width, each stretched to the height of its lane."""
    chosen = np.unique(np.linspace(0, replay.result.description.feature_size - 1, MAX_TRACES).astype(int))
    columns = replay.result.rows.features[replay.stops][:, chosen].astype(np.float32)
    heights = (columns - columns.min(0)) / np.maximum(np.ptp(columns, axis=0), 1e-9)
    return [_points(replay, fps, column) for column in heights.T]


def _points(replay: Replay, fps: float, heights: np.ndarray) -> str:
    """SVG points in seconds across, and from 100 at the bottom to 0 at the top."""
    return " ".join(f"{(row + 1) / fps:.2f},{100 - 100 * h:.0f}" for row, h in zip(replay.stops, heights, strict=True))


def _csv_uri(replay: Replay) -> str:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "bouts.csv"
        write_table(replay.result.bouts, path)
        return data_uri("text/csv", path.read_bytes())
