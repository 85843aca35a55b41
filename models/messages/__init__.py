"""All that is sent between the parts of a host, as plain data."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar, get_args

import msgspec

T = TypeVar("T")

Respond = Callable[[Any], None]
"""Takes the outcome of a command, once and on any thread: its answer, or the exception to raise."""


class Command(msgspec.Struct, Generic[T], frozen=True, gc=False):
    """Something that is asked of a session or of the store. `T` is the type of its answer."""


@cache
def answer_type(kind: Any) -> Any:
    """The `T` of a kind of command, to decode an answer that comes from another process."""
    return get_args(kind.__orig_bases__[0])[0]
