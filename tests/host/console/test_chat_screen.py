"""All of the chat screen but its queue, at 80x24."""

import asyncio
import re
import runpy
from pathlib import Path

import pytest
from textual.events import MouseScrollUp

from tests.host.console.command import HOSTILE
from tests.host.console.screen import deaf_agent, opened, until
from turnkeeper import Attachment, Draft, Question, RestartPolicy
from turnkeeper.console.agents.tour import Tour
from turnkeeper.console.chat import app, paragraphs, transcript
from turnkeeper.testing import ScriptedAgent, kill_actor

pytestmark = pytest.mark.anyio


async def test_the_tour_asks_for_approvals(store):
    async with opened(store, Tour(pace=0)) as screen:
        await screen.send("tool")
        await screen.shows("Allow this tool call?", 'path: "notes.md"', "waiting for you")
        await screen.press("y", "backspace", "ctrl+n")
        await screen.shows("Denied.", "idle")
        await screen.send("tool")
        await screen.click("Always allow")
        await screen.shows("Pretended to write", "idle")
        assert (await screen.chat.snapshot()).settings.allowed_tools == ("edit_file",)


async def test_the_tour_proposes_a_plan_that_runs_once_approved(store):
    async with opened(store, Tour(pace=0)) as screen:
        await screen.send("plan")
        await screen.shows("Press F2", "idle")
        await screen.press("f2")
        await screen.shows("chat  plan mode")
        await screen.send("plan")
        await screen.shows("Run this plan?", "3. Check the links.")
        await screen.click("Approve, and allow edits")
        await screen.shows("Pretended to write")


async def test_the_tour_takes_steering_and_asks_a_question(store):
    async with opened(store, Tour(pace=0)) as screen:
        await screen.send("question")
        await screen.shows("Which store")
        await screen.press(*"hi", "ctrl+s")
        await screen.shows("Waiting to send")
        await screen.press("tab", "down", "space", "ctrl+y")
        await screen.shows("PostgreSQL it is.", 'You steered me with "hi"')


async def test_a_failed_turn_can_be_retried(store):
    async with opened(store, Tour(pace=0)) as screen:
        await screen.send("fail")
        await screen.shows("The last turn failed: RuntimeError")
        await screen.click("Retry", on="failed")
        await screen.shows('You said "fail"')


async def test_questions_of_every_kind_are_answered_by_mouse(store):
    answers = []

    async def agent(turn):
        await turn.take()
        answers.extend(await turn.ask([Question("Some?", ("red", "green", "blue"), multi_select=True), "Name?", "No?"]))

    async with opened(store, agent) as screen:
        await screen.send("go")
        for label in ("blue", "red", "Your answer"):
            await screen.click(label)
        await screen.press(*"Al")
        await screen.click("Answer", on="Skip")
        assert await until(lambda: answers) == [["red", "blue"], "Al", None]


async def test_a_crowded_screen_keeps_every_control_in_view(store):
    async def agent(turn):
        await turn.take()
        await turn.propose("a step\n" * 50)
        raise RuntimeError("broken")

    async with opened(store, agent) as screen:
        await screen.chat.configure(mode="plan")
        for number in range(9):
            await screen.chat.submit(f"row {number}")
        screen.composer.insert("line\n" * 20 + "the end")
        await screen.shows("turnkeeper", "Reject", "Retry", "A plan waits", "Queue: 8", "Remove", "the end", "Quit")


async def test_stop_lets_the_step_finish_and_abort_does_not(store):
    async def agent(turn):
        await turn.take()
        turn.emit("half a reply")
        await asyncio.Event().wait()

    async with opened(store, agent) as screen:
        await screen.send("go")
        await screen.shows("half a reply▍")
        await screen.press("escape")
        await screen.shows("stopping")
        await screen.click("Abort")
        await screen.shows("(cut short)", "The last turn was stopped.")


async def test_a_restart_shows_the_hold_and_the_interrupted_turn(store):
    async with opened(store, deaf_agent()[0]) as screen:
        await screen.queue_behind_busy("one")
    async with opened(store, ScriptedAgent()) as screen:
        await screen.shows("The last turn was interrupted", "Held: The queue outlived a restart.", "Resume")
        await screen.press("ctrl+t")
        await screen.shows("echo: busy", "echo: one")


async def test_the_palette_pauses_and_the_notice_resumes(store):
    async with opened(store, ScriptedAgent()) as screen:
        await screen.click("More")
        await screen.click("Pause")
        await screen.shows("The session is paused.")
        await screen.send("one")
        await screen.has_rows("one")
        await screen.click("Resume")
        await screen.shows("echo: one")


async def test_a_failed_child_is_shown_and_can_be_restarted(store):
    async with opened(store, ScriptedAgent(), restart=RestartPolicy(max_restarts=0)) as screen:
        kill_actor(screen.host, "core")
        await screen.shows("● core failed", "The core failed")
        await screen.click("Restart", on="The core failed")
        await screen.shows("core ok")
        await screen.send("again")
        await screen.shows("echo: again")


