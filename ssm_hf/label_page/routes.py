"""What the page can ask for. It names recordings as the shards do, and never a path."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import Body, FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from ssm_hf.errors import InputError
from ssm_hf.label_page.changes import Change, as_lanes
from ssm_hf.label_page.session import Session
from ssm_hf.label_page.views import View
from ssm_hf.reports.rendering import DRAWING_SCRIPT

_FILES = {path.name: path for path in (*Path(__file__).with_name("static").iterdir(), DRAWING_SCRIPT)}
# Windows' own list of types may call a script plain text, which browsers do not run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}

Frame = Annotated[int, Query(ge=0, lt=2**40)]
Name = Annotated[str, Body(max_length=100)]


class Edit(BaseModel):
    video: str
    changes: list[Change] = Field(min_length=1)
    spot_check: bool = False


class Wish(BaseModel):
    """Which clips to offer."""

    count: int = Field(ge=1, le=20)
    spot_check: bool = False
    behaviour: str | None = None
    like: tuple[str, float, float] | None = None


def build_app(session: Session) -> FastAPI:
    app = FastAPI(openapi_url=None)
    _add_reading(app, session)
    _add_editing(app, session)

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.get("/")
    @app.get("/{name}")
    async def file(name: str = "index.html") -> Response:
        if name not in _FILES or _FILES[name].suffix not in _TYPES:
            return Response(status_code=404)
        return Response(_FILES[name].read_bytes(), media_type=_TYPES[_FILES[name].suffix])

    return app


def _add_reading(app: FastAPI, session: Session) -> None:
    labeller = session.labeller

    def view(video: str) -> View:
        return session.views.of(labeller.shards, video)

    @app.get("/api/project")
    def project() -> dict[str, Any]:
        shards = labeller.shards
        return {
            "name": shards.name,
            "rater": labeller.rater,
            "rowRate": shards.description.fps,
            "overlap": shards.description.multi_label,
            "recordings": sorted((each.name, each.split) for each in shards.recordings),
        }

    app.get("/api/status")(session.status)
    app.get("/api/labels")(session.labels)

    @app.get("/api/recording")
    def recording(video: str) -> dict[str, Any]:
        return view(video).describe()

    @app.get("/api/edges")
    def edges(video: str) -> Response:
        return _binary(view(video).edges.astype("<f8").tobytes())

    @app.get("/api/pictures")
    def pictures(
        video: str, first: Frame, count: Annotated[int, Query(ge=1, le=32)], step: Annotated[int, Query(ge=1, le=64)]
    ) -> Response:
        footage = view(video).footage
        return _binary(footage.pictures(range(first, first + count * step, step)) if footage else b"")

    @app.get("/api/numbers")
    def numbers(video: str, first: Frame, count: Annotated[int, Query(ge=1, le=4096)]) -> Response:
        own = view(video).numbers
        return _binary(own[first : first + count].astype("<f4").tobytes() if own else b"")

    @app.get("/api/guesses")
    def guesses(video: str) -> Response:
        """A byte for each row and behaviour."""
        scores = labeller.guesses(video)
        return _binary(b"" if scores is None else np.rint(255 * scores).astype(np.uint8).tobytes())

    @app.get("/api/guessed-bouts")
    def guessed_bouts(video: str) -> dict[str, Any]:
        return {"behaviours": labeller.behaviours, "lanes": list(as_lanes(labeller.guessed_bouts(video)).items())}


def _add_editing(app: FastAPI, session: Session) -> None:
    labeller = session.labeller

    @app.post("/api/clips")
    def clips(wish: Wish) -> list[Any]:
        if wish.spot_check:
            return labeller.spot_checks(wish.count).to_dict("records")
        return labeller.suggest(wish.count, behaviour=wish.behaviour, like=wish.like).to_dict("records")

    @app.post("/api/edit")
    def edit(edit: Edit) -> dict[str, Any]:
        session.change(edit.video, edit.changes, edit.spot_check)
        return session.labels(edit.video)

    @app.post("/api/undo")
    def undo() -> list[Any]:
        return session.undo()

    @app.post("/api/behaviour")
    def behaviour(name: Name, old: Annotated[str | None, Body()] = None) -> None:
        session.name_behaviour(name, old)

    @app.post("/api/train")
    def train() -> None:
        session.training.start(labeller.shards)

    app.post("/api/stop-training")(session.training.stop)


def _binary(content: bytes) -> Response:
    return Response(content, media_type="application/octet-stream")
