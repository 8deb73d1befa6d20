"""`label`: prepare the recordings if need be, and serve their page on this machine."""

import logging
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from ssm_hf.errors import InputError, import_extra
from ssm_hf.hub.locate import locate
from ssm_hf.label_page.session import Session
from ssm_hf.labelling.labeller import Labeller
from ssm_hf.preparing.options import PrepareOptions, parse_names
from ssm_hf.preparing.prepare import prepare
from ssm_hf.shards.store import MANIFEST, Shards

logger = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"


class LabelPage(ExitStack):
    """A page that is being served. Whoever on this machine knows its `url` can use it, until it is closed."""

    url: str


def label(
    source: Path | str,
    out: Path | str | None = None,
    *,
    behaviours: str | Iterable[str] = (),
    model: Path | str | None = None,
    rater: str = "",
    port: int | None = None,
    browser: bool = True,
    wait: bool = True,
    overwrite: bool = False,
    **options: Any,
) -> LabelPage:
    """Serve the labelling page until Ctrl-C or, with `wait=False`, until the result is closed.

    Args:
        source: A folder of recordings, or without `out` the folder of earlier work.
        out: The folder of shards that keeps the work. The same call goes on with it.
        behaviours: What to label, besides the behaviours of earlier labels, as a list or "A,B".
        model: A checkpoint's folder or Hub id, for the first guesses.
        rater: The name of who labels.
        port: By default any free one.
        browser: Whether to open the page.
        overwrite: Prepare `out` again, as for new recordings. Its labels are kept.
        options: Those of `prepare`.
    """
    import_extra("fastapi", "label")
    import_extra("uvicorn", "label")
    from ssm_hf.label_page.guard import Guard
    from ssm_hf.label_page.routes import build_app

    with LabelPage() as parts:
        # A port that is taken is found before the slow work of making features.
        listener = parts.enter_context(_listen(port))
        data = _prepared(Path(source), None if out is None else Path(out), overwrite, options)
        labeller = parts.enter_context(
            Labeller.open(data, behaviours=parse_names(behaviours), model=model, rater=rater)
        )
        session = parts.enter_context(closing(Session(labeller)))
        secret, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        _serve(Guard(build_app(session), secret, ticket), listener, parts)
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        page = parts.pop_all()
    page.url = f"{address}/{secret}/"
    logger.info("Label at %s\nEach edit is saved in %s at once.%s", page.url, data, " Ctrl-C stops." * wait)
    if browser:
        # Other users can read a browser's command line, so it gets an address that works only once.
        threading.Thread(target=webbrowser.open, args=[f"{address}/{ticket}/"], daemon=True).start()
    if wait:
        with page, suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)
    return page


def _prepared(source: Path, out: Path | None, overwrite: bool, options: dict[str, Any]) -> Path:
    options = {name: value for name, value in options.items() if value is not False and value not in (None, (), [])}
    if out is None:
        if not (source / MANIFEST).is_file():
            cause = "holds no earlier work" if source.exists() else "no such folder"
            raise InputError(f"{source}: {cause}. To start, name two folders: ssm-hf label RECORDINGS DATA.")
        for name in [*options, *["overwrite"] * overwrite]:
            raise InputError(f"--{name}: is for preparing, so it needs both folders: ssm-hf label RECORDINGS DATA.")
        return source
    if (out / MANIFEST).is_file() and not overwrite:
        given = PrepareOptions.parse({each.name: None for each in fields(PrepareOptions)} | options).as_arguments()
        if Shards.open(out).prepare_arguments == {"source": str(locate(source, "dataset").absolute()), **given}:
            logger.info("Going on with %s. To take in new recordings, add --overwrite, which keeps the labels.", out)
            return out
        raise InputError(
            f"{out}: was prepared from other recordings or with other options. Go on with it by 'ssm-hf label {out}', "
            "or pass --overwrite to prepare it again, which keeps its labels."
        )
    return prepare(source, out, overwrite=overwrite, **options)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except (OSError, OverflowError):
        raise InputError(f"--port {port}: is in use, or may not be used. Choose another, or leave it out.") from None


def _serve(app: Any, listener: socket.socket, parts: ExitStack) -> None:
    """Answer in a thread, until `parts` is closed. Requests wait at the socket until that has started."""
    import uvicorn

    # Without this, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    settings = uvicorn.Config(
        app, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False, server_header=False
    )
    server = uvicorn.Server(settings)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    parts.callback(thread.join)
    parts.callback(setattr, server, "should_exit", True)
