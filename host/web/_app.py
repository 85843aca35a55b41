"""Puts the endpoints together."""

import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, nullcontext
from functools import cache
from importlib.resources import files

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from turnkeeper.client import AsyncClient
from turnkeeper.host import AsyncHost
from turnkeeper.models.checks import check_choice, check_type
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.web import _events, _listing, _sessions
from turnkeeper.web._access import Authenticate, Authorize, Site
from turnkeeper.web._endpoint import EndpointRoute, json_response
from turnkeeper.web._errors import error_handlers
from turnkeeper.web._limits import WebLimits
from turnkeeper.web._openapi import describe
from turnkeeper.web._protocols import ag_ui, ai_sdk
from turnkeeper.web._views import Secret

ENDPOINTS = (*_listing.ENDPOINTS, *_events.ENDPOINTS, *_sessions.ENDPOINTS, *ai_sdk.ENDPOINTS, *ag_ui.ENDPOINTS)


def create_app(
    host: AsyncHost | AsyncClient,
    *,
    authenticate: Authenticate,
    authorize: Authorize | None = None,
    limits: WebLimits | None = None,
    origins: Collection[str] = (),
    reveal: Collection[Secret] = (),
) -> Starlette:
    """An ASGI app, to serve or to mount, in which each user drives their own sessions.

    Args:
        host: The app's lifespan opens and closes a host that is not open yet. A mounted app has no lifespan.
        authenticate: Gives the `Principal` of a request, or `None` for a 401.
        authorize: Whether a principal may reach a stored session that is not theirs. By default nobody may.
        limits: The bounds on bodies and streams.
        origins: Other sites whose pages may call the app, such as `https://app.example.com`.
        reveal: What browsers get beyond the default: adapters' `data` on entries, and the text of `errors`.

    Raises:
        InvalidArgument: An argument has the wrong type or value.
    """
    if not isinstance(host, AsyncHost | AsyncClient):
        raise InvalidArgument(f"host must be an AsyncHost or an AsyncClient, not {type(host).__name__}")
    if not callable(authenticate) or not (authorize is None or callable(authorize)):
        raise InvalidArgument("authenticate and authorize must be functions")
    limits = WebLimits() if limits is None else limits
    check_type("limits", limits, WebLimits)
    if isinstance(origins, str) or isinstance(reveal, str):
        raise InvalidArgument("origins and reveal must be lists, not str")
    for secret in reveal:
        check_choice("each of reveal", secret, Secret)
    if not all(isinstance(each, str) and re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/*\s]+", each) for each in origins):
        raise InvalidArgument("each of origins must be a scheme and a host with no path, such as https://example.com")
    site = Site(host, authenticate, authorize, limits, frozenset(origins), frozenset(reveal))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        unopened = isinstance(host, AsyncHost) and host._engine.phase == "new"
        async with host if unopened else nullcontext():
            yield

    everything = {"allow_methods": ["*"], "allow_headers": ["*"]}
    cors = Middleware(CORSMiddleware, allow_origins=list(origins), allow_credentials=True, **everything)  # type: ignore[arg-type]
    app = Starlette(
        routes=[
            Route("/openapi.json", _openapi),
            Route("/turnkeeper.js", _module),
            # A message's id may hold slashes, so the routes that go on after one must be tried first.
            *(EndpointRoute(site, each) for each in sorted(ENDPOINTS, key=lambda each: -each.path.count("/"))),
        ],
        middleware=[cors] if origins else [],
        exception_handlers=error_handlers(raw="errors" in reveal),
        lifespan=lifespan,
    )
    app.router.redirect_slashes = False  # an empty id must not lead to another route
    return app


@cache
def _description() -> dict[str, object]:
    return describe(ENDPOINTS)


async def _openapi(request: Request) -> Response:
    return json_response(_description() | {"servers": [{"url": request.scope.get("root_path") or "/"}]})


async def _module(_: Request) -> Response:
    source = (files("turnkeeper.web") / "static" / "turnkeeper.js").read_bytes()
    return Response(source, media_type="text/javascript", headers={"Cache-Control": "no-cache"})
