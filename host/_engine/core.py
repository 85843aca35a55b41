"""How a host starts its core."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from turnkeeper._engine.seams import Seams
from turnkeeper.actors.core.thread import Core, LocalStore
from turnkeeper.actors.system import StartChild
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.hosts import Profile
from turnkeeper.runtime import sidecar_main
from turnkeeper.supervision.actor import OnCrash

if TYPE_CHECKING:
    from turnkeeper.models.store.location import Location

CoreKind = Literal["thread", "process"]


def core_child(
    kind: CoreKind,
    location: "Location",
    profile: Profile,
    hidden: frozenset[str],
    seams: Seams,
    before_sync: Callable[[], None],
) -> StartChild:
    """`hidden` names the environment variables that a child process must not inherit."""
    # These load peewee, which a sidecar does without.
    from turnkeeper.actors.core.process import CoreProcess
    from turnkeeper.models.store.batch import run_batch
    from turnkeeper.models.store.profile import connect_as_host

    if sidecar_main.importing:
        raise InvalidArgument(
            f"importing {sidecar_main.importing!r} opens a host, which a sidecar must not; "
            "put that code under `if __name__ == '__main__':`, or the agent in a module of its own"
        )

    def start_thread(on_crash: OnCrash) -> Core:
        connection = connect_as_host(location, profile)
        connection.before_sync = before_sync
        return Core(LocalStore(connection, seams.run_batch or run_batch), seams.dispatcher("core"), on_crash)

    if kind == "thread":
        return start_thread
    if location.address == ":memory:":
        raise InvalidArgument("a ':memory:' store would die with its core; give a file's path, or use core='thread'")
    return lambda on_crash: CoreProcess(location, profile, hidden, seams.dispatcher("core"), on_crash)
