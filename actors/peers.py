"""What a host does about the other hosts on a shared store. All that it knows of them comes through the store."""

from collections.abc import Callable

from turnkeeper.actors.commons import Commons
from turnkeeper.actors.router import Router
from turnkeeper.models.messages.notices import Committed, Notice, Presence, PresenceListener, Streamed
from turnkeeper.models.messages.operations import ListCommits, ListOrphans
from turnkeeper.supervision.actor import Actor, OnCrash
from turnkeeper.supervision.dispatcher import Timer

# A host gives up its turns a little before any other may take them.
FENCE_MARGIN = 0.1


class PeersActor(Actor):
    """Notifications only make things quick. Each renewal of the lease also polls, so none is needed."""

    def __init__(
        self, commons: Commons, router: Router, join: Callable[[PresenceListener], Presence], on_crash: OnCrash
    ) -> None:
        super().__init__(commons.dispatcher, on_crash)
        self._commons = commons
        self._router = router
        self._fence_timer: Timer | None = None
        self.problem: str | None = None
        self.presence = join(self)
        commons.fenced = True
        commons.relay = self.presence.relay
        commons.epoch_changed = self._epoch_changed

    # Called on the presence's thread.

    def leased(self, epoch: str, until: float) -> None:
        self.invoke(self._leased, epoch, until)

    def evicted(self, epoch: str) -> None:
        self.invoke(self._evicted, epoch)

    def troubled(self, problem: str | None) -> None:
        self.problem = problem

    def heard(self, notices: list[Notice]) -> None:
        self.tell(notices)

    def on_receive(self, notices: list[Notice]) -> None:
        sessions, own = self._router.sessions, f"{self._commons.env.epoch}."
        for notice in notices:
            if isinstance(notice, Committed):
                followed = notice.session_id in sessions or self._commons.host_feed.readers
                if followed and not notice.commit_id.startswith(own):
                    self._router.refresh(notice.session_id)
            elif isinstance(notice, Streamed):
                if session := sessions.get(notice.session_id):
                    session.invoke(session.relayed, notice)
            else:
                self._commons.link.submit(ListOrphans(), self._adopt)

    def _leased(self, epoch: str, until: float) -> None:
        left = until - FENCE_MARGIN * self._commons.env.limits.lease - self.dispatcher.clock()
        if epoch != self._commons.env.epoch or left <= 0:
            return
        if self._fence_timer:
            self._fence_timer.cancel()
        self._fence_timer = self.later(left, self._router.fence)
        if self._commons.fenced:
            self._router.unfence()
        self._poll()

    def _evicted(self, epoch: str) -> None:
        if epoch == self._commons.env.epoch:
            self._router.begin_epoch()

    def _epoch_changed(self, epoch: str) -> None:
        self._router.fence()  # until the new one is registered
        self.presence.become(epoch)

    def _poll(self) -> None:
        link = self._commons.link
        if link.holds(ListOrphans) or self._commons.env.closing:
            return  # the store is slow or away, and one poll is enough
        link.submit(ListOrphans(), self._adopt)
        active = tuple(id for id, each in self._router.sessions.items() if not each.idle or each.audience.waiting)
        if active:
            link.submit(ListCommits(active), lambda commits: self.invoke(self._compare, active, commits))

    def _adopt(self, orphans: list[str] | Exception) -> None:
        if isinstance(orphans, list) and not (self._commons.env.closing or self._commons.fenced):
            for session_id in orphans:
                self._router.refresh(session_id)

    def _compare(self, asked: tuple[str, ...], commits: dict[str, str] | Exception) -> None:
        if isinstance(commits, dict):
            own = f"{self._commons.env.epoch}."
            for id in asked:
                session, stored = self._router.sessions.get(id), commits.get(id, "")
                if (
                    session
                    and session.state
                    and session.state.session.commit_id != stored
                    and not stored.startswith(own)
                ):
                    self._router.refresh(id)
