"""What a client knows of a store's hosts, and how it leaves work for them.

A client answers for no work. It gives what it queues an owner that is no host, so the work is an orphan from the
start. That owner names the *witnesses*: the hosts that lived at the time. A witness adopts the work and runs it at
once. When none is left, the work is a queue that was found after a restart.
"""

from collections.abc import Iterable

import msgspec

from turnkeeper.models.limits import Limits

CLIENT = "client:"
"""Begins the epoch of a client, and the owner of the work that it leaves."""
MAX_WITNESSES = 16


class Profile(msgspec.Struct, frozen=True):
    """What a host stores of itself when it opens, so that clients decide as it would."""

    limits: Limits = Limits()
    reports_results: bool = True
    """With no profile, a result is owed and not lost."""
    default_provider: str | None = None
    default_model: str | None = None
    providers: dict[str, bool] | None = None
    """Whether each can be used. `None` if any name will do."""


class Hosts(msgspec.Struct, frozen=True):
    last: Profile
    living: tuple[str, ...]
    """The epochs of those that hold a lease."""


def left_for(hosts: Iterable[str]) -> str:
    return CLIENT + ",".join(list(dict.fromkeys(hosts))[:MAX_WITNESSES])


def is_unclaimed(owner: str | None) -> bool:
    return owner is not None and owner.startswith(CLIENT)


def hosts_behind(owner: str | None) -> list[str]:
    """The host that is this owner, or else its witnesses."""
    return [epoch for epoch in (owner or "").removeprefix(CLIENT).split(",") if epoch]
