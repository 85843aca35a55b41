"""Tells one reply as pieces that only ever add to what a client has, which is all that these protocols allow."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct, to_builtins

from turnkeeper.models.json_values import encode
from turnkeeper.models.records import Entry, Request
from turnkeeper.models.snapshot import Snapshot

Voice = Literal["reasoning", "text"]
Outcome = Literal["success", "failed", "denied"]
Status = Literal["completed", "stopped", "failed", "asking"]

PROGRESS_SHOWN = 2000
"""How many characters of a call's progress are told, from its end. Each telling replaces the one before."""


class Began(Struct):
    """The agent has the message."""


class NextStep(Struct):
    """What follows comes from a new model request."""


class Opened(Struct):
    """`number` counts the assistant entries before this one, so it is the same whenever the reply is told."""

    voice: Voice
    number: int


class Said(Struct):
    voice: Voice
    number: int
    text: str


class Closed(Struct):
    voice: Voice
    number: int


class Preparing(Struct):
    """Arguments as a model streams them. This is no call yet: it names no tool, and may be mended or dropped."""

    id: str | None
    delta: str
    first: bool


class Called(Struct):
    """A request that belongs to no recorded call is told as a call too. Only a `question` is the client's to run."""

    id: str
    name: str
    args: Any
    question: bool = False


class Progressed(Struct):
    id: str
    text: str


class Halted(Struct):
    """A call whose progress was told is not running after all: it asks, or is denied."""

    call: Called


class Asked(Struct):
    id: str
    request: Request


class Returned(Struct):
    id: str
    text: str
    outcome: Outcome


class Ended(Struct):
    """`asked` waits for a person, and `running` has the other calls without a result."""

    status: Status
    error: str = ""
    asked: tuple[Asked, ...] = ()
    running: tuple[str, ...] = ()


Piece = Began | NextStep | Opened | Said | Closed | Preparing | Called | Progressed | Halted | Asked | Returned | Ended


@dataclass
class AlreadyShown:
    """What a client already shows of the reply. It decides only what that client is not sent again."""

    said: dict[Voice, deque[str]] = field(default_factory=lambda: {"reasoning": deque(), "text": deque()})
    calls: dict[str, bool] = field(default_factory=dict)
    """Whether each has its result."""

    def __bool__(self) -> bool:
        return bool(self.calls or any(self.said.values()))

    def start_of(self, voice: Voice, text: str) -> str:
        """What the client has of `text`, which it may hold in several parts."""
        parts, had = self.said[voice], ""
        first = next((at for at, part in enumerate(parts) if text.startswith(part) or part.startswith(text)), None)
        if first is not None:
            for _ in range(first + 1):
                had = parts.popleft()
            while parts and text.startswith(had + parts[0]):
                had += parts.popleft()
        return had


