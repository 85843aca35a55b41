"""What a migration changes the schema with. Each helper works on both stores, and none rebuilds a table."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from peewee import SQL, Field, TextField

from turnkeeper.models.store.connection import ROWS_PER_STATEMENT, Connection

_QUOTED_OR_PLACEHOLDER = re.compile(r"""'[^']*'|"[^"]*"|\?""")


class Schema:
    """Columns are described by peewee's fields. A field's `default` is a constant, which the database keeps."""

    def __init__(self, connection: Connection) -> None:
        self.database = connection.database
        self.moved: dict[str, str] = {}
        """For each table that was dropped with rows in it, the table that has them now."""
        self._connection = connection

    def execute(self, sql: str, params: Sequence[Any] = ()) -> Any:
        """Run one statement. On both stores, `?` stands for a parameter."""
        if params and self.database.param != "?":
            numbers = itertools.count(1)
            sql = _QUOTED_OR_PLACEHOLDER.sub(lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)
        return self._connection.execute(sql, params)

    def create_table(self, table: str, columns: Mapping[str, Field], *, key: Sequence[str]) -> None:
        definitions = ", ".join(self._definition(name, field) for name, field in columns.items())
        self.execute(f'CREATE TABLE "{table}" ({definitions}, PRIMARY KEY ({_listed(key)}))')

    def drop_table(self, table: str, *, moved_to: str | None = None) -> None:
        """Drop a table that is empty, or whose rows have all been added to `moved_to`."""
        self.execute(f'DROP TABLE "{table}"')
        if moved_to:
            self.moved[table] = moved_to

    def add_column(self, table: str, column: str, field: Field) -> None:
        """Add a column at the table's end. The rows that are there get its default."""
        if not field.null and field.default is None:  # or it would work on an empty table, and fail on a user's
            raise ValueError(f"the new column {table}.{column} needs a default, or null=True")
        self.execute(f'ALTER TABLE "{table}" ADD COLUMN {self._definition(column, field)}')

    def rename_column(self, table: str, old: str, new: str) -> None:
        self.execute(f'ALTER TABLE "{table}" RENAME COLUMN "{old}" TO "{new}"')

    def create_index(
        self, name: str, table: str, columns: Sequence[str], *, where: str | None = None, unique: bool = False
    ) -> None:
        kind, condition = "UNIQUE INDEX" if unique else "INDEX", f" WHERE {where}" if where else ""
        self.execute(f'CREATE {kind} "{name}" ON "{table}" ({_listed(columns)}){condition}')

    def drop_index(self, name: str) -> None:
        self.execute(f'DROP INDEX "{name}"')

    def backfill(self, table: str, column: str, compute: Callable[..., Any], *, using: Sequence[str]) -> None:
        """Set `column` in each row to what `compute` makes of the columns in `using`, a few rows at a time.

        `compute` gets what is stored, so JSON is text, and may be damaged. For what SQL can compute, use `execute`.
        """
        key = self.database.get_primary_keys(table)
        if not key or column in key:
            raise ValueError(f"a backfill goes by the primary key of {table}, which must exist and stay as it is")
        width, row, mark = len(key), f"({_listed(key)})", f"({', '.join('?' * len(key))})"
        select = f'SELECT {_listed([*key, *using])} FROM "{table}"'
        batch = f"ORDER BY {_listed(key)} LIMIT {ROWS_PER_STATEMENT}"
        records = self.execute(f"{select} {batch}").fetchall()
        while records:
            first, last = records[0][:width], records[-1][:width]
            values = [value for record in records for value in (*record[:width], compute(*record[width:]))]
            cases = f"WHEN {row} = {mark} THEN ? " * len(records)
            self.execute(
                f'UPDATE "{table}" SET "{column}" = CASE {cases} ELSE "{column}" END'
                f" WHERE {row} >= {mark} AND {row} <= {mark}",
                [*values, *first, *last],
            )
            records = self.execute(f"{select} WHERE {row} > {mark} {batch}", last).fetchall()

    def _definition(self, name: str, field: Field) -> str:
        context = self.database.get_sql_context()
        parts = [f'"{name}"', context.state.field_types[field.field_type]]
        if not field.null:
            parts.append("NOT NULL")
        if field.default is not None:
            parts.append(f"DEFAULT {_literal(field.default)}")
        return " ".join([*parts, *(constraint.sql for constraint in field.constraints or ())])


def session_reference() -> Field:
    """The `session_id` of a table whose rows are deleted with their session."""
    return TextField(constraints=[SQL('REFERENCES "session" ("id") ON DELETE CASCADE')])


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _literal(value: object) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bool | int | float):
        return str(value).upper()
    raise ValueError(f"a column's default must be a constant text, number or boolean, not {type(value).__name__}")
