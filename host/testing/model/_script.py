"""What a test tells the model to say."""

import json
import re
import threading
import uuid
from dataclasses import dataclass, field
from typing import Any, Literal

PATIENCE = 30.0


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


class Pause:
    """A point in a response at which the server waits for the test."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.opened = threading.Event()

    def wait(self, timeout: float = PATIENCE) -> None:
        """Block until the server is there."""
        if not self.reached.wait(timeout):
            raise TimeoutError(f"the model server did not reach the pause within {timeout:g} s")

    def open(self) -> None:
        """Let the server go on."""
        self.opened.set()


@dataclass
class ToolCall:
    """A tool call. `args` that are a `str` are sent as they are, so that they can be malformed."""

    name: str
    args: Any = field(default_factory=dict)
    id: str = field(default_factory=lambda: new_id("call"))

    @property
    def arguments(self) -> str:
        return self.args if isinstance(self.args, str) else json.dumps(self.args)

    @property
    def as_object(self) -> dict[str, Any]:
        """For an API that cannot carry malformed arguments."""
        return self.args if isinstance(self.args, dict) else {}


@dataclass
class Reply:
    """One response. A stream sends `text` word by word; without one, every pause precedes the body."""

    text: str = ""
    """With an error's `status`, its message."""
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: str = ""
    status: int = 200
    retry_after: float | str | None = None
    before: Pause | None = None
    """The request is logged, and nothing is sent."""
    during: Pause | None = None
    """The first word is sent."""
    after: Pause | None = None
    """All text and calls are sent, but not the end of the stream."""
    end: Literal["stop", "length", "filter", "cut", "overloaded"] = "stop"
    """`cut` closes the connection in place of the end, and `overloaded` sends an error there."""
    code: str | None = None
    """The provider's name for an error, such as `insufficient_quota`."""
    input_tokens: int = 1
    output_tokens: int = 1

    @property
    def words(self) -> list[str]:
        return re.findall(r"\S+\s*|\s+", self.text)
