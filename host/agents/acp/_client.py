"""The client's end of one connection to an ACP agent: what the agent can do, and which sessions it has open."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import acp
from acp import schema
from acp.utils import validate_model
from msgspec.structs import replace

from turnkeeper.agents.acp import bounds
from turnkeeper.agents.acp._choices import Needs
from turnkeeper.agents.acp._keys import key_logins
from turnkeeper.agents.acp._link import Link, latest_linked
from turnkeeper.agents.acp._options import Options
from turnkeeper.agents.acp._rpc import Json, Rpc, dig
from turnkeeper.agents.acp._session import AgentSession
from turnkeeper.agents.acp._transport import LineTransport
from turnkeeper.models.errors import Unavailable, Unsupported
from turnkeeper.models.log import log_failure
from turnkeeper.models.records import Entry

AUTH_REQUIRED = acp.RequestError.auth_required().code


class Unanswered(Unavailable):
    """The agent did not answer a call in time."""


class AgentClient:
    """Lives on the agents' loop."""

    def __init__(self, transport: LineTransport, options: Options) -> None:
        self.transport = transport
        self.steers = False
        self.accepts = schema.PromptCapabilities()
        self._can_load = self._can_resume = self._can_close = False
        self._options = options
        self._logins: list[str] = []
        self._logging_in = asyncio.Lock()
        self._sessions: dict[str, AgentSession] = {}
        """The least recently used comes first."""
        self._closing: asyncio.Task[None] | None = None
        transport.on_update = self._session_update
        self._rpc = Rpc(transport, self._permit)

    async def initialize(self) -> None:
        about = {"name": "turnkeeper", "version": version("turnkeeper")}
        raw = await self._rpc.call(
            "initialize", protocolVersion=acp.PROTOCOL_VERSION, clientCapabilities={}, clientInfo=about
        )
        answer = validate_model(raw, schema.InitializeResponse)
        if answer.protocol_version != acp.PROTOCOL_VERSION:
            raise Unsupported(f"the agent speaks version {answer.protocol_version} of ACP, not {acp.PROTOCOL_VERSION}")
        can = answer.agent_capabilities or schema.AgentCapabilities()
        sessions = can.session_capabilities or schema.SessionCapabilities()
        self.accepts = can.prompt_capabilities or self.accepts
        self._can_load = bool(can.load_session)
        self._can_resume = sessions.resume is not None
        self._can_close = sessions.close is not None
        self.steers = dig(raw, "_meta", "steering", "supported") is True
        named = self._options.auth_method
        self._logins = [named] if named else key_logins(raw.get("authMethods"), self._options.has_key)

    async def close(self) -> None:
        await self._rpc.close()

    async def failure(self, error: Exception) -> BaseException:
        """The error to show for a call that failed with `error`."""
        if isinstance(error, ConnectionError):
            return await self.transport.end("broke the connection")
        if not isinstance(error, acp.RequestError):
            return error
        details = f" ({error.data})" if error.data else ""
        advice = "; log in with its own command, or give it a key in `env`" if error.code == AUTH_REQUIRED else ""
        return Unavailable(self._options.secrets.redact(f"the ACP agent answered: {error}{details}{advice}"))

    async def log_in(self) -> bool:
        """Whether the agent accepted one of the ways to log in that need no person."""
        async with self._logging_in:
            for method in self._logins:
                with suppress(acp.RequestError):
                    await self._call("authenticate", methodId=method)
                    return True
        return False

    async def claim_new(self, cwd: str, superseded: int) -> AgentSession:
        """A new session. Release it."""
        answer = await self._open("session/new", cwd=cwd)
        session = self._add(Link(validate_model(answer, schema.NewSessionResponse).session_id, cwd))
        session.choices.note(answer)
        session.link = replace(session.link, defaults=session.choices.current(), superseded=superseded)
        await session.claim()
        return self._used(session)

    async def claim_earlier(self, link: Link, history: Sequence[Entry]) -> AgentSession | None:
        """The session of `link`, if the agent still has it. Release it."""
        latest = latest_linked(history)
        turn_id = latest.turn_id if latest else None
        session = self._sessions.get(link.session_id)
        # An agent that keeps no sessions may give a dead process's id to another conversation.
        if not (self._can_load or self._can_resume or (session and turn_id in session.turn_ids)):
            return None
        session = session or self._add(link)
        await session.claim()
        ready = False
        try:
            ready = not session.unusable and (turn_id in session.turn_ids or await self._load(session, link, history))
        finally:
            if not ready:
                session.release()
        return self._used(session) if ready else None

    async def configure(self, session: AgentSession, needs: Needs) -> None:
        """Set the session's model and mode."""

        async def apply() -> None:
            for subject, value in session.choices.changes(needs, session.link.defaults):
                choice = session.choices.by_subject[subject]
                choice.current = ""  # unknown until the agent answers
                answer = await self._call(choice.method, sessionId=session.id, **choice.params(value))
                choice.current = value
                session.choices.note(answer)

        await session.request(apply())

    async def _call(self, method: str, **params: Any) -> Json:
        """A call that involves no model, and so has no reason to take long."""
        seconds = self._options.start_timeout
        try:
            async with asyncio.timeout(seconds):
                return await self._rpc.call(method, **params)
        except TimeoutError:
            problem = f"did not answer `{method}` within {seconds:g} s"
            if method == "session/new" and not any(session.wanted for session in self._sessions.values()):
                self.transport.kill(problem)  # it serves nobody, and another may do better
            raise Unanswered(f"the ACP agent {problem}; resume the session to try again") from None

    async def _open(self, method: str, **params: Any) -> Json:
        try:
            return await self._call(method, mcpServers=[], **params)
        except acp.RequestError as error:
            if error.code != AUTH_REQUIRED or not await self.log_in():
                raise
        return await self._call(method, mcpServers=[], **params)

    async def _load(self, session: AgentSession, link: Link, history: Sequence[Entry]) -> bool:
        method = "session/load" if self._can_load else "session/resume"
        session.link, session.loading = link, True
        try:
            answer = await session.request(self._open(method, sessionId=session.id, cwd=link.cwd))
        except acp.RequestError as error:
            if error.code == AUTH_REQUIRED:
                raise
            log_failure("the ACP agent could not load a session, so a new one is given the transcript", error)
            return False
        finally:
            session.loading = False
        session.choices.note(answer)
        # With no replay and no reply from it, a crash may have come between the proof and its first prompt.
        replies = (Link.of(entry) for entry in history if entry.role == "assistant")
        if any(each and each.session_id == session.id for each in replies):
            session.blank = False
        return True

    def _add(self, link: Link) -> AgentSession:
        seconds = self._options.cancel_timeout
        reason = f"was killed because it ignored a cancel for {seconds:g} s"
        session = AgentSession(self._rpc, link, seconds, lambda: self.transport.kill(reason))
        self._sessions[session.id] = session
        return session

    def _used(self, session: AgentSession) -> AgentSession:
        self._sessions.pop(session.id, None)
        self._sessions[session.id] = session
        if self._can_close and (self._can_load or self._can_resume) and (not self._closing or self._closing.done()):
            self._closing = asyncio.create_task(self._close_spare())
        return session

    async def _close_spare(self) -> None:
        for session in list(self._sessions.values())[: -bounds.OPEN_SESSIONS]:
            if session.wanted:
                continue
            await session.claim()
            session.turn_ids.clear()
            try:
                with suppress(acp.RequestError, ConnectionError, Unanswered):
                    await self._call("session/close", sessionId=session.id)
            finally:
                session.release()
            if not session.wanted:
                del self._sessions[session.id]

    async def _permit(self, request: schema.RequestPermissionRequest) -> str | None:
        session = self._sessions.get(request.session_id)
        return (
            await session.listener.permit(request.tool_call, request.options) if session and session.listener else None
        )

    def _session_update(self, notification: schema.SessionNotification) -> None:
        if session := self._sessions.get(notification.session_id):
            session.update(notification.update)