class Narrator:
    def __init__(self, known: AlreadyShown | None = None) -> None:
        self._known = known or AlreadyShown()
        self._pieces: list[Piece] = []
        self._entries: set[str] = set()
        self._number = 0
        self._said: dict[Voice, str] = {}
        self._voice: Voice | None = None
        self._step_is_due = not self._known
        self._called = set(self._known.calls)
        self._recorded: set[str] = set()
        # The calls without a result, by the id that the client knows, each with its `call_id`.
        self._open: dict[str, str | None] = {id: id for id, done in self._known.calls.items() if not done}
        self._asked: dict[str, Asked] = {}
        self._denied: set[str | None] = set()
        self._calls: dict[str, Called] = {}
        self._prepared: dict[str | None, int] = {}
        self._progress: dict[str, str] = {}

    @property
    def running(self) -> tuple[str, ...]:
        """The calls that have no result, and wait for no person."""
        waiting = {id for each in self._asked.values() for id in (each.id, each.request.call_id)}
        return tuple(id for id in self._open if id not in waiting)

    def take(self) -> list[Piece]:
        pieces, self._pieces = self._pieces, []
        return pieces

    def begin(self) -> None:
        self._pieces.insert(0, Began())

    def entry(self, entry: Entry) -> None:
        if entry.id in self._entries:
            return
        self._entries.add(entry.id)
        if entry.role == "tool_call":
            id = entry.call_id if entry.call_id and entry.call_id not in self._recorded else entry.id
            self._recorded.add(id)
            self._call(Called(id, entry.text, {} if entry.data is None else entry.data), entry.call_id)
        elif entry.role == "tool_result":
            if answered := next((id for id, call_id in self._open.items() if call_id == entry.call_id), None):
                self.result(answered, entry.text, "denied" if entry.call_id in self._denied else _outcome(entry))
        else:
            if entry.role == "assistant":
                self._say("reasoning", entry.reasoning or "")
                self._say("text", entry.text)
            self._close()
            self._number, self._said = self._number + 1, {}

    def streaming(self, view: Snapshot) -> None:
        if view.parts:
            self._say("reasoning", "".join(part.text for part in view.parts if part.kind == "reasoning"))
        self._say("text", view.reply)

    def tools_at_work(self, view: Snapshot) -> None:
        """Tell what is streamed of calls, none of which is kept."""
        prepared = {part.call_id: part.text for part in view.parts if part.kind == "tool_input"}
        for call_id, text in prepared.items():
            if len(text) > (told := self._prepared.get(call_id, 0)):
                self._pieces.append(Preparing(call_id, text[told:], not told))
        self._prepared = {call_id: len(text) for call_id, text in prepared.items()}
        progress = {part.call_id: part.text[-PROGRESS_SHOWN:] for part in view.parts if part.kind == "progress"}
        for id in self.running if progress else ():
            call_id = self._open[id]
            is_running = id in self._calls and call_id not in self._denied and not self._known.calls.get(id)
            if is_running and (text := progress.get(call_id, "")) and text != self._progress.get(id):
                self._progress[id] = text
                self._pieces.append(Progressed(id, text))

    def caught_up(self) -> None:
        """Whatever is said from now on is new, even if the same words were said before."""
        self._known.said = AlreadyShown().said

    def request(self, request: Request) -> None:
        if request.state != "open":
            self._settle(request)
        elif request.id not in self._asked:
            call_id = request.call_id if request.kind == "tool" else None
            id = next((id for id, each in self._open.items() if call_id and each == call_id), None)
            if id is None:
                id = call_id if call_id and call_id not in self._called else request.id
                self._call(_as_call(id, request), id)
            self._close()
            self._halt(id)
            self._asked[request.id] = Asked(id, request)
            self._pieces.append(self._asked[request.id])

    def result(self, id: str, text: str, outcome: Outcome) -> None:
        if id in self._open:
            del self._open[id]
            if not self._known.calls.get(id):
                self._close()
                if outcome == "denied":
                    self._halt(id)
                self._pieces.append(Returned(id, text, outcome))
                self._step_is_due = not self._open

    def pause(self) -> None:
        """The reply goes on, but this telling of it does not."""
        self._close()

    def end(self, status: Status, error: str = "") -> None:
        self._close()
        if status in ("completed", "stopped"):
            for id in self.running:  # it was asked for, and the agent recorded nothing of it
                self.result(id, "", "denied" if id in self._denied else "success")
        asked = tuple(self._asked.values())
        self._pieces.append(Ended("asking" if asked and status != "failed" else status, error, asked, self.running))

    def _settle(self, request: Request) -> None:
        self._asked.pop(request.id, None)
        granted = request.state in ("approved", "answered")
        if request.kind == "question":
            self.result(request.id, encode(request.answer).decode(), "success" if granted else "failed")
            return
        self.result(request.id, request.state, "success" if granted else "denied")
        if request.call_id and not granted:
            self._denied.add(request.call_id)

    def _call(self, call: Called, call_id: str | None) -> None:
        if call.id not in self._called:
            self._called.add(call.id)
            self._close()
            self._start_step()
            self._pieces.append(call)
        self._open[call.id], self._calls[call.id] = call_id, call

    def _halt(self, id: str) -> None:
        if self._progress.pop(id, None):
            self._pieces.append(Halted(self._calls[id]))

    def _say(self, voice: Voice, whole: str) -> None:
        if not whole:
            return
        if voice not in self._said:
            self._said[voice] = self._known.start_of(voice, whole)
        said = self._said[voice]
        if said.startswith(whole):
            return
        if not whole.startswith(said):  # it was answered anew, and what is sent cannot be taken back
            self._close()
            said = ""
        if self._voice != voice:
            self._close()
            self._start_step()
            self._voice = voice
            self._pieces.append(Opened(voice, self._number))
        self._said[voice] = whole
        self._pieces.append(Said(voice, self._number, whole[len(said) :]))

    def _start_step(self) -> None:
        if self._step_is_due:
            self._step_is_due = False
            self._pieces.append(NextStep())

    def _close(self) -> None:
        if self._voice:
            self._pieces.append(Closed(self._voice, self._number))
            self._voice = None


def _as_call(id: str, request: Request) -> Called:
    if request.kind == "question":
        return Called(id, "question", {"questions": to_builtins(request.questions)}, question=True)
    if request.kind == "plan":
        return Called(id, "plan", {"plan": request.plan})
    return Called(id, request.tool or "tool", {} if request.args is None else request.args)


def _outcome(result: Entry) -> Outcome:
    """As host tools, the toolkit and the ACP adapter each note it."""
    data = result.data if isinstance(result.data, dict) else {}
    marks = data.get("toolkit")
    noted = data.get("error") or data.get("status") or (marks.get("outcome") if isinstance(marks, dict) else None)
    if noted in ("forbidden", "denied"):
        return "denied"
    failed = result.partial or data.get("error") or noted in ("failed", "skipped", "interrupted")
    return "failed" if failed else "success"
