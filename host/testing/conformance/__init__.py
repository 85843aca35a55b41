"""Finds out what an adapter supports, by running it on a real host against the scripted model.

`build(model)` returns the adapter under test, with its client pointed at that `ModelServer`. It is called for each
host that is opened, so a restart gets a new adapter. The checks bring their own host tools.
"""

from dataclasses import dataclass

from turnkeeper.models.errors import InvalidArgument
from turnkeeper.testing.conformance import _faults, _turns
from turnkeeper.testing.conformance._rig import Build, Rig, Unmet
from turnkeeper.testing.conformance._survival import survive

__all__ = ["CHECKS", "Build", "Finding", "check", "survive"]

_CHECKS = {function.__name__: function for function in (*_turns.CHECKS, *_faults.CHECKS)}

CHECKS: dict[str, str] = {name: function.__doc__ or "" for name, function in _CHECKS.items()}
"""The name of each check, and a sentence on what it asks for."""


@dataclass(frozen=True)
class Finding:
    """The result of one check. `reason` says what was seen instead, and is empty if it is `supported`."""

    name: str
    supported: bool
    reason: str = ""


def check(name: str, build: Build, *, timeout: float = 30.0) -> Finding:
    """Run one of `CHECKS`. A request that breaks its provider's rules fails any of them.

    Args:
        name: Which one.
        build: Makes the adapter.
        timeout: Seconds to wait for each thing that should happen.
    """
    if name not in _CHECKS:
        raise InvalidArgument(f"there is no check {name!r}; there are {', '.join(_CHECKS)}")
    try:
        with Rig(build, timeout) as rig:
            _CHECKS[name](rig)
    except Unmet as unmet:
        return Finding(name, False, str(unmet))
    return Finding(name, True)
