"""Between row objects and the values of their columns."""

from collections.abc import Callable, Sequence
from itertools import chain
from math import nan
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import astuple, fields
from peewee import BooleanField

from turnkeeper.models.json_values import encode
from turnkeeper.models.store.tables import TABLE_OF, JsonText

R = TypeVar("R", bound=msgspec.Struct)


class Codec(Generic[R]):
    def __init__(self, row_type: type[R]) -> None:
        self.row_type = row_type
        self.table = TABLE_OF[row_type]
        row_fields = fields(row_type)
        self.columns = [getattr(self.table, field.name) for field in row_fields]
        self.width = len(self.columns)
        self._json = [at for at, column in enumerate(self.columns) if isinstance(column, JsonText)]
        self._decoders: list[tuple[int, Callable[[Any], Any]]] = [
            (at, msgspec.json.Decoder(row_fields[at].type).decode) for at in self._json
        ]
        self._decoders += [(at, bool) for at, column in enumerate(self.columns) if isinstance(column, BooleanField)]

    def flatten(self, rows: Sequence[R], primitive: bool = False) -> list[Any]:
        """The values of all `rows`, one row after another."""
        values = list(chain.from_iterable(map(astuple, rows)))
        for at in self._json:
            column = slice(at, None, self.width)
            values[column] = [None if value is None else encode(value).decode() for value in values[column]]
        if primitive:
            return [nan if v is None else 0 if v is False else 1 if v is True else v for v in values]
        return values

    def row(self, record: Sequence[Any]) -> R:
        values = list(record)
        for at, decode in self._decoders:
            if values[at] is not None:
                values[at] = decode(values[at])
        return self.row_type(*values)


_CODECS: dict[type, Codec[Any]] = {row_type: Codec(row_type) for row_type in TABLE_OF}
codec_for = _CODECS.__getitem__
