"""This host's standing among the others, and what it does about them.

Whatever a host knows of the others comes through the store. On SQLite the only other host is the dead one before it.
"""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from turnkeeper.actors.cluster.changes import Changes
from turnkeeper.actors.cluster.freshness import Freshness, SharedFreshness
from turnkeeper.actors.cluster.relay import SharedReplyStream
from turnkeeper.actors.mail import Answered, Call, ChildChanged, Conditions, Job, Standing
from turnkeeper.actors.reply_stream import ReplyStream
from turnkeeper.actors.status import StatusBoard
from turnkeeper.models.hosts import CLIENT, hosts_behind, is_unclaimed
from turnkeeper.models.ids import new_id
from turnkeeper.models.limits import Limits
from turnkeeper.models.log import log_warning
from turnkeeper.models.messages import Respond
from turnkeeper.models.messages.commands import Refresh
from turnkeeper.models.messages.notices import Committed, Notice, Presence, PresenceListener, Streamed
from turnkeeper.models.messages.operations import ListActive, ListCommits, ListOrphans, Loaded
from turnkeeper.models.rules import State
from turnkeeper.models.rules.state import Orphaned
from turnkeeper.supervision.actor import Actor, Mail, OnCrash, Ref
from turnkeeper.supervision.dispatcher import Dispatcher, Timer

# A host gives up its turns a little before any other may take them.
FENCE_MARGIN = 0.1
LOOK_AGAIN_AFTER = 0.25

Join = Callable[[PresenceListener], Presence]


class _Recover(Mail, frozen=True):
    """Load each session whose work no living host answers for. Then tell `done`."""

    done: Respond | None


class _Follow(Mail, frozen=True):
    session_id: str
    session: Ref[Streamed]
    commit_id: str


class _Leased(Mail, frozen=True):
    epoch: str
    until: float


class _Evicted(Mail, frozen=True):
    epoch: str


class _Heard(Mail, frozen=True):
    notices: list[Notice]


class _Fence(Mail, frozen=True): ...


ClusterMail = ChildChanged | Answered[Any] | Streamed | _Recover | _Follow | _Leased | _Evicted | _Heard | _Fence


class Cluster:
    """What a session asks about other hosts. This one is for a host that has its store to itself."""

    ref: Ref[ClusterMail]
    _epoch_prefix = ""

    def __init__(self, dispatcher: Dispatcher, board: StatusBoard, limits: Limits, join: Join | None) -> None:
        self._dispatcher, self._board, self._limits, self._join = dispatcher, board, limits, join
        self._presence: Presence | None = None

    def start(self, router: Ref[Call | Standing], batcher: Ref[Job], on_crash: OnCrash) -> None:
        """Return once the host is registered."""
        epoch, self._presence = self._epoch_prefix + new_id(), self._join(self) if self._join else None
        self.ref = ClusterActor.start(
            self._dispatcher, epoch, router, batcher, self._presence, self._board, self._limits, on_crash
        )
        router.tell(Standing(epoch, leased=self._presence is None))
        if self._presence:
            self._presence.start(epoch)

    def recover(self, done: Respond | None) -> None:
        self.ref.tell(_Recover(done))

    def close(self) -> None:
        """Give up the lease, so that others take over at once."""
        self.ref.stop(block=False)
        if self._presence:
            self._presence.close(self._limits.call_timeout)
        self.troubled(None)

    def reply_stream(self) -> ReplyStream:
        return ReplyStream()

    def freshness(self) -> Freshness:
        return Freshness()

    def follow(self, session_id: str, session: Ref[Streamed], commit_id: str) -> None:
        """For as long as `session` lives, have it refreshed whenever another host commits after `commit_id`."""

    @staticmethod
    def orphaned(
        before: State | None, state: State, loaded: Loaded, conditions: Conditions, now: float
    ) -> Orphaned | None:
        """Whether a state that was just read has work that nobody is doing, and that this host should recover."""
        owner, turn, env = state.session.owner, state.running(), conditions.env
        if owner == env.epoch:
            if before is None or before.orphaned:
                return "rebuilt"
            return "rebuilt" if turn and not (before.session.owner == owner and before.running(turn.run)) else None
        if owner is None or env.closing or not conditions.leased:
            return None
        if not is_unclaimed(owner):
            return None if env.client or loaded.owner_alive else "restarted"
        if state.session.filling:  # a client is at it until its deadline, or until a host takes its file
            return None if env.shared and now < (state.session.wake_at or 0) else "restarted"
        if env.epoch in hosts_behind(owner):
            return "rebuilt"
        return None if env.client or (loaded.owner_alive and not env.auto_resume) else "restarted"

    # A `PresenceListener`, called on the presence's thread.

    def leased(self, epoch: str, until: float) -> None:
        self.ref.tell(_Leased(epoch, until))

    def evicted(self, epoch: str) -> None:
        self.ref.tell(_Evicted(epoch))

    def heard(self, notices: list[Notice]) -> None:
        self.ref.tell(_Heard(notices))

    def troubled(self, problem: str | None) -> None:
        if problem:
            log_warning(problem)
        self._board.note("cluster", problem)


class SharedCluster(Cluster):
    def reply_stream(self) -> ReplyStream:
        return SharedReplyStream(self.ref)

    def freshness(self) -> Freshness:
        return SharedFreshness()

    def follow(self, session_id: str, session: Ref[Streamed], commit_id: str) -> None:
        self.ref.tell(_Follow(session_id, session, commit_id))


