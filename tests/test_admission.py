"""A flood of new sessions waits in line, and is refused past a bound."""

import asyncio
import threading

from tests.support.waiting import PATIENCE
from turnkeeper import AsyncHost, Limits, Unavailable
from turnkeeper.actors import core, router
from turnkeeper.actors.admission import SESSIONS_PER_ROUND
from turnkeeper.testing import ScriptedAgent


def test_a_flood_is_bounded_and_what_was_accepted_runs_in_order(store, monkeypatch):
    real, store_works = core.run_batch, threading.Event()
    agent, line, excess = ScriptedAgent(), 200, 50

    def held_up(connection, batch):
        assert store_works.wait(PATIENCE)
        return real(connection, batch)

    async def main():
        async with AsyncHost(store, agent, limits=Limits(pending_sessions=line, call_timeout=PATIENCE)) as host:
            monkeypatch.setattr(core, "run_batch", held_up)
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

    asyncio.run(main())


def test_a_stream_of_new_sessions_is_unloaded_and_one_in_use_is_not(open_host, monkeypatch):
    monkeypatch.setattr(router, "LOADS_PER_SWEEP", 10)
    host = open_host(ScriptedAgent())
    loaded = host._inner._engine.system.router.sessions
    host.session("regular").pause()
    actor = loaded["regular"]
    for number in range(100):
        host.session(f"passing-{number}").pause()
        host.session("regular").snapshot()
        assert len(loaded) < 40
    assert loaded["regular"] is actor
