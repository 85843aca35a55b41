"""Adds up what the router hears of the children, the lease and the close into what each session must know."""

from typing import Literal

from msgspec.structs import replace

from turnkeeper.actors.mail import ChildChanged, Conditions, HostsChanged, Runtime, Standing
from turnkeeper.actors.status import trouble
from turnkeeper.models.rules import Environment

CloseStage = Literal["begun", "handing over", "grace over"]


class Health:
    def __init__(self, env: Environment, runtime: Runtime | None) -> None:
        self.env = env
        self.failures: dict[str, str] = {}
        """The children that have failed, and why."""
        self._runtime = runtime
        self._outages: dict[str, str] = {}

    def hear(self, news: ChildChanged | Standing | HostsChanged) -> None:
        if isinstance(news, HostsChanged):
            self.env = replace(self.env.following(news.hosts.last), living_hosts=news.hosts.living)
            return
        if isinstance(news, Standing):
            self.env = replace(self.env, epoch=news.epoch)
            self._outages["lease"] = "" if news.leased else "the host lost its lease on the store"
            return
        status = news.status
        self.failures.pop(status.name, None)
        if status.state == "failed":
            self.failures[status.name] = trouble(status)
        if status.name == "sidecar":
            self._runtime = news.ref
            self._outages["sidecar"] = "" if news.ref else f"the sidecar died: {status.error}"
        self.env = replace(self.env, failure=next(iter(self.failures.values()), None))

    def close(self, stage: CloseStage) -> None:
        self.env = replace(self.env, closing=True, handing_over=self.env.handing_over or stage != "begun")
        if stage == "grace over":
            self._outages["close"] = "the host was closed during the turn"

    def conditions(self) -> Conditions:
        outage = next(filter(None, self._outages.values()), "")
        return Conditions(self.env, None if outage else self._runtime, outage, not self._outages.get("lease"))
