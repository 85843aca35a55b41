"""Between row objects and the values of their columns.

Decoding never fails. A column that cannot be read gets a stand-in, and is listed in the row's `damage`
with what it held, which is written back whenever the row is.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import repeat
from math import nan
from operator import iadd, is_
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import FieldInfo, astuple, fields, replace
from peewee import BooleanField, TextField

from turnkeeper.models.json_values import encode
from turnkeeper.models.records import Draft
from turnkeeper.models.rows import Damage
from turnkeeper.models.store import stand_ins
from turnkeeper.models.store.tables import TABLE_OF, JsonText

R = TypeVar("R", bound=msgspec.Struct)

# `sqlite3` looks for an adapter for each None and bool, which is five times slower. SQLite stores NaN as NULL.
_PRIMITIVE = {None: nan, False: 0, True: 1}
_UNDECODABLE = (msgspec.DecodeError, ValueError, TypeError, RecursionError)


class Codec(Generic[R]):
    def __init__(self, row_type: type[R]) -> None:
        self.row_type = row_type
        self.table = TABLE_OF[row_type]
        self._fields = fields(row_type)[:-1]  # the last is `damage`
        self.columns = [getattr(self.table, field.name) for field in self._fields]
        self._names = [field.name for field in self._fields]
        self._object = msgspec.defstruct("Object", self._names, gc=False)
        self._json = [at for at, column in enumerate(self.columns) if isinstance(column, JsonText)]
        self._decoders = {at: _json_decoder(self._fields[at]) for at in self._json}
        self._decoders |= {at: bool for at, column in enumerate(self.columns) if isinstance(column, BooleanField)}
        # SQLite lets any column hold any type.
        self._types = list(map(_stored_type, self._fields, self.columns))
        named = [(field.name, kind) for field, kind in zip(self._fields, self._types, strict=True)]
        self._record = msgspec.defstruct("Record", named, array_like=True, gc=False)
        self._rare = [at for at, column in enumerate(self.columns) if hasattr(column, "rare")]
        self._rare_defaults = [_stored_default(self._fields[at], self.columns[at]) for at in self._rare]
        self._usual = [at for at in range(len(self.columns)) if at not in self._rare]
        adapted = [at for at, column in enumerate(self.columns) if column.null or isinstance(column, BooleanField)]
        self._adapted = {False: adapted, True: [at for at in adapted if at not in self._rare]}

    def flatten(self, rows: Sequence[R]) -> tuple[list[Any], bool]:
        """For SQLite: the values of one row after another, and whether they are narrow, without the rare columns."""
        columns = self._columns(rows)
        as_default = sum(map(list.count, map(columns.__getitem__, self._rare), self._rare_defaults))
        narrow = as_default == len(rows) * len(self._rare)
        for at in self._adapted[narrow]:
            columns[at] = list(map(_PRIMITIVE.get, columns[at], columns[at]))
        bound = [columns[at] for at in self._usual] if narrow else columns
        width = len(bound)
        values = [None] * (len(rows) * width)
        for at, column in enumerate(bound):
            values[at::width] = column
        return values, narrow

    def as_json(self, rows: Sequence[R]) -> str:
        """For PostgreSQL: an array of objects."""
        return encode(list(map(self._object, *self._columns(rows, floats=str)))).decode()

    def _columns(self, rows: Sequence[R], floats: type = float) -> list[list[Any]]:
        """A damaged column gets back what it held. That may be a NaN, which JSON can only say as text."""
        # Slices of one list, because `zip` makes an iterator for each row, and so sets off the garbage collector.
        values: list[Any] = reduce(iadd, map(astuple, rows), [])
        width = len(self.columns) + 1
        *columns, damage = [values[at::width] for at in range(width)]
        for at in self._json:
            columns[at] = _encoded(columns[at])
        for number, of_row in enumerate(damage) if any(damage) else ():
            for at, stored in ((self._names.index(each.column), each.stored) for each in of_row if each.stored):
                value = msgspec.msgpack.decode(stored)
                columns[at][number] = floats(value) if isinstance(value, float) else value
        return columns

    def placeholders(self, mark: str, *, narrow: bool) -> str:
        """One row of a `VALUES` list. A narrow one spells out the defaults of the rare columns."""
        literals = dict(zip(self._rare, map(_literal, self._rare_defaults), strict=True)) if narrow else {}
        return ", ".join(literals.get(at, mark) for at in range(len(self.columns)))

    def row(self, record: Sequence[Any]) -> R:
        values = list(record)
        try:
            msgspec.convert(values, self._record)
            for at, decode in self._decoders.items():
                if values[at] is not None:
                    values[at] = decode(values[at])
        except _UNDECODABLE:
            return self._salvage(record)
        return self.row_type(*values)

    def column(self, name: str, stored: Any) -> Any:
        """One JSON column's value."""
        at = self._names.index(name)
        try:
            return self._decoders[at](stored)
        except _UNDECODABLE:
            return self._stand_in(at, stored)

    def _salvage(self, record: Sequence[Any]) -> R:
        values: dict[str, Any] = {}
        damage = []
        for at, (field, stored) in enumerate(zip(self._fields, record, strict=True)):
            try:
                value = msgspec.convert(stored, self._types[at])
                values[field.name] = self._decoders[at](value) if at in self._decoders and value is not None else value
            except _UNDECODABLE:
                values[field.name] = self._stand_in(at, stored)
                damage.append(Damage(field.name, msgspec.msgpack.encode(stored)))
        row = self.row_type(**values, damage=tuple(damage))
        return replace(row, **stand_ins.implied(row, {each.column for each in damage}))

    def _stand_in(self, at: int, stored: Any) -> Any:
        field, column = self._fields[at], self.columns[at]
        chosen = stand_ins.BY_COLUMN.get(self.row_type, {})
        if field.name in chosen:
            return chosen[field.name]
        if field.name in ("id", "session_id") and isinstance(stored, bytes):
            return repr(stored)
        if column.null or not field.required:
            return None if field.required else field.default
        return "" if isinstance(column, TextField) else 0


def _encoded(values: list[Any]) -> list[str | None]:
    """Often all hold the very same default, principal or settings."""
    first = values[0]
    if all(map(is_, values, repeat(first))):
        return [None if first is None else encode(first).decode()] * len(values)
    return [None if value is None else encode(value).decode() for value in values]


def _stored_default(field: FieldInfo, column: Any) -> Any:
    return _encoded([field.default])[0] if isinstance(column, JsonText) else field.default


def _literal(default: str | int | None) -> str:
    return "NULL" if default is None else f"'{default}'" if isinstance(default, str) else str(int(default))


def _stored_type(field: FieldInfo, column: Any) -> Any:
    if isinstance(column, JsonText):
        return str | None if column.null else str
    return bool | int if isinstance(column, BooleanField) else field.type


def _json_decoder(field: FieldInfo) -> Any:
    decode = msgspec.json.Decoder(field.type).decode

    def decode_draft(text: str) -> Draft:
        draft: Draft = decode(text)
        if not (draft.text or draft.attachments):  # any JSON object would pass for an empty one
            raise ValueError("no draft is empty")
        return draft

    return decode_draft if field.type is Draft else decode


_CODECS: dict[type, Codec[Any]] = {row_type: Codec(row_type) for row_type in TABLE_OF}
codec_for = _CODECS.__getitem__
