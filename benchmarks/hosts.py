"""Turnkeeper as a contender, with its default settings."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial

from benchmarks.agents import answer
from benchmarks.suite import ROOT, Run, verify
from benchmarks.workload import PATIENCE, AsyncSubmit, Contender, Submit
from turnkeeper import AsyncHost, AsyncSession, Host, Sidecar


def sidecar(function: str) -> Sidecar:
    return Sidecar(f"benchmarks.agents:{function}", cwd=ROOT)


async def reply(chat: AsyncSession, text: str) -> str:
    result = await chat.wait((await chat.submit(text)).id, PATIENCE)
    verify(result.turn.status == "completed", f"the turn ended as {result.turn.status}: {result.turn.error}")
    return result.reply


def submitter(host: AsyncHost) -> AsyncSubmit:
    async def submit(session_id, text):
        session = host.session(session_id)
        message = await session.submit(text)

        async def wait():
            return (await session.wait(message.id, PATIENCE)).reply

        return wait

    return submit


@contextmanager
def sync_host(run: Run, agent=answer, **options) -> Iterator[Submit]:
    def submit(session_id, text):
        session = host.session(session_id)
        message = session.submit(text)
        return lambda: session.wait(message.id, PATIENCE).reply

    with Host(run.store, agent, **options) as host:
        yield submit


@asynccontextmanager
async def async_host(run: Run, agent=answer, **options) -> AsyncIterator[AsyncSubmit]:
    async with AsyncHost(run.store, agent, **options) as host:
        yield submitter(host)


HOSTS: dict[str, Contender] = {
    "Host": sync_host,
    "AsyncHost": async_host,
    "sidecar": partial(async_host, agent=sidecar("answer")),
    "core-process": partial(async_host, core="process"),
}
