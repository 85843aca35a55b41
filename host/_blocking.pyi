# `make docs` writes this file from the docstrings and signatures. Edit those.

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
from datetime import datetime
from datetime import timedelta
from msgspec import UNSET
from msgspec import UnsetType
from turnkeeper._engine.core import CoreKind
from turnkeeper._services.results import OnResult
from turnkeeper._services.services import AllowFollowUp
from turnkeeper.client import Client as _Client
from turnkeeper.events import Events
from turnkeeper.host import Host as _Host
from turnkeeper.models.limits import Limits
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.records import Answer
from turnkeeper.models.records import ChildStatus
from turnkeeper.models.records import Draft
from turnkeeper.models.records import Entry
from turnkeeper.models.records import HostStatus
from turnkeeper.models.records import Message
from turnkeeper.models.records import Mode
from turnkeeper.models.records import OWNER
from turnkeeper.models.records import Permission
from turnkeeper.models.records import Principal
from turnkeeper.models.records import QueueAction
from turnkeeper.models.records import Request
from turnkeeper.models.records import Result
from turnkeeper.models.records import SessionInfo
from turnkeeper.models.records import SessionOrder
from turnkeeper.models.records import Settings
from turnkeeper.models.records import Trace
from turnkeeper.models.records import TurnInfo
from turnkeeper.models.records import WhenBusy
from turnkeeper.models.snapshot import PAGE
from turnkeeper.models.snapshot import Snapshot
from turnkeeper.runtime.launch.config import Config
from turnkeeper.runtime.launch.resolver import Resolver
from turnkeeper.runtime.sidecar import Sidecar
from turnkeeper.runtime.tools.tool import Tool
from turnkeeper.runtime.turn import Agent
from turnkeeper.session import Session as _Session
from typing import Any
from typing import Literal
import os

class Client(_Client):
    """Drives the sessions in `store` from any process, and runs no agent. It keeps working as hosts come and go.

    A live host runs its work at once. Otherwise the work waits, and the next host treats it as a restored queue.

    Args:
        store: A SQLite path or a `postgresql://` URL, which a host of this release has opened before.

    Raises:
        StoreError: There is no store there, it needs an upgrade, or it cannot be reached.
        Forbidden: The SQLite file is another user's.
    """

    def __init__(self, store: str | os.PathLike[str]) -> None:
        ...

    def session(self, id: str, principal: Principal = OWNER) -> Session:
        """Return a handle on a session. This is cheap, and stores nothing until the first write.

        Args:
            id: Any id of your choice.
            principal: Who makes the calls on this handle.
        """

    def sessions(
        self,
        user: str | None = None,
        order: SessionOrder = 'id',
        after: str | SessionInfo | None = None,
        limit: int = PAGE,
    ) -> list[SessionInfo]:
        """Return a page of the stored sessions. While you page, one that does not change appears exactly once.

        Args:
            user: Only this user's sessions.
            order: `id`, or `recent` for the newest activity first.
            after: The last `SessionInfo` of the page before, or its id.
            limit: The most sessions to return.
        """

    def prune(
        self,
        *,
        idle_for: float | timedelta | None = None,
        user: str | None = None,
        dry_run: bool = False,
        progress: Callable[[SessionInfo], object] = lambda info: None,
    ) -> int:
        """Delete the sessions that match every filter and have no unfinished work, and return their number.

        A SQLite file then shrinks.

        Args:
            idle_for: Only sessions with no activity for this many seconds.
            user: Only this user's sessions.
            dry_run: Count them, and delete nothing.
            progress: Called with each session that is deleted, or would be.

        Raises:
            InvalidArgument: Neither filter was given.
        """

    def status(self) -> HostStatus:
        """Return the health of the host's children, and a sentence for each problem."""

    def events(self, heartbeat: float | None = None) -> Events:
        """Subscribe as on a host. When a SQLite file's host comes or goes, a `snapshot` event says to list the sessions
        again.

        Args:
            heartbeat: Seconds of silence after which a `heartbeat` event comes.
        """

    def close(self) -> None:
        """Refuse new calls, and end this client's waits and events. Its work stays, and no turn is affected."""

