"""Checks of what an adapter does when nothing goes wrong at the provider. A docstring is a row of the docs' table."""

from turnkeeper import Conflict, Draft, Principal, Request
from turnkeeper.testing.conformance._rig import FINE, PICTURE, PIXELS, Rig, expect, holds
from turnkeeper.testing.model import Pause, Reply, ToolCall


def _needs(rig: Rig, tool: str) -> None:
    """Begin with a plain turn, which shows whether the model is offered the tool."""
    rig.answered()
    expect(tool in rig.last.tool_names, f"the model is not offered the tool {tool!r}")


def _lingering(rig: Rig) -> str:
    _needs(rig, "linger")
    rig.say(Reply(calls=[ToolCall("linger")]))
    id = rig.chat.submit("Take your time").id
    rig.until(lambda: rig.ran, "the start of the tool", unless_ended=True)
    return id


def _streaming(rig: Rig) -> str:
    rig.say(Reply("Half of it", during=Pause()))
    id = rig.chat.submit("Tell me").id
    rig.until(lambda: rig.chat.snapshot().reply == "Half ", "the reply's first word", unless_ended=True)
    return id


def _approval(rig: Rig) -> tuple[str, Request]:
    _needs(rig, "deploy")
    rig.say(Reply(calls=[ToolCall("deploy")]))
    id = rig.chat.submit("Ship it").id
    requests = rig.until(lambda: rig.chat.snapshot().requests, "a request for approval", unless_ended=True)
    expect(not rig.ran, "the tool ran before it was approved")
    return id, requests[0]


def streaming(rig: Rig) -> None:
    """The reply streams, and an abort keeps its text"""
    id = _streaming(rig)
    rig.chat.abort()
    expect(rig.wait(id).texts == ("Half ",), "the streamed text was not kept")
    rig.answered()


def reasoning(rig: Rig) -> None:
    """Reasoning streams, and is kept apart from the reply"""
    rig.say(Reply(FINE, reasoning="I wonder."))
    rig.answered()
    expect(any(entry.reasoning == "I wonder." for entry in rig.chat.transcript()), "no entry has the reasoning")


def tool_input(rig: Rig) -> None:
    """A tool call's arguments stream"""
    _needs(rig, "fetch")
    rig.say(Reply(calls=[ToolCall("fetch", {"kind": "list"})]))
    with rig.chat.events() as events:
        next(iter(events))
        rig.answered()
        for event in events:
            if event.kind == "part" and event.data["kind"] == "tool_input":
                return
            expect(not (event.kind == "entry" and event.data["text"] == FINE), "no `tool_input` part was streamed")


def usage(rig: Rig) -> None:
    """A turn has its usage"""
    rig.say(Reply(FINE, input_tokens=30, output_tokens=7))
    turn = rig.answered().turn
    expect(turn and (turn.usage.input_tokens, turn.usage.output_tokens) == (30, 7), "the usage is not the model's")


def attachments(rig: Rig) -> None:
    """A picture reaches the model"""
    rig.answered(Draft("Look", (PICTURE,)))
    expect(holds(rig.last, PIXELS), "the picture was not sent")


def steering(rig: Rig) -> None:
    """Steering joins the next model request, once"""
    id = _lingering(rig)
    steer = rig.chat.submit("Turn left", when_busy="steer").id
    rig.until(lambda: rig.chat.message(steer).state != "accepted", "the steering's handoff")
    before = len(rig.model.requests)
    rig.gate.open()
    expect(len(rig.completed(rig.wait(id)).messages) == 2, "the steering went to another turn")
    expect(holds(rig.model.requests[before], "Turn left"), "the next request did not have the steering")
    rig.answered()
    expect("".join(rig.last.user_texts).count("Turn left") == 1, "the steering was sent twice")


def stop_in_reply(rig: Rig) -> None:
    """`stop` cuts a reply that is streaming, and keeps its text"""
    id = _streaming(rig)
    rig.chat.stop()
    expect(rig.wait(id).texts == ("Half ",), "the streamed text was not kept")
    rig.answered()


def stop_in_tool(rig: Rig) -> None:
    """`stop` lets a running tool finish, and starts nothing more"""
    id = _lingering(rig)
    before = len(rig.model.requests)
    rig.chat.stop()
    rig.gate.open()
    rig.wait(id)
    expect(len(rig.model.requests) == before, "a request was made after the stop")
    rig.answered()
    expect(holds(rig.last, "lingered"), "the tool's result was lost")


def host_tools(rig: Rig) -> None:
    """A host tool runs once it is approved, and is recorded once"""
    id, request = _approval(rig)
    rig.chat.answer(request.id, True)
    rig.completed(rig.wait(id))
    expect(rig.ran == ["deploy"] and holds(rig.last, "deployed"), "the model did not get the tool's result")
    roles = [entry.role for entry in rig.chat.transcript() if entry.call_id]
    expect(roles == ["tool_call", "tool_result"], f"the call has the entries {roles}")


