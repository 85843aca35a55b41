"""What the chat shows of a conversation, and how its past is changed."""

import asyncio
from datetime import datetime

import pytest

from tests.host.console.screen import opened
from turnkeeper import Usage
from turnkeeper.console.agents.tour import Tour
from turnkeeper.testing import Gate, ScriptedAgent

pytestmark = pytest.mark.anyio


async def said(screen, *texts):
    for text in texts:
        await screen.send(text)
        await screen.shows(f"echo: {text}", "f5 Regenerate")


async def history(screen):
    return [entry.text for entry in await screen.chat.transcript()]


async def test_parts_stream_beside_the_reply_and_give_way_to_their_entries(store):
    gates = [Gate(), Gate()]

    async def agent(turn):
        await turn.take()
        turn.emit("Let me see. " * 12 + "Found it.", kind="reasoning")
        turn.emit("I will **look**")
        turn.emit('{"pa', kind="tool_input", call_id="1")
        await gates[0].wait()
        await turn.record("assistant", "I will **look**.", usage=Usage(1200, 30, 1000, 0.25))
        await turn.record("tool_call", "read", data={"path": "a"}, call_id="1", usage=Usage(1, 2))
        turn.emit("10%\r20%\r", kind="progress", call_id="1")
        await gates[1].wait()
        await turn.record("tool_result", "".join(f"line {n}\n" for n in range(8)), call_id="1")

    async with opened(store, agent, size=(80, 40)) as screen:
        await screen.send("go")
        await screen.shows("think  Let me see.", "Found it.", "agent  I will look▍", 'tool   {"pa')
        gates[0].open()
        await screen.shows("…    20%", "This turn: 1,201 tokens in (1,000 cached), 32 out, cost 0.2500")
        assert "10%" not in screen.text and "Found it." not in screen.text and screen.text.count("tool  ") == 1
        gates[1].open()
        await screen.shows("Last turn: 1,201", "line 5", "F3 shows all")
        assert "20%" not in screen.text and "line 6" not in screen.text
        await screen.press("f3")
        await screen.shows("Found it.", "line 7", "1,200 tokens in")


async def test_the_tour_shows_a_diff_a_reason_markdown_and_a_partial_reply(store):
    async with opened(store, Tour(pace=0)) as screen:
        await screen.send("tool")
        await screen.shows("-The queue is kept in memory.", "+The queue survives a crash.")
        await screen.click("Or say why not")
        await screen.press("enter", *"too bold", "enter")
        await screen.shows('Your reason: "too bold"')
        await screen.send("markdown")
        await screen.shows("• steer joins the running turn", "Enter  │ queue", "link (https://example.com)")
        await screen.send("limit")
        await screen.shows("(cut short)", "idle")


async def test_regenerate_replaces_the_reply_each_time(store):
    numbers = iter(range(3))

    async def agent(turn):
        await turn.take()
        turn.emit(f"reply {next(numbers)}")

    async with opened(store, agent) as screen:
        await screen.send("go")
        for number in range(2):
            await screen.shows(f"reply {number}", "f5 Regenerate")
            await screen.press("f5")
        await screen.shows("reply 2", "idle")
        assert screen.text.count("reply") == screen.text.count("you    go") == 1
        assert await history(screen) == ["go", "reply 2"]


async def test_an_earlier_message_is_edited_and_sent_again(store):
    async with opened(store, ScriptedAgent()) as screen:
        await said(screen, "one", "two", "three")
        await screen.press("f4", "f4")
        await screen.shows("│ two", "Enter replaces this message")
        await screen.press("!", "f4")
        await screen.shows("Send or clear")
        await screen.press("enter")
        await screen.shows("echo: two!", "idle")
        assert "three" not in screen.text and "Enter replaces" not in screen.text
        assert await history(screen) == ["one", "echo: one", "two!", "echo: two!"]


async def test_a_cancelled_edit_keeps_the_past_and_what_was_typed(store):
    async with opened(store, ScriptedAgent()) as screen:
        await said(screen, "one")
        await screen.press("f4", "escape")
        assert screen.composer.text == ""
        await screen.press("f4", "!", "escape", "enter")
        await screen.shows("echo: one!")
        assert await history(screen) == ["one", "echo: one", "one!", "echo: one!"]


async def test_a_refused_edit_is_still_an_edit(store):
    agent = ScriptedAgent()
    gate = agent.hold("elsewhere")
    async with opened(store, agent) as screen:
        await said(screen, "one")
        await screen.press("f4", "!")
        await screen.chat.submit("elsewhere")
        await screen.press("enter")
        await screen.shows("only an idle session", "│ one!", "Enter replaces")
        gate.open()
        await screen.shows("f5 Regenerate")
        await screen.press("enter")
        await screen.shows("echo: one!")
        assert await history(screen) == ["one!", "echo: one!"]


async def test_a_message_that_its_turn_missed_moves_to_the_end(store):
    async def agent(turn):
        if [message.text for message in await turn.take()] != ["first"]:
            return turn.emit("second reply")
        await turn.steered()
        taking = asyncio.ensure_future(turn.take())
        await asyncio.sleep(0)
        taking.cancel()
        await turn.record("assistant", "first reply")
        return await gate.wait()

    gate = Gate()
    async with opened(store, agent) as screen:
        await screen.send("first")
        await screen.shows("you    first")
        await screen.press(*"missed", "ctrl+s")
        await screen.shows("you    missed", "first reply")
        assert screen.text.index("missed") < screen.text.index("first reply")
        gate.open()
        await screen.shows("second reply")
        assert screen.text.count("missed") == 1 and screen.text.index("missed") > screen.text.index("first reply")


async def test_the_picker_lists_titles_newest_first_and_a_given_title_stays(store):
    async with opened(store, ScriptedAgent()) as screen:
        await screen.host.session("named").configure(title="[b]Given[/]")
        await screen.send("What is\n a queue?", "And more")
        await screen.until(lambda: "What is a queue?" in screen.text.splitlines()[0])
        await screen.shows("echo: And more", "idle")
        await screen.press("ctrl+o", *"named", "enter", *"hello", "enter")
        await screen.shows("echo: hello", "idle")
        await screen.press("ctrl+o")
        await screen.shows("named, idle, just now", "What is a queue?")
        assert screen.text.rindex("[b]Given[/]") < screen.text.index("named, idle") < screen.text.index("What is a")


async def test_scheduled_messages_and_a_debounce_are_explained(store):
    async with opened(store, ScriptedAgent()) as screen:
        await screen.chat.submit("far off", at=datetime(2999, 1, 2, 3, 4).astimezone())
        await screen.chat.submit("soon", delay=600)
        await screen.has_rows("soon", "far off")
        await screen.shows("Due on 2999-01-02 at 03:04", "Queue: 0, and 2 for later")
        assert screen.enabled("soon") == {"send_now", "remove"}
        await screen.click("Send now", on="soon")
        await screen.shows("echo: soon", "f5 Regenerate")
        await screen.click("Remove", on="far off")
        await screen.has_rows()
        await screen.chat.submit("and", when_busy="collect", debounce=600)
        await screen.shows("in case more messages follow. It starts")
