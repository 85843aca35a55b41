"""A conversation in a form that belongs to no framework: what an adapter is given, and what it hands back."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from turnkeeper.models.records import Attachment, Usage

Outcome = Literal["success", "failed", "denied", "skipped", "interrupted"]


@dataclass(frozen=True)
class File:
    """The content of a `data:` attachment that is not text."""

    media_type: str
    data: bytes = field(repr=False)
    attachment: Attachment = field(repr=False)

    @property
    def uri(self) -> str:
        """The content as the `data:` URI that providers take."""
        return f"data:{self.media_type};base64,{b64encode(self.data).decode()}"


@dataclass(frozen=True)
class ToolResult:
    """What the model is told of a call. `text` is never blank."""

    text: str
    outcome: Outcome = "success"
    native: Any = None


@dataclass(frozen=True)
class ToolCall:
    """A tool call. One that the toolkit gives has an id, a name and `args` that every provider accepts.

    In a `Response` they are as the model gave them, and `args` may be JSON text.
    """

    id: str
    name: str
    args: Any
    result: ToolResult | None = None
    recorded_id: str | None = None
    """The `call_id` of its entries, which is `id` unless another agent wrote them."""


@dataclass(frozen=True, eq=False)
class Prompt:
    """What is said in the user's voice. No text is blank, and an `Attachment` is one that nobody has opened."""

    id: str
    parts: tuple[str | File | Attachment, ...]
    native: Any = None
    turn_id: str | None = None
    attachments: int = 0
    """How many of the last `parts` are, or stand for, attachments."""
    is_message: bool = False
    """Whether it is what a user sent, and not a summary, a note, or the stand-in for what is left out."""
    memo: list[Any] = field(default_factory=list, init=False, repr=False)


@dataclass(frozen=True, eq=False)
class Step:
    """One response, with its calls and their results. `text` is empty if it was blank.

    `native` is what this same adapter recorded with it. Where it is `None`, build the message from the rest.
    """

    id: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    native: Any = None
    turn_id: str | None = None
    memo: list[Any] = field(default_factory=list, init=False, repr=False)


Item = Prompt | Step


@dataclass(frozen=True)
class Response:
    """What a model answered to one request."""

    text: str = ""
    calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    partial: bool = False
    """A token limit or a filter ended it."""
