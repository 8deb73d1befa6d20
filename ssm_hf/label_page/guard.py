"""Who gets an answer: a browser on this machine that knows the secret, and no other site that it has open."""

import re
from secrets import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 4 << 20

# Any port will do, since a tunnel may change it. Another name is that of a site which points itself at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Guard:
    """Serves `app` under /`secret`/. A cookie would not do, since it is also sent to every other port.

    The first request for /`ticket`/ is led there too.
    """

    def __init__(self, app: ASGIApp, secret: str, ticket: str) -> None:
        self._app, self._root = app, f"/{secret}"
        self._ticket: bytes | None = f"/{ticket}/".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._own_answer(scope) or self._app)({**scope, "root_path": self._root}, receive, send_guarded)

    def _own_answer(self, scope: Scope) -> Response | None:
        headers, path, root = Headers(scope=scope), scope["path"].encode(), f"{self._root}/".encode()
        host = headers.get("host", "")
        if not _OWN_HOST.fullmatch(host) or headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("This page answers only to itself, at 127.0.0.1.", 403)
        if self._ticket and compare_digest(path, self._ticket):
            self._ticket = None
            return RedirectResponse(root.decode())
        if not compare_digest(path[: len(root)], root):
            return PlainTextResponse("Open the whole address that ssm-hf label printed.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return PlainTextResponse("The request is too long, or does not state its length.", 413)
        return None
