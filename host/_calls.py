"""Each call of a session as data, for whatever carries calls as JSON: a client's socket, or a web app.

All of it is read from the signatures, docstrings and `@needs` of `AsyncSession`, so a new call needs nothing here.
"""

import inspect
import os
import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import msgspec

from turnkeeper.models.errors import InvalidArgument, storable
from turnkeeper.models.json_values import encode
from turnkeeper.models.records import Record, Role
from turnkeeper.session import AsyncSession

_ARGUMENT = re.compile(r"^    (\w+): (.*(?:\n        .*)*)", re.MULTILINE)
_MALFORMED = (msgspec.DecodeError, UnicodeError, RecursionError)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Any
    """As far as JSON can say it, in a form that msgspec takes."""
    default: Any
    """`msgspec.NODEFAULT` if it is required, and `msgspec.UNSET` if leaving it out means "no change"."""
    description: str

    @property
    def required(self) -> bool:
        return self.default is msgspec.NODEFAULT


class CallSpec:
    """One `async` method. `needs` is the least role that may call it, and `writes` whether it can change anything."""

    def __init__(self, method: Callable[..., Coroutine[Any, Any, Any]]) -> None:
        self.method, self.name = method, method.__name__
        self.needs: Role = vars(method)["needs"]
        self.writes = self.needs != "viewer"

    @cached_property
    def description(self) -> str:
        return re.split(r"\n\n(?:Args|Raises):\n", inspect.getdoc(self.method) or "")[0]

    @cached_property
    def raises(self) -> dict[str, str]:
        """When it raises each error that its docstring names."""
        return self._section("Raises")

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """Without any that is a function, which cannot travel."""
        hints, descriptions = get_type_hints(self.method), self._section("Args")
        return tuple(
            Parameter(
                name,
                _json_type(hints[name]),
                msgspec.NODEFAULT if each.default is each.empty else each.default,
                descriptions.get(name, ""),
            )
            for name, each in list(self._signature.parameters.items())[1:]
            if get_origin(hints[name]) is not Callable
        )

    @cached_property
    def answer(self) -> Any:
        """The type of what it returns."""
        return get_type_hints(self.method)["return"]

    @cached_property
    def arguments(self) -> type[msgspec.Struct]:
        """Its parameters as one type, from which `msgspec.json.schema` makes a JSON Schema."""
        fields = [
            (each.name, Annotated[each.type, msgspec.Meta(description=each.description or None)], each.default)
            for each in self.parameters
        ]
        name = f"{self.name.title().replace('_', '')}Arguments"
        return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)

    # Serving a call

    def decode(self, given: bytes | msgspec.Raw | Mapping[str, Any], *, from_text: bool = False) -> dict[str, Any]:
        """Keyword arguments, from a JSON object or its text. With `from_text`, as in a URL, "5" may be a number."""
        try:
            if isinstance(given, bytes | msgspec.Raw):
                return msgspec.structs.asdict(msgspec.json.decode(given, type=self.arguments))
            return msgspec.structs.asdict(msgspec.convert(given, self.arguments, strict=not from_text))
        except _MALFORMED as error:
            names = ", ".join(each.name for each in self.parameters) or "no arguments"
            raise InvalidArgument(
                f"bad arguments for {self.name}: {storable(str(error), 200)}; it takes {names}"
            ) from None

    def invoke(self, target: object, arguments: Mapping[str, Any]) -> Coroutine[Any, Any, Any]:
        call: Coroutine[Any, Any, Any] = getattr(target, self.name)(**arguments)
        return call

    def encode_answer(self, answer: object) -> bytes:
        return encode(answer)

    # Making one

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What was given, by name. Raises the `TypeError` that calling the method would."""
        return dict(list(self._signature.bind(None, *args, **kwargs).arguments.items())[1:])

    def encode_arguments(self, arguments: Mapping[str, Any]) -> bytes:
        """Give it only arguments that the method has checked, since JSON would make some bad ones good."""
        given = {each.name: arguments.get(each.name, msgspec.UNSET) for each in self.parameters}
        return _encode_arguments({name: value for name, value in given.items() if value is not msgspec.UNSET})

    def decode_answer(self, answer: bytes | msgspec.Raw) -> Any:
        return self._answer_decoder.decode(answer)

    @cached_property
    def _answer_decoder(self) -> "msgspec.json.Decoder[Any]":
        return msgspec.json.Decoder(self.answer)

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.method)

    def _section(self, title: str) -> dict[str, str]:
        section = (inspect.getdoc(self.method) or "").partition(f"\n\n{title}:\n")[2].partition("\n\n")[0]
        return {name: " ".join(text.split()) for name, text in _ARGUMENT.findall(section)}


def calls_of(kind: type) -> dict[str, CallSpec]:
    """Its public `async` methods, in the order of the source. `events` is none: it returns a stream."""
    methods = ((name, each) for name, each in vars(kind).items() if inspect.iscoroutinefunction(each))
    return {name: CallSpec(method) for name, method in methods if not name.startswith("_")}


SESSION_CALLS = calls_of(AsyncSession)


def _json_type(hint: Any) -> Any:
    """A path travels as a string. Where a record or a mapping will do, JSON cannot tell them apart."""
    if get_origin(hint) is Sequence:
        return list[_json_type(get_args(hint)[0])]  # type: ignore[misc]
    if get_origin(hint) not in (Union, UnionType):
        return hint
    choices = [each for each in get_args(hint) if get_origin(each) is not os.PathLike]
    if any(get_origin(each) is Mapping for each in choices):
        choices = [each for each in choices if not (inspect.isclass(each) and issubclass(each, Record))]
    return reduce(or_, map(_json_type, choices))


def _as_json(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return dict(value) if isinstance(value, Mapping) else msgspec.Raw(encode(value))


_encode_arguments = msgspec.json.Encoder(enc_hook=_as_json).encode