class Host(_Host):
    """Keeps the sessions in a store, and runs an agent for their turns.

    `Host` is open once it is made. Its calls block and are safe from any thread, but not from an agent, since agents
    run on an event loop that the host owns. `AsyncHost` opens on `async with`, and runs agents on your event loop. Both
    are context managers.

    Any call on a host or its sessions can raise `InvalidArgument`, `HostClosed`, `StoreError` or `Unavailable`. One
    that changes something can also raise `OutcomeUnknown`.

    Args:
        store: The path of a SQLite file, `":memory:"`, or a PostgreSQL connection string.
        agent: An `async def` that takes a `Turn`, or a `Sidecar`.
        auto_resume: Run the queues that are found after a restart, and recover from failures without a person. A server
            or a bot wants this.
        on_result: Awaited at least once for every turn that ends, with its `Result`.
        limits: Bounds and timings.
        restart: How often, and how soon, a child that dies is restarted.
        core: With `process`, a child process writes the store.
        tools: The functions that agents can run with `turn.call`.
        config: Providers and other settings for each launch, or the path of a `turnkeeper.toml`.
        resolver: Works out each launch, in place of `resolve_launch`.
        allow_follow_up: Given the ids of two sessions, says whether the first one's agent may queue a message in the
            second.

    Raises:
        StoreLocked: Another host has the SQLite file.
        StoreError: The store is damaged, belongs to another program, or comes from a newer release.
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        agent: Agent | Sidecar,
        *,
        auto_resume: bool = False,
        on_result: OnResult | None = None,
        limits: Limits = Limits(),
        restart: RestartPolicy = RestartPolicy(),
        core: CoreKind = 'thread',
        tools: Sequence[Tool] = (),
        config: Config | str | os.PathLike[str] | None = None,
        resolver: Resolver | None = None,
        allow_follow_up: AllowFollowUp | None = None,
    ) -> None:
        ...

    def session(self, id: str, principal: Principal = OWNER) -> Session:
        """Return a handle on a session. This is cheap, and stores nothing until the first write.

        Args:
            id: Any id of your choice.
            principal: Who makes the calls on this handle.
        """

    def sessions(
        self,
        user: str | None = None,
        order: SessionOrder = 'id',
        after: str | SessionInfo | None = None,
        limit: int = PAGE,
    ) -> list[SessionInfo]:
        """Return a page of the stored sessions. While you page, one that does not change appears exactly once.

        Args:
            user: Only this user's sessions.
            order: `id`, or `recent` for the newest activity first.
            after: The last `SessionInfo` of the page before, or its id.
            limit: The most sessions to return.
        """

    def prune(
        self,
        *,
        idle_for: float | timedelta | None = None,
        user: str | None = None,
        dry_run: bool = False,
        progress: Callable[[SessionInfo], object] = lambda info: None,
    ) -> int:
        """Delete the sessions that match every filter and have no unfinished work, and return their number.

        A SQLite file then shrinks.

        Args:
            idle_for: Only sessions with no activity for this many seconds.
            user: Only this user's sessions.
            dry_run: Count them, and delete nothing.
            progress: Called with each session that is deleted, or would be.

        Raises:
            InvalidArgument: Neither filter was given.
        """

    def status(self) -> HostStatus:
        """Return the health of the host's children, and a sentence for each problem."""

    def events(self, heartbeat: float | None = None) -> Events:
        """Subscribe to the host: `session` and `deleted` events for a list of sessions, and `child` events.

        Args:
            heartbeat: Seconds of silence after which a `heartbeat` event comes.
        """

    def restart(self, child: str) -> ChildStatus:
        """Start a failed child again, with a fresh restart budget. One that has not failed is left alone.

        Args:
            child: `core`, `router` or `sidecar`.

        Raises:
            Unavailable: It failed again at once.
        """

    def close(self, grace: float | None = None) -> None:
        """Refuse new calls, let running turns finish, and release everything. Calling this twice is harmless.

        Args:
            grace: How many seconds running turns get before they are interrupted. `Limits.grace` by default.
        """

