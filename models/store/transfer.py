"""Backs up, copies and restores whole stores, of either kind and of any schema version up to the latest."""

import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from peewee import SQL, Table

from turnkeeper.models.errors import InvalidArgument, StoreError, StoreLocked, StoreUnusable
from turnkeeper.models.store import tables
from turnkeeper.models.store.codec import codec_for
from turnkeeper.models.store.connection import ROWS_PER_STATEMENT, Connection
from turnkeeper.models.store.location import Location, locate
from turnkeeper.models.store.migrations import RESTORE_ADVICE, create, latest_version, migrate, stored_version
from turnkeeper.models.store.migrations.safety import keep_hosts_out
from turnkeeper.models.store.sqlite import SqliteFile
from turnkeeper.models.store.sqlite.connection import SqliteConnection
from turnkeeper.models.store.sqlite.reader import FileReader
from turnkeeper.models.store.sqlite.staging import staged_store, write_new_store

StrPath = str | os.PathLike[str]
Progress = Callable[[int, int], None]
"""Takes the rows copied so far, and the rows in all."""

_NOT_EMPTY = "the destination already holds sessions; copy into an empty store"
_OWN_META = "name IN ('version', 'channel')"


class _Source:
    """A store inside a transaction. Rows are copied as they are stored, so one that cannot be decoded is kept too."""

    def __init__(self, connection: Connection, progress: Progress = lambda done, total: None) -> None:
        self._connection = connection
        self._progress = progress
        self.version = stored_version(connection, "the store")
        self.rows = 0
        if isinstance(connection, SqliteConnection):
            connection.check_pages()  # a scan of a damaged table may pass over rows in silence

    def fill(self, target: Connection) -> None:
        """Make an empty database a store of the same version, with the same rows."""
        create(target, self.version)
        self.copy_into(target)

    def copy_into(self, target: Connection) -> None:
        names, meta = _tables_of(target), tuple(column.name for column in target.database.get_columns("meta"))
        with self._connection.explained():
            total = sum(_count(self._connection, name) for name in names)
            settings = self._connection.execute(f"SELECT {', '.join(meta)} FROM meta WHERE NOT {_OWN_META}").fetchall()
        target.execute(f"DELETE FROM meta WHERE NOT {_OWN_META}")
        for setting in settings:
            target.run(_insert, setting, "meta", meta, 1)
        for name in names:
            columns = target.database.get_columns(name)
            column_names = tuple(column.name for column in columns)
            booleans = [at for at, column in enumerate(columns) if column.data_type == "boolean"]
            with closing(self._batches(name, column_names)) as batches:
                for records in batches:
                    values = [value for record in records for value in record]
                    for at in booleans:
                        column = slice(at, None, len(columns))
                        values[column] = [value if value is None else bool(value) for value in values[column]]
                    self.rows += target.run(_insert, values, name, column_names, len(records)).rowcount
                    self._progress(self.rows, total)
        if isinstance(self._connection, FileReader):
            self._connection.check_files()
        if self.rows != total:
            raise StoreUnusable(f"the store is damaged: {self.rows} rows were read of {total}; {RESTORE_ADVICE}")

    @contextmanager
    def upgraded(self) -> Iterator["_Source"]:
        """The same rows at the latest version. An older store is upgraded in a temporary copy."""
        if self.version == latest_version():
            yield self
            return

        def fill(target: Connection) -> None:
            _Source(self._connection).fill(target)
            migrate(target, "the store")

        with (
            tempfile.TemporaryDirectory() as folder,
            staged_store(os.path.join(folder, "upgraded.db"), fill) as path,
            _reading(SqliteFile(path), self._progress) as source,
        ):
            yield source

    def _batches(self, table: str, columns: tuple[str, ...]) -> Generator[Sequence[Sequence[Any]], None, None]:
        with self._connection.explained(), closing(self._connection.stream(_select, table, columns)) as records:
            while some := records.fetchmany(ROWS_PER_STATEMENT):
                yield some


def back_up(source: Connection, destination: StrPath) -> None:
    """Call this inside a transaction on `source`."""
    write_new_store(_new_file("the backup's destination", destination), _Source(source).fill)


