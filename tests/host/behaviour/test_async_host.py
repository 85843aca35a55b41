"""`AsyncHost`: the same behaviour, on the caller's loop and without blocking it."""

import asyncio
import contextvars
import functools

import pytest

from tests.support.helpers import PATIENCE, Results, submit, texts
from turnkeeper import AsyncHost, Conflict, HostClosed, Inspector, Limits, QueueFull, RetryLater, Snapshot
from turnkeeper.testing import kill_actor


def on_a_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 2 * PATIENCE))

    return run


async def submit_each(chat, ids, **options):
    return [await chat.submit(id, id=id, **options) for id in ids]


@on_a_loop
async def test_the_queue_is_driven_with_await(store, puppet):
    async with AsyncHost(store, puppet.agent) as host:
        chat = host.session("chat")
        await submit_each(chat, "A")
        turn = await asyncio.to_thread(puppet.next_turn)
        await asyncio.to_thread(turn.take)
        await submit_each(chat, "BCDEF")
        await chat.send_now("F")
        assert await chat.move("D", "up")
        await chat.edit("B", "B2")
        await chat.cancel("E")
        with pytest.raises(Conflict):
            await chat.cancel("A")
        puppet.autoplay()
        await submit_each(chat, "G", when_busy="interrupt")
        assert (await chat.wait("C")).reply == "echo: C"
        assert (await chat.wait("A")).turn.status == "aborted"
        assert puppet.seen == ["A", "F", "G", "B2", "D", "C"]
        assert [info.status for info in await host.sessions()] == ["idle"]


@on_a_loop
async def test_agents_and_on_result_run_on_the_callers_loop_and_context(store):
    variable, seen = contextvars.ContextVar("variable"), []

    async def note(_):
        seen.append((asyncio.get_running_loop(), variable.get()))

    async def agent(turn):
        await note(await turn.take())

    variable.set("the application's")
    async with AsyncHost(store, agent, on_result=note) as host:
        await host.session("chat").submit("A")
    assert seen == [(asyncio.get_running_loop(), "the application's")] * 2


@on_a_loop
async def test_concurrent_submits_are_admitted_in_order_up_to_the_bound(store, agent, gate):
    async with AsyncHost(store, agent) as host:
        chat = host.session("chat")
        outcomes = await asyncio.gather(*[chat.submit(text) for text in "A123456789"], return_exceptions=True)
        assert isinstance(outcomes.pop(), QueueFull)
        gate.open()
        await chat.wait(outcomes[-1].id)
    assert agent.seen == list("A12345678")


@on_a_loop
async def test_a_queue_outlives_a_close_and_a_rate_limit(store, agent, gate):
    async with AsyncHost(store, agent, limits=Limits(grace=0)) as host:
        await submit_each(host.session("chat"), "ABC")
        await gate.areached(PATIENCE)
    agent.fail("B", RetryLater(after=0.01))
    async with AsyncHost(store, agent, on_result=(results := Results())) as host:
        chat = host.session("chat")
        assert (await chat.wait("A")).turn.status == "interrupted"
        assert (await chat.wait("C")).reply == "echo: C"
    assert (agent.seen, [result.reply for result in results]) == (["A", "B", "C"], ["echo: B", "echo: C"])


@on_a_loop
async def test_the_loop_runs_while_the_store_hangs(store, agent, core):
    host = await AsyncHost(store, agent, limits=Limits(call_timeout=PATIENCE)).__aenter__()
    chat = host.session("chat")
    stall = core.stall("before", "admission")
    calls = [asyncio.create_task(chat.submit("A"))]
    await asyncio.to_thread(stall.reached)
    calls += map(asyncio.create_task, (chat.snapshot(), chat.transcript(), host.sessions(), anext(chat.events())))
    calls.append(asyncio.create_task(host.close()))
    done, _ = await asyncio.wait([calls[0], calls[-1]], timeout=0.05)
    assert not done
    stall.release()
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert (outcomes[0].text, outcomes[-1]) == ("A", None)


