"""What a provider's error means, whichever client raised it, and how long to wait after one."""

import random
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from turnkeeper.models.errors import MAX_SECONDS, RetryLater, TurnkeeperError, describe, storable

Kind = Literal["rate_limit", "outage", "overflow", "content", "unexplained", "fatal"]

FIRST_DELAY = 1.0
GROWTH = 3
LONGEST_DELAY = 300.0
RATE_LIMIT_DELAY = 10.0


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NO_MONEY = _any_of(
    r"insufficient.?(quota|credit|balance|funds)|credit balance|out of credits|QuotaExceededError",
    r"(billing|spend(ing)?).(hard.)?limit|API usage limits|payment required",
)
_OVERFLOW = _any_of(
    r"context.?(length|window|size|limit|overflow)|(prompt|input|request|conversation) (is )?too.(long|large)",
    r"reduce the length|too many (input )?tokens|maximum (number of tokens|prompt length)|input token count",
    r"exceeded model token limit|input length|request_too_large|`inputs` tokens",
)
_SETUP = _any_of(
    r"api.?key|billing|quota|credits?\b|organi[sz]ation|\baccount\b|subscription|\bregion\b|location is not",
    r"(unsupported|unknown|unrecognized).(parameter|request argument)|temperature|top_p|max_\w*tokens|budget_tokens",
    r"model.not.found|(invalid|unknown) model|not a valid model|decommissioned|invalid schema|\btools[.\[]\d",
    r"tool_choice|response_format|reasoning.effort|does not support tools",
)
_NEVER_ACCEPTED = _any_of(  # whatever the status, and though some of it reads like a matter of the setup
    r"(input|prompt|content) was flagged|invalid_prompt|encrypted.content|image input|image: unknown format",
)
_FILE = _any_of(r"image|\bpdf\b|audio|video|documents?\b|\bfile|media.?type|mime")
_CONTENT = _any_of(r"\bmessages?[ .\[:]|content|tool.(use|call|result)|function.(call|response)|signature|\bitem\b")
_OUTAGE = _any_of(r"overloaded|server_error|\bapi_error|unavailable|internal.(server.)?error|timed? ?out")
_RATE_LIMIT = _any_of(r"rate.?limit|too many requests|resource_exhausted|throttl")
_BROKEN = re.compile("Connect|Timeout|Transport|RemoteProtocol|Incomplete[RS]|Payload|EmptyResponse|StreamCut")


@dataclass(frozen=True)
class Failure:
    """Why a request failed.

    A `rate_limit` or an `outage` passes. An `overflow` of the window, or a refusal of the `content`, needs another
    request, and an `unexplained` refusal may. Nothing that an adapter can do cures what is `fatal`.
    """

    kind: Kind
    retry_after: float | None = None

    @property
    def passes(self) -> bool:
        return self.kind in ("rate_limit", "outage")


class StreamCut(Exception):
    """Raise it when a stream ends before the provider has said why."""

    def __init__(self, message: str = "the model's stream broke off before its end") -> None:
        super().__init__(message)


class ProviderError(Exception):
    """Raise it for an error that a client reports as data, or whose `kind` only the adapter can tell."""

    def __init__(self, message: str, *, status_code: int | None = None, kind: Kind | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.kind = kind


def classify(error: BaseException) -> Failure:
    """What an error from a model request means. It goes by the status and the words, and follows `__cause__`."""
    if isinstance(error, BaseExceptionGroup):  # of fallback models, any one of which would do
        order = ("rate_limit", "outage", "overflow", "content", "unexplained", "fatal")
        failures = map(classify, error.exceptions)
        return min(failures, key=lambda each: (not each.passes, each.retry_after or 0, order.index(each.kind)))
    if isinstance(error, TurnkeeperError):
        return Failure("fatal")
    chain = list(_causes(error))
    kind = next((each.kind for each in chain if isinstance(each, ProviderError) and each.kind), None) or _kind(chain)
    waits = (wait for each in chain if (wait := _retry_after(each)) is not None)
    return Failure(kind, next(waits, None))


def backoff(failure: Failure, error: BaseException, starts: int) -> RetryLater:
    """The wait after a failure that passes. It grows with the turn's `starts`, and is at least what was asked for."""
    delay = min(FIRST_DELAY * GROWTH ** min(starts - 1, 10), LONGEST_DELAY) * random.uniform(1, 1.2)
    if failure.retry_after is not None:
        delay = failure.retry_after if starts == 1 else max(failure.retry_after, delay)
    elif failure.kind == "rate_limit":
        delay = max(RATE_LIMIT_DELAY, delay)
    delay = min(max(delay, 0), MAX_SECONDS)
    if failure.kind == "rate_limit":
        return RetryLater(delay, f"the model's rate limit asks for a wait of {delay:.0f} s")
    return RetryLater(delay, f"the model is away, so the turn waits {delay:.0f} s: {storable(describe(error), 400)}")


def _kind(chain: list[BaseException]) -> Kind:
    status = next(filter(None, map(_status, chain)), None)
    classes = " ".join(kind.__name__ for each in chain for kind in type(each).__mro__)
    said = " ".join(f"{describe(each)} {getattr(each, 'body', None) or ''}"[:4000] for each in chain)
    if status == 402 or (_NO_MONEY.search(f"{classes} {said}") and "RetryInfo" not in said):
        return "fatal"
    if status == 429:  # no wait helps a request that is larger than a whole minute's allowance
        return "overflow" if "Request too large" in said else "rate_limit"
    from_provider = status or re.search(r"API|Model|Provider|ContextOverflow", classes)
    if from_provider and _NEVER_ACCEPTED.search(said):
        return "content"
    if status in (401, 403, 404):
        return "content" if status == 404 and re.search(r"Item with id|support image", said) else "fatal"
    if status == 413 or (from_provider and _OVERFLOW.search(f"{classes} {said}")):
        return "overflow"
    if status in (400, 415, 422):
        if _SETUP.search(said) and not _FILE.search(said):
            return "fatal"
        return "content" if _FILE.search(said) or _CONTENT.search(said) else "unexplained"
    if status:
        return "outage" if status in (408, 409, 425, 498, 499) or (status >= 500 and status != 501) else "fatal"
    if from_provider and _RATE_LIMIT.search(said):
        return "rate_limit"
    if _BROKEN.search(classes) or (from_provider and _OUTAGE.search(said)):
        return "outage"
    if "JSONDecodeError" in classes and from_provider:  # a stream that was cut within an event
        return "outage"
    # A client refuses some files, and some text, before it sends anything.
    return "content" if "UnicodeEncodeError" in classes or _FILE.search(said) else "fatal"


def _causes(error: BaseException) -> Iterator[BaseException]:
    cause: BaseException | None = error
    for _ in range(8):
        if cause is not None:
            yield cause
            cause = cause.__cause__


def _status(error: BaseException) -> int | None:
    found = [getattr(error, name, None) for name in ("status_code", "status", "code")]
    found.append(getattr(getattr(error, "response", None), "status_code", None))
    return next((each for each in found if isinstance(each, int) and 400 <= each < 600), None)


def _retry_after(error: BaseException) -> float | None:
    if isinstance(known := getattr(error, "retry_after", None), int | float):
        return known if known >= 0 else 0
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    if re.fullmatch(r"\d+(\.\d+)?", given := headers.get("retry-after") or ""):
        return float(given)
    with suppress(ValueError):
        return parsedate_to_datetime(given).timestamp() - time.time()
    return None
