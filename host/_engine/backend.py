"""What the public calls need of whatever is behind them, apart from a way to ask its actors."""

from typing import Protocol

from turnkeeper.models.hosts import Profile
from turnkeeper.models.records import HostStatus


class Backend(Protocol):
    """A host's engine, or one of a client's links."""

    @property
    def profile(self) -> Profile: ...

    @property
    def inherited(self) -> bool:
        """Whether this process got it through `fork`."""

    def check_open(self, *, to_write: bool = False) -> None: ...

    def status(self) -> HostStatus: ...
