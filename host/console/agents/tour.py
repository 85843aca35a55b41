"""The agent that `turnkeeper chat` starts with. It needs no model, touches no file, and shows each feature."""

import asyncio
import json
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass

from turnkeeper import Message, Question, Turn, Usage
from turnkeeper.models.parts import PartKind

HINT = """
The agent here is scripted and offline. Say anything, or try:

  [b $text-primary]tool[/]      an edit to approve, or to deny with a reason
  [b $text-primary]question[/]  a question from the agent
  [b $text-primary]plan[/]      a plan to approve
  [b $text-primary]markdown[/]  a reply with a list, a table and code
  [b $text-primary]limit[/]     a reply that a token limit cuts short
  [b $text-primary]fail[/]      a turn that fails, and can be retried
"""


@dataclass(frozen=True)
class Controls:
    """What the tour says of the screen that shows it. By default, that is the terminal's."""

    going_back: str = "**F5** has me answer again, **F4** edits your message, and **F3** unfolds my reasoning"
    enter_plan_mode: str = "Press F2"
    leave_plan_mode: str = "F2 leaves plan mode"
    steer_key: str = "Ctrl+S"
    a_link: str = "shows its address, and cannot be clicked"
    host: str = "this process"


_INTRODUCTION = (
    "I am a scripted agent, and slow on purpose, so that you have time to write more. Send a few messages now: "
    "they wait in the queue below, and each gets a turn of its own.",
    "You can move, edit or remove a queued message. Click its buttons, or press Up to reach it. Send now is "
    "different: it joins this very turn, as soon as I finish a paragraph.",
    "All of it is on disk already. Kill {host} with kill -9 and start it again: the queue will be there, "
    "and this turn will be marked as interrupted.",
    "Once I am done, {going_back}.",
)
_FILLER = "A real agent would be asking its model now. I only take my time, so that the queue has a chance to fill."
_REASONING = (
    "The message names no feature, so a plain reply will do. A model would weigh its options here. "
    "This streams apart from the reply, and is then folded to its first words."
)
_MARKDOWN = """## When the agent is busy

A message can *wait*, or it can **steer**:

- `queue` gives it a turn of its own
- `steer` joins the running turn

| Key | Sends with |
|---|---|
| Enter | `queue` |
| {steer_key} | `steer` |

```python
chat.submit("Keep the public API", when_busy="steer")
```

> A [link](https://example.com) {a_link}."""
_EDIT = {
    "path": "notes.md",
    "old_text": "# Notes\nThe queue is kept in memory.\n",
    "new_text": "# Notes\nThe queue survives a crash.\n",
}
_PLAN = "1. Read notes.md.\n2. Add a section on the queue.\n3. Check the links."


class Tour:
    """Streams a word every `pace` seconds."""

    def __init__(self, pace: float = 0.12, controls: Controls | None = None) -> None:
        self._pace, self._controls = pace, controls or Controls()

    async def __call__(self, turn: Turn) -> None:
        await turn.take()
        if turn.kind == "compact":
            await turn.record("summary", f"We tried the console, in {len(await turn.history())} entries.")
        elif turn.kind == "plan":
            await self._say(turn, "The plan is approved, so it runs now, as a turn of its own.")
            await self._use_a_tool(turn)
        else:
            for message in turn.inputs:
                await self._reply(turn, message)

    async def _reply(self, turn: Turn, message: Message) -> None:
        words, controls = set(re.findall(r"\w+", message.text.lower())), self._controls
        again = message.turn_id != turn.id  # after a retry or a regeneration, it names the first turn
        if turn.mode == "plan" or (turn.mode == "goal" and "plan" in words):
            await self._say(turn, f"Here is my plan. The queue waits for your answer. {controls.leave_plan_mode}.")
            await turn.propose(_PLAN)
        elif "plan" in words:
            advice = f"{controls.enter_plan_mode}, then ask me again."
            await self._say(turn, f"An agent may propose a plan only in plan mode. {advice}")
        elif "tool" in words:
            await self._say(turn, "I would like to change a file. It is only pretend.")
            await self._use_a_tool(turn)
        elif "question" in words:
            question = Question("Which store should we use?", ("SQLite", "PostgreSQL"), free_text=True)
            (answer,) = await turn.ask([question])
            await self._say(turn, f"{answer} it is." if answer else "You skipped it, which is fine.")
        elif "markdown" in words:
            await self._say(turn, _MARKDOWN.format_map(vars(controls)))
        elif "limit" in words:
            await self._say(turn, "A model that reaches its token limit stops in the middle of a", partial=True)
        elif "fail" in words and not again:
            await self._say(turn, "This turn will fail. Retry gives me the same message again.")
            raise RuntimeError("you asked for a failure")
        else:
            first = not again and not any(entry.role == "assistant" for entry in await turn.history())
            opening, *rest = [each.format_map(vars(controls)) for each in _INTRODUCTION] if first else [_FILLER]
            await self._stream(turn, _REASONING, "reasoning", speed=3)
            for paragraph in (f"You said {_quoted(message)}. {'This is my second try.' if again else opening}", *rest):
                await self._say(turn, paragraph)

    async def _use_a_tool(self, turn: Turn) -> None:
        call_id = uuid.uuid4().hex
        await self._stream(turn, json.dumps(_EDIT), "tool_input", call_id)
        await turn.record("tool_call", "edit_file", data=_EDIT, call_id=call_id)
        approval = await turn.approval("edit_file", _EDIT, effect="edit", call_id=call_id)
        if approval:
            await self._stream(turn, "Reading…\nEditing…\nChecking…\n", "progress", call_id, speed=0.2)
        await turn.record("tool_result", "Pretended to write 1 line." if approval else "Denied.", call_id=call_id)
        reason = f' Your reason: "{approval.reason[:200]}"' if approval.reason else ""
        await self._say(turn, "Done." if approval else f"Then I leave it alone.{reason}")

    async def _stream(
        self, turn: Turn, text: str, kind: PartKind, call_id: str | None = None, speed: float = 1
    ) -> None:
        for word in re.findall(r"\S+\s*", text):
            turn.emit(word, kind=kind, call_id=call_id)
            await asyncio.sleep(self._pace / speed)

    async def _say(self, turn: Turn, text: str, *, partial: bool = False) -> None:
        """Stands for one model request, in which a word is a token.

        Steering waits until it is over, and can be removed until then.
        """
        turn.steerable = False
        read = sum(len(entry.text.split()) for entry in await turn.history())
        await self._stream(turn, text, "text")
        await turn.record("assistant", text, usage=Usage(read, len(text.split())), partial=partial)
        turn.steerable = True
        with suppress(TimeoutError):
            await asyncio.wait_for(turn.steered(), 0.1)  # asks for what was refused to be offered again
        if steering := await turn.take():
            await self._say(turn, f"You steered me with {', then '.join(map(_quoted, steering))}. Noted.")


def _quoted(message: Message) -> str:
    text = " ".join(message.text.split())
    files = ", ".join(each.name or "a file" for each in message.draft.attachments)
    return f'"{text[:200]}"' + (f" (with {files})" if files else "")
