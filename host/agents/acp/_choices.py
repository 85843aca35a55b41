"""The mode and model of an agent's session: what it offers, and which of that a turn needs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from acp import schema
from acp.utils import validate_model

from turnkeeper.agents.acp._rpc import Json, dig
from turnkeeper.models.errors import Unsupported
from turnkeeper.runtime.turn import Turn

Subject = Literal["model", "mode", "collaboration_mode"]
"""Codex plans in a collaboration mode, and keeps `mode` for its approvals."""

_SUBJECTS: tuple[Subject, ...] = ("model", "mode", "collaboration_mode")
# ACP gives modes no meaning, so the one that asks is known by its id, or else by what it says of itself.
_ASKING_IDS = ("manual", "approve", "ask", "alwaysask", "readonly", "default")
_ASKS = re.compile(r"\b(asks?|confirm\w*|(prompts?|requests?|requires?)( for)? (approval|permission))\b", re.I)
_DOES_NOT_ASK = re.compile(r"\b(auto\w*|only|never|without|don't|not|no|skip\w*|bypass\w*)\b", re.I)
_ONLY_TALKS = re.compile(r"Q&A|questions", re.I)


def planning(turn: Turn) -> bool:
    return turn.mode == "plan" and turn.kind == "prompt"


@dataclass
class Choice:
    current: str
    offered: dict[str, str]
    """Each value, with its name and description."""
    method: str
    value_key: str
    config_id: str | None = None

    def params(self, value: str) -> Json:
        return {self.value_key: value} | ({} if self.config_id is None else {"configId": self.config_id})


@dataclass(frozen=True)
class Needs:
    """What a turn needs of its session. `models` are names for one model, the most exact first."""

    asking: bool
    planning: bool
    models: Sequence[str]
    asking_mode: str | None

    @classmethod
    def of(cls, turn: Turn, asking_mode: str | None) -> "Needs":
        # An agent's own mode for edits covers more than `accept_edits` does, so the host approves those.
        asking = turn.permission != "auto" or planning(turn) or turn.kind == "compact"
        launch = turn.launch
        models = [f"{launch.provider}/{launch.model}", launch.model] if launch.model else []
        return cls(asking, planning(turn), models, asking_mode)


class Choices:
    def __init__(self) -> None:
        self.by_subject: dict[Subject, Choice] = {}

    def current(self) -> dict[str, str]:
        return {subject: choice.current for subject, choice in self.by_subject.items()}

    def note(self, answer: Json) -> None:
        """Read the answer to a call that opens a session or sets an option."""
        parsed = validate_model(answer, schema.LoadSessionResponse)
        if modes := parsed.modes:
            offered = {mode.id: f"{mode.name} {mode.description or ''}" for mode in modes.available_modes}
            self.by_subject["mode"] = Choice(modes.current_mode_id, offered, "session/set_mode", "modeId")
        if isinstance(models := dig(answer, "models", "availableModels"), list):
            offered = {str(dig(model, "modelId")): "" for model in models}
            current = str(dig(answer, "models", "currentModelId"))
            self.by_subject["model"] = Choice(current, offered, "session/set_model", "modelId")
        self.note_options(parsed.config_options or ())

    def note_options(self, options: Sequence[object]) -> None:
        selects = [option for option in options if isinstance(option, schema.SessionConfigOptionSelect)]
        for subject in _SUBJECTS:
            if option := _option_for(subject, selects):
                values = [each for item in option.options for each in getattr(item, "options", [item])]
                offered = {each.value: f"{each.name} {each.description or ''}" for each in values}
                method = "session/set_config_option"
                self.by_subject[subject] = Choice(option.current_value, offered, method, "value", option.id)

    def changes(self, needs: Needs, defaults: Mapping[str, str]) -> Iterator[tuple[Subject, str]]:
        """What to set, in order. Set each before asking for the next, since a model may bring other modes."""
        if needs.models:
            yield from self._change("model", self._require("model", needs.models))
        else:
            yield from self._change("model", defaults.get("model"))

        plans_apart = "plan" in self._offered("collaboration_mode")
        collaboration = "plan" if needs.planning and plans_apart else defaults.get("collaboration_mode")
        yield from self._change("collaboration_mode", collaboration)

        plan = self._require("mode", ["plan"]) if needs.planning and not plans_apart else None
        asking = self._asking_mode(needs.asking_mode) if needs.asking else None
        # These are set even if they seem to be, because an agent can change its mode without a word. The asking
        # mode comes first, since Claude's plan mode approves commands by itself if the mode before it did.
        yield from (("mode", mode) for mode in (asking, plan) if mode)
        if not (asking or plan):
            yield from self._change("mode", defaults.get("mode"))

    def _asking_mode(self, named: str | None) -> str | None:
        if named:
            return self._require("mode", [named])
        modes = {id: about for id, about in self._offered("mode").items() if not _ONLY_TALKS.search(about)}
        known = (id for name in _ASKING_IDS for id in modes if re.sub("[-_ ]", "", id.lower()) == name)
        described = (id for id, about in modes.items() if _ASKS.search(about) and not _DOES_NOT_ASK.search(about))
        return next(known, None) or next(described, None)

    def _offered(self, subject: Subject) -> dict[str, str]:
        return self.by_subject[subject].offered if subject in self.by_subject else {}

    def _change(self, subject: Subject, value: str | None) -> Iterator[tuple[Subject, str]]:
        if value is not None and value in self._offered(subject) and value != self.by_subject[subject].current:
            yield subject, value

    def _require(self, subject: Subject, names: Sequence[str]) -> str:
        offered = self._offered(subject)
        for name in names:
            if name in offered:
                return name
        raise Unsupported(
            f"the ACP agent has no {subject} {names[-1]!r} (it offers: {', '.join(offered) or 'none'}); "
            "configure another, then stop this turn and submit its message again"
        )


def _option_for(
    subject: Subject, options: Sequence[schema.SessionConfigOptionSelect]
) -> schema.SessionConfigOptionSelect | None:
    """A category is optional, and several options may share one. Among equals, ACP ranks the first highest."""
    matches = (
        *(option for option in options if option.id.lower() == subject),
        *(option for option in options if option.category == subject),
        *(option for option in options if option.name.lower() == subject and not option.category),
    )
    return matches[0] if matches else None
