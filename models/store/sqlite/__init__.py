"""A store in a SQLite file, or in memory.

A file store is three files: the database, its write-ahead log (`-wal`) and the log's index (`-shm`). SQLite trusts
that nobody touches them. Most of this package is for when somebody does.
"""

from turnkeeper.models.store.sqlite.file import SqliteFile
from turnkeeper.models.store.sqlite.memory import SqliteMemory

__all__ = ["SqliteFile", "SqliteMemory"]
