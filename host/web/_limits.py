"""How much one request, and one user, may take."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from starlette.requests import Request

from turnkeeper.models.checks import check_count, check_seconds
from turnkeeper.models.errors import TooLarge
from turnkeeper.models.limits import MIB
from turnkeeper.models.records import Record
from turnkeeper.web._errors import Refusal


class WebLimits(Record, frozen=True, kw_only=True):
    """The bounds of a web app. Those for each user count in one worker."""

    body_bytes: int = MIB
    """A request's body, unless it carries a draft."""
    upload_bytes: int = 32 * MIB
    """A body that carries a draft. The draft itself must still fit `Limits.draft_bytes`."""
    uploads_per_user: int = 4
    """Bodies over `body_bytes` that one user sends at once."""
    streams_per_user: int = 32
    """Event streams, replies and waits that one user has open."""
    heartbeat: float = 15.0
    """Seconds of silence after which a stream gets a comment, so that proxies keep it open."""

    def __post_init__(self) -> None:
        for name in ("body_bytes", "upload_bytes", "uploads_per_user", "streams_per_user"):
            check_count(f"WebLimits.{name}", getattr(self, name), least=1)
        check_seconds("WebLimits.heartbeat", self.heartbeat, positive=True)


class Quota:
    """How many `things` each user has at once."""

    def __init__(self, things: str, most: int) -> None:
        self._things, self._most = things, most
        self._taken: Counter[str] = Counter()

    @contextmanager
    def one_for(self, user: str) -> Iterator[None]:
        if self._taken[user] >= self._most:
            advice = f"let one end, or raise WebLimits.{self._things}_per_user"
            raise Refusal(429, f"too_many_{self._things}", f"you have {self._most} open {self._things}; {advice}")
        self._taken[user] += 1
        try:
            yield
        finally:
            self._taken[user] -= 1
            if not self._taken[user]:
                del self._taken[user]


async def read_body(request: Request, limits: WebLimits, uploads: Quota | None, user: str, advice: str) -> bytearray:
    """Only with `uploads` may it be one. A declared length is judged before anything is read."""
    most, setting = (limits.upload_bytes, "upload_bytes") if uploads else (limits.body_bytes, "body_bytes")
    body, counted = bytearray(), False
    with ExitStack() as stack:

        def admit(size: int) -> None:
            nonlocal counted
            if size > most:
                raise TooLarge(f"the body is larger than {most} bytes; {advice}, or raise WebLimits.{setting}")
            if uploads and size > limits.body_bytes and not counted:
                counted = True
                stack.enter_context(uploads.one_for(user))

        if (declared := request.headers.get("content-length", "")).isdecimal():
            admit(int(declared[:30]))
        async for chunk in request.stream():
            admit(len(body) + len(chunk))
            body += chunk
    return body
