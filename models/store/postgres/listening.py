"""Listens for other hosts' notices, where that leaves no `LISTEN` on a connection that somebody else will get."""

from contextlib import closing, suppress

import msgspec
import psycopg

from turnkeeper.models.errors import StoreAway
from turnkeeper.models.messages.notices import Notice
from turnkeeper.models.store.postgres.address import Address
from turnkeeper.models.store.postgres.driver import BRIEF_CONNECT_TIMEOUT, Driver, dial

# Which of two clients asks next. It is irregular, so that no order of lending connections keeps step with it.
_TURNS = "0010110011010010"

_decode = msgspec.json.Decoder(list[Notice]).decode


class Ear:
    def __init__(self, address: Address, driver: Driver, channel: str) -> None:
        self._driver = driver
        self.pid = _own_backend(address, driver)
        """The server's process that listens for us, if any does."""
        self.hears = False
        """Whether a notification has arrived. We send ourselves the first."""
        if self.pid:
            driver.execute(f'LISTEN "{channel}"; NOTIFY "{channel}", \'[]\'')

    def notices(self) -> list[Notice]:
        """What has arrived from other hosts. This does not wait."""
        notices: list[Notice] = []
        for notification in self._driver.notifies(timeout=0):
            if self.pid:  # otherwise it is for whoever used this server connection before
                self.hears = True
                if notification.pid != self.pid:
                    with suppress(msgspec.DecodeError):  # from a newer host; polling covers what is missed
                        notices += _decode(notification.payload)
        return notices


def _own_backend(address: Address, driver: Driver) -> int | None:
    """The server's process, if it serves `driver` alone."""
    pid = _backend(driver)
    if pid == driver.info.backend_pid:
        return pid
    # A pooler made up the id that it gave us. It does not tell its mode, but only in session mode
    # does one client always get the same process, and another client never.
    with suppress(StoreAway, psycopg.Error), closing(dial(address, BRIEF_CONNECT_TIMEOUT)) as other:
        other.patience = driver.patience
        if all(_backend(driver) == pid if turn == "0" else _backend(other) != pid for turn in _TURNS):
            return pid
    return None


def _backend(driver: Driver) -> int:
    return int(driver.last_row("SELECT pg_backend_pid()")[0])
