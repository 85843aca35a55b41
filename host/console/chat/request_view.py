"""What an agent waits for: an approval, answers, or a verdict on its plan."""

from dataclasses import dataclass
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Button, Input, RadioButton, RadioSet, SelectionList, Static
from textual.widgets.button import ButtonVariant

from turnkeeper import Question, Request
from turnkeeper.console.arguments import argument_lines
from turnkeeper.console.chat.composer import Composer
from turnkeeper.console.wording import MUTED, inert, one_line

# For each kind: the title, and each button with the arguments of `answer`. The first agrees and the last declines.
_FORMS: dict[str, tuple[str, dict[str, dict[str, Any]]]] = {
    "tool": (
        "Allow this tool call?",
        {"Allow": {"answer": True}, "Always allow": {"answer": True, "remember": True}, "Deny": {"answer": False}},
    ),
    "plan": (
        "Run this plan?",
        {
            "Approve": {"answer": True},
            "Approve, and allow edits": {"answer": True, "permission": "accept_edits"},
            "Reject": {"answer": False},
        },
    ),
    "question": ("The agent asks (Tab to choose)", {"Answer": {}, "Skip": {"answer": None}}),
}
_DIFF_STYLES = {"plain": "", "file": "bold", "hunk": MUTED, "added": "$text-success", "removed": "$text-error"}


class QuestionForm(VerticalGroup):
    def __init__(self, question: Question) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        question = self._question
        yield Static(Content(inert(question.text)))
        labels = [Content(one_line(option)) for option in question.options]
        if labels and question.multi_select:
            yield SelectionList(*((label, number) for number, label in enumerate(labels)), compact=True)
        elif labels:
            yield RadioSet(*map(RadioButton, labels), compact=True)
        if question.free_text or not labels:
            yield Input(placeholder="Or write your own" if labels else "Your answer", compact=True)

    @property
    def answer(self) -> str | list[str] | None:
        numbers = [number for ticked in self.query(SelectionList) for number in sorted(ticked.selected)]
        numbers += [radio.pressed_index for radio in self.query(RadioSet) if radio.pressed_button]
        chosen = [self._question.options[number] for number in numbers]
        chosen += [field.value for field in self.query(Input) if field.value]
        if not chosen:
            return None
        return chosen if self._question.multi_select else chosen[-1]


class RequestView(Vertical):
    """One request. It never takes the focus: a key that was meant for the composer must not approve anything."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "leave", "Back")]

    @dataclass
    class Answered(Message):
        request_id: str
        arguments: dict[str, Any]

    def __init__(self, request: Request) -> None:
        super().__init__()
        self.request = request
        self.border_title, self._choices = _FORMS[request.kind]
        self._reason = Input(placeholder="Or say why not", id="reason", compact=True)

    def compose(self) -> ComposeResult:
        request = self.request
        with VerticalScroll(can_focus=request.kind != "question"):
            if request.tool:
                yield Static(Content.assemble((inert(request.tool), "bold"), (f"  ({request.effect})", MUTED)))
            if request.args is not None:
                lines = (Content.styled(text, _DIFF_STYLES[kind]) for text, kind in argument_lines(request.args))
                yield Static(Content("\n").join(lines))
            if request.plan:
                yield Static(Content(inert(request.plan)))
            yield from map(QuestionForm, request.questions)
        with Horizontal():
            if request.kind != "question":
                yield self._reason
            first, *_, last = self._choices
            for name in self._choices:
                key = {first: "^y ", last: "^n "}.get(name, "")
                variant: ButtonVariant = "primary" if name == first else "default"
                yield Button(key + name, variant, name=name, classes="" if key else "middle", compact=True)

    def action_leave(self) -> None:
        self.screen.query_one(Composer).action_back()

    def choose(self, agree: bool) -> None:
        self._answer(list(self._choices)[0 if agree else -1])

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        self._answer(event.button.name or "")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is not self._reason:
            self.screen.focus_next()
        elif event.value.strip():
            self.choose(False)
            self.screen.query_one(Composer).catch_focus()  # without waiting for the host, since the next keys are text

    def _answer(self, choice: str) -> None:
        arguments = self._choices[choice] or {"answer": [form.answer for form in self.query(QuestionForm)]}
        if arguments["answer"] is False:
            arguments = arguments | {"reason": self._reason.value}
        self.post_message(self.Answered(self.request.id, arguments))
