"""The real store code on SQLite in memory, as one host's own store or as one that several share."""

from contextlib import contextmanager

from turnkeeper.models.messages.notices import Committed, Left
from turnkeeper.models.store.sqlite.connection import SqliteConnection

BEATS_PER_LEASE = 6


class _Connection(SqliteConnection):
    """Every host uses this one. No thread gives way inside a transaction, so each is atomic and isolated."""

    def __init__(self, store):
        super().__init__("file::memory:")
        self._store, self._notices = store, []
        # What the store code asks of a shared database, and SQLite may lack.
        self.database.for_update = True
        self.database.connection().create_function("octet_length", 1, lambda value: value and len(value))

    def finish_sql(self, sql):
        return sql.removesuffix(" FOR UPDATE")

    def announce(self, changes):
        self._notices = [Committed(change.session.id, change.session.commit_id) for change in changes]

    @contextmanager
    def transaction(self, *, write):
        self._store.travel()
        self._notices = []
        with super().transaction(write=write):
            yield
        self._store.notify(self._notices)

    def close(self):
        """The store outlives each core."""


class _SharedConnection(_Connection):
    shared = True


class Store:
    """What the hosts of one world have in common."""

    def __init__(self, scheduler, *, shared):
        self.shared, self.listening = shared, []
        self._scheduler, self._latency = scheduler, 0
        self.connection = (_SharedConnection if shared else _Connection)(self)
        self.connection.prepare("the simulated store")
        self._latency = scheduler.random.choice([0.0002, 0.001, 0.005])

    def travel(self):
        if self._latency:
            self._scheduler.sleep(self._latency * self._scheduler.random.random())

    def notify(self, notices, sender=None):
        if notices:
            for presence in self.listening:
                if presence is not sender:
                    presence.receive(notices)


class Location:
    """A `SharedLocation`: the store as one `machine` reaches it. The world sees to it that a lone host is alone."""

    name = address = "simulated"

    def __init__(self, store, machine=None):
        self.shared, self._store, self._machine = store.shared, store, machine

    def acquire(self, timeout):
        pass

    def announce_closing(self):
        pass

    def release(self):
        pass

    def connect(self):
        return self._store.connection

    connect_read_only = connect

    def presence(self, lease, listener):
        return Presence(self._store, self._machine, lease, listener)


class Presence:
    """Keeps a lease in the `host` table as the one for PostgreSQL does, by the simulated clock."""

    def __init__(self, store, machine, lease, listener):
        self._store, self._machine, self._lease, self._listener = store, machine, lease, listener
        self._thread = machine.dispatcher("presence")
        self._epoch = self._registered = None

    def start(self, epoch):
        self._epoch = epoch
        self._store.listening.append(self)
        self._beat()
        self._thread.start().post((self._keep_beating, None))

    def become(self, epoch):
        self._epoch = epoch
        self._thread.post((self._beat, None))

    def relay(self, delta):
        self._thread.post((self._send, [delta]))

    def receive(self, notices):
        if self._machine.process.dead or self._machine.suffers("lost notifications") or self._is_cut_off():
            return
        self._thread.post((self._listener.heard, notices))

    def close(self, timeout):
        self._epoch = None
        self._thread.post((self._leave, None))
        self._thread.stop(timeout)
        if self in self._store.listening:
            self._store.listening.remove(self)

    def _is_cut_off(self):
        return self._machine.suffers("lease not renewed") or self._machine.suffers("host cut off")

    def _send(self, notices):
        if not self._is_cut_off():
            self._store.notify(notices, self)

    def _keep_beating(self, _):
        self._thread.later(self._lease / BEATS_PER_LEASE, (self._keep_beating, None))
        self._beat()

    def _beat(self, _=None):
        epoch, sent_at, execute = self._epoch, self._thread.clock(), self._store.connection.execute
        if epoch is None or self._is_cut_off():
            return
        if epoch != self._registered:
            self._leave()
            execute("INSERT INTO host (expires_at, id) VALUES (?, ?)", [self._thread.clock() + self._lease, epoch])
            self._registered = epoch
        self._store.travel()
        now = self._thread.clock()
        if execute("UPDATE host SET expires_at = ? WHERE id = ?", [now + self._lease, epoch]).rowcount:
            execute("DELETE FROM host WHERE expires_at < ?", [now])
            self._store.travel()
            self._machine.leased_until = sent_at + self._lease
            self._listener.leased(epoch, sent_at + self._lease)
        else:
            self._listener.evicted(epoch)

    def _leave(self, _=None):
        self._store.travel()
        if self._registered and not self._is_cut_off():
            self._store.connection.execute("DELETE FROM host WHERE id = ?", [self._registered])
            self._store.notify([Left()], self)
