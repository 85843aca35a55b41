"""The property that no one response, result or attachment ends a session."""

import random
from dataclasses import replace

from turnkeeper import Attachment, Draft
from turnkeeper.testing import kill_actor
from turnkeeper.testing.conformance._faults import ODD_CALLS, ODD_TEXTS, refuse_poison
from turnkeeper.testing.conformance._rig import FLOOD, PICTURE, POISON, RESULT_KINDS, Build, Rig, Unmet, holds
from turnkeeper.testing.model import ModelRequest, Pause, Reply, ToolCall

_BROKEN_PIXELS = "YnJva2VuIHBpeGVs"
_DRAFTS = [
    Draft("Try this"),
    Draft(POISON),
    Draft("word " * (FLOOD // 25)),
    Draft("\n", (PICTURE,)),
    Draft("Both", (PICTURE, Attachment(f"data:image/png;base64,{_BROKEN_PIXELS}", "broken.png"))),
    Draft("", (Attachment("data:text/plain,"), Attachment("data:image/png;base64,A"), Attachment("data:nothing"))),
    Draft("Read", (Attachment("data:text/plain," + "line%20" * (FLOOD // 5), "long.txt"),)),
    Draft("Watch", (Attachment("data:video/x-odd;base64,AAAA"), Attachment("upload:1"))),
]
_ERRORS = [
    Reply(status=500),
    Reply(status=429, retry_after=0),
    Reply("Overloaded", status=529),
    Reply("Wrong key", status=401),
    Reply("Something is amiss.", status=400),
    Reply("The prompt is too long.", status=400, code="context_length_exceeded"),
]
_CUTS = ("stop", "abort", "close", "kill")


def survive(build: Build, seed: int, *, rounds: int = 8, timeout: float = 30.0) -> None:
    """Put a session through odd responses, results, attachments, errors, stops and kills, and then ask plainly.

    It is for an adapter that builds its own requests.

    Args:
        build: Makes the adapter.
        seed: Decides what happens.
        rounds: How many odd turns there are.
        timeout: Seconds to wait for each thing that should happen.

    Raises:
        AssertionError: A plain message was not answered, or a request broke its provider's rules.
    """
    chance, story = random.Random(seed), list[str]()
    try:
        with Rig(build, timeout) as rig:
            rig.answered()
            rig.rule, rig.model.window = _refuse, rig.last.size + FLOOD // 10
            rig.gate.open()
            rig.chat.configure(permission="auto")
            for left in reversed(range(rounds)):
                _odd_turn(rig, chance, story)
                if not left or chance.random() < 0.3:
                    story.append("a plain message")
                    rig.answered()
    except Unmet as unmet:
        raise Unmet("\n".join([f"with seed {seed}, {unmet}, after:", *story])) from None


def _refuse(request: ModelRequest) -> Reply | None:
    return Reply("Could not process image", status=400) if holds(request, _BROKEN_PIXELS) else refuse_poison(request)


def _odd_turn(rig: Rig, chance: random.Random, story: list[str]) -> None:
    draft = chance.choice(_DRAFTS) if chance.random() < 0.5 else _DRAFTS[0]
    replies = [_odd_reply(chance) for _ in range(chance.randint(1, 3))]
    cut, pause = chance.choice(_CUTS) if chance.random() < 0.4 else None, Pause()
    if cut:
        where = chance.choice(("before", "during", "after"))
        replies.append(replace(Reply("Let me see.", [ToolCall("linger")]), **{where: pause}))  # type: ignore[arg-type]
    story.append(f"{draft!r:.150}, {[f'{(r.text, r.calls, r.status, r.end)!r:.300}' for r in replies]}, {cut}")
    rig.say(*replies)
    id = rig.chat.submit(draft).id
    if cut:
        rig.until(lambda: pause.reached.is_set() or rig.result(id), "the pause, or the end of the turn")
        if chance.random() < 0.5:  # so that it may fall on the tool, or between steps
            pause.open()
        _cut(rig, cut)
        pause.open()
    rig.wait(id)
    rig.script.clear()
    rig.chat.resume()  # as a person would, if two turns in a row have failed


def _odd_reply(chance: random.Random) -> Reply:
    results = [ToolCall("fetch", {"kind": kind}) for kind in chance.sample(RESULT_KINDS, chance.randint(1, 3))]
    text = chance.choice(("", "\n", "Let me see.", POISON))
    calls = Reply(text, chance.choice((results, chance.choice(ODD_CALLS))), chance.choice(("", "I should look.")))
    ended = replace(chance.choice((calls, *ODD_TEXTS)), end=chance.choice(("length", "filter", "cut", "overloaded")))
    return chance.choice((calls, calls, calls, ended, chance.choice(ODD_TEXTS), chance.choice(_ERRORS)))


def _cut(rig: Rig, how: str) -> None:
    if how == "close":
        rig.restart()
    elif how == "kill":
        kill_actor(rig.host, "delivery", rig.chat.id)
    elif how == "stop":
        rig.chat.stop()
    else:
        rig.chat.abort()
