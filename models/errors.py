"""Every error that Turnkeeper raises."""

from typing import Any, ClassVar

MAX_SECONDS = 365 * 24 * 3600.0


class TurnkeeperError(Exception):
    """The base of all errors. A call that raises one has changed nothing, except for `OutcomeUnknown`."""

    code: ClassVar[str] = "error"
    """A stable name for the kind of error. For each subclass, it is the class's name in snake case."""

    def to_dict(self) -> dict[str, Any]:
        """The code, the message and any further fields, as JSON-ready data."""
        return {"code": self.code, "message": str(self), **vars(self)}


class InvalidArgument(TurnkeeperError):
    """An argument has the wrong type or value."""

    code = "invalid_argument"


class TooLarge(TurnkeeperError):
    """A value passes a limit of size or nesting."""

    code = "too_large"


class NotFound(TurnkeeperError):
    """Nothing has that id or name."""

    code = "not_found"


class _WithReason(TurnkeeperError):
    def __init__(self, reason: str, message: str | None = None) -> None:
        super().__init__(message or reason)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, str(self))


class Conflict(_WithReason):
    """The message, turn or request is not in a state that allows the call. `reason` says why."""

    code = "conflict"


class Busy(TurnkeeperError):
    """The call needs an idle session."""

    code = "busy"


class QueueFull(TurnkeeperError):
    """The session's queue is full."""

    code = "queue_full"


class Forbidden(TurnkeeperError):
    """The principal or the turn may not do this."""

    code = "forbidden"


class Unsupported(TurnkeeperError):
    """The host cannot do this."""

    code = "unsupported"


class Unavailable(TurnkeeperError):
    """Something that the call needs is down or has failed."""

    code = "unavailable"


class OutcomeUnknown(TurnkeeperError):
    """The change may or may not have been stored. Repeat a `submit` with `id=error.message_id`."""

    code = "outcome_unknown"

    def __init__(self, message: str, message_id: str | None = None) -> None:
        super().__init__(message)
        self.message_id = message_id


class StoreLocked(TurnkeeperError):
    """Another host has the SQLite file, or holds a lease on a store that is to be upgraded or restored."""

    code = "store_locked"


class StoreError(TurnkeeperError):
    """The store cannot be opened, read or written."""

    code = "store_error"


class StoreUnusable(StoreError):
    """A `StoreError` that trying again cannot cure: the store is damaged, foreign or too new."""


class HostPresent(StoreError):
    """A client cannot write to a SQLite file, because a host has it. No caller sees this: the host is asked."""


class StoreAway(TurnkeeperError):
    """The connection to the store was lost. No caller sees this: the operation is sent again."""

    code = "store_away"


class StoreBusy(TurnkeeperError):
    """Somebody else has locked this session's rows. No caller sees this: the change is sent again."""

    code = "store_busy"


class HostClosed(TurnkeeperError):
    """The host is closed, closing or not yet open."""

    code = "host_closed"


class ToolFailed(_WithReason):
    """A host tool ran and gave no result. `reason` is `raised`, `timeout` or `bad_result`."""

    code = "tool_failed"


class TurnStopped(TurnkeeperError):
    """Raised in an agent whose turn is stopping or over. Let it propagate."""

    code = "turn_stopped"


class RetryLater(TurnkeeperError):
    """Raised by an agent to have its turn started again later, as after a rate limit.

    Args:
        after: How many seconds to wait, up to a year.
        message: The cause that the session's hold shows.
    """

    code = "retry_later"

    def __init__(self, after: float, message: str | None = None) -> None:
        if isinstance(after, bool) or not isinstance(after, int | float) or not 0 <= after <= MAX_SECONDS:
            raise InvalidArgument("RetryLater needs `after` as a number of seconds, from zero to a year")
        super().__init__(message or f"the agent asked to be started again in {after:g} s")
        self.after = after

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.after, str(self))


_BY_CODE: dict[str, Any] = {
    kind.code: kind
    for base in (TurnkeeperError, _WithReason)
    for kind in base.__subclasses__()
    if kind is not _WithReason
}


def error_from_dict(data: dict[str, Any]) -> TurnkeeperError:
    """The error that `to_dict` described, for errors that cross a process boundary."""
    fields = {name: data[name] for name in ("reason", "message_id", "after") if name in data}
    kind = _BY_CODE.get(data["code"], TurnkeeperError)
    error: TurnkeeperError = kind(message=data["message"], **fields) if fields else kind(data["message"])
    return error


def describe(error: BaseException) -> str:
    """One storable line for an exception: bounded, and free of NUL and lone surrogates."""
    try:
        text = str(error)
    except Exception:
        text = ""
    return storable(f"{type(error).__name__}: {text}" if text else type(error).__name__)


def storable(text: str, limit: int = 4000) -> str:
    """Diagnostic text that every store accepts. A long one keeps its start and its end."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def turn_over() -> TurnStopped:
    return TurnStopped("this turn is over; return from the agent")
