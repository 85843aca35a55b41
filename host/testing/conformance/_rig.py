"""A host, a store and a model for one check, and short ways to drive them."""

import asyncio
import json
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeVar

from turnkeeper import Attachment, Draft, Host, Inspector, Result, Session, Sidecar, Tool, Unavailable
from turnkeeper.runtime.turn import Agent
from turnkeeper.testing import Gate
from turnkeeper.testing.model import ModelRequest, ModelServer, Reply

T = TypeVar("T")

Build = Callable[[ModelServer], Agent | Sidecar]
"""Makes the adapter under test, with its client pointed at the scripted model."""

FINE = "All is well."
FLOOD = 300_000
PIXELS = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg"
PICTURE = Attachment(f"data:image/png;base64,{PIXELS}==", "picture.png")
POISON = "a-word-that-is-refused"
_RESULTS: dict[str, Any] = {
    "list": ["a.py", "b.py"],
    "object": {"z": 1.0, "a": [None, "é"]},
    "nothing": None,
    "empty": "",
    "blank": " \n",
    "surrogate": "caf\udce9.txt",
    "infinity": float("inf"),
    "nul": "a\0b",
    "poison": POISON,
    "flood": "a hit\n" * (FLOOD // 6),
}
RESULT_KINDS = (*_RESULTS, "error")


class Unmet(AssertionError):
    """The adapter did not do what a check asks for."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unmet(otherwise)


def holds(request: ModelRequest, text: str) -> bool:
    return text in json.dumps(request.body)


def asks_for_summary(request: ModelRequest) -> bool:
    return any(re.search(r"\bSummari[sz]e\b", text) for text in [*request.texts("system"), *request.user_texts[-1:]])


class Rig:
    """The model follows `rule`, then gives `summary` or the next of `script`, and otherwise says `FINE`."""

    host: Host
    chat: Session

    def __init__(self, build: Build, timeout: float) -> None:
        self.rule: Callable[[ModelRequest], Reply | None] = lambda _: None
        self.summary: Callable[[ModelRequest], Reply] = lambda _: Reply("The user and I talked.")
        self.script: deque[Reply] = deque()
        self.gate = Gate()
        """Where the tool `linger` waits."""
        self.pace = 0.0
        """Seconds that `linger` takes after that."""
        self.ran: list[str] = []
        self.timeout = timeout
        self._build = build
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self._store = Path(resources.enter_context(TemporaryDirectory())) / "agent.db"
            self.model = ModelServer(self._respond)
            resources.callback(self.model.close)
            self.open()
            resources.callback(lambda: self.host.close(grace=0))
            self._resources = resources.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._resources:
            self.host.close(grace=0)
            expect(not self.model.problems, f"it sent an invalid request: {self.model.problems[:1]}")
            if not failure:
                with Inspector(self._store) as inspector:
                    expect(not inspector.check(), "it left the store inconsistent")

    def open(self) -> None:
        self.host = Host(self._store, self._build(self.model), tools=self._tools(), auto_resume=True)
        self.chat = self.host.session("chat")

    def restart(self) -> None:
        self.host.close(grace=0)
        self.open()

    @property
    def last(self) -> ModelRequest:
        return self.model.requests[-1]

    def say(self, *replies: Reply | str) -> None:
        self.script.extend(Reply(each) if isinstance(each, str) else each for each in replies)

    def until(self, condition: Callable[[], T | None], what: str, *, unless_ended: bool = False) -> T:
        """The first true value of `condition()`. With `unless_ended`, the session must stay at work meanwhile."""
        deadline = time.monotonic() + self.timeout
        while not (value := condition()):
            expect(time.monotonic() < deadline, f"{what} did not happen within {self.timeout:g} s")
            expect(not unless_ended or self.chat.snapshot().turn or condition(), f"the turn ended without {what}")
            time.sleep(0.005)
        return value

    def result(self, id: str) -> Result | None:
        """The result of a message, if it has one. A backoff is lifted at once."""
        try:
            return self.chat.wait(id, 0.02)
        except Unavailable as error:
            raise Unmet(str(error)) from None
        except TimeoutError:
            if (hold := self.chat.snapshot().hold) and hold.reason == "backoff":
                self.chat.resume()
        return None

    def wait(self, id: str) -> Result:
        return self.until(lambda: self.result(id), "the end of the turn")

    def ask(self, draft: str | Draft) -> Result:
        return self.wait(self.chat.submit(draft).id)

    def answered(self, draft: str | Draft = "Hello?", reply: str = FINE) -> Result:
        return self.completed(self.ask(draft), reply)

    def completed(self, result: Result, reply: str = FINE) -> Result:
        seen = result.turn and f"{result.turn.status}, with {(result.turn.error or result.reply or '')[:300]!r}"
        expect(result.reply == reply, f"a turn that should have replied {reply!r} was {seen}")
        return result

    def compact(self) -> None:
        self.chat.compact()
        self.until(lambda: self.chat.snapshot().turn is None, "the end of the compaction")

    def _respond(self, request: ModelRequest) -> Reply:
        if reply := self.rule(request):
            return reply
        if asks_for_summary(request):
            return self.summary(request)
        try:
            return self.script.popleft()
        except IndexError:
            return Reply(FINE)

    def _tools(self) -> list[Tool]:
        def fetch(kind: str) -> Any:
            """Give a result of this kind."""
            self.ran.append("fetch")
            return _RESULTS[kind]

        async def linger() -> str:
            """Take a while."""
            self.ran.append("linger")
            await asyncio.wait_for(self.gate.wait(), self.timeout)
            await asyncio.sleep(self.pace)
            return "lingered"

        def deploy() -> str:
            """Change something."""
            self.ran.append("deploy")
            return "deployed"

        return [Tool(fetch, effect="read"), Tool(linger, effect="read"), Tool(deploy)]
