"""Ids that are unique across processes, and cheap to make. They are not secrets."""

import itertools
import os

_FIRST = 0x10000000  # so that all are equally long
_counter = itertools.count()
_prefix = ""


def reseed(prefix: str | None = None) -> None:
    """Begin a new series of ids. Only a simulation gives a `prefix`, so that its ids repeat."""
    global _counter, _prefix
    _counter, _prefix = itertools.count(_FIRST), prefix or os.urandom(8).hex()


def new_id() -> str:
    # Ids from one process sort in order, which keeps index writes close together.
    return _prefix + hex(next(_counter))[2:]


reseed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reseed)