@on_a_loop
async def test_a_cancelled_submit_is_whole_or_absent(store, agent, core):
    async with AsyncHost(store, agent) as host:
        chat = host.session("chat")
        await chat.pause()
        stall = core.stall("before", "admission")
        begun, unbegun = (asyncio.create_task(chat.submit(id, id=id)) for id in "BC")
        await asyncio.to_thread(stall.reached)
        for task in (begun, unbegun):
            task.cancel()
        await asyncio.wait([begun, unbegun])
        stall.release()
        assert texts((await chat.snapshot()).queue) == ["B"]
        await submit_each(chat, "BC")
        assert texts((await chat.snapshot()).queue) == ["B", "C"]


@on_a_loop
async def test_a_cancelled_wait_disturbs_neither_the_turn_nor_other_waits(store, agent, gate):
    async with AsyncHost(store, agent) as host:
        chat = host.session("chat")
        await submit_each(chat, "A")
        patient = asyncio.create_task(chat.wait("A"))
        for impatient in (asyncio.wait_for(chat.wait("A"), 0.01), chat.wait("A", timeout=0.01)):
            with pytest.raises(TimeoutError):
                await impatient
        gate.open()
        assert (await patient).reply == "echo: A"


@on_a_loop
async def test_cancelled_reads_lose_no_event(store, agent):
    async with AsyncHost(store, agent) as host:
        chat = host.session("chat")
        await chat.wait((await chat.submit("A")).id)
        view = Snapshot()
        async with chat.events() as events:
            await submit_each(chat, "BC")
            while "echo: C" not in texts(view.entries) or view.turn:
                reading = asyncio.ensure_future(anext(events))
                await asyncio.sleep(0)
                if not reading.cancel():
                    view = view.apply(reading.result())
                else:
                    await asyncio.wait([reading])
                    view = view.apply(await anext(events))
        assert view == await chat.snapshot()


@on_a_loop
async def test_a_stream_ends_with_its_host(store, agent):
    async with AsyncHost(store, agent) as host:
        events = host.session("chat").events()
        await anext(events)
        reading = asyncio.ensure_future(anext(events, "ended"))
    assert await reading == "ended"


@on_a_loop
async def test_an_agent_may_call_its_own_host(store, agent):
    async with AsyncHost(store, agent) as host:

        async def delegate(turn):
            other = host.session("other")
            turn.emit((await other.wait((await other.submit("B")).id)).reply + "; ")

        agent.on("A", delegate)
        chat = host.session("chat")
        assert (await chat.wait((await chat.submit("A")).id)).reply == "echo: B; echo: A"


@on_a_loop
async def test_a_close_leaves_no_task_on_the_loop(store, agent, gate):
    before = asyncio.all_tasks()
    async with AsyncHost(store, agent, on_result=Results(), limits=Limits(grace=0)) as host:
        await submit_each(host.session("chat"), "BA")
        await gate.areached(PATIENCE)
        kill_actor(host, "delivery", "other")
    assert asyncio.all_tasks() == before


@on_a_loop
async def test_a_task_that_is_cancelled_inside_the_block_closes_its_host(store, agent, gate):
    async def serve():
        async with AsyncHost(store, agent, limits=Limits(grace=0)) as host:
            chat = host.session("chat")
            await chat.wait((await chat.submit("A")).id)

    serving = asyncio.create_task(serve())
    await gate.areached(PATIENCE)
    serving.cancel()
    await asyncio.wait([serving])
    with Inspector(store) as inspector:
        assert inspector.snapshot("chat").last_turn.status == "interrupted"


@pytest.mark.parametrize("during", ["open", "close"])
@on_a_loop
async def test_a_cancelled_open_or_close_does_not_keep_the_store(store, agent, during):
    host = AsyncHost(store, agent)
    if during == "close":
        await host.__aenter__()
    task = asyncio.create_task(host.__aenter__() if during == "open" else host.close())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    async with AsyncHost(store, agent, limits=Limits(lock_timeout=PATIENCE)) as second:
        assert await second.sessions() == []


@on_a_loop
async def test_a_host_works_only_inside_its_block(store, agent):
    host = AsyncHost(store, agent)
    with pytest.raises(HostClosed, match="async with"):
        host.session("chat")
    async with host:
        chat = host.session("chat")
    with pytest.raises(HostClosed):
        await chat.submit("A")
    with pytest.raises(HostClosed, match="new one"):
        await host.__aenter__()


@on_a_loop
async def test_a_plain_host_works_inside_a_running_loop(idle):
    submit(idle, "A")
    assert idle.wait("A", PATIENCE).reply == "echo: A"
