"""The page of `turnkeeper serve`, with the app behind it, for one person on this machine."""

import secrets
from collections.abc import Mapping
from importlib.resources import files
from pathlib import PurePath

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from turnkeeper.host import AsyncHost
from turnkeeper.models.records import OWNER, Principal
from turnkeeper.web import create_app

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the address holds the token
    "X-Content-Type-Options": "nosniff",
}


def create_page(host: AsyncHost, suggestions: Mapping[str, str]) -> ASGIApp:
    """Whoever reaches this is the owner of every session, so it belongs behind a `TokenGuard`."""

    async def owner(_: Request) -> Principal:
        return OWNER

    routes: list[BaseRoute] = [Route("/about.json", JSONResponse({"user": OWNER.id, "suggestions": suggestions}))]
    for file in (files("turnkeeper.web") / "static" / "page").iterdir():
        if media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            routes.append(Route(path, Response(file.read_bytes(), 200, _HEADERS, media_type), methods=["GET"]))
    app = create_app(host, authenticate=owner, authorize=lambda principal, info: True, reveal=("data", "errors"))
    return Router([*routes, Mount("", app)])


class TokenGuard:
    """Admits requests to `/TOKEN/...` that no other site made.

    The token is in the path, because a browser would send a cookie to every other server on this machine too.
    """

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app = Router([Mount(f"/{token}", app)])
        self._token = token
        self._ticket: str | None = None
        self._hosts = {name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    def ticket(self) -> str:
        """Stands for the token once. It is for a browser's command line, which other users can read."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._choose(scope)(scope, receive, send)

    def _choose(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        address = headers.get("host", "").lower()
        if address not in self._hosts:
            return _refusal(403, "forbidden", "this server answers only as 127.0.0.1 or localhost, on its own port")
        own = f"http://{address}"
        if headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return _refusal(403, "forbidden", "this request came from another site; paste the address into a new tab")
        given = scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if secrets.compare_digest(given, self._token.encode()):
            return self._app
        if self._ticket and secrets.compare_digest(given, self._ticket.encode()):
            self._ticket = None
            return RedirectResponse(f"/{self._token}/", 303)
        return _refusal(401, "unauthenticated", "open the whole address that `turnkeeper serve` printed")


def _refusal(status: int, code: str, message: str) -> Response:
    return JSONResponse({"code": code, "message": message}, status, _HEADERS)
