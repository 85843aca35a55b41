"""The bounds and timings of a host."""

from turnkeeper.models.checks import check_count, check_seconds
from turnkeeper.models.records import Record

MIB = 1024 * 1024


class Limits(Record, frozen=True, kw_only=True):
    """Bounds and timings. Sizes are bytes of UTF-8 and durations are seconds."""

    queue: int = 8
    """How many messages may wait in one session, counting steering that the agent has not taken."""
    draft_bytes: int = 16 * MIB
    """A draft's text, attachments and metadata together."""
    entry_bytes: int = 16 * MIB
    """One transcript entry, one request, or the text streamed since the last assistant entry."""
    history_bytes: int = 128 * MIB
    """The histories that are kept in memory between turns, for all sessions together. With 0, each is read anew."""
    running_turns: int | None = None
    """Turns that run at once on this host."""
    running_per_user: int | None = None
    """Turns that run at once on this host in one user's sessions."""
    scheduled: int = 100
    """Messages that wait for their time, per session."""
    retries: int = 5
    """How often one turn may raise `RetryLater`."""
    follow_ups: int = 8
    """How many follow-ups a turn that a person began may queue. The turn for the n-th of them may queue n fewer."""
    requests: int = 64
    """Approvals and questions that are open at once, per session."""
    pending_calls: int = 4096
    """Calls that wait for one session at once, apart from `wait`, `stop` and `abort`. More raise `Unavailable`."""
    pending_sessions: int = 10_000
    """Sessions that wait to be loaded, when callers outrun the store. A call for one more raises `Unavailable`."""
    call_timeout: float = 10.0
    """How long a caller waits for the store."""
    grace: float = 5.0
    """How long `close` lets running turns finish."""
    abort_grace: float = 2.0
    """How long the host waits for an aborted agent before it gives up on it."""
    offer_timeout: float = 1.0
    """How long an agent has to say whether it accepts steering. Silence is a refusal."""
    request_timeout: float = 1800.0
    """When an unanswered approval or question expires."""
    stall_timeout: float | None = 3600.0
    """How long a turn may show no sign of life before it is cancelled and fails, not counting a wait for a person."""
    turn_timeout: float | None = None
    """How long a turn may work before it is cancelled and fails. Waiting for a person does not count."""
    result_timeout: float | None = 60.0
    """How long `on_result` may take before it is cancelled and tried again, with twice the time."""
    lock_timeout: float | None = None
    """How long to wait for another host to let go of a SQLite file, or of a PostgreSQL store that needs an upgrade.

    `None` is 15 s, and on SQLite also for as long as the other host is closing.
    """
    lease: float = 6.0
    """On PostgreSQL, how long a silent host keeps its sessions before another takes them over."""
    idle_unload: float = 30.0
    """How long an idle session stays in memory. It is less while thousands of others are being loaded."""

    def __post_init__(self) -> None:
        for name in ("queue", "draft_bytes", "entry_bytes", "requests", "pending_calls", "pending_sessions"):
            check_count(f"Limits.{name}", getattr(self, name), least=1)
        for name in ("retries", "follow_ups", "scheduled", "history_bytes"):
            check_count(f"Limits.{name}", getattr(self, name))
        for name in ("running_turns", "running_per_user"):
            if getattr(self, name) is not None:
                check_count(f"Limits.{name}", getattr(self, name), least=1)
        for name in ("stall_timeout", "turn_timeout", "result_timeout"):
            if getattr(self, name) is not None:
                check_seconds(f"Limits.{name}", getattr(self, name), positive=True)
        if self.lock_timeout is not None:
            check_seconds("Limits.lock_timeout", self.lock_timeout)
        for name in ("grace", "abort_grace"):
            check_seconds(f"Limits.{name}", getattr(self, name))
        for name in ("call_timeout", "offer_timeout", "request_timeout", "lease", "idle_unload"):
            check_seconds(f"Limits.{name}", getattr(self, name), positive=True)


class RestartPolicy(Record, frozen=True):
    """A child's restart budget.

    It is restarted at most `max_restarts` times in any `window` seconds, after delays that double from `base_delay` up
    to `max_delay`.
    """

    max_restarts: int = 3
    window: float = 120.0
    base_delay: float = 0.5
    max_delay: float = 4.0

    def __post_init__(self) -> None:
        check_count("RestartPolicy.max_restarts", self.max_restarts)
        for name in ("window", "base_delay", "max_delay"):
            check_seconds(f"RestartPolicy.{name}", getattr(self, name))
