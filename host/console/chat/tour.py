"""The agent that `turnkeeper chat` starts with. It needs no model, touches no file, and shows each feature."""

import asyncio
import re
import uuid
from contextlib import suppress

from turnkeeper import Message, Question, Turn

HINT = """
The agent here is scripted and offline. Say anything, or try:

  [b $text-primary]tool[/]      a tool call that needs your approval
  [b $text-primary]question[/]  a question from the agent
  [b $text-primary]plan[/]      a plan to approve
  [b $text-primary]fail[/]      a turn that fails, and can be retried
"""

_INTRODUCTION = (
    "I am a scripted agent, and slow on purpose, so that you have time to write more. Send a few messages now: "
    "they wait in the queue below, and each gets a turn of its own.",
    "You can move, edit or remove a queued message. Click its buttons, or press Up to reach it. Send now is "
    "different: it joins this very turn, as soon as I finish a paragraph.",
    "All of it is on disk already. Kill this process with kill -9 and start it again: the queue will be there, "
    "and this turn will be marked as interrupted.",
)
_FILLER = "A real agent would be asking its model now. I only take my time, so that the queue has a chance to fill."
_PLAN = "1. Read notes.md.\n2. Add a section on the queue.\n3. Check the links."


class Tour:
    """Streams a word every `pace` seconds."""

    def __init__(self, pace: float = 0.12) -> None:
        self._pace = pace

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
        words = set(re.findall(r"\w+", message.text.lower()))
        if turn.mode == "plan" or (turn.mode == "goal" and "plan" in words):
            await self._say(turn, "Here is my plan. The queue waits for your answer. F2 leaves plan mode.")
            await turn.propose(_PLAN)
        elif "plan" in words:
            await self._say(turn, "An agent may propose a plan only in plan mode. Press F2, then ask me again.")
        elif "tool" in words:
            await self._say(turn, "I would like to change a file. It is only pretend.")
            await self._use_a_tool(turn)
        elif "question" in words:
            question = Question("Which store should we use?", ("SQLite", "PostgreSQL"), free_text=True)
            (answer,) = await turn.ask([question])
            await self._say(turn, f"{answer} it is." if answer else "You skipped it, which is fine.")
        elif "fail" in words and message.turn_id == turn.id:  # after a retry, it names the turn that failed
            await self._say(turn, "This turn will fail. Retry gives me the same message again.")
            raise RuntimeError("you asked for a failure")
        else:
            first = not any(entry.role == "assistant" for entry in await turn.history())
            opening, *rest = _INTRODUCTION if first else (_FILLER,)
            for paragraph in (f"You said {_quoted(message)}. {opening}", *rest):
                await self._say(turn, paragraph)

    async def _use_a_tool(self, turn: Turn) -> None:
        args, call_id = {"path": "notes.md", "text": "The queue survives a crash."}, uuid.uuid4().hex
        await turn.record("tool_call", "write_file", data=args, call_id=call_id)
        allowed = await turn.approve("write_file", args, effect="edit")
        await turn.record("tool_result", "Pretended to write 1 line." if allowed else "Denied.", call_id=call_id)
        await self._say(turn, "Done." if allowed else "Then I leave it alone.")

    async def _say(self, turn: Turn, text: str) -> None:
        """Stands for one model request: steering waits until it is over, and can be removed until then."""
        turn.steerable = False
        for word in re.findall(r"\S+\s*", text):
            turn.emit(word)
            await asyncio.sleep(self._pace)
        await turn.record("assistant", text)
        turn.steerable = True
        with suppress(TimeoutError):
            await asyncio.wait_for(turn.steered(), 0.1)  # asks for what was refused to be offered again
        if steering := await turn.take():
            await self._say(turn, f"You steered me with {', then '.join(map(_quoted, steering))}. Noted.")


def _quoted(message: Message) -> str:
    text = " ".join(message.text.split())
    files = ", ".join(each.name or "a file" for each in message.draft.attachments)
    return f'"{text[:200]}"' + (f" (with {files})" if files else "")
