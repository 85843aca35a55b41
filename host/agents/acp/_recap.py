"""The record of a conversation that a new session of the agent is given, and how it shrinks if the model refuses it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnkeeper.agents.toolkit.wording import as_line
from turnkeeper.models.records import Entry

RECAP_CHARACTERS = 100_000
SHORT_CHARACTERS = 2_000

HEADING = (
    "This conversation began elsewhere. Its record follows, as background: do not act on it again. "
    "An entry marked partial was cut short."
)


@dataclass(frozen=True)
class Recap:
    """How much a new session is told."""

    characters: int = RECAP_CHARACTERS
    attachments: bool = True
    """Whether those of the turn's own input are sent. Earlier ones are always only named."""
    suspects: bool = True
    """Whether it has tool results, and messages that got no reply."""

    def shorter(self) -> "Recap | None":
        """What to try after this was too long."""
        if not self.characters:
            return None
        return replace(self, characters=self.characters // 8 if self.characters > SHORT_CHARACTERS else 0)

    def safer(self, has_attachments: bool) -> "Recap | None":
        """What to try after the content of this was refused."""
        if self.attachments and has_attachments:
            return replace(self, attachments=False)
        if self.suspects:
            return replace(self, suspects=False)
        return replace(self, characters=0) if self.characters else None

    def notice(self) -> str:
        """For the transcript, once the model has accepted this in place of the session that it refused."""
        left_out = ["earlier attachments" if self.attachments else "all attachments"]
        if not self.characters:
            left_out.append("the conversation so far")
        elif self.characters < RECAP_CHARACTERS:
            left_out.append("older entries")
        if self.characters and not self.suspects:
            left_out.append("tool results and unanswered messages")
        return f"[The model refused the agent's session, so a new one took over. It left out: {'; '.join(left_out)}.]"

    def of(self, history: Sequence[Entry]) -> str:
        """The newest entries as text, after the first one, which is a summary or says what the work is about."""
        if not self.suspects:
            answered = {entry.turn_id for entry in history if entry.role == "assistant" and not entry.partial}
            history = [
                entry
                for entry in history
                if entry.role != "tool_result" and (entry.role != "user" or entry.turn_id in answered)
            ]
        if not (history and self.characters):
            return ""
        lines: list[str] = []
        room = self.characters
        for entry in reversed(history[1:]):
            if room <= 0:
                lines.append("[entries are left out here]")
                break
            lines.append(self._line(entry))
            room -= len(lines[-1])
        said = list(filter(None, [self._line(history[0]), *reversed(lines)]))
        return "\n".join([HEADING, *said, "[end of the record]\n\n"]) if said else ""

    def _line(self, entry: Entry) -> str:
        return as_line(entry, min(SHORT_CHARACTERS, self.characters) if entry.call_id else self.characters // 2)
