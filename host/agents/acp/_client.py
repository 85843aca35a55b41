"""The client's end of one connection to an ACP agent: what the agent can do, and which sessions it has open."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, cast

import acp
from acp import schema
from msgspec.structs import replace

from turnkeeper.agents.acp._session import AgentSession, Link, Opened
from turnkeeper.agents.acp._transport import LineTransport
from turnkeeper.models.errors import Unavailable, Unsupported
from turnkeeper.models.log import log_failure
from turnkeeper.models.records import Entry

# Some agents keep a process for each open session.
OPEN_SESSIONS = 16
AUTH_REQUIRED = acp.RequestError.auth_required().code


async def refusal(transport: LineTransport, error: Exception) -> BaseException:
    """The error to show for a request that failed with `error`."""
    if isinstance(error, ConnectionError):
        return await transport.end("broke the connection")
    if not isinstance(error, acp.RequestError):
        return error
    details = f" ({error.data})" if error.data else ""
    advice = "; log in with its own command, or give it a key in `env`" if error.code == AUTH_REQUIRED else ""
    return Unavailable(f"the ACP agent answered: {error}{details}{advice}")


class AgentClient:
    """Lives on the agents' loop."""

    def __init__(self, transport: LineTransport, cancel_timeout: float) -> None:
        self.transport = transport
        self.steers = False
        self.accepts = schema.PromptCapabilities()
        self._can_load = self._can_resume = self._can_close = False
        self._cancel_timeout = cancel_timeout
        self._sessions: dict[str, AgentSession] = {}
        """The least recently used comes first."""
        self._closing: asyncio.Task[None] | None = None
        transport.on_update = self._session_update
        # The SDK answers "method not found" for the files and terminals that this client does not offer.
        self._rpc = acp.connect_to_agent(cast(acp.Client, self), transport)

    async def initialize(self) -> None:
        about = schema.Implementation(name="turnkeeper", version=version("turnkeeper"))
        answer = await self._rpc.initialize(acp.PROTOCOL_VERSION, client_info=about)
        if answer.protocol_version != acp.PROTOCOL_VERSION:
            raise Unsupported(f"the agent speaks version {answer.protocol_version} of ACP, not {acp.PROTOCOL_VERSION}")
        can = answer.agent_capabilities or schema.AgentCapabilities()
        sessions = can.session_capabilities or schema.SessionCapabilities()
        self.accepts = can.prompt_capabilities or self.accepts
        self._can_load = bool(can.load_session)
        self._can_resume = sessions.resume is not None
        self._can_close = sessions.close is not None
        steering = (answer.field_meta or {}).get("steering")
        self.steers = isinstance(steering, dict) and steering.get("supported") is True

    async def close(self) -> None:
        await self._rpc.close()

    async def claim(self, history: Sequence[Entry], cwd: str) -> AgentSession:
        """The session that `history` last went to if the agent still has it, or else a new one. Release it."""
        latest = next((entry for entry in reversed(history) if entry.role == "user" or Link.of(entry)), None)
        link = Link.of(latest) if latest else None
        session = None
        if latest and link and link.cwd == cwd:
            session = await self._claim_earlier(link, latest, history)
        session = session or await self._claim_new(cwd)
        self._sessions.pop(session.id, None)
        self._sessions[session.id] = session
        if self._can_close and (self._can_load or self._can_resume) and (not self._closing or self._closing.done()):
            self._closing = asyncio.create_task(self._close_spare())
        return session

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        session = self._sessions.get(session_id)
        chosen = await session.listener.permit(tool_call, options) if session and session.listener else None
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def _session_update(self, notification: schema.SessionNotification) -> None:
        if session := self._sessions.get(notification.session_id):
            session.update(notification.update)

    async def _claim_new(self, cwd: str) -> AgentSession:
        answer = await self._rpc.new_session(cwd)
        session = self._add(Link(answer.session_id, cwd))
        session.link = replace(session.link, defaults=session.opened(answer))
        await session.claim()
        return session

    async def _claim_earlier(self, link: Link, latest: Entry, history: Sequence[Entry]) -> AgentSession | None:
        session = self._sessions.get(link.session_id)
        # An agent that keeps no sessions may give a dead process's id to another conversation.
        if not (self._can_load or self._can_resume or (session and latest.turn_id in session.turn_ids)):
            return None
        session = session or self._add(link)
        await session.claim()
        ready = False
        try:
            ready = not session.unusable and (latest.turn_id in session.turn_ids or await self._load(session, history))
        finally:
            if not ready:
                session.release()
        return session if ready else None

    async def _load(self, session: AgentSession, history: Sequence[Entry]) -> bool:
        link, rpc = session.link, self._rpc
        try:
            answer: Opened = await session.request(
                rpc.load_session(link.cwd, session.id) if self._can_load else rpc.resume_session(session.id, link.cwd)
            )
        except acp.RequestError as error:
            if error.code == AUTH_REQUIRED:
                raise
            log_failure("the ACP agent could not load a session, so a new one is given the transcript", error)
            return False
        session.opened(answer)
        # With no replay and no reply from it, a crash may have come between the proof and its first prompt.
        if any(entry.role == "assistant" and Link.of(entry) == link for entry in history):
            session.blank = False
        return True

    def _add(self, link: Link) -> AgentSession:
        reason = f"was killed because it ignored a cancel for {self._cancel_timeout:g} s"
        session = AgentSession(self._rpc, link, self._cancel_timeout, lambda: self.transport.kill(reason))
        self._sessions[session.id] = session
        return session

    async def _close_spare(self) -> None:
        for session in list(self._sessions.values())[:-OPEN_SESSIONS]:
            if session.wanted:
                continue
            await session.claim()
            session.turn_ids.clear()
            try:
                with suppress(acp.RequestError, ConnectionError):
                    await self._rpc.close_session(session.id)
            finally:
                session.release()
            if not session.wanted:
                del self._sessions[session.id]
