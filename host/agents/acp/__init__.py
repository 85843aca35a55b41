"""Puts any Agent Client Protocol agent behind a host: `Host("agent.db", adapt(["opencode", "acp"]))`."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from turnkeeper.agents.toolkit.extras import needs_extra

with needs_extra("acp"):
    import acp

from turnkeeper.agents.acp import _prompts as prompts
from turnkeeper.agents.acp._client import AgentClient, refusal
from turnkeeper.agents.acp._exchange import Exchange
from turnkeeper.agents.acp._process import Options, SupervisedAgent
from turnkeeper.agents.acp._recorder import Recorder
from turnkeeper.agents.acp._session import AgentSession
from turnkeeper.agents.toolkit.wording import APPROVED, SUMMARIZE
from turnkeeper.models.checks import check_seconds, check_type
from turnkeeper.models.errors import InvalidArgument, TurnStopped, Unavailable, Unsupported
from turnkeeper.models.limits import RestartPolicy
from turnkeeper.models.records import ChildStatus, Entry
from turnkeeper.runtime.sidecar import Sidecar, StrPath
from turnkeeper.runtime.turn import Turn
from turnkeeper.supervision.process import Diagnose, OnStderr, Program

__all__ = ["AcpAgent", "adapt"]

_INHERITED = ("LANG", "LC_", "TMPDIR", "TZ", "XDG_")


def adapt(
    command: Sequence[StrPath],
    *,
    env: Mapping[str, str | None] | None = None,
    cwd: StrPath | None = None,
    on_stderr: OnStderr | None = None,
    diagnose: Diagnose | None = None,
    memory_limit: int | None = None,
    restart: RestartPolicy = RestartPolicy(),
    start_timeout: float = 60.0,
    cancel_timeout: float = 30.0,
) -> "AcpAgent":
    """An agent that runs `command`, without a shell, and speaks ACP to it. One process serves all sessions.

    The process inherits only the basics, such as `HOME` and `PATH`, so give it its keys in `env`. It works
    in `cwd` unless a session has a project. It is killed if it ignores a cancel for `cancel_timeout` seconds.
    """
    check_type("command", command, Sequence)
    check_type("restart", restart, RestartPolicy)
    check_seconds("cancel_timeout", cancel_timeout, positive=True)
    child = Sidecar(
        command=command,
        env=env,
        cwd=cwd,
        on_stderr=on_stderr,
        diagnose=diagnose,
        memory_limit=memory_limit,
        start_timeout=start_timeout,
    )
    # A model runs commands in this process, so the host's secrets stay out unless they are handed over.
    basics = acp.default_environment().keys() | {name for name in os.environ if name.startswith(_INHERITED)}
    program = child.program(frozenset(os.environ.keys() - basics - child.env.keys()), "the ACP agent")
    folder = child.cwd or os.getcwd()
    _check_found(program, folder)
    return AcpAgent(Options(program, restart, start_timeout, cancel_timeout), folder)


def _check_found(program: Program, folder: str) -> None:
    """The process starts with the first turn, but a slip of the pen should show at once."""
    name = program.command[0]
    if not os.path.isdir(folder):
        raise InvalidArgument(f"cwd must be a folder, and {folder!r} is not")
    if not shutil.which(os.path.join(folder, name) if os.sep in name else name, path=program.env.get("PATH")):
        raise InvalidArgument(f"the ACP agent's program {name!r} was not found; install it, or give its full path")


class AcpAgent:
    """What `adapt` returns. It serves one host at a time, and can serve another once that one is closed."""

    def __init__(self, options: Options, cwd: str) -> None:
        self._options = options
        self._cwd = cwd
        self._supervised: SupervisedAgent | None = None

    async def __call__(self, turn: Turn) -> None:
        turn.steerable = False
        history = await turn.history()
        async with AsyncExitStack() as claim:
            async with _unless_stopped(turn):
                client, session = await self._prepare(turn, history, claim)
            try:
                await _converse(turn, history, client, session)
            except (acp.RequestError, ConnectionError) as error:
                raise await refusal(client.transport, error) from None

    def status(self) -> ChildStatus | None:
        """The health of the process, or `None` if no turn has needed it. Safe from any thread."""
        supervised = self._supervised
        return supervised.status() if supervised else None

    async def aclose(self) -> None:
        """End the process and all that it started. A host calls this when it closes."""
        supervised = self._supervised
        if supervised and supervised.loop is asyncio.get_running_loop():
            self._supervised = None
            await supervised.close()

    async def _prepare(
        self, turn: Turn, history: list[Entry], claim: AsyncExitStack
    ) -> tuple[AgentClient, AgentSession]:
        """Do all that can be done before `take`, so that a failure here costs no message."""
        self._supervised = supervised = self._supervised or SupervisedAgent(self._options)
        if supervised.loop is not asyncio.get_running_loop():
            raise Unsupported("this ACP agent serves another host; call adapt() once for each")
        launch = turn.launch
        models = [f"{launch.provider}/{launch.model}", launch.model] if launch.model else []
        while True:
            client = await supervised.client(turn.id)
            try:
                session = await client.claim(history, launch.project or self._cwd)
                claim.callback(session.release)
                await session.choose("mode", ["plan"] if _planning(turn) else [])
                await session.choose("model", models)
            except (acp.RequestError, ConnectionError) as error:
                failure = await refusal(client.transport, error)
                if client.transport.alive:
                    raise failure from None
            if client.transport.alive:
                return client, session


async def _converse(turn: Turn, history: list[Entry], client: AgentClient, session: AgentSession) -> None:
    turn.steerable = client.steers
    session.turn_ids.add(turn.id)
    again = turn.inputs
    fresh = await turn.take(data=session.link.as_data())

    prompt = prompts.recap(history) if session.blank else []
    if turn.kind == "compact":
        if not history:
            return
        prompt.append(prompts.text(SUMMARIZE))
    if turn.plan:
        prompt += [prompts.text(APPROVED), prompts.text(turn.plan)]
    if again:
        prompt.append(prompts.text(prompts.AGAIN))
    prompt += prompts.blocks([*again, *fresh], client.accepts)

    recorder = Recorder(turn, session.link)
    await Exchange(turn, client, session, recorder).run(prompt)
    if turn.kind == "compact":
        if not await recorder.record_text("summary"):
            raise Unavailable("the ACP agent gave no summary, so nothing was compacted")
        return
    await recorder.record_text()
    if _planning(turn) and recorder.reply.strip():
        await turn.propose(recorder.reply)


def _planning(turn: Turn) -> bool:
    return turn.mode == "plan" and turn.kind == "prompt"


@asynccontextmanager
async def _unless_stopped(turn: Turn) -> AsyncIterator[None]:
    """Cancel the block, and raise `TurnStopped`, if the turn is stopped meanwhile."""

    async def expire() -> None:
        await turn.stopped()
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(expire())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        raise TurnStopped(f"turn {turn.id} was stopped") from None
