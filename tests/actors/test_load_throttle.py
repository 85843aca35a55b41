"""A flood of new sessions waits in line, and is refused past a bound."""

import asyncio
import threading

from tests.support.waiting import PATIENCE
from turnkeeper import AsyncHost, Limits, Unavailable
from turnkeeper.actors.load_throttle import SESSIONS_PER_ROUND
from turnkeeper.actors.router import actor as router
from turnkeeper.models.store.batch import run_batch
from turnkeeper.testing import ScriptedAgent


def test_a_flood_is_bounded_and_what_was_accepted_runs_in_order(store, inject):
    store_works = threading.Event()
    store_works.set()
    agent, line, excess = ScriptedAgent(), 200, 50

    def held_up(connection, batch):
        assert store_works.wait(PATIENCE)
        return run_batch(connection, batch)

    async def main():
        async with AsyncHost(store, agent, limits=Limits(pending_sessions=line, call_timeout=PATIENCE)) as host:
            store_works.clear()
            chats = [host.session(f"chat-{number}") for number in range(SESSIONS_PER_ROUND + line + excess)]
            calls = [[asyncio.create_task(chat.submit(text)) for text in "AB"] for chat in chats]
            refused = await asyncio.gather(*(call for pair in calls[-excess:] for call in pair), return_exceptions=True)
            store_works.set()
            assert {type(outcome) for outcome in refused} == {Unavailable}
            for chat, pair in zip(chats[:-excess], calls, strict=False):
                _, b = await asyncio.gather(*pair)
                await chat.wait(b.id, PATIENCE)
                assert [entry.text for entry in await chat.transcript()] == ["A", "echo: A", "B", "echo: B"]
            assert len(await host.sessions(limit=1000)) == len(chats) - excess

    inject(run_batch=held_up)
    asyncio.run(main())


def test_a_stream_of_new_sessions_is_unloaded_and_one_in_use_is_not(spy, open_host, monkeypatch):
    monkeypatch.setattr(router, "LOADS_PER_SWEEP", 10)
    host = open_host(ScriptedAgent())
    host.session("regular").pause()
    actor = spy.loaded()["regular"]
    for number in range(100):
        host.session(f"passing-{number}").pause()
        host.session("regular").snapshot()
        assert len(spy.loaded()) < 40
    assert spy.loaded()["regular"] is actor
