"""Looks after one of our own transactions from a second connection, when its own has gone quiet."""

from contextlib import closing, suppress
from typing import Literal, NamedTuple

import psycopg

from turnkeeper.models.errors import StoreAway
from turnkeeper.models.store.postgres.address import Address
from turnkeeper.models.store.postgres.driver import BRIEF_CONNECT_TIMEOUT, Driver, Unreachable, dial

Activity = Literal["working", "waiting", "over", "unreachable", "unknown"]

_IS_OURS = "extract(epoch FROM xact_start)::text = %(began)s"
_WAITS_FOR_US = "wait_event IN ('ClientRead', 'ClientWrite')"
_ACTIVITY = f"""SELECT CASE WHEN state IS NULL OR state = 'disabled' THEN 'unknown'
    WHEN ({_IS_OURS}) IS NOT TRUE THEN 'over' WHEN {_WAITS_FOR_US} THEN 'waiting' ELSE 'working' END
    FROM pg_stat_activity WHERE pid = %(pid)s"""
# Never one that is at work: a commit that waits for a replica would become visible without it.
_END = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = %(pid)s AND {_IS_OURS} AND {_WAITS_FOR_US}"""


class ServerProcess(NamedTuple):
    """The server's process, for as long as it is in our transaction. Afterwards a pooler may lend it to anyone."""

    pid: int
    began: str

    def activity(self, address: Address) -> Activity:
        try:
            with closing(dial(address, BRIEF_CONNECT_TIMEOUT)) as driver:
                row = driver.execute(_ACTIVITY, self._asdict()).fetchone()
        except Unreachable:
            return "unreachable"
        except (StoreAway, psycopg.Error):  # as when the server or the pool has no connection to spare
            return "unknown"
        activity: Activity = row[0] if row else "over"
        return activity

    def end(self, driver: Driver) -> None:
        """Free its locks. No timeout of the server's does that while half of a statement has arrived."""
        with suppress(psycopg.ProgrammingError):  # a role that may not
            driver.execute(_END, self._asdict())
