"""Which children a host supervises, and how each is started."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from turnkeeper.actors.link import Core
from turnkeeper.actors.sidecar import SidecarActor
from turnkeeper.actors.system import ChildSpec
from turnkeeper.models.errors import InvalidArgument, StoreUnusable
from turnkeeper.models.limits import Limits
from turnkeeper.models.messages.protocol import Serve
from turnkeeper.runtime import sidecar_main
from turnkeeper.runtime.sidecar import Sidecar
from turnkeeper.supervision.process import ChildUnusable

if TYPE_CHECKING:
    from turnkeeper.models.store.location import Location

CoreKind = Literal["thread", "process"]


def core_child(kind: CoreKind, location: "Location", limits: Limits, hidden: frozenset[str]) -> ChildSpec[Core]:
    """`hidden` names the environment variables that a child process must not inherit."""
    # These load peewee, which a sidecar does without.
    from turnkeeper.actors.core import HostCoreActor
    from turnkeeper.actors.core_process import CoreProcessActor

    if sidecar_main.importing:
        raise InvalidArgument(
            f"importing {sidecar_main.importing!r} opens a host, which a sidecar must not; "
            "put that code under `if __name__ == '__main__':`, or the agent in a module of its own"
        )
    if kind == "thread":
        return ChildSpec(partial(HostCoreActor, location), _is_unrecoverable)
    if location.address == ":memory:":
        raise InvalidArgument("a ':memory:' store would die with its core; give a file's path, or use core='thread'")
    return ChildSpec(partial(CoreProcessActor, location, limits, hidden), _is_unrecoverable)


def sidecar_child(
    sidecar: Sidecar,
    serve: Serve,
    limits: Limits,
    hidden: frozenset[str],
    closing: Callable[[], bool],
    redact: Callable[[str], str],
) -> ChildSpec[Any]:
    """A start that is under way is abandoned once `closing()` is true."""
    program = replace(sidecar.program(hidden), redact=redact)
    start = partial(SidecarActor, sidecar, program, serve, limits, closing)
    return ChildSpec(start, _is_unrecoverable)


def _is_unrecoverable(error: BaseException) -> bool:
    return isinstance(error, StoreUnusable | ChildUnusable)
