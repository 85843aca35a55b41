"""One description of a route, from which it is both served and documented."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Receive, Scope, Send

from turnkeeper.models.errors import InvalidArgument, storable
from turnkeeper.models.json_values import encode
from turnkeeper.web._access import Site, Visit
from turnkeeper.web._limits import read_body

JSON, EVENTS = "application/json", "text/event-stream"
_ESCAPED_PATH = "turnkeeper.path"


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    """No arguments."""


@dataclass(frozen=True)
class Endpoint:
    """`handle` is called with the visit, the `arguments` from the body or the query, and those in the path by name."""

    method: str
    path: str
    name: str
    description: str
    handle: Callable[..., Awaitable[Response]]
    arguments: type[msgspec.Struct] = Nothing
    answer: Any = None
    status: int = 200
    media_type: str = JSON
    uploads: bool = False
    if_too_large: str = "shorten it"
    stays_open: bool = False
    other_answers: Mapping[int, str] = field(default_factory=dict)

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PATCH")

    @property
    def path_names(self) -> list[str]:
        return re.findall(r"{(\w+)", self.path)


def json_response(data: object, status: int = 200) -> Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(encode(data), status, headers, JSON)


def convert(given: object, kind: Any, what: str, *, from_text: bool = False) -> Any:
    """`given` is JSON text or plain data."""
    try:
        if isinstance(given, bytes | bytearray | msgspec.Raw):
            return msgspec.json.decode(given, type=kind)
        return msgspec.convert(given, kind, strict=not from_text)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidArgument(f"{what} is not valid: {storable(str(error), 200)}") from None


class EndpointRoute(Route):
    """It matches the path as the client escaped it, so that an id may hold any character."""

    def __init__(self, site: Site, endpoint: Endpoint) -> None:
        super().__init__(endpoint.path, _Serving(site, endpoint), name=endpoint.name)
        self.methods = {endpoint.method}  # no HEAD, which would hold a stream open and never hear of it

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if scope["type"] != "http":
            return Match.NONE, {}
        if _ESCAPED_PATH not in scope:
            scope[_ESCAPED_PATH] = _escaped_path(scope)
        return super().matches({**scope, "path": scope[_ESCAPED_PATH], "root_path": quote(scope.get("root_path", ""))})


def _escaped_path(scope: Scope) -> str:
    raw = scope.get("raw_path") or b""
    if unquote(raw) != scope["path"]:  # a middleware has rewritten it
        return quote(str(scope["path"]), errors="replace")
    return "/".join(quote(unquote_to_bytes(segment), safe="") for segment in raw.split(b"/"))


class _Serving:
    def __init__(self, site: Site, endpoint: Endpoint) -> None:
        self._site, self._endpoint, self._names = site, endpoint, endpoint.path_names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path_params"].update({name: unquote(scope["path_params"][name]) for name in self._names})
        visit = await self._site.receive(Request(scope, receive))
        with ExitStack() as stack:
            if self._endpoint.stays_open:
                visit.stay = stack.enter_context(self._site.responses.stay(visit.principal.id, scope))
            response = await self._respond(visit)
            await response(scope, receive, send)

    async def _respond(self, visit: Visit) -> Response:
        site, endpoint, request = self._site, self._endpoint, visit.request
        if endpoint.has_body:
            uploads = site.uploads if endpoint.uploads else None
            body = await read_body(request, site.limits, uploads, visit.principal.id, endpoint.if_too_large)
            arguments = convert(body or b"{}", endpoint.arguments, "the body")
        else:
            # The rest of the query is the application's, and may hold a token.
            query = {k: v for k, v in request.query_params.items() if k in endpoint.arguments.__struct_fields__}
            arguments = convert(query, endpoint.arguments, "the query", from_text=True)
        if endpoint.stays_open:
            visit.stay.watch_client(request.receive)
        return await endpoint.handle(visit, arguments, **{name: request.path_params[name] for name in self._names})
