"""Checks of what an adapter does with a provider's errors, and with odd responses and results."""

from turnkeeper import Draft
from turnkeeper.testing.conformance._rig import (
    FINE,
    FLOOD,
    PICTURE,
    PIXELS,
    POISON,
    RESULT_KINDS,
    Rig,
    asks_for_summary,
    expect,
    holds,
)
from turnkeeper.testing.model import ModelRequest, Reply, ToolCall

FACT = "locker 41"
ODD_CALLS = [
    [ToolCall("fetch", {"kind": "list"}, "same"), ToolCall("fetch", {"kind": "object"}, "same")],
    [ToolCall("fetch", {"kind": "list"}, "same"), ToolCall("fetch", {"kind": "list"}, "functions.fetch:0" * 20)],
    [ToolCall("fetch", "{malformed"), ToolCall("fetch", "[1]"), ToolCall("fetch", {"kind": "list"})],
    [ToolCall("fetch", '{"kind": 1e999}'), ToolCall("fetch", '{"kind": "\\ud800"}'), ToolCall("fetch", "")],
    [ToolCall("no such tool!", {}, "")],
]
ODD_TEXTS = [Reply(), Reply(" \n"), Reply(reasoning="Only a thought."), Reply("half a pair: \ud83d, and a NUL: \0")]


def refuse_poison(request: ModelRequest) -> Reply | None:
    return Reply("The content was flagged.", status=400) if holds(request, POISON) else None


def partial_reply(rig: Rig) -> None:
    """A reply that the token limit or a filter ended is `partial`"""
    for reply in (Reply("The first half", end="length"), Reply("The first half", end="filter")):
        rig.say(reply)
        expect(rig.answered(reply="The first half").partial, f"a reply that ended by {reply.end} is not partial")


def cut_stream(rig: Rig) -> None:
    """A stream that breaks off is asked for again"""
    rig.say(Reply("It is safe to delete", end="cut"), Reply("It is safe to", end="overloaded"))
    rig.answered()


def outage(rig: Rig) -> None:
    """A rate limit or an outage is a `backoff`, and costs no message"""
    for status in (429, 529):
        rig.say(Reply("Come back later", status=status, retry_after=600))
        id = rig.chat.submit("Hello?").id
        hold = rig.until(lambda: rig.chat.snapshot().hold, f"a hold after a {status}", unless_ended=True)
        expect(hold.reason == "backoff", f"a {status} held the session as {hold.reason}")
        rig.say(Reply(status=500), Reply(status=503))
        rig.completed(rig.wait(id))


def other_errors(rig: Rig) -> None:
    """An error that is not about the content fails the turn, and changes nothing in the history"""
    for error in (
        Reply("Your credit balance is too low to access the API.", status=400),
        Reply("You exceeded your current quota.", status=429, code="insufficient_quota"),
        Reply("Something is amiss.", status=400),
    ):
        rig.rule = lambda _, error=error: error  # type: ignore[misc]
        turn = rig.ask(Draft("Look", (PICTURE,))).turn
        expect(turn and (turn.status, turn.starts) == ("failed", 1), f"{error.text!r} did not fail the turn at once")
        rig.rule = lambda _: None
        rig.answered()
    expect(str(rig.last.body).count(PIXELS) == 3, "a picture was dropped")


def odd_responses(rig: Rig) -> None:
    """No response ends a session: blank text, repeated ids, malformed arguments"""
    for reply in (*(Reply("\n", calls) for calls in ODD_CALLS), *ODD_TEXTS):
        rig.say(reply)
        rig.ask(Draft("\n", (PICTURE,)) if reply.reasoning else "Try this")
        rig.answered()


def odd_results(rig: Rig) -> None:
    """No tool result fails a turn, even one that is larger than the model's window"""
    rig.answered(f"The parcel goes to {FACT}")
    expect("fetch" in rig.last.tool_names, "the model is not offered the tool 'fetch'")
    rig.model.window = rig.last.size + FLOOD // 10
    for kinds in ([kind for kind in RESULT_KINDS if kind != "flood"], ["flood"]):
        rig.say(Reply(calls=[ToolCall("fetch", {"kind": kind}) for kind in kinds]))
        rig.answered()
    rig.answered()


def refused_history(rig: Rig) -> None:
    """What a provider refuses is left out, and the transcript says so"""
    rig.answered(f"The parcel goes to {FACT}")
    rig.rule = lambda request: (
        Reply("Could not process image", status=400) if holds(request, PIXELS) else refuse_poison(request)
    )
    rig.answered(Draft("Look", (PICTURE,)))
    rig.ask(POISON)
    rig.answered()
    rig.say(Reply(calls=[ToolCall("fetch", {"kind": "poison"})]))
    rig.answered()
    rig.restart()
    before = len(rig.model.requests)
    rig.answered()
    expect(len(rig.model.requests) == before + 1, "what had been refused was sent again")
    expect(holds(rig.last, FACT), "more was left out than was needed")
    expect(any("left out" in entry.text for entry in rig.chat.transcript()), "the transcript does not say so")


def compaction(rig: Rig) -> None:
    """`compact` replaces the history, unless the summary is of no use"""
    rig.answered(f"The parcel goes to {FACT}")
    for useless in (Reply("\n\n"), Reply("I'm sorry, but I can't help with that."), Reply("The user", end="length")):
        rig.summary = lambda _, useless=useless: useless  # type: ignore[misc]
        rig.compact()
        rig.answered()
        expect(holds(rig.last, FACT), f"the summary {useless.text!r} replaced the history")
    rig.summary = lambda _: Reply("There is a parcel.")
    rig.compact()
    rig.answered()
    expect(holds(rig.last, "There is a parcel.") and not holds(rig.last, FACT), "a good summary did not replace it")


def long_chat(rig: Rig) -> None:
    """A chat of ten times the model's window goes on unaided"""
    rig.summary = lambda request: Reply(f"The parcel goes to {FACT}." if holds(request, FACT) else "Small talk.")
    rig.answered(f"The parcel goes to {FACT}")
    rig.model.window = window = rig.last.size + 8_000
    for number in range(30):
        rig.answered(f"Message {number}: {'blah ' * (window // 15)}")
        expect(f"Message {number}:" in "".join(rig.last.user_texts), "the model did not get the message in its words")
    summarized = [request for request in rig.model.requests if asks_for_summary(request)]
    expect(summarized and holds(rig.last, FACT), "a fact from the first message was lost")
    expect(rig.chat.transcript()[-1].text == FINE, "the last reply is not in the transcript")


CHECKS = (
    *(partial_reply, cut_stream, outage, other_errors, odd_responses, odd_results, refused_history),
    *(compaction, long_chat),
)
