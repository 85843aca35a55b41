"""One start of a turn: a session of the agent is made ready, the input is sent, and the outcome is stored."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import acp

from turnkeeper.agents.acp import _prompts as prompts
from turnkeeper.agents.acp._choices import Needs, planning
from turnkeeper.agents.acp._client import AUTH_REQUIRED, AgentClient, Unanswered
from turnkeeper.agents.acp._exchange import Exchange
from turnkeeper.agents.acp._failures import as_provider_error
from turnkeeper.agents.acp._link import Link, link_to_follow
from turnkeeper.agents.acp._options import Options
from turnkeeper.agents.acp._process import SupervisedAgent
from turnkeeper.agents.acp._prompts import Block, Prompter
from turnkeeper.agents.acp._recap import Recap
from turnkeeper.agents.acp._recorder import Recorder
from turnkeeper.agents.acp._session import AgentSession
from turnkeeper.agents.toolkit import classify
from turnkeeper.agents.toolkit.failures import backoff
from turnkeeper.agents.toolkit.summary import is_useful
from turnkeeper.models.errors import RetryLater, TurnStopped, Unavailable
from turnkeeper.models.log import log_failure
from turnkeeper.models.records import Entry
from turnkeeper.runtime.turn import Turn


class Poisoned(Exception):
    """The model refuses what the agent's session holds. ACP cannot mend a session, so a new one takes over."""

    def __init__(self, recap: Recap) -> None:
        self.recap = recap


class TurnRun:
    def __init__(self, turn: Turn, agent: SupervisedAgent, options: Options) -> None:
        self._turn = turn
        self._agent = agent
        self._options = options
        self._cwd = turn.launch.project or options.cwd
        self._history: list[Entry] = []
        self._recap: Recap | None = None
        """What the present session was told, if it was new."""
        self._replacement: Recap | None = None
        """What a new session is to be told, once the model has refused one."""

    async def run(self) -> None:
        turn = self._turn
        turn.steerable = False
        while True:
            self._history = await turn.history()
            link = None if self._replacement else link_to_follow(turn, self._history, self._cwd)
            async with AsyncExitStack() as claim:
                async with _unless_stopped(turn):
                    client, session = await self._prepare(link, claim)
                try:
                    return await self._converse(client, session)
                except Poisoned as poisoned:
                    self._replacement = poisoned.recap

    async def _prepare(self, link: Link | None, claim: AsyncExitStack) -> tuple[AgentClient, AgentSession]:
        """Do all that can be done before `take`, so that a failure here costs no message."""
        while True:
            client = await self._agent.client(self._turn.id)
            try:
                session = await self._claim(client, link)
                claim.callback(session.release)
                await client.configure(session, Needs.of(self._turn, self._options.asking_mode))
            except (acp.RequestError, ConnectionError) as error:
                failure = await client.failure(error)
                if client.transport.alive:
                    raise failure from None
            if client.transport.alive:
                return client, session

    async def _claim(self, client: AgentClient, link: Link | None) -> AgentSession:
        if link and link.session_id not in self._agent.unloadable:
            try:
                if session := await client.claim_earlier(link, self._history):
                    return session
            except Unanswered as error:
                log_failure(
                    "the ACP agent hung on loading a session, so a new one is given the transcript",
                    error,
                    session_id=self._turn.session_id,
                )
                self._agent.unloadable.add(link.session_id)
        return await client.claim_new(self._cwd, self._turn.superseded)

    async def _converse(self, client: AgentClient, session: AgentSession) -> None:
        turn = self._turn
        prompter = Prompter(turn, session, self._history, client.accepts)
        recorder = Recorder(turn, session, self._history, self._options.secrets)
        turn.steerable = client.steers
        session.turn_ids.add(turn.id)
        self._recap = (self._replacement or Recap()) if session.blank else None
        prompt = await prompter.opening(self._recap)
        if turn.kind == "compact" and not self._history:
            return

        async def exchange(prompt: list[Block]) -> Exchange:
            made = Exchange(turn, session, recorder, prompter, self._options.cancel_timeout)
            await made.run(prompt)
            return made

        session.blank = False
        try:
            last = await exchange(prompt)
            if last.ending == "max_tokens" and not recorder.heard and (shorter := self._shorter(prompter)):
                raise Poisoned(shorter)  # that is how Gemini says that the window is full
            if planning(turn) and not last.approvals.plan and (last.ending == "denied" or last.approvals.plan == ""):
                await recorder.record_text()
                last = await exchange([prompts.text(prompts.STATE_PLAN)])
        except acp.RequestError as error:
            # An agent may drop a prompt that failed, and the recap with it.
            session.blank = prompter.recapped and not recorder.called_tools
            raise await self._consequence(error, client, recorder, prompter) from None
        except ConnectionError as error:
            raise await client.failure(error) from None
        except TurnStopped:
            await recorder.finish(partial=True)
            raise
        except Unavailable as error:
            await recorder.fail(str(error))
            raise
        await (self._summarize(last, recorder, prompter) if turn.kind == "compact" else self._reply(last, recorder))

    async def _reply(self, last: Exchange, recorder: Recorder) -> None:
        cut = last.ending in ("max_tokens", "refusal")
        await recorder.finish(partial=cut, always=cut, notice=self._replacement.notice() if self._replacement else "")
        plan = last.approvals.plan or (recorder.reply if last.ending == "end_turn" else "")
        if planning(self._turn) and plan.strip():
            await self._turn.propose(recorder.safe(plan))

    async def _summarize(self, last: Exchange, recorder: Recorder, prompter: Prompter) -> None:
        summary = recorder.pop_text()
        if last.ending != "end_turn" or not is_useful(summary):
            raise Unavailable("the ACP agent gave no summary that is of use, so nothing was compacted")
        await recorder.abandon_calls()
        await self._turn.record("summary", summary, data=prompter.summary_data(), usage=recorder.pop_usage())

    async def _consequence(
        self, error: acp.RequestError, client: AgentClient, recorder: Recorder, prompter: Prompter
    ) -> BaseException:
        """What to raise for a prompt that the agent answered with an error."""
        shown, cause = await client.failure(error), as_provider_error(error)
        failure = classify(cause)
        if failure.passes:
            return backoff(failure, shown, self._turn.starts)
        if error.code == AUTH_REQUIRED and self._turn.starts == 1 and await client.log_in():
            return RetryLater(0, "the ACP agent had to log in first")
        await recorder.fail(str(shown))
        # An error that tells nothing is blamed on the session once it has ended two turns in a row.
        suspect = cause.status_code is None and prompter.follows_a_failure and not recorder.called_tools
        if failure.kind == "overflow":
            recap = self._shorter(prompter)
        elif failure.kind != "fatal":
            recap = self._safer(prompter)
        else:
            recap = Recap() if suspect and self._recap is None else None
        if recap is None:
            return shown
        log_failure(
            "the model refused a session of the ACP agent, so a new one is given the transcript",
            shown,
            session_id=self._turn.session_id,
        )
        await recorder.abandon_calls()
        return Poisoned(recap)

    def _shorter(self, prompter: Prompter) -> Recap | None:
        if not prompter.has_past:
            return None
        return self._recap.shorter() if self._recap else Recap()

    def _safer(self, prompter: Prompter) -> Recap | None:
        attached = any(message.draft.attachments for message in self._turn.inputs)
        if not (prompter.has_past or attached):
            return None
        return self._recap.safer(attached) if self._recap else Recap()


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
