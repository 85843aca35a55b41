"""Which children a host supervises, and how each is started."""

from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from turnkeeper.actors.link import Core
from turnkeeper.actors.system import ChildSpec
from turnkeeper.models.errors import StoreUnusable, Unsupported
from turnkeeper.models.limits import Limits
from turnkeeper.models.protocol import Serve
from turnkeeper.runtime.sidecar import Sidecar

if TYPE_CHECKING:
    from turnkeeper.models.store.location import Location

CoreKind = Literal["thread", "process"]


def core_child(kind: CoreKind, location: "Location", limits: Limits, hidden: frozenset[str]) -> ChildSpec[Core]:
    """`hidden` names the environment variables that a child process must not inherit."""
    from turnkeeper.actors.core import HostCoreActor  # loads peewee, which a sidecar does without

    if kind == "process":
        raise Unsupported("core='process' is not available")
    return ChildSpec(partial(HostCoreActor, location), lambda error: isinstance(error, StoreUnusable))


def sidecar_child(sidecar: Sidecar, serve: Serve, limits: Limits, hidden: frozenset[str]) -> ChildSpec[Any]:
    raise Unsupported("sidecars are not available")
