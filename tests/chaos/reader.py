"""Reads a live store from outside its host. Prints `reading` once it is, and then each fault that it finds."""

import sqlite3
import sys
import time
from contextlib import closing, suppress


def with_sqlite3(store, seconds):
    """As a person would: read-write, and so with a checkpoint if it turns out to be the last to close."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(store, isolation_level=None)) as connection:
        connection.execute("BEGIN")
        verdicts = [line for (line,) in connection.execute("PRAGMA quick_check") if line != "ok"]
        print("reading", *verdicts, sep="\n", flush=True)
        time.sleep(seconds)


def with_inspector(store, seconds):
    from turnkeeper import Inspector, StoreError
    from turnkeeper.models.errors import StoreUnusable

    try:
        with Inspector(store) as inspector:
            print("reading", *inspector.check(), sep="\n", flush=True)
            time.sleep(seconds)
            for session in inspector.sessions():
                inspector.transcript(session.id)
    except StoreUnusable:
        raise
    except StoreError:
        pass  # the database may be restarted meanwhile


if __name__ == "__main__":
    tool, store, seconds = sys.argv[1:]
    {"sqlite3": with_sqlite3, "inspector": with_inspector}[tool](store, float(seconds))
