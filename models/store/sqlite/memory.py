"""A store in memory."""

from turnkeeper.models.errors import StoreError
from turnkeeper.models.store.connection import Connection
from turnkeeper.models.store.sqlite.connection import SqliteConnection, require_recent_sqlite


class SqliteMemory:
    """Its one connection is the store, so it outlives each start of the core."""

    name = address = ":memory:"
    shared = False

    class _Kept(SqliteConnection):
        def close(self) -> None:
            self.roll_back()

    def acquire(self, timeout: float | None) -> None:
        require_recent_sqlite()
        self._connection = self._Kept("file::memory:")
        self._connection.prepare(self.name)

    def announce_closing(self) -> None:
        pass

    def has_a_host(self) -> bool:
        return False

    def release(self) -> None:
        self._connection.database.close()

    def connect(self) -> Connection:
        return self._connection

    def connect_read_only(self) -> Connection:
        raise StoreError("a ':memory:' store can be read only through its host")