def denial(rig: Rig) -> None:
    """The model is told the reason for a denial"""
    id, request = _approval(rig)
    rig.chat.answer(request.id, False, reason="Not on a Friday")
    rig.completed(rig.wait(id))
    expect(not rig.ran and holds(rig.last, "Not on a Friday"), "the model was not told the reason")


def plans(rig: Rig) -> None:
    """A plan is proposed with `propose_plan`, and is carried out once it is approved"""
    rig.chat.configure(mode="plan")
    rig.answered()
    if "propose_plan" in rig.last.tool_names:
        rig.say(Reply(calls=[ToolCall("propose_plan", {"plan": "Paint the shed."})]), "Proposed.")
        rig.ask("Plan it")
    requests = [each for each in rig.chat.snapshot().requests if each.plan == "Paint the shed."]
    expect(requests, "the model has no `propose_plan`, or its plan did not become a request")
    rig.chat.answer(requests[0].id, True)
    turn = rig.until(
        lambda: (last := rig.chat.snapshot().last_turn) and last.kind == "plan" and last, "the plan's turn"
    )
    expect(turn and turn.status == "completed", "the plan's turn did not complete")
    expect("Paint the shed." in "".join(rig.last.new_texts), "the model was not told to carry out the plan")


def replay(rig: Rig) -> None:
    """What was sent is sent again unchanged, also after a restart"""
    _needs(rig, "fetch")
    calls = [ToolCall("fetch", {"kind": kind}) for kind in ("list", "object", "nothing", "error")]
    rig.say(Reply("Let me see.", calls, reasoning="I should look."))
    rig.answered()
    rig.answered()
    rig.restart()
    rig.answered()
    name = next(name for name in ("messages", "input", "contents") if name in rig.last.body)
    sent = [request.body[name] for request in rig.model.requests]
    expect(all(each == sent[-1][: len(each)] for each in sent), "a later request changed what an earlier one had")


def imported_history(rig: Rig) -> None:
    """Entries that another agent wrote, or that were made by hand, serve as history"""
    entries: list[dict[str, object]] = [
        {"role": "assistant", "text": "Welcome."},
        {"role": "user", "text": "The parcel goes to locker 41"},
        {"role": "tool_call", "text": "Read file.txt", "data": ["no", "object"], "call_id": "one:1"},
        {"role": "tool_call", "text": "", "call_id": "one:1"},
        {"role": "tool_result", "text": "It weighs 3 kg", "call_id": "one:1", "data": {"toolkit": 1}},
        {"role": "tool_result", "text": "of no call", "call_id": "stray"},
        {"role": "assistant", "text": " "},
        {"role": "assistant", "text": "Noted.", "data": {"pydantic_ai": [1], "langgraph": 1, "openai_agents": 1}},
    ]
    rig.chat.import_transcript(entries)
    rig.answered()
    expect(all(holds(rig.last, fact) for fact in ("locker 41", "3 kg", "Noted.")), "part of the history was not sent")


def rewind(rig: Rig) -> None:
    """The model forgets what a rewind takes back"""
    rig.answered("Keep this")
    rig.chat.rewind(rig.answered("Take this back").messages[0].id)
    rig.answered()
    expect(holds(rig.last, "Keep this") and not holds(rig.last, "Take this back"), "the model did not follow it")


def authors(rig: Rig) -> None:
    """With a second author, the model is told who wrote what"""
    for name in ("ada", "grace", "ada"):
        rig.chat = rig.host.session("chat", principal=Principal(f"{name}-id", role="owner"))
        rig.answered()
    first, second, third = ("".join(request.new_texts) for request in rig.model.requests[-3:])
    expect("-id" not in first, "a lone author was named")
    expect("grace-id" in second and "ada-id" in second and "ada-id" in third, "the authors were not named")


def resuming(rig: Rig) -> None:
    """A turn that a close suspends goes on at the next host, with no step repeated"""
    _needs(rig, "linger")
    # Each step takes a while, so the turn is still at work when half of the grace has passed.
    rig.rule = lambda _: Reply(calls=[ToolCall("linger")])
    rig.gate.open()
    rig.pace = 0.25
    id = rig.chat.submit("Work on").id
    rig.until(lambda: rig.ran, "the start of the tool", unless_ended=True)
    rig.host.close(grace=6)
    rig.rule = lambda _: None
    rig.open()
    rig.completed(rig.wait(id))
    expect("".join(rig.last.texts("tool")).count("lingered") == len(rig.ran), "a step was lost or repeated")


def waiting(rig: Rig) -> None:
    """A request for approval outlasts a restart, and its tool then runs once"""
    id, request = _approval(rig)
    before = len(rig.model.requests)
    rig.restart()
    try:
        rig.chat.answer(request.id, True)
    except Conflict:
        expect(False, "the request did not outlast the restart")
    rig.completed(rig.wait(id))
    expect((rig.ran, len(rig.model.requests)) == (["deploy"], before + 1), "a step was lost or repeated")
    expect(holds(rig.last, "deployed"), "the model did not get the tool's result")


CHECKS = (
    *(streaming, reasoning, tool_input, usage, attachments, steering, stop_in_reply, stop_in_tool, host_tools),
    *(denial, plans, replay, imported_history, rewind, authors, resuming, waiting),
)