class Session(_Session):
    """A handle on one session, which acts as one principal. Get it from `host.session(id)`.

    It is cheap to make, and the session is stored on its first write. Any principal may read, `wait` and subscribe.
    Other calls need the role `controller`, unless they say otherwise, and raise `Forbidden` without it.
    """

    def submit(
        self,
        draft: str | Draft,
        *,
        id: str | None = None,
        when_busy: WhenBusy = 'queue',
        replacing: str | None = None,
        delay: float | None = None,
        at: datetime | None = None,
        debounce: float | None = None,
    ) -> Message:
        """Store a message. Once this returns, no crash loses it or hands it to the agent twice.

        Args:
            draft: Its text, or a `Draft` with attachments and metadata.
            id: Your own id for it. Submitting the same id again returns the message as it now stands.
            when_busy: What to do if a turn is open: `queue`, `steer`, `interrupt`, `reject` or `collect`.
            replacing: The id of a user entry to `rewind` to, in the same commit. This is "edit and send again".
            delay: Seconds until it joins the queue. Meanwhile it is scheduled, and holds nothing up.
            at: When it joins the queue, in place of `delay`. It must have a time zone.
            debounce: With `when_busy="collect"`, open the turn only after this many seconds with no new message.

        Raises:
            QueueFull: `Limits.queue` messages already wait, or `Limits.scheduled` are scheduled.
            Busy: `when_busy="reject"` or `replacing` was given, and the session has work.
            Conflict: The id belongs to another message.
            TooLarge: The draft passes `Limits.draft_bytes`.
            OutcomeUnknown: It may be stored. Submit again with `id=error.message_id`.
        """

    def send_now(self, id: str) -> Message:
        """Promote a queued message, so that it joins the running turn or else goes next. This cannot be undone.

        Args:
            id: The message's id.

        Raises:
            Conflict: It was already promoted, delivered or cancelled.
            NotFound: The session has no such message.
        """

    def move(self, id: str, direction: Literal['up', 'down']) -> bool:
        """Swap a queued message with its neighbour, and return whether it moved.

        It does not if it has no neighbour on that side, or is promoted, no longer queued or unknown.

        Args:
            id: The message's id.
            direction: `up` is toward the front.
        """

    def edit(self, id: str, draft: str | Draft, *, revision: int | None = None) -> Message:
        """Change your own queued message in place.

        Args:
            id: The message's id.
            draft: A `str` replaces the text alone, and a `Draft` replaces everything.
            revision: The revision that the user saw, so that a newer edit is not overwritten.

        Raises:
            Conflict: It was promoted, delivered or cancelled, or `revision` is out of date.
            Forbidden: Somebody else wrote it.
            NotFound: The session has no such message.
        """

    def cancel(self, id: str) -> Message:
        """Cancel a queued message, and return it with its draft. If this returns, no agent ever sees it.

        Args:
            id: The message's id.

        Raises:
            Conflict: A turn has it, or is being offered it.
            NotFound: The session has no such message.
        """

    def stop(self, *, queue: QueueAction = 'run', turn_id: str | None = None) -> list[Message]:
        """End the open turn after its current step, and return the messages that this cancelled.

        Args:
            queue: What becomes of the messages that wait: they `run`, `hold` or `clear`.
            turn_id: The turn that the user saw, so that a late click cannot end the next one.
        """

    def abort(self, *, queue: QueueAction = 'run', turn_id: str | None = None) -> list[Message]:
        """Cancel the agent now, and return the messages that this cancelled.

        Args:
            queue: What becomes of the messages that wait: they `run`, `hold` or `clear`.
            turn_id: The turn that the user saw, so that a late click cannot end the next one.

        Raises:
            OutcomeUnknown: The agent was cancelled, but the abort could not be stored.
        """

    def pause(self) -> None:
        """Start no turn until `resume`. A running turn goes on."""

    def resume(self) -> None:
        """Lift the holds `paused`, `backoff`, `stopped`, `failing` and `restart`."""

    def retry(self, turn_id: str) -> TurnInfo:
        """Answer the latest turn's input again, if that turn did not complete. Calling this twice opens one turn.

        The reply that it left is superseded, and its tool calls are kept.

        Args:
            turn_id: The turn that did not complete.

        Raises:
            Conflict: Its `reason` is `running`, `completed`, `not_latest`, `plan`, `no_input`, `superseded`
                or `damaged`.
            NotFound: The session has no such turn.
        """

    def regenerate(self, turn_id: str) -> TurnInfo:
        """Answer a turn's input again. Its answer, and all that came after it, is superseded.

        Calling this again while the new turn is open returns that turn.

        Args:
            turn_id: Any ended prompt turn, such as an entry's `turn_id`.

        Raises:
            Busy: The session has a turn, a queue or a plan.
            Forbidden: You are no owner, and somebody else wrote one of the messages concerned.
            Conflict: It is no prompt turn, or its input is superseded.
            NotFound: The session has no such turn.
        """

    def rewind(self, entry_id: str) -> None:
        """Take the history back to just before a message. That message and all after it are superseded.

        Args:
            entry_id: The id of a user entry, which is that of its message.

        Raises:
            Busy: The session has a turn, a queue or a plan.
            Forbidden: You are no owner, and somebody else wrote one of the messages concerned.
            Conflict: The entry is already superseded.
            NotFound: The transcript has no such entry.
        """

    def message(self, id: str) -> Message:
        """Return the message as it now stands.

        Args:
            id: The message's id.

        Raises:
            NotFound: The session has no such message.
        """

    def trace(self, id: str) -> Trace:
        """Return each step of the message's life, with its time.

        Args:
            id: The message's id.

        Raises:
            NotFound: The session has no such message.
        """

    def wait(self, id: str, timeout: float | None = None) -> Result:
        """Wait until the message is cancelled, or the turn that answers it has ended.

        After a `retry` or a `regenerate`, this follows the new turn.

        Args:
            id: The message's id.
            timeout: How many seconds to wait. By default there is no limit.

        Raises:
            TimeoutError: The time ran out. The message is not affected.
            Unavailable: The work cannot go on by itself.
            NotFound: The session has no such message.
        """

    def snapshot(self) -> Snapshot:
        """Return all that an interface shows of the session, at one moment."""

    def info(self) -> SessionInfo:
        """Return the session's summary, as in a list of sessions. Its `created_at` is `None` if it is not stored."""

    def transcript(
        self,
        *,
        before: str | Entry | None = None,
        limit: int = PAGE,
        superseded: bool = False,
    ) -> list[Entry]:
        """Return the newest entries of the transcript, oldest first.

        Args:
            before: The first entry of a page, or its id, to get the page before that one.
            limit: The most entries to return.
            superseded: Whether to include superseded entries.

        Raises:
            NotFound: The transcript has no entry `before`.
        """

    def events(self, after: str | None = None, heartbeat: float | None = None) -> Events:
        """Subscribe to the session: a `snapshot` event, and then every change.

        Args:
            after: The last cursor that the subscriber saw. If possible, what it missed comes in place of the snapshot.
            heartbeat: Seconds of silence after which a `heartbeat` event comes.
        """

    def answer(
        self,
        request_id: str,
        answer: bool | list[Answer] | None,
        *,
        permission: Permission | None = None,
        remember: bool = False,
        reason: str | None = None,
    ) -> Request:
        """Answer a request. This needs the role `approver`, and giving the same answer twice is harmless.

        Args:
            request_id: The request's id.
            answer: `True` or `False` for a tool or a plan. For questions, one answer for each, or `None` to skip all.
            permission: What an approved plan runs with, up to your ceiling.
            remember: Allow this tool for the rest of the session. Only an owner may.
            reason: Why it is denied. The model is told: for a plan, in a message from you.

        Raises:
            Conflict: It was answered otherwise, expired or cancelled.
            Forbidden: You lack the role, or the session is now in plan mode.
            NotFound: The session has no such request.
        """

    def configure(
        self,
        *,
        permission: Permission | UnsetType = UNSET,
        mode: Mode | UnsetType = UNSET,
        provider: str | UnsetType | None = UNSET,
        model: str | UnsetType | None = UNSET,
        project: str | os.PathLike[str] | UnsetType | None = UNSET,
        allowed_tools: Sequence[str] | UnsetType = UNSET,
        title: str | UnsetType | None = UNSET,
        user: str | UnsetType | None = UNSET,
        metadata: Any = UNSET,
    ) -> Settings:
        """Change the settings that are given, and return them all. `None` goes back to the default.

        Args:
            permission: What turns may do unasked: `ask`, `accept_edits` or `auto`.
            mode: `default`, `plan` or `goal`.
            provider: One of the host's providers.
            model: The name of a model.
            project: The folder that the agent works in.
            allowed_tools: Tools that are approved without a request.
            title: What a list of sessions shows, up to 1,000 characters.
            user: Whose session it is. By default, the first person to write to it.
            metadata: JSON for your own use, up to 64 KiB. Turns see it as `turn.metadata`.

        Raises:
            Forbidden: You lack the role `owner`.
            NotFound: The host has no such provider.
            TooLarge: The title or the metadata is too long.
        """

    def compact(self) -> TurnInfo:
        """Open a `compact` turn. Its summary starts the history from then on.

        Raises:
            Busy: The session has a turn, a queue or a plan.
        """

    def fork(self, new_id: str, *, before: str | Entry | None = None) -> SessionInfo:
        """Copy the settings and the transcript into a new session, which appears whole or not at all.

        Nothing queued is copied. Unless you are an owner, the fork is yours and has no `allowed_tools`.

        Args:
            new_id: An id that no session has.
            before: An entry, or its id. Only what precedes it is copied.

        Raises:
            Conflict: A session has that id, or `before` is superseded.
            NotFound: The transcript has no entry `before`.
        """

    def export(self) -> dict[str, Any]:
        """Return all that the session has stored, as JSON: its settings, entries, messages, turns and requests."""

    def import_transcript(
        self,
        entries: Sequence[Entry | Mapping[str, Any]] | Mapping[str, Any],
    ) -> None:
        """Fill an empty session with entries, all or none, and run nothing.

        Args:
            entries: Each an `Entry`, or a dict with at least `role` and `text`. Or all that `export` returned.

        Raises:
            InvalidArgument: An entry is malformed. The error gives its number.
            Conflict: The session is not empty.
            Forbidden: You lack the role `owner`.
        """

    def delete(self) -> None:
        """Remove all that the session stored, cancelling its agent.

        Raises:
            Forbidden: You lack the role `owner`.
        """
