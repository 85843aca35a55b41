"""What the hosts of a shared store hear of each other, through the store."""

from typing import Protocol

import msgspec


class Committed(msgspec.Struct, frozen=True, array_like=True, tag=True):
    session_id: str
    commit_id: str


class Streamed(msgspec.Struct, frozen=True, array_like=True, tag=True):
    """Reply text that starts `offset` characters into a `segment` of a turn's stream."""

    session_id: str
    segment: str
    offset: int
    text: str


class Left(msgspec.Struct, frozen=True, array_like=True, tag=True):
    """A host has given up its sessions."""


Notice = Committed | Streamed | Left


class PresenceListener(Protocol):
    def leased(self, epoch: str, until: float) -> None:
        """No other host takes this one's sessions before `until`, on the monotonic clock."""

    def evicted(self, epoch: str) -> None:
        """The lease ran out, and the epoch is dead for good."""

    def troubled(self, problem: str | None) -> None:
        """What `status()` should say of the lease and the notifications, or `None` when all is well again."""

    def heard(self, notices: list[Notice]) -> None: ...


class Presence(Protocol):
    def start(self, epoch: str) -> None:
        """Return once the host is registered and listening."""

    def become(self, epoch: str) -> None:
        """Give up the present epoch, and with it every session that it owns."""

    def relay(self, delta: Streamed) -> None: ...

    def close(self, timeout: float) -> None: ...