async def test_switching_sessions_leaves_each_running(store):
    agent, gate = deaf_agent()
    async with opened(store, agent) as screen:
        await screen.queue_behind_busy("one")
        await screen.press("ctrl+o")
        await screen.shows("running, 1 queued")
        await screen.press(*"other", "enter")
        await screen.shows("turnkeeper  other", "Write a message, and keep writing")
        await screen.send("elsewhere")
        await screen.shows("echo: elsewhere")
        await screen.has_rows()

        gate.open()
        await screen.click("Sessions")
        await screen.click("chat, ")
        await screen.shows("turnkeeper  chat", "echo: one")
        await screen.lacks("elsewhere")


async def test_markup_and_escapes_are_text_everywhere(store):
    short, shown = "[b]x[/][/y]\x1b[2J", r"[b]x[/][/y]\x1b[2J"

    async def agent(turn):
        await turn.take()
        await turn.record("tool_call", short, call_id="1")
        await turn.record("tool_result", short, call_id="1")
        turn.emit(short)
        await turn.approve("[b]tool[/]", {short: 1})
        await turn.ask([Question(short, (short,)), Question("Which?", (short,), multi_select=True)])
        await turn.propose(short)
        await turn.approve("last")
        raise ValueError(short)

    async with opened(store, agent) as screen:

        async def shown_times(times, beside):
            await screen.until(lambda: beside in screen.text and screen.text.count(shown) == times, (times, beside))
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", screen.text)

        await screen.pilot.resize_terminal(120, 50)
        await screen.chat.configure(mode="goal")
        await screen.chat.submit(Draft(HOSTILE, (Attachment("data:,", short),)))
        await screen.chat.submit(Draft(short, (Attachment("data:,", short),)))
        await shown_times(6, "[b]tool[/]")  # a file's name, a call, a result, a reply, an argument and a row
        await screen.shows(r"[bold red]loud[/] [@click=app.quit]x[/] [/oops] :smile: \x1b[2J\x1b]0;title\x07 \x9b31m")
        await screen.press("ctrl+y")
        await shown_times(8, "The agent asks")
        await screen.press("ctrl+n")
        await shown_times(6, "Run this plan?")
        await screen.click("Edit")
        await shown_times(7, "│ [b]x")  # the composer and its attachment, in place of the row
        await screen.press("ctrl+n")
        await screen.shows("last")
        await screen.press("ctrl+n")
        await shown_times(7, "The last turn failed")

        await screen.press("ctrl+o", *"[/b]", "enter")
        await screen.shows("turnkeeper  [/b]")


async def test_a_long_session_lays_out_only_what_is_seen():
    async def fill(turn):
        for start in range(0, 10_000, 500):
            await asyncio.gather(*(turn.record("assistant", f"entry {n}.") for n in range(start, start + 500)))

    scripted = ScriptedAgent()
    scripted.on("the beginning", fill)
    async with opened(":memory:", scripted) as screen:  # on a disk, each entry would wait for a sync
        chat = screen.host.session("long")
        await chat.wait((await chat.submit("the beginning")).id)
        paragraphs.wrapped.cache_clear()
        await screen.press("ctrl+o", *"long", "enter")
        await screen.shows("entry 9999.")
        await screen.press(*["pageup"] * 12)  # past the page that came with the snapshot
        await screen.shows("entry 9890.", "more below")
        below = 10_000 - int(re.findall(r"entry (\d+)", screen.text)[-1])  # the last of them is the echo
        await screen.shows(f" {below} more below")
        await chat.wait((await chat.submit("news")).id)
        await screen.shows(f" {below + 2} more below")
        await screen.shows("entry 9890.")
        await screen.press("ctrl+home")
        await screen.shows("the beginning", "entry 0.")
        await screen.press("pagedown")
        await screen.lacks("entry 0.")
        await screen.press("ctrl+end")
        await screen.shows("echo: news")
        view = screen.app.query_one(transcript.Transcript)
        view.post_message(MouseScrollUp(view, 1, 1, 0, 0, 0, False, False, False))
        await screen.lacks("echo: news")
    assert paragraphs.wrapped.cache_info().misses < 400


async def test_a_frame_that_is_already_late_is_still_drawn(store, monkeypatch):
    monkeypatch.setattr(app, "FRAME", 1e-9)
    async with opened(store, ScriptedAgent()) as screen:
        await screen.send("go")
        await screen.shows("echo: go")


async def test_the_screenshot_shows_the_queue_and_loads_nothing():
    svg = await runpy.run_path(str(Path(__file__).parents[3] / "docs" / "screenshot.py"))["screenshot"]()
    assert "Waiting&#160;to&#160;send" in svg
    assert "@font-face" not in svg and 'url("http' not in svg
