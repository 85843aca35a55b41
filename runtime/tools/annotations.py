"""The types in a tool's signature that msgspec does not know: paths, and Pydantic's, which is never imported."""

import os
from pathlib import PurePath
from typing import Annotated, Any, get_origin

import msgspec

from turnkeeper.models.json_values import encode

# Pydantic and msgspec have the same names for these.
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length")


def is_field(value: object) -> bool:
    """Whether `value` is what `pydantic.Field` returns."""
    return hasattr(value, "is_required") and hasattr(value, "metadata")


def translated(kind: Any) -> Any:
    """`kind` with what Pydantic's annotations say of it in msgspec's terms, or msgspec would pass over them."""
    if get_origin(kind) is not Annotated:
        return kind
    meta = {}
    for note in kind.__metadata__:
        if is_field(note) and note.description:
            meta["description"] = note.description
        for rule in note.metadata if is_field(note) else () if isinstance(note, msgspec.Meta) else (note,):
            meta |= {name: value for name in _CONSTRAINTS if (value := getattr(rule, name, None)) is not None}
    return Annotated[kind, msgspec.Meta(**meta)] if meta else kind


def schema_of(definitions: dict[str, Any], kind: Any) -> dict[str, Any]:
    """What a model refers to is added to `definitions`, because references count from the top of the whole schema."""
    if issubclass(kind, PurePath):
        return {"type": "string"}
    if not hasattr(kind, "model_json_schema"):
        raise TypeError(
            f"use JSON types, a dataclass, a TypedDict, a msgspec.Struct or a Pydantic model for {kind.__name__}"
        )
    prefix = f"Model{len(definitions)}_"  # another model, or msgspec, may describe a type of the same name
    schema: dict[str, Any] = kind.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
    definitions |= {prefix + name: each for name, each in schema.pop("$defs", {}).items()}
    return schema


def decode_other(kind: Any, value: object) -> object:
    if not issubclass(kind, PurePath):
        return kind.model_validate_json(encode(value))  # as JSON, so that a strict model takes a date's text
    if not isinstance(value, str):
        raise TypeError(f"Expected `str`, got `{type(value).__name__}`")
    return kind(value)


def encode_other(value: Any) -> object:
    if isinstance(value, PurePath):
        return os.fspath(value)
    return msgspec.Raw(value.model_dump_json(by_alias=True) if hasattr(value, "model_dump_json") else encode(value))
