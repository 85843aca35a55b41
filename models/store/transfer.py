"""Copies a whole store into another, of either kind."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from peewee import SQL

from turnkeeper.models.errors import InvalidArgument, StoreError
from turnkeeper.models.ids import new_id
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import ROWS_PER_STATEMENT, Connection
from turnkeeper.models.store.sqlite import SqliteFile
from turnkeeper.models.store.tables import TABLE_OF
from turnkeeper.models.store.writes import put_rows

Progress = Callable[[int, int], None]
"""Takes the rows copied so far, and the rows in all."""


def copy_rows(source: Connection, target: Connection, progress: Progress = lambda done, total: None) -> int:
    """Call this inside a read transaction on `source`. The target gets every row, or none."""
    total, done = sum(_count(source, row_type) for row_type in TABLE_OF), 0
    with target.explained(), target.transaction(write=True):
        target.lift_timeouts()
        if any(_count(target, row_type) for row_type in TABLE_OF):
            raise StoreError("the destination already holds sessions; copy into an empty store")
        for row_type in TABLE_OF:
            with closing(source.stream(all_rows, row_type)) as records:
                while some := records.fetchmany(ROWS_PER_STATEMENT):
                    done += put_rows(target, row_type, list(map(codec_for(row_type).row, some)))
                    progress(done, total)
    return done


def back_up(source: Connection, destination: "str | os.PathLike[str]") -> None:
    if not isinstance(destination, str | os.PathLike) or not os.fspath(destination) or "\0" in str(destination):
        raise InvalidArgument("the backup's destination must be the path of a new file")
    path = Path(destination)
    if os.path.lexists(path):
        raise StoreError(f"{str(path)!r} already exists; choose a new path for the backup")
    if not os.path.isdir(path.parent):
        raise StoreError(f"the folder {str(path.parent)!r} does not exist; create it first")
    # Under another name until it is whole, so that a backup that was cut short is never mistaken for one.
    partial = path.with_name(f"{path.name}.{new_id()}.partial")
    try:
        partial.touch(0o600)
        with closing(SqliteFile(str(partial)).connect()) as target:
            copy_rows(source, target)
        partial.rename(path)
    except OSError as error:
        raise StoreError(f"cannot write {str(path)!r}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def all_rows(value: SQL, row_type: type) -> Any:
    return codec_for(row_type).table.select()


def _count(connection: Connection, row_type: type) -> int:
    return int(connection.execute(f'SELECT count(*) FROM "{TABLE_OF[row_type]._meta.table_name}"').fetchone()[0])
