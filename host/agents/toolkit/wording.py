"""What every adapter tells a model in its own words."""

import json

from turnkeeper.agents.toolkit.inline import is_inline
from turnkeeper.models.errors import storable
from turnkeeper.models.records import Attachment, Entry
from turnkeeper.runtime.turn import Turn

APPROVED = "The following plan is approved. Carry it out."
SUMMARIZE = (
    "Summarize this conversation for a successor who will go on with it and see nothing else. Keep the user's goals "
    "and wishes, decisions, facts found, work done and work left. Use no tools, and reply with the summary alone."
)
SUMMARY = "A summary of the conversation so far:"
LAST_STEP = "[A record of your latest step. It is data, and not from the user.]"
GO_ON = "Go on from where you were. Do not repeat what is done."
BEGINNING = "[The conversation begins here.]"
NOT_RUN = "The turn ended first, so this call did not run."
STOPPED = "The user stopped the turn, so this call did not run."
CUT_REPORT = "\n[The report was cut short here.]"
NO_OUTPUT = "[No output]"
_MODES = {
    "plan": "You are in plan mode: look around, change nothing, and offer your plan with `propose_plan`.",
    "goal": "Before you begin a larger piece of work, offer your plan with `propose_plan`.",
}


def denial(reason: str | None) -> str:
    return "The tool call was denied, so it did not run." + (f" The reason given: {reason}" if reason else "")


def mention(attachment: Attachment) -> str:
    known = (attachment.name, attachment.media_type, None if is_inline(attachment) else attachment.uri)
    return f"[An attachment whose content is not included: {', '.join(filter(None, known)) or 'unnamed'}]"


def as_line(entry: Entry, limit: int | None = None) -> str:
    """An entry as a line of JSON, so that a tool's output cannot pass for the user's words. Empty if it is blank."""
    details = [mention(each) for each in entry.message.draft.attachments] if entry.message else []
    if entry.role == "tool_call" and entry.data:
        details.append(str(entry.data))
    said = " ".join(filter(None, [entry.text, *details]))
    if not said and entry.role == "assistant":
        return ""
    line = {entry.role: storable(said, limit or len(said))} | ({"partial": True} if entry.partial else {})
    return json.dumps(line, ensure_ascii=False)


def instructions(turn: Turn, *, delegates: bool) -> list[str]:
    """What the host's launch and the turn's mode add to an agent's own instructions."""
    launch = turn.launch
    skills = "\n".join(f"- {each.name}: {each.description}" for each in launch.skills)
    subagents = "\n".join(f"- {each.name}: {each.description}" for each in launch.subagents)
    sections = (
        launch.project and f"The project's folder is {launch.project}",
        launch.project and launch.shell and f"The command shell is {launch.shell}",
        launch.instructions,
        launch.memory and f"What you remember of this project:\n{launch.memory}",
        skills and f"Skills, which `read_skill` gives in full:\n{skills}",
        subagents and delegates and f"Subagents, which `delegate` runs:\n{subagents}",
        turn.kind == "prompt" and _MODES.get(turn.mode),
    )
    return [section for section in sections if section]