def copy(origin: Location, goal: Location, progress: Progress) -> int:
    with ExitStack() as stack:
        for location in (origin, goal):
            stack.enter_context(_locked(location))  # a live host would go on accepting messages that the copy lacks
        source = stack.enter_context(_reading(origin, progress))
        if isinstance(goal, SqliteFile):
            if not goal.is_vacant():
                raise StoreError(_NOT_EMPTY)
            goal.replace(source.fill, keep=None)
            return source.rows
        with source.upgraded() as source, _writing(goal) as target:
            if any(_count(target, name) for name in _tables_of(target)):
                raise StoreError(_NOT_EMPTY)
            source.copy_into(target)
        return source.rows


def restore(backup: StrPath, store: StrPath, keep: StrPath | None, progress: Progress) -> Path | None:
    origin, goal = locate(backup), locate(store)
    if not isinstance(origin, SqliteFile):
        raise InvalidArgument("the backup must be the path of a file; it comes first, and the store second")
    if not (isinstance(goal, SqliteFile) or goal.shared):
        raise InvalidArgument("a ':memory:' store cannot be restored; give a file's path or a postgresql:// URL")
    beside = goal.path if isinstance(goal, SqliteFile) else "turnkeeper.db"
    kept = _unused_name(beside) if keep is None else _new_file("keep", keep)
    with _reading(origin, progress) as source, ExitStack() as stack:
        try:
            stack.enter_context(_locked(goal))
        except StoreLocked:
            raise StoreLocked(f"a host has {goal.name!r} open; close it before you restore") from None
        if isinstance(goal, SqliteFile):
            if os.path.exists(goal.path) and os.path.samefile(origin.path, goal.path):
                raise InvalidArgument("the backup and the store are the same file")
            replaced = goal.replace(source.fill, kept)
        else:
            replaced = _restore_shared(source, goal, kept)
    return Path(kept) if replaced else None


def _restore_shared(source: _Source, goal: Location, kept: str) -> bool:
    with source.upgraded() as source, _writing(goal) as target:
        keep_hosts_out(target, f"{goal.name} is to be restored")
        if replaced := bool(_count(target, "session")):
            back_up(target, kept)
        for name in reversed(_tables_of(target)):
            target.execute(f'DELETE FROM "{name}"')
        source.copy_into(target)
    return replaced


@contextmanager
def _locked(location: Location) -> Iterator[None]:
    acquire = partial(location.acquire, create=False) if isinstance(location, SqliteFile) else location.acquire
    acquire(0)
    try:
        yield
    finally:
        location.release()


@contextmanager
def _reading(location: Location, progress: Progress) -> Iterator[_Source]:
    with closing(location.connect_read_only()) as reader, reader.explained(), reader.transaction(write=False):
        yield _Source(reader, progress)


@contextmanager
def _writing(location: Location) -> Iterator[Connection]:
    with closing(location.connect()) as writer, writer.explained(), writer.transaction(write=True):
        writer.lift_timeouts()
        yield writer


def _new_file(what: str, path: StrPath) -> str:
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text or not isinstance(locate(text), SqliteFile):
        raise InvalidArgument(f"{what} must be the path of a new file")
    return text


def _unused_name(beside: str) -> str:
    stem = f"{os.path.abspath(beside)}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    names = (f"{stem}.{number}" if number else stem for number in count())
    return next(name for name in names if not (os.path.lexists(name) or os.path.lexists(f"{name}-wal")))


def _tables_of(target: Connection) -> list[str]:
    """Those that sessions are stored in, each after those that it refers to."""
    known = [table._meta.table_name for table in tables.ALL]
    # A file is one that we have just made, perhaps at an older version. A schema may hold other people's tables.
    present = known if target.shared else target.database.get_tables()
    ordered = dict.fromkeys(name for name in (*known, *present) if name in present)
    return [name for name in ordered if name not in ("meta", "host")]


def all_rows(value: SQL, row_type: type) -> Any:
    return codec_for(row_type).table.select()


def _select(value: SQL, table: str, columns: tuple[str, ...]) -> Any:
    source = Table(table)
    return source.select(*(getattr(source.c, column) for column in columns))


def _insert(value: SQL, table: str, columns: tuple[str, ...], rows: int) -> Any:
    target = Table(table)
    return target.insert([[value] * len(columns)] * rows, [getattr(target.c, column) for column in columns])


def _count(connection: Connection, table: str) -> int:
    return int(connection.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0])
