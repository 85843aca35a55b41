"""What happens in `turnkeeper demo`. The part before the crash runs as a child process, to be killed."""

import json
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from turnkeeper import Host, Inspector, Limits, Session, Turn
from turnkeeper.testing import Gate, ScriptedAgent

SESSION = "demo"
PROMPTS = {
    "A": "Refactor the parser",
    "B": "Add tests",
    "C": "Keep the public API",
    "D": "Update the docs",
    "E": "Use the new lexer",
    "F": "Rename every module",
    "G": "Bump the version",
}
PATIENCE = 30.0
LIMITS = Limits(lock_timeout=0)


class StoryLine(NamedTuple):
    """One line of the story. A step with no `actor` is a heading."""

    actor: str
    action: str
    detail: str = ""
    queue: str | None = None
    given: tuple[str, ...] = ()
    """The ids that the agent got as new input, by its own account."""


def before_the_crash(store: str) -> Iterator[StoryLine]:
    """Ends in the middle of a turn, with the host still open."""
    agent = ScriptedAgent()
    busy, steered, cut_short = agent.hold(PROMPTS["A"]), agent.hold(PROMPTS["C"]), Gate()

    async def begin_a_reply(turn: Turn) -> None:
        turn.emit("Writing test_parser.py and")
        await cut_short.wait()

    agent.on(PROMPTS["B"], begin_a_reply)
    chat = Host(store, agent, limits=LIMITS).session(SESSION)

    yield StoryLine("", "Prompts queue behind a busy agent")
    for id, text in PROMPTS.items():
        chat.submit(text, id=id)
        yield StoryLine("you", "submit", f"{id}  {text}", _queue(chat))
        if id == "A":
            busy.reached(PATIENCE)
            yield _took(agent, -1, "and stays busy")

    yield StoryLine("", "Two Send-now clicks join the running turn, in click order")
    for id in "EC":
        yield StoryLine("you", "send now", f"{id}  {chat.send_now(id).text}")
    busy.open()
    steered.reached(PATIENCE)
    yield _took(agent, -1, "within the running turn")._replace(queue=_queue(chat))

    yield StoryLine("", "A row that still waits can be changed")
    chat.move("G", "up")
    yield StoryLine("you", "move up", f"G  {chat.message('G').text}", _queue(chat))
    yield StoryLine("you", "edit", f"D  {chat.edit('D', 'Update the docs and README').text}", _queue(chat))
    yield StoryLine("you", "cancel", f"F  {chat.cancel('F').text}", _queue(chat))

    yield StoryLine("", "The host is killed in the middle of the next turn")
    steered.open()
    cut_short.reached(PATIENCE)
    yield _took(agent, -1, PROMPTS["B"])._replace(queue=_queue(chat))
    yield StoryLine("agent", "streams", f'"{_checkpointed_reply(store)}"')


def after_the_crash(store: str) -> Iterator[StoryLine]:
    agent = ScriptedAgent()
    yield StoryLine("", "A new host opens the same file")
    with Host(store, agent, limits=LIMITS) as host:
        chat = host.session(SESSION)
        found = chat.snapshot()
        assert found.last_turn and found.hold
        yield StoryLine("host", "marks", f"the open turn as {found.last_turn.status}")
        yield StoryLine("host", "keeps", f'the partial reply "{found.entries[-1].text}"')
        yield StoryLine("host", "holds", f"the queue (reason: {found.hold.reason})", _queue(chat))
        chat.resume()
        yield StoryLine("you", "resume")
        for number, message in enumerate(found.queue):
            chat.wait(message.id, PATIENCE)
            yield _took(agent, number, message.text)


def _queue(chat: Session) -> str:
    return " ".join(message.id for message in chat.snapshot().queue)


def _took(agent: ScriptedAgent, number: int, remark: str) -> StoryLine:
    ids = tuple(message.id for message in agent.takes[number])
    return StoryLine("agent", "takes", f"{', '.join(ids)}  {remark}", given=ids)


def _checkpointed_reply(store: str) -> str:
    """Streamed text reaches the disk within two seconds. No event says when, so this looks."""
    deadline = time.monotonic() + PATIENCE
    with Inspector(store) as inspector:
        while not (reply := inspector.snapshot(SESSION).reply) and time.monotonic() < deadline:
            time.sleep(0.05)
    return reply


if __name__ == "__main__":
    for step in before_the_crash(sys.argv[1]):
        print(json.dumps(step), flush=True)
    print(flush=True)
    sys.stdin.read()  # returns only if the parent died before it could kill this process
