"""Recent events, for any number of readers on any thread."""

import threading
from collections import deque
from itertools import islice
from weakref import WeakSet

import msgspec

from turnkeeper.models.ids import new_id
from turnkeeper.models.json_values import encode
from turnkeeper.models.messages import Respond
from turnkeeper.models.snapshot import Event, EventKind

MAX_EVENTS = 4096
MAX_BYTES = 4 * 1024 * 1024
SHARE_FROM_BYTES = 1024

_decode = msgspec.json.Decoder().decode


class Published:
    """One event, for all its readers. Each gets its own copy of the data, but a large text exists only once."""

    __slots__ = ("_decoded", "kind", "payload")

    def __init__(self, kind: EventKind, data: object) -> None:
        self.kind, self.payload, self._decoded = kind, encode(data), None

    def event(self, cursor: str) -> Event:
        if len(self.payload) < SHARE_FROM_BYTES:
            return Event(self.kind, cursor, _decode(self.payload))
        decoded = self._decoded = self._decoded or _decode(self.payload)
        return Event(self.kind, cursor, msgspec.to_builtins(decoded))


class Feed:
    """A bounded ring. A reader is only a position in it, so a slow one costs nothing and slows nobody."""

    def __init__(self) -> None:
        self.readers: WeakSet[object] = WeakSet()
        self.position = 0
        """How many events have been published."""
        self._id = new_id()
        self._lock = threading.Lock()
        self._ring: deque[Published] = deque()
        self._bytes = 0
        self._wakers: dict[int, Respond] = {}
        self._retired = False

    def cursor(self, position: int) -> str:
        return f"{self._id}:{position}"

    def locate(self, cursor: str) -> int | None:
        """The position that `cursor` names, if this feed still has all that follows it."""
        id, _, position = cursor.partition(":")
        known = id == self._id and position.isdecimal() and len(position) < 20 and int(position) <= self.position
        return int(position) if known and self.position - int(position) <= len(self._ring) else None

    def publish(self, kind: EventKind, data: object) -> None:
        item, ring = Published(kind, data), self._ring
        with self._lock:
            ring.append(item)
            self.position += 1
            self._bytes += len(item.payload)
            while len(ring) > MAX_EVENTS or self._bytes > MAX_BYTES:
                self._bytes -= len(ring.popleft().payload)
            if self._wakers:
                self._wake()

    def retire(self) -> None:
        """Nothing more will come. Readers finish what is here, then must find the session anew."""
        with self._lock:
            self._retired = True
            self._wake()

    def read(self, reader: object, position: int, wake: Respond) -> list[Published] | None:
        """The events after `position`, newest first, or `None` if they are gone. The next one calls `wake`."""
        with self._lock:
            count = self.position - position
            if count > len(self._ring) or (count == 0 and self._retired):
                return None
            if count == 0:
                self._wakers[id(reader)] = wake
            return list(islice(reversed(self._ring), count))

    def leave(self, reader: object) -> None:
        with self._lock:
            self.readers.discard(reader)
            self._wakers.pop(id(reader), None)

    def _wake(self) -> None:
        for wake in self._wakers.values():
            wake(None)
        self._wakers.clear()
