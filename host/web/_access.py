"""Who is calling, and which sessions they may reach."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from starlette.requests import Request

from turnkeeper._front import Front
from turnkeeper.models.errors import Forbidden
from turnkeeper.models.records import Principal, SessionInfo
from turnkeeper.web._errors import Refusal
from turnkeeper.web._limits import Quota, WebLimits
from turnkeeper.web._streams import OpenResponses, Stay
from turnkeeper.web._views import Secret

Authenticate = Callable[[Request], Awaitable[Principal | None]]
"""Tells who sent a request, from its headers or cookies. It must leave the body unread."""
Authorize = Callable[[Principal, SessionInfo], bool | Awaitable[bool]]
"""Tells whether a principal may reach a session that is somebody else's, or nobody's."""


@dataclass
class Site:
    """What all requests to one app share."""

    host: Front
    authenticate: Authenticate
    authorize: Authorize | None
    limits: WebLimits
    origins: frozenset[str]
    reveal: frozenset[Secret]

    def __post_init__(self) -> None:
        self.uploads = Quota("uploads", self.limits.uploads_per_user)
        self.responses = OpenResponses(self.limits.streams_per_user)

    async def receive(self, request: Request) -> "Visit":
        self._check_origin(request)
        found = self.authenticate(request)
        principal: object = await found if inspect.isawaitable(found) else found
        if principal is None:
            raise Refusal(401, "unauthenticated", "sign in first")
        if not isinstance(principal, Principal):
            raise TypeError(f"authenticate must return a Principal or None, not {type(principal).__name__}")
        return Visit(self, request, principal)

    def _check_origin(self, request: Request) -> None:
        """A browser sends the user's cookies whichever page asks. Behind a proxy, only it knows our own origin."""
        origin, headers = request.headers.get("origin"), request.headers
        if origin is None or origin in self.origins or headers.get("sec-fetch-site") == "same-origin":
            return
        if "sec-fetch-site" in headers or origin.partition("://")[2] != headers.get("host"):
            raise Forbidden("pages from other sites may not call this server; see `origins` of create_app")


@dataclass
class Visit:
    """One request of a known principal."""

    site: Site
    request: Request
    principal: Principal
    stay: Stay = field(default_factory=Stay)

    async def may_reach(self, info: SessionInfo) -> bool:
        if info.user == self.principal.id:
            return True
        verdict = self.site.authorize(self.principal, info) if self.site.authorize else False
        return bool(await verdict if inspect.isawaitable(verdict) else verdict)