class ClientCluster(SharedCluster):
    _epoch_prefix = CLIENT


class ClusterActor(Actor[ClusterMail]):
    """Notifications only make things quick. Each renewal of the lease also polls, so none is needed."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        epoch: str,
        router: Ref[Call | Standing],
        batcher: Ref[Job],
        presence: Presence | None,
        board: StatusBoard,
        limits: Limits,
        on_crash: OnCrash,
    ) -> None:
        super().__init__(dispatcher, on_crash)
        self._router, self._batcher, self._presence, self._host_feed = router, batcher, presence, board.feed
        self._board, self._changes = board, Changes()
        self._is_client = epoch.startswith(CLIENT)
        self._polls = 0  # how many of the last poll's questions are still out
        self._margin = FENCE_MARGIN * limits.lease
        self._standing = Standing(epoch, leased=presence is None)
        self._followed: dict[str, _Follow] = {}
        self._asked: deque[Respond | None] = deque()  # who waits for each `ListOrphans` that is out
        self._fence_timer = Timer()
        self._core_failed = False

    def on_receive(self, message: ClusterMail) -> None:
        epoch = self._standing.epoch
        match message:
            case _Follow(id):
                self._followed[id] = message
            case Streamed() if self._presence:
                self._presence.relay(message)
            case _Heard(notices):
                for notice in notices:
                    self._hear(notice)
            case _Leased(leased, until) if leased == epoch:
                self._renew(until - self._margin - self.dispatcher.clock())
            case _Fence():
                self._stand(epoch, leased=False)
            case _Evicted(evicted) if evicted == epoch:
                self._begin_epoch()
            case ChildChanged(status) if status.name == "core" and status.state != "restarting":
                if status.state == "failed":
                    self._begin_epoch()
                elif self._core_failed:
                    self._look_for_orphans()
                self._core_failed = status.state == "failed"
            case _Recover(done):
                self._look_for_orphans(done)
            case Answered(ListOrphans(), orphans):
                self._adopt(orphans, self._asked.popleft())
            case Answered(question, found):
                self._polls -= 1
                for commit in self._commits_in(question, found):
                    if not ((known := self._followed.get(commit.session_id)) and known.commit_id == commit.commit_id):
                        self._hear(commit)

    def _commits_in(self, question: object, found: Any) -> Iterable[Committed]:
        if isinstance(found, Exception):
            return ()
        if isinstance(question, ListActive):
            return self._changes.news(question, found)
        assert isinstance(question, ListCommits)
        return (Committed(id, found.get(id, "")) for id in question.ids if id in self._followed)

    def _stand(self, epoch: str, *, leased: bool) -> None:
        self._standing = Standing(epoch, leased)
        self._router.tell(self._standing)

    def _begin_epoch(self) -> None:
        """Disown all unfinished work, so that it is recovered as after a crash."""
        self._stand(CLIENT * self._is_client + new_id(), leased=self._presence is None)
        if self._presence:
            self._presence.become(self._standing.epoch)

    def _renew(self, left: float) -> None:
        if left <= 0:
            return
        self._fence_timer.cancel()
        self._fence_timer = self.later(left, _Fence())
        self._followed = {id: each for id, each in self._followed.items() if each.session.is_alive()}
        if not self._standing.leased:
            self._stand(self._standing.epoch, leased=True)
            for id in self._followed:
                self._router.tell(Call(id, Refresh()))
        if not (self._asked or self._polls):  # or the store is slow or away, and one poll is enough
            self._look_for_orphans()
            if self._followed:
                self._poll(ListCommits(tuple(self._followed)))
            if self._host_feed.readers:
                self._poll(self._changes.question(self._board.watched_since, self.dispatcher.now()))

    def _poll(self, question: ListCommits | ListActive) -> None:
        self._polls += 1
        self._batcher.tell(Job(question, self.ref))

    def _hear(self, notice: Notice) -> None:
        if isinstance(notice, Streamed):
            if followed := self._followed.get(notice.session_id):
                followed.session.tell(notice)
        elif not isinstance(notice, Committed):
            self._look_for_orphans()
        elif not notice.commit_id.startswith(f"{self._standing.epoch}."):
            followed = self._followed.get(notice.session_id)
            may_be_work = notice.commit_id.startswith(CLIENT) and not self._is_client
            if (followed and followed.session.is_alive()) or self._host_feed.readers or may_be_work:
                self._router.tell(Call(notice.session_id, Refresh()))

    def _look_for_orphans(self, done: Respond | None = None) -> None:
        if self._is_client:
            return
        self._asked.append(done)
        self._batcher.tell(Job(ListOrphans(), self.ref))

    def _adopt(self, orphans: list[str] | Exception, done: Respond | None) -> None:
        ids = orphans if isinstance(orphans, list) and self._standing.leased else []
        if isinstance(orphans, Exception) and self._presence is None:  # no renewal of a lease will look again
            self.later(LOOK_AGAIN_AFTER, _Recover(None))
        answers = count(1)

        def one_done(_: object) -> None:
            if done and next(answers) == len(ids):
                done(None)

        for id in ids:
            self._router.tell(Call(id, Refresh(), one_done if done else None))
        if done and not ids:
            done(orphans)
