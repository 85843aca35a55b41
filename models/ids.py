"""Ids that are unique across processes, and cheap to make. They are not secrets."""

import itertools
import os

_counter = itertools.count()
_prefix = ""


def _reseed() -> None:
    global _prefix
    _prefix = os.urandom(8).hex()


def new_id() -> str:
    # Ids from one process sort in order, which keeps index writes close together.
    return f"{_prefix}{next(_counter):08x}"


_reseed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)
